"""Tokens and rights in a REST catalog, and what it vends for the store."""

import re
import time
from dataclasses import replace

import pytest

from inlay_bench.servers import Reply, proxy
from inlay_bench.servers.s3 import KMS_KEY
from processes import ALWAYS, FAILED
from scripted import INCREMENT, TWO_TABLES, Gate, refusal, vending


def test_a_bearer_token_is_sent_and_never_shown(proxied, front):
    front.answer = Gate({"right-token"})
    proxied.given(INLAY_CATALOG_TOKEN="right-token").run(*TWO_TABLES)
    assert "401" in proxied.refusal("FROM a")
    message = proxied.given(INLAY_CATALOG_TOKEN="wrong-token").refusal("FROM a")
    assert "Bearer *** is not valid" in message
    with_password = replace(proxied, catalog=proxied.catalog.replace("//", "//me:hunter2@"))
    assert "hunter2" not in with_password.refusal("FROM a")


def test_client_credentials_get_a_token_and_renew_it(proxied, front):
    front.answer = gate = Gate(clients={"me": "s3cr:t&="})
    client = proxied.given(INLAY_CATALOG_CREDENTIAL="me:s3cr:t&=")
    client.run(*TWO_TABLES)
    assert len(gate.tokens) == 1

    def revoke(ours):
        if ours.path.endswith("tables/a") and ours.method == "POST" and len(gate.tokens) > 1:
            gate.tokens.clear()
        return gate(ours)

    front.answer = revoke
    front.take()
    assert client.value(INCREMENT, "SELECT n FROM a") == 1
    assert sum(one.path.endswith("oauth/tokens") for one in front.take()) == 2

    process = proxied.given(INLAY_CATALOG_CREDENTIAL="me:wrong-secret").attempt("FROM a")
    assert process.returncode == FAILED
    assert "invalid_client" in process.stderr
    assert "wrong-secret" not in process.stderr


def test_a_token_is_asked_for_again(proxied, front):
    gate, replies = Gate(clients={"me": "secret"}), [Reply(503), None, Reply(429)]
    front.answer = lambda one: replies.pop() if replies else gate(one)
    proxied.given(INLAY_CATALOG_CREDENTIAL="me:secret").run(TWO_TABLES[0])


def is_list(exchange):
    return exchange.method == "GET" and re.search(
        r"/(namespaces|tables|views)(\?|$)", exchange.path
    )


def test_tables_are_read_and_changed_without_a_list(proxied, front):
    proxied.run("CREATE SCHEMA s", "CREATE TABLE s.c AS SELECT 3 AS id", *TWO_TABLES)
    proxied.run("CREATE VIEW v AS FROM s.c")
    queries = ["SELECT n FROM a", "FROM inlay.s.c", "WITH w AS (FROM v) FROM w"]
    queries += ["SELECT count(*) FROM a.snapshots"]
    front.take()
    assert proxied.run(INCREMENT, *queries) == [(1,), (3,), (3,), (2,)]
    assert not any(map(is_list, front.take()))

    front.answer = lambda one: refusal(403, "ForbiddenException") if is_list(one) else one.forward()
    assert proxied.run(*queries, "FROM S.C") == [(1,), (3,), (3,), (2,), (3,)]
    assert "there is no table default.absent" in proxied.refusal("FROM absent")
    assert "403" in proxied.refusal("SHOW TABLES")


@pytest.fixture
def in_store(proxied, minio):
    return replace(proxied, folder=minio.new_folder())


@pytest.fixture
def create(tmp_path):
    """The server has no client for S3, so the metadata lies on its disk."""
    properties = f"TBLPROPERTIES ('write.metadata.path' = 'file://{tmp_path}/metadata')"
    return f"CREATE TABLE a {properties} AS SELECT 1 AS id, 0 AS n"


