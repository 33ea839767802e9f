"""The SQL catalog in PostgreSQL, which other engines share."""

from dataclasses import replace
from functools import partial

import pyarrow as pa

from processes import together


def test_pyiceberg_and_inlay_take_turns(shared):
    with shared.pyiceberg() as catalog:
        catalog.create_namespace("sales")
        rows = pa.table({"id": [1, 2, 3], "n": [0, 0, 0]})
        catalog.create_table("sales.t", rows.schema).append(rows)
        shared.run("UPDATE sales.t SET n = 5 WHERE id = 2", "ALTER TABLE sales.t RENAME TO u")
        table = catalog.load_table("sales.u")
        table.delete("id = 1")
        assert table.scan().to_arrow().to_pydict() == {"id": [2, 3], "n": [5, 0]}
    assert shared.run("SELECT * FROM sales.u ORDER BY id") == [(2, 5), (3, 0)]


def test_first_users_may_come_at_once(shared):
    together(*(partial(shared.run, f"CREATE TABLE t{i} AS SELECT {i} AS id") for i in range(4)))
    assert len(shared.run("SHOW TABLES")) == 4


def test_one_of_those_who_create_the_same_table_wins(shared):
    create = [partial(shared.attempt, f"CREATE TABLE t AS SELECT {i} AS id") for i in range(4)]
    codes = [process.returncode for process in together(*create)]
    assert sorted(codes) == [0, 1, 1, 1]
    assert shared.value("SELECT id FROM t") == codes.index(0)
    assert len(shared.data_files()) == 1


def test_catalogs_in_one_database_are_apart(shared):
    other = shared.given("--catalog-name", "o'ther")
    shared.run("CREATE TABLE t AS SELECT 1 AS id")
    other.run("CREATE TABLE t AS SELECT 2 AS id")
    assert shared.value("SELECT id FROM inlay.default.t") == 1
    assert other.value("""SELECT id FROM "o'ther".default.t""") == 2


def test_the_first_layout_is_used_as_it_is(shared, postgres):
    shared.run("CREATE TABLE t AS SELECT 1 AS id")
    postgres.execute(shared.catalog, "ALTER TABLE iceberg_tables DROP COLUMN iceberg_type")
    assert shared.value("UPDATE t SET id = 2", "CREATE TABLE u AS FROM t", "FROM u") == 2
    assert "ADD COLUMN iceberg_type" in shared.refusal("CREATE VIEW v AS SELECT 1 AS id")


def test_a_failed_login_says_why_and_hides_the_password(shared, postgres):
    wrong = replace(postgres, password="not-the-password")
    message = replace(shared, catalog=wrong.uri("postgres")).refusal("SELECT 1")
    assert "password authentication failed" in message
    assert "not-the-password" not in message
    assert '"absent" does not exist' in replace(shared, catalog=postgres.uri("absent")).refusal("")


def test_the_password_can_stay_off_the_command_line(shared, postgres):
    bare = replace(shared, catalog="postgres://inlay@" + shared.catalog.split("@")[1])
    assert bare.given(PGPASSWORD=postgres.password).value("SELECT 1") == 1
