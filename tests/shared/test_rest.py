"""The REST client: its routes, its tokens, races and lost replies."""

import json
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from inlay_bench.servers import Reply, proxy
from processes import CONFLICT, FAILED, UNKNOWN, together
from rest_server import Catalog, serve

SQL_TESTS = Path(__file__).parents[2] / "sql-tests"
TWO_TABLES = [f"CREATE TABLE {name} AS SELECT 1 AS id, 0 AS n" for name in "ab"]
INCREMENT = "UPDATE a SET n = n + 1"


@pytest.fixture
def catalog(tmp_path):
    (tmp_path / "server").mkdir()
    return Catalog(tmp_path / "server")


@pytest.fixture
def front(catalog):
    with serve(catalog) as uri, proxy(uri) as front:
        yield front


@pytest.fixture
def rest(local, front):
    return replace(local, catalog=front.url)


def once(instead):
    """An answer for the proxy, which treats the first commit in another way."""
    pending = [instead]
    return lambda one: pending.pop()(one) if one.method == "POST" and pending else one.forward()


@pytest.mark.parametrize(
    "name", ["delete", "evolution", "history", "indexes", "maintenance", "partitioning", "types"]
)
def test_the_sql_file_passes(rest, name):
    rest.slt(SQL_TESTS / f"{name}.slt")


def test_lists_come_in_pages_and_names_stay_text(rest, catalog):
    names = ["a/b", "a b", "a%2Fb", "é?#", "{view}"]
    schemas = ["x", "x.y", "p q", "z&1"]
    rest.run(
        *(f'CREATE SCHEMA "{schema}"' for schema in schemas),
        *(f'CREATE TABLE "x.y"."{name}" AS SELECT {i} AS id' for i, name in enumerate(names)),
    )
    assert catalog.objects.keys() == {(("x", "y"), name) for name in names}
    assert {row[0] for row in rest.run("SHOW SCHEMAS")} == {"default", *schemas}
    assert {row[1] for row in rest.run('SHOW TABLES IN "x.y"')} == set(names)
    assert rest.run(*(f'FROM "x.y"."{name}"' for name in names)) == [(i,) for i in range(5)]
    rest.run('DROP SCHEMA "z&1"')
    assert ("z&1",) not in catalog.namespaces


def test_a_name_is_the_warehouse_to_ask_for_and_the_server_places_tables(rest, catalog, front):
    replace(rest, folder="my lake").run(*TWO_TABLES)
    assert front.take()[0].path == "/v1/config?warehouse=my+lake"
    assert len(list(catalog.folder.rglob("*.parquet"))) == 2


def test_views_renames_registering_and_dropping(rest, catalog):
    rest.run(*TWO_TABLES, "CREATE VIEW v AS SELECT id FROM a")
    assert rest.run("FROM v") == [(1,)]
    rest.run("CREATE OR REPLACE VIEW v AS SELECT n, id FROM b", "ALTER VIEW v RENAME TO w")
    assert rest.run("FROM w") == [(0, 1)]
    _, _, file = catalog.objects[("default",), "a"]
    rest.run("DROP VIEW w", "DROP TABLE a", f"CALL system.register_table('c', '{file}')")
    rest.run("ALTER TABLE c RENAME TO d", "CREATE OR REPLACE TABLE d AS SELECT id + 1 AS x FROM d")
    assert rest.run("FROM d") == [(2,)]
    rest.run("DROP TABLE b PURGE")
    assert [name for _, name in catalog.objects] == ["d"]
    assert len(rest.data_files()) == 2


def test_several_tables_commit_in_one_request(rest, front):
    rest.run(*TWO_TABLES)
    front.take()
    rest.run("BEGIN", INCREMENT, "UPDATE b SET n = 5", "COMMIT")
    commits = [one.path for one in front.take() if one.method != "GET"]
    assert commits == ["/v1/some/prefix/transactions/commit"]
    assert rest.run("SELECT a.n, b.n AS m FROM a, b") == [(1, 5)]


@pytest.mark.parametrize(
    ("statements", "name"),
    [
        (["ALTER TABLE a SWAP WITH b"], "SWAP WITH"),
        (["BEGIN", INCREMENT, "DROP TABLE b", "COMMIT"], "dropping a table (default.b)"),
        (["BEGIN", INCREMENT, "CREATE TABLE c AS FROM a", "COMMIT"], "creating a table"),
    ],
)
def test_what_would_take_two_requests_is_refused(rest, catalog, statements, name):
    rest.run(*TWO_TABLES)
    before = dict(catalog.objects), rest.files()
    assert name in rest.refusal(*statements)
    assert (catalog.objects, rest.files()) == before


def test_a_route_that_is_not_listed_is_refused_unasked(rest, catalog, front):
    rest.run(*TWO_TABLES)
    paths = ["", "/{namespace}/tables", "/{namespace}/tables/{table}"]
    catalog.config["endpoints"] = [f"GET /v1/{{prefix}}/namespaces{path}" for path in paths]
    front.take()
    assert "writing to a table" in rest.refusal(INCREMENT)
    assert "creating a view" in rest.refusal("CREATE VIEW v AS FROM a")
    assert {one.method for one in front.take()} == {"GET"}


def test_no_increment_is_lost_in_a_race(rest):
    rest.run(*TWO_TABLES)
    together(*[partial(rest.run, *[INCREMENT] * 5, "INSERT INTO b VALUES (2, 1)")] * 3)
    assert rest.run("SELECT n FROM a", "SELECT sum(n) FROM b") == [(15,), (3,)]