@pytest.mark.parametrize("form", ["config", "storage-credentials"])
def test_vended_credentials_open_the_store(in_store, front, minio, create, tmp_path, form):
    vended = minio.properties()
    listed = [
        {"prefix": "s3", "config": vended | {"s3.secret-access-key": "too general"}},
        {"prefix": "s3://lake/", "config": vended},
    ]
    front.answer = vending(lambda: {form: vended if form == "config" else listed})
    process = in_store.attempt(create, f"EXPLAIN ANALYZE {INCREMENT}", "SHOW TBLPROPERTIES a")
    assert process.returncode == 0, process.stderr
    stored = "".join(file.read_text() for file in tmp_path.glob("metadata/*.json"))
    assert stored
    assert minio.secret not in process.stdout + process.stderr + stored
    assert in_store.value("SELECT n FROM a") == 1
    assert len(minio.files(in_store.folder)) == 2


def test_vended_credentials_are_renewed_before_they_expire(in_store, front, minio, create):
    vended = minio.properties()
    front.answer = good = vending(lambda: {"config": vended})
    in_store.run(create)
    ending = {"s3.session-token-expires-at-ms": str(int(time.time() * 1000))}
    front.answer = vending(lambda: {"config": vended | ending | {"s3.secret-access-key": "old"}})
    # The transaction loads the table once, and needs no file before the pause.
    with in_store.paused(["BEGIN", "DESCRIBE a"], [INCREMENT, "COMMIT"], skip=2) as resume:
        front.answer = good
        time.sleep(1.1)
        process = resume()
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("statement", [INCREMENT, "INSERT INTO a VALUES (2, 1)"])
def test_credentials_that_expire_unannounced_are_renewed(in_store, front, minio, create, statement):
    with proxy(minio.endpoint) as store:
        vended, token = minio.properties() | {"s3.endpoint": store.url}, {}

        def expired(one):
            if "x-amz-security-token" not in one.headers:
                return one.forward()
            token.clear()
            return Reply(400, b"<Error><Code>ExpiredToken</Code></Error>")

        front.answer, store.answer = vending(lambda: {"config": vended | token}), expired
        in_store.run(create)
        token["s3.session-token"] = "old"
        assert in_store.value(statement, "SELECT sum(n) FROM a") == 1
        assert not token


def test_every_new_object_gets_the_vended_encryption_acl_and_tags(in_store, front, minio, create):
    settings = {"s3.sse.type": "kms", "s3.sse.key": KMS_KEY, "s3.acl": "private"}
    settings |= {"s3.write.tags.cost center": "a b=c"}
    large = "INSERT INTO a SELECT value + 2, (random() * 1e18)::BIGINT FROM range(1500000)"
    with proxy(minio.endpoint) as store:
        vended = minio.properties() | {"s3.endpoint": store.url} | settings
        front.answer = vending(lambda: {"config": vended})
        in_store.run(create, large, "UPDATE a SET n = 7 WHERE id = 9")
        # These workers could reach the store, but know nothing of the settings.
        with replace(in_store, store=minio).workers() as workers:
            on_workers = in_store.on(*(worker.address for worker in workers))
            assert "cannot take the property s3." in on_workers.warnings(
                ALWAYS, f"{INCREMENT} WHERE id = 1"
            )
        assert in_store.value("SELECT sum(n) FROM a WHERE id IN (1, 9)") == 8
        exchanges = store.take()

    starts = [one for one in exchanges if "uploads" in one.path]
    puts = [one for one in exchanges if one.method == "PUT" and "?" not in one.path]
    assert (len(starts), len(puts)) == (2, 2)
    assert {one.headers.get("x-amz-acl") for one in starts + puts} == {"private"}
    for file in minio.files(in_store.folder):
        key, unsigned = file.removeprefix("s3://"), "x-amz-content-sha256: UNSIGNED-PAYLOAD"
        assert KMS_KEY in minio.request("HEAD", key, "-I", "-H", unsigned)
        tags = minio.request("GET", f"{key}?tagging=", "-H", unsigned)
        assert "<Key>cost center</Key><Value>a b=c</Value>" in tags
