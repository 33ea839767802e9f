"""Answers for the proxy in front of the catalog."""

import json
import uuid
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from inlay_bench.servers import Exchange, Reply

TWO_TABLES = [f"CREATE TABLE {name} AS SELECT 1 AS id, 0 AS n" for name in "ab"]
INCREMENT = "UPDATE a SET n = n + 1"


def once(instead, otherwise=Exchange.forward):
    """Treats the first commit in another way."""
    pending = [instead]
    return lambda one: (pending.pop() if one.method == "POST" and pending else otherwise)(one)


def refusal(status, kind, message="injected", **headers):
    body = json.dumps({"error": {"code": status, "type": kind, "message": message}})
    return Reply(status, body.encode(), {k.replace("_", "-"): v for k, v in headers.items()})


def adding(to, more):
    """Adds the members that `more` gives to each reply that has the member `to`."""

    def answer(exchange):
        reply = exchange.forward()
        body = json.loads(reply.body or "{}")
        return Reply(200, json.dumps(body | more()).encode()) if to in body else reply

    return answer


def configured(**more):
    return adding("overrides", lambda: {k.replace("_", "-"): v for k, v in more.items()})


def vending(more):
    return adding("metadata", more)


@dataclass
class Gate:
    """Lets requests through that have one of its tokens, and issues those to its clients."""

    tokens: set[str] = field(default_factory=set)
    clients: dict[str, str] = field(default_factory=dict)

    def __call__(self, exchange):
        if exchange.path.endswith("oauth/tokens"):
            form = dict(parse_qsl(exchange.body.decode()))
            assert form["grant_type"] == "client_credentials"
            if self.clients.get(form["client_id"]) != form["client_secret"]:
                return refusal(401, "invalid_client", f"not known: {form}")
            self.tokens.add(token := uuid.uuid4().hex)
            issued = {"access_token": token, "token_type": "bearer", "expires_in": 3600}
            return Reply(200, json.dumps(issued).encode())
        who = exchange.headers.get("authorization", "")
        if who.removeprefix("Bearer ") not in self.tokens:
            return refusal(401, "NotAuthorizedException", f"{who} is not valid")
        return exchange.forward()
