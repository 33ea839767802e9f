"""Where credentials come from. All of AWS's services are at the proxy, which sees who signs."""

import hashlib
import json
import sys
from dataclasses import replace

import pytest

from inlay_bench.servers import Reply
from signatures import signer_of

ROLE = "arn:aws:iam::123456789012:role/writer"
NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "AWS_REGION": ""}
KEYS = "aws_access_key_id = of-profile\naws_secret_access_key = secret\n"


@pytest.fixture
def signers(glue, front, tmp_path):
    """Writes a table under a configuration, and gives who signed for which service."""

    def run(config, *options, **variables):
        (tmp_path / "config").write_text(config)
        own = NO_KEYS | {"HOME": str(tmp_path), "AWS_CONFIG_FILE": str(tmp_path / "config")}
        warehouse = glue.through(front).given(*options, **own | variables)
        front.take()
        assert warehouse.value("CREATE OR REPLACE TABLE t AS SELECT 1 AS n", "FROM t") == 1
        signed = [one for one in front.exchanges if "authorization" in one.headers]
        return {signer_of(one) for one in signed}

    return run


def for_both(key):
    return {(key, "us-east-1", "glue"), (key, "us-east-1", "s3")}


def test_a_profile(signers):
    config = f"[default]\n{KEYS.replace('of-', 'default-')}region = us-east-1\n"
    config += f"[profile work]\n{KEYS}region = us-east-1\n"
    assert signers(config) == for_both("default-profile")
    assert signers(config, AWS_PROFILE="work") == for_both("of-profile")
    keys = {"AWS_ACCESS_KEY_ID": "of-variable", "AWS_SECRET_ACCESS_KEY": "secret"}
    assert signers(config, AWS_PROFILE="work", **keys) == for_both("of-variable")
    named = ("--property", "client.profile-name=work")
    assert signers(config, *named, **keys) == for_both("of-profile")
    own = ("--property", "client.access-key-id=own", "--property", "client.secret-access-key=s")
    assert signers(config, *own, **keys) == for_both("own")


@pytest.mark.parametrize(
    ("options", "variables"),
    [((), {"AWS_PROFILE": "role"}), (("--property", f"client.role-arn={ROLE}"), {})],
)
def test_an_assumed_role(signers, options, variables):
    config = f"[default]\n{KEYS}region = us-east-1\n"
    config += f"[profile role]\nrole_arn = {ROLE}\nsource_profile = default\nregion = us-east-1\n"
    found = signers(config, *options, **variables)
    assert {(key[:4], service) for key, _, service in found} == {
        ("of-p", "sts"),
        ("ASIA", "glue"),
        ("ASIA", "s3"),
    }


def test_single_sign_on(signers, front, tmp_path):
    start = "https://start.example"
    cache = tmp_path / ".aws/sso/cache"
    cache.mkdir(parents=True)
    token = {"accessToken": "of-login", "expiresAt": "2100-01-01T00:00:00Z"}
    (cache / f"{hashlib.sha1(start.encode()).hexdigest()}.json").write_text(json.dumps(token))

    def answer(exchange):
        if exchange.headers.get("x-amz-sso_bearer_token") != "of-login":
            return exchange.forward()
        keys = {"accessKeyId": "of-sso", "secretAccessKey": "s", "sessionToken": "t"}
        return Reply(200, json.dumps({"roleCredentials": keys | {"expiration": 2**42}}).encode())

    front.answer = answer
    config = f"[default]\nsso_start_url = {start}\nsso_region = us-east-1\nregion = us-east-1\n"
    assert signers(f"{config}sso_account_id = 1\nsso_role_name = r\n") == for_both("of-sso")


def test_credentials_of_a_process_are_renewed_before_they_expire(signers, tmp_path):
    (tmp_path / "keys.py").write_text("""
import datetime, json, os
end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=1)
keys = {"AccessKeyId": f"of-{os.getpid()}", "SecretAccessKey": "s", "Expiration": f"{end:%FT%TZ}"}
print(json.dumps({"Version": 1, **keys}))
""")
    process = f"{sys.executable} -S {tmp_path}/keys.py"
    found = signers(f"[default]\ncredential_process = {process}\nregion = us-east-1\n")
    assert len({key for key, _, service in found if service == "glue"}) > 1


def test_what_is_missing_is_named(glue):
    keyless = glue.given(**NO_KEYS | {"AWS_REGION": "us-east-1"})
    assert "there are no credentials for AWS" in keyless.refusal("SHOW TABLES")
    assert "absent" in keyless.given(AWS_PROFILE="absent").refusal("SHOW TABLES")
    assert "Glue needs a region" in glue.given(AWS_REGION="").refusal("SHOW TABLES")
    half = replace(glue, options=("--property", "glue.access-key-id=x"))
    assert "go together" in half.refusal("SHOW TABLES")
