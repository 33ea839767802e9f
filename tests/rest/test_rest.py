"""Statements on Java's REST catalog: names, routes, and updates that it has to accept."""

from dataclasses import replace

import pytest

from processes import CONFLICT
from scripted import INCREMENT, TWO_TABLES, configured, once


def state(warehouse):
    with warehouse.pyiceberg() as catalog:
        names = catalog.list_tables("default")
        return {name: catalog.load_table(name).metadata_location for name in names}


def test_lists_come_in_pages_and_names_stay_text(rest):
    names = ["a/b", "a b", "a%2Fb", "a+b", "é?#", "{view}"]
    schemas = ["x", "x.y", "p q", "z&1"]
    rest.run(
        *(f'CREATE SCHEMA "{schema}"' for schema in schemas),
        *(f'CREATE TABLE "x.y"."{name}" AS SELECT {i} AS id' for i, name in enumerate(names)),
    )
    assert {row[0] for row in rest.run("SHOW SCHEMAS")} == {"default", *schemas}
    assert {row[1] for row in rest.run('SHOW TABLES IN "x.y"')} == set(names)
    assert rest.run(*(f'FROM "x.y"."{name}"' for name in names)) == [(i,) for i in range(6)]
    rest.run('DROP SCHEMA "z&1"')
    with rest.pyiceberg() as catalog:
        assert set(catalog.list_tables("x.y")) == {("x", "y", name) for name in names}
        assert set(catalog.list_namespaces()) == {("default",), ("x",), ("p q",)}


def test_a_name_is_the_warehouse_to_ask_for_and_the_server_places_tables(proxied, front, java):
    replace(proxied, folder="my lake").run(*TWO_TABLES)
    assert front.take()[0].path.endswith("/v1/config?warehouse=my+lake")
    own = java.folder / proxied.catalog.rsplit("/", 1)[1]
    assert len(list(own.rglob("*.parquet"))) == 2


def test_views_renames_registering_and_dropping(rest):
    rest.run(*TWO_TABLES, "CREATE VIEW v AS SELECT id FROM a")
    assert rest.run("FROM v") == [(1,)]
    rest.run("CREATE OR REPLACE VIEW v AS SELECT n, id FROM b", "ALTER VIEW v RENAME TO w")
    assert rest.run("FROM w") == [(0, 1)]
    file = rest.metadata_file("a")
    rest.run("DROP VIEW w", "DROP TABLE a", f"CALL system.register_table('c', '{file}')")
    rest.run("ALTER TABLE c RENAME TO d", "CREATE OR REPLACE TABLE d AS SELECT id + 1 AS x FROM d")
    assert rest.run("FROM d") == [(2,)]
    rest.run("DROP TABLE b PURGE")
    assert list(state(rest)) == [("default", "d")]
    assert len(rest.data_files()) == 2


def test_a_drop_keeps_the_files_on_a_server_that_purges_by_default(rest):
    rest.run(TWO_TABLES[0])
    before = rest.files()
    rest.run("DROP TABLE a")
    after = rest.files()
    [note] = after.keys() - before.keys()
    assert "/_inlay/dropped-" in note
    assert after == before | {note: after[note]}


@pytest.mark.parametrize("in_one_commit", [False, True])
@pytest.mark.parametrize(
    ("there", "back"),
    [
        ("ALTER TABLE a ADD COLUMN c INT", "ALTER TABLE a DROP COLUMN c"),
        ("ALTER TABLE a RENAME COLUMN n TO m", "ALTER TABLE a RENAME COLUMN m TO n"),
        ("ALTER TABLE a WRITE ORDERED BY n", "ALTER TABLE a WRITE UNORDERED"),
        ("ALTER TABLE a ADD PARTITION FIELD n", "ALTER TABLE a DROP PARTITION FIELD n"),
        ("CREATE OR REPLACE TABLE a AS FROM a",) * 2,
    ],
)
def test_a_table_returns_to_an_earlier_definition(rest, there, back, in_one_commit):
    rest.run(TWO_TABLES[0])
    before = rest.run("SHOW CREATE TABLE a")
    twice = [there, back] * 2
    rest.run(*(["BEGIN", *twice, "COMMIT"] if in_one_commit else twice), INCREMENT)
    assert rest.run("SHOW CREATE TABLE a", "FROM a") == [*before, (1, 1)]


def test_a_view_returns_to_an_earlier_version(rest):
    for query, row in [
        ("1 AS a", 1),
        ("'x' AS b", "x"),
        ("1 AS a", 1),
        ("1 AS a", 1),
        ("2 AS a", 2),
    ]:
        assert rest.value(f"CREATE OR REPLACE VIEW v AS SELECT {query}", "FROM v") == row


def test_several_tables_commit_in_one_request(proxied, front):
    proxied.run(*TWO_TABLES)
    front.take()
    proxied.run("BEGIN", INCREMENT, "UPDATE b SET n = 5", "COMMIT")
    [commit] = [one.path for one in front.take() if one.method != "GET"]
    assert commit.endswith("/v1/some/prefix/transactions/commit")
    assert proxied.run("SELECT a.n, b.n AS m FROM a, b") == [(1, 5)]


@pytest.mark.parametrize(
    ("statements", "name"),
    [
        (["ALTER TABLE a SWAP WITH b"], "SWAP WITH"),
        (["BEGIN", INCREMENT, "DROP TABLE b", "COMMIT"], "dropping a table (default.b)"),
        (["BEGIN", INCREMENT, "CREATE TABLE c AS FROM a", "COMMIT"], "creating a table"),
    ],
)
def test_what_would_take_two_requests_is_refused(rest, statements, name):
    rest.run(*TWO_TABLES)
    before = state(rest), rest.files()
    assert name in rest.refusal(*statements)
    assert (state(rest), rest.files()) == before


def test_a_route_that_is_not_listed_is_refused_unasked(proxied, front):
    proxied.run(*TWO_TABLES)
    paths = ["", "/{namespace}/tables", "/{namespace}/tables/{table}"]
    front.answer = configured(endpoints=[f"GET /v1/{{prefix}}/namespaces{path}" for path in paths])
    front.take()
    assert "writing to a table" in proxied.refusal(INCREMENT)
    assert "creating a view" in proxied.refusal("CREATE VIEW v AS FROM a")
    assert {one.method for one in front.take()} == {"GET"}


@pytest.mark.parametrize(
    "theirs",
    [["UPDATE a SET n = 9"], ["ALTER TABLE a ADD COLUMN c INT"], ["DROP TABLE a", TWO_TABLES[0]]],
)
def test_a_commit_just_before_ours_is_a_conflict(rest, proxied, front, theirs):
    rest.run(*TWO_TABLES)
    front.answer = once(lambda ours: rest.run(*theirs) or ours.forward())
    process = proxied.attempt("BEGIN", INCREMENT, "UPDATE b SET n = 1", "COMMIT")
    assert process.returncode == CONFLICT, process.stderr
    assert rest.value("SELECT n FROM b") == 0


def test_orphans_that_go_while_the_commit_is_on_its_way_cost_no_row(rest, proxied, front):
    rest.run(*TWO_TABLES)
    clean_up = "CALL system.remove_orphan_files('a', now(), allow_recent => true)"
    removed = []
    front.answer = once(lambda ours: removed.extend(rest.run(clean_up)) or ours.forward())
    proxied.run(INCREMENT)
    assert removed
    assert rest.run("FROM a") == [(1, 1)]
