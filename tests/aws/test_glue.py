"""Glue's own API, on moto beside PyIceberg. moto ignores `VersionId`, so the proxy checks that."""

import json
import threading
from functools import partial

import pyarrow as pa
import pytest
from pyiceberg.catalog.glue import GlueCatalog

from inlay_bench.servers import Reply
from processes import UNKNOWN, together
from signatures import is_signed_with, signer_of

CREATE = "CREATE TABLE t AS SELECT 1::BIGINT AS id, 0::BIGINT AS n"
INCREMENT = "UPDATE t SET n = n + 1 WHERE id = 1"
HIVE = {"Name": "plain", "TableType": "EXTERNAL_TABLE", "Parameters": {"classification": "csv"}}


@pytest.fixture
def peer(glue, moto):
    own = {key.replace("s3.", "glue."): value for key, value in moto.properties().items()}
    return GlueCatalog("glue", warehouse=glue.folder, **own, **moto.properties())


def operation(exchange):
    return exchange.headers["x-amz-target"].removeprefix("AWSGlue.")


def refusal(kind, status=400, message="scripted"):
    return Reply(status, json.dumps({"__type": kind, "Message": message}).encode())


@pytest.fixture
def script(front, client):
    """Steps for the next updates. Each gets a function that carries it out as Glue would."""
    steps, lock = [], threading.Lock()

    def update(exchange):
        body = json.loads(exchange.body)
        with lock:
            now = client.get_table(
                DatabaseName=body["DatabaseName"], Name=body["TableInput"]["Name"]
            )
            if body.get("VersionId", now["Table"]["VersionId"]) != now["Table"]["VersionId"]:
                return refusal("ConcurrentModificationException")
            return exchange.forward()

    def answer(exchange):
        if operation(exchange) != "UpdateTable":
            return exchange.forward()
        return steps.pop(0)(partial(update, exchange)) if steps else update(exchange)

    front.answer = answer
    return steps


def test_each_reads_the_others_commits(glue, peer, database):
    glue.run(CREATE)
    table = peer.load_table((database, "t"))
    table.append(pa.table({"id": [2], "n": [5]}))
    assert glue.run(INCREMENT, "FROM t ORDER BY id") == [(1, 1), (2, 5)]
    table.refresh().delete("id = 2")
    assert table.scan().to_arrow().to_pylist() == [{"id": 1, "n": 1}]

    theirs = peer.create_table((database, "theirs"), pa.schema({"id": pa.int64()}))
    theirs.append(pa.table({"id": [1, 2]}))
    glue.run("ALTER TABLE theirs ADD COLUMN s STRING", "UPDATE THEIRS SET s = 'x' WHERE id = 2")
    assert theirs.refresh().scan().to_arrow()["s"].to_pylist() == [None, "x"]
    glue.run("OPTIMIZE t", "CALL system.expire_snapshots('t', now())", "DROP TABLE theirs PURGE")
    assert (peer.list_tables(database), glue.run("FROM t")) == ([(database, "t")], [(1, 1)])


def test_glue_shows_the_columns_that_pyiceberg_would_and_keeps_what_others_add(
    glue, peer, client, database
):
    columns = "a BIGINT NOT NULL COMMENT 'key', b DECIMAL(9, 2), c TIMESTAMPTZ, d UUID, e BINARY(2)"
    glue.run(f"CREATE TABLE t ({columns}, f MAP<STRING, ARRAY<STRUCT<x INT, y TIME>>>)")
    peer.create_table((database, "theirs"), peer.load_table((database, "t")).schema())

    def entry(name):
        return client.get_table(DatabaseName=database, Name=name)["Table"]

    storage = entry("t")["StorageDescriptor"]
    assert storage["Columns"] == entry("theirs")["StorageDescriptor"]["Columns"]
    storage["Columns"][1]["Comment"], before = "by hand", entry("t")["Parameters"]
    own = {
        "Description": "ours",
        "Parameters": before | {"team": "x"},
        "StorageDescriptor": storage,
    }
    client.update_table(DatabaseName=database, TableInput={"Name": "t", **own})
    glue.run("INSERT INTO t (a) VALUES (1)")
    now = entry("t")
    assert (now["Description"], now["StorageDescriptor"]) == ("ours", storage)
    assert now["Parameters"]["team"] == "x"
    assert now["Parameters"]["previous_metadata_location"] == before["metadata_location"]


def test_a_commit_between_the_look_and_the_update_is_kept(glue, peer, database, script):
    glue.run(CREATE)

    def after_another(update):
        peer.load_table((database, "t")).append(pa.table({"id": [2], "n": [5]}))
        return update()

    script.append(after_another)
    assert glue.run(INCREMENT, "FROM t ORDER BY id") == [(1, 1), (2, 5)]
    assert script == []