@pytest.mark.parametrize(
    "theirs",
    [["UPDATE a SET n = 9"], ["ALTER TABLE a ADD COLUMN c INT"], ["DROP TABLE a", TWO_TABLES[0]]],
)
def test_a_commit_just_before_ours_is_a_conflict(rest, front, theirs):
    rest.run(*TWO_TABLES)
    front.answer = once(lambda ours: rest.run(*theirs) or ours.forward())
    process = rest.attempt("BEGIN", INCREMENT, "UPDATE b SET n = 1", "COMMIT")
    assert process.returncode == CONFLICT, process.stderr
    assert rest.value("SELECT n FROM b") == 0


@pytest.mark.parametrize("reply", [Reply(500), Reply(502), Reply(503), Reply(504), None])
def test_a_commit_that_is_in_doubt_is_never_sent_again(rest, front, reply):
    rest.run(*TWO_TABLES)
    front.answer = once(lambda ours: ours.forward() and reply)
    rest.run(INCREMENT)
    assert rest.value("SELECT n FROM a") == 1

    late = []
    front.answer = once(lambda ours: late.append(replace(ours)) or reply)
    process = rest.attempt(INCREMENT)
    assert process.returncode == UNKNOWN, process.stderr
    assert rest.value("SELECT n FROM a") == 1
    # The request arrives after all, and its files have to be there.
    assert late[0].forward().status == 200
    assert rest.value("SELECT n FROM a") == 2


def test_a_busy_server_is_asked_again_and_a_refusal_leaves_no_file(rest, front):
    rest.run(*TWO_TABLES)
    replies = [Reply(503), None, Reply(429)]
    front.answer = lambda one: replies.pop() if replies else one.forward()
    assert rest.value("SELECT n FROM a") == 0
    front.answer = once(lambda _: Reply(429))
    assert rest.value(INCREMENT, "SELECT n FROM a") == 1

    before = rest.files()
    error = {"error": {"code": 403, "type": "ForbiddenException", "message": "not for you"}}
    front.answer = once(lambda _: Reply(403, json.dumps(error).encode()))
    assert "not for you" in rest.refusal(INCREMENT)
    assert rest.files() == before


@pytest.mark.parametrize(
    "body", [b"", b"<html>", b"[]", b'{"metadata-location": "x", "metadata": 3}']
)
@pytest.mark.parametrize("ending", ["config", "tables/a"])
def test_a_reply_that_makes_no_sense_is_an_error(rest, front, ending, body):
    rest.run(TWO_TABLES[0])
    front.answer = lambda one: Reply(200, body) if one.path.endswith(ending) else one.forward()
    rest.refusal("FROM a")


def test_a_bearer_token_is_sent_and_never_shown(rest, catalog):
    catalog.tokens = {"right-token"}
    rest.given(INLAY_CATALOG_TOKEN="right-token").run(*TWO_TABLES)
    assert "401" in rest.refusal("FROM a")
    message = rest.given(INLAY_CATALOG_TOKEN="wrong-token").refusal("FROM a")
    assert "Bearer *** is not valid" in message
    with_password = replace(rest, catalog=rest.catalog.replace("//", "//me:hunter2@"))
    assert "hunter2" not in with_password.refusal("FROM a")


def test_client_credentials_get_a_token_and_renew_it(rest, catalog, front):
    catalog.tokens, catalog.clients = set(), {"me": "s3cr:t&="}
    client = rest.given(INLAY_CATALOG_CREDENTIAL="me:s3cr:t&=")
    client.run(*TWO_TABLES)
    assert len(catalog.tokens) == 1

    def revoke(ours):
        if ours.path.endswith("tables/a") and ours.method == "POST" and len(catalog.tokens) > 1:
            catalog.tokens.clear()
        return ours.forward()

    front.answer = revoke
    front.take()
    assert client.value(INCREMENT, "SELECT n FROM a") == 1
    assert sum(one.path.endswith("oauth/tokens") for one in front.take()) == 2

    process = rest.given(INLAY_CATALOG_CREDENTIAL="me:wrong-secret").attempt("FROM a")
    assert process.returncode == FAILED
    assert "invalid_client" in process.stderr
    assert "wrong-secret" not in process.stderr


@pytest.mark.parametrize("form", ["config", "storage-credentials"])
def test_vended_credentials_open_the_store(rest, catalog, minio, form):
    vended = minio.properties()
    listed = [
        {"prefix": "s3", "config": vended | {"s3.secret-access-key": "too general"}},
        {"prefix": "s3://lake/", "config": vended},
    ]
    catalog.extras = lambda: {form: vended if form == "config" else listed}
    rest = replace(rest, folder=minio.new_folder())
    process = rest.attempt(*TWO_TABLES, f"EXPLAIN ANALYZE {INCREMENT}", "SHOW TBLPROPERTIES a")
    assert process.returncode == 0, process.stderr
    assert minio.secret not in process.stdout + process.stderr + str(catalog.objects)
    assert rest.value("SELECT n FROM a") == 1
    assert sum(file.endswith(".parquet") for file in minio.files(rest.folder)) == 3


def test_vended_credentials_are_renewed_before_they_expire(rest, catalog, minio):
    rest, vended = replace(rest, folder=minio.new_folder()), minio.properties()
    catalog.extras = lambda: {"config": vended}
    rest.run(TWO_TABLES[0])
    ending = {"s3.session-token-expires-at-ms": str(int(time.time() * 1000))}
    catalog.extras = lambda: {"config": vended | ending | {"s3.secret-access-key": "expired"}}
    # The transaction loads the table once, and needs no file before the pause.
    with rest.paused(["BEGIN", "DESCRIBE a"], [INCREMENT, "COMMIT"], skip=2) as resume:
        catalog.extras = lambda: {"config": vended}
        time.sleep(1.1)
        process = resume()
    assert process.returncode == 0, process.stderr
