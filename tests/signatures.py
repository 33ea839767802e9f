"""Checks the signature of a request against botocore's."""

import re
from urllib.parse import parse_qsl, urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

FORM = (
    r"AWS4-HMAC-SHA256 Credential=(.+?)/\d+/(.+?)/(.+?)/aws4_request"
    r", ?SignedHeaders=(.+?), ?Signature=(.+)"
)


def signer_of(exchange):
    """The key, the region and the service that it names."""
    return re.fullmatch(FORM, exchange.headers["authorization"]).groups()[:3]


def is_signed_with(exchange, secret):
    key, region, service, names, signature = re.fullmatch(
        FORM, exchange.headers["authorization"]
    ).groups()
    signed = {name: exchange.headers[name] for name in names.split(";")}
    path, host = urlsplit(exchange.path), exchange.headers["host"]
    query = parse_qsl(path.query, keep_blank_values=True)
    url = f"http://{host}{path.path}"
    request = AWSRequest(exchange.method, url, signed, exchange.body, params=query)
    request.context["timestamp"] = exchange.headers["x-amz-date"]
    auth = SigV4Auth(Credentials(key, secret), service, region)
    own = auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
    has_all = {name for name in exchange.headers if name.startswith("x-amz-")} <= set(signed)
    body = auth.payload(request)
    return own == signature and has_all and signed.get("x-amz-content-sha256", body) == body
