"""Java's catalog behind a proxy that checks signatures, and lacks what AWS's endpoints lack."""

import json
import subprocess

import pytest

from inlay_bench.servers import Reply
from processes import finish
from scripted import refusal
from signatures import is_signed_with, signer_of

SECRET = "dummy/secret"
KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_SESSION_TOKEN": "own"}


def signing(warehouse, service, *more):
    properties = ["rest.sigv4-enabled=true", f"rest.signing-name={service}", *more]
    flags = [word for one in properties for word in ("--property", one)]
    return warehouse.given(*flags, AWS_REGION="eu-west-1", **KEYS)


def as_aws(service, folder=None):
    """S3 Tables puts new tables into `folder`. To Glue it is the location of each database."""

    def answer(exchange):
        if not is_signed_with(exchange, SECRET) or signer_of(exchange)[1:] != (
            "eu-west-1",
            service,
        ):
            return Reply(403, b'{"message": "the signature does not match"}')
        body, path = json.loads(exchange.body or "{}"), exchange.path
        if body.get("stage-create"):
            return refusal(400, "BadRequestException", "not possible")
        if "schema" in body and ("location" in body) != (service == "glue"):
            return refusal(400, "InvalidInputException", "wrong location")
        is_drop = exchange.method == "DELETE" and "/tables/" in path
        if is_drop and path.endswith("=true") != (service == "s3tables"):
            return refusal(400, "BadRequestException", "wrong purgeRequested")
        if "schema" in body and service == "s3tables":
            exchange.body = json.dumps(body | {"location": f"{folder}/{body['name']}"}).encode()
            exchange.headers["content-length"] = str(len(exchange.body))
        reply = exchange.forward()
        if service == "glue" and path.endswith("/namespaces/default"):
            own = json.loads(reply.body) | {"properties": {"location": str(folder or "")}}
            return Reply(200, json.dumps(own).encode())
        return reply

    return answer


def without_folder(warehouse, script):
    command = [warehouse.binary, *warehouse.flags(), "--format", "csv", "-q", "-c", script]
    return subprocess.run(
        command, capture_output=True, encoding="utf-8", env=warehouse.environment()
    )


def test_signatures_cover_odd_names_and_a_bearer_token(proxied, front):
    front.answer = as_aws("execute-api")
    signed = proxied.given("--property", "rest.auth.type=sigv4", AWS_REGION="eu-west-1", **KEYS)
    signed = signed.given(INLAY_CATALOG_TOKEN="bearer-1")
    signed.run('CREATE SCHEMA "a b+é"', 'CREATE SCHEMA "a b+é.c~*"')
    assert signed.run('USE "a b+é.c~*"', "SHOW TABLES", "SHOW SCHEMAS")[1] == ("a b+é.c~*",)
    assert {one.headers["original-authorization"] for one in front.take()} == {"Bearer bearer-1"}
    wrong = signed.given(AWS_SECRET_ACCESS_KEY="wrong")
    assert "403: the signature does not match" in wrong.refusal("SHOW TABLES")


def test_glue_gets_a_location_and_a_table_from_a_query_in_two_commits(proxied, front, tmp_path):
    front.answer, glue = as_aws("glue"), signing(proxied, "glue")
    assert glue.run("CREATE TABLE t AS SELECT 1 AS n", "UPDATE t SET n = 2", "FROM t") == [(2,)]
    assert glue.run("CREATE OR REPLACE TABLE t AS SELECT n + 1 AS m FROM t", "FROM t") == [(3,)]
    assert "zero" in glue.refusal("CREATE TABLE u AS SELECT 1 / (m - 3) AS n FROM t")
    assert "cannot stage" in glue.refusal("BEGIN", "CREATE TABLE u AS FROM t")
    assert glue.run("DROP TABLE t", "SHOW TABLES") == []

    assert (
        "Glue needs a place for default.v" in without_folder(glue, "CREATE TABLE v (n INT)").stderr
    )
    front.answer = as_aws("glue", tmp_path / "database")
    made = without_folder(glue, "CREATE TABLE v AS SELECT 1 AS n; SELECT _file FROM v")
    assert f"{tmp_path}/database/v-" in made.stdout


def test_a_table_from_a_query_goes_again_when_that_is_cancelled(proxied, front):
    front.answer, glue = as_aws("glue"), signing(proxied, "glue")
    endless = "CREATE TABLE t AS FROM range(9223372036854775807) WHERE value % 7 = 9"
    with glue.start(endless) as process:
        while not glue.run("SHOW TABLES"):
            assert process.poll() is None
        process.terminate()
        finish(process)
    assert glue.run("SHOW TABLES") == []


@pytest.mark.parametrize("purge", ["", "PURGE"])
def test_s3_tables_chooses_the_location_and_is_asked_to_purge(proxied, front, tmp_path, purge):
    front.answer, tables = as_aws("s3tables", tmp_path / "bucket"), signing(proxied, "s3tables")
    assert "S3 Tables chooses the place" in tables.refusal("CREATE TABLE t (n INT)")
    done = without_folder(tables, f"CREATE TABLE t AS SELECT 1 AS n; FROM t; DROP TABLE t {purge}")
    assert (done.returncode, done.stdout) == (0, "n\n1\n"), done.stderr
    assert ("deletes the files of default.t" in done.stderr) == (not purge)
    assert tables.run("SHOW TABLES") == []