@pytest.mark.usefixtures("script")
def test_writers_that_race_lose_no_update(glue):
    glue.run(CREATE)
    together(*[partial(glue.run, INCREMENT, INCREMENT)] * 3)
    assert glue.value("SELECT n FROM t") == 6


@pytest.mark.parametrize(
    "step",
    [
        lambda update: update() and None,
        lambda update: update() and refusal("OperationTimeoutException"),
        lambda update: update() and update(),
        lambda update: refusal("ThrottlingException"),
    ],
    ids=["lost reply", "timeout", "sent twice", "throttled"],
)
def test_a_commit_is_applied_once(glue, script, step):
    glue.run(CREATE)
    script.append(step)
    assert glue.value(INCREMENT, "SELECT n FROM t") == 1


def test_a_commit_in_doubt_keeps_its_files(glue, script):
    glue.run(CREATE, "ALTER TABLE t SET TBLPROPERTIES ('commit.status-check.num-retries' = '0')")
    script.append(lambda _: refusal("InternalServiceException", 500))
    before = glue.data_files()
    assert glue.attempt(INCREMENT).returncode == UNKNOWN
    assert len(glue.data_files() - before) == 1


def test_a_refusal_names_its_cause_and_no_token(glue, script):
    glue.run(CREATE)
    before = glue.files()
    script.append(lambda _: refusal("AccessDeniedException", message="not for session-token-1"))
    message = glue.given(AWS_SESSION_TOKEN="session-token-1").refusal(INCREMENT)
    assert "AccessDeniedException: not for ***" in message
    assert glue.files() == before


def test_every_request_is_signed_as_botocore_would(glue, front, moto):
    checks = []

    def answer(exchange):
        checks.append((signer_of(exchange), is_signed_with(exchange, moto.secret)))
        assert not is_signed_with(exchange, "another secret")
        return exchange.forward()

    front.answer = answer
    glue.given(AWS_SESSION_TOKEN="token").run(CREATE, INCREMENT, "SHOW TABLES", "DROP TABLE t")
    assert set(checks) == {((moto.key, "us-east-1", "glue"), True)}


def test_lists_have_pages_and_leave_out_other_formats(glue, front, client, database):
    glue.run(CREATE, "CREATE TABLE u (id INT)")
    client.create_table(DatabaseName=database, TableInput=HIVE)

    def paged(exchange):
        reply = exchange.forward()
        if operation(exchange) != "GetTables":
            return reply
        all, at = (
            json.loads(reply.body)["TableList"],
            int(json.loads(exchange.body).get("NextToken", 0)),
        )
        more = {"NextToken": str(at + 1)} if all[at + 1 :] else {}
        return Reply(200, json.dumps({"TableList": all[at : at + 1], **more}).encode())

    front.answer = paged
    assert [row[1] for row in glue.run("SHOW TABLES")] == ["t", "u"]


def test_what_glue_cannot_do_is_refused_and_changes_nothing(glue, client, database):
    glue.run(CREATE, "CREATE TABLE u (id INT)")
    client.create_table(DatabaseName=database, TableInput=HIVE)
    before = glue.files()
    for statement, cause in [
        ("ALTER TABLE t RENAME TO v", "renaming a table in Glue"),
        ("CREATE VIEW v AS FROM t", "a view in Glue"),
        (f"BEGIN; {INCREMENT}; INSERT INTO u VALUES (1); COMMIT", "one commit that changes"),
        ("CREATE TABLE Upper AS FROM t", "lower-case"),
        ("CREATE OR REPLACE TABLE plain AS FROM t", "no Iceberg table"),
    ]:
        assert cause in glue.refusal(statement)
    assert glue.files() == before
    glue.run("DROP TABLE t", "DROP TABLE u")
    assert "still holds the table plain" in glue.refusal(f"DROP SCHEMA {database}")


def test_a_database_names_the_folder_of_its_tables(glue, client, moto, database):
    folder = moto.new_folder()
    client.update_database(Name=database, DatabaseInput={"Name": database, "LocationUri": folder})
    assert glue.value(CREATE, "SELECT _file FROM t").startswith(f"{folder}/t-")
    glue.run(f"CREATE SCHEMA {database}_2", f"DROP SCHEMA {database}_2")


def test_change_events_and_landing_folders(glue, tmp_path):
    events = "(SELECT 1 AS id, {0} AS n, {0} AS lsn)".format
    apply = "APPLY CHANGES INTO t FROM {} KEYS (id) SEQUENCE BY lsn".format
    assert glue.value(apply(events(2)), apply(events(1)), "SELECT n FROM t") == 2
    (tmp_path / "a.csv").write_text("id\n1\n")
    load = f"COPY u FROM '{tmp_path}/' (new_files_only true, bad_rows 'rejects')"
    assert glue.run("CREATE TABLE u (id INT)", load, load, "FROM u") == [(1,)]
