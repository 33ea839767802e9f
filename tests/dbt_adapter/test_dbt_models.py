"""What the adapter promises beyond dbt's own tests. One run builds many models at once."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from dbt.tests.util import run_dbt, write_file

from inlay_bench import servers


def model(sql, materialized="incremental", **config):
    arguments = "".join(f", {key}={value!r}" for key, value in config.items())
    return f"{{{{ config(materialized='{materialized}'{arguments}) }}}}\n{sql}"


def values(rows, columns="id, city"):
    return f"select * from (values {rows}) v({columns}) -- a comment at the end"


def run(*flags, expect_pass=True, **models):
    """Writes models and runs them. Gives each one's message."""
    for name, text in models.items():
        write_file(text, "models", f"{name}.sql")
    results = run_dbt(["run", *flags, "--select", *models], expect_pass=expect_pass)
    return {result.node.name: result.message for result in results}


@pytest.fixture
def rows(project):
    """The sorted rows of a table, or of its `snapshots` or `files`."""

    def read(name, columns="*"):
        return project.run_sql(f"select {columns} from {{schema}}.{name} order by all", "all")

    yield read
    for path in Path("models").iterdir():
        path.unlink()


def definition(project, name):
    return project.run_sql(f"show create table {{schema}}.{name}", "one")[0]


class TestModels:
    def test_partitioning_and_properties(self, project, rows):
        sql = values(
            "(1, 'Oslo', date '2026-01-01'), (2, 'Graz', date '2026-01-01')", 'id, "A (b)", d'
        )
        fields = ['"A (b)"', "month(d)", "bucket(id, 1)"]
        run(laid_out=model(sql, partition_by=fields, table_properties={"owner": "o'neil"}))
        assert 'BY ("A (b)", months(d), bucket(1, id))' in definition(project, "laid_out")
        assert "'owner' = 'o''neil'" in definition(project, "laid_out")
        assert rows("laid_out.files", "count(*)") == [(2,)]

        run(laid_out=model(sql, partition_by=fields, table_properties={"gc.enabled": False}))
        assert "'gc.enabled' = 'false'" in definition(project, "laid_out")

        messages = run(laid_out=model(sql, partition_by="id"), expect_pass=False)
        assert "--full-refresh" in messages["laid_out"]
        assert rows("laid_out", "count(*)") == [(4,)]

    def test_a_replaced_table_keeps_its_history(self, project, rows):
        run(kept=model("select 1 as id", "table"), refreshed=model("select 1 as id"))
        first = {name: rows(f"{name}.snapshots", "snapshot_id") for name in ("kept", "refreshed")}

        sql = "select 'two' as word"
        run("--full-refresh", kept=model(sql, "table"), refreshed=model(sql))

        for name, [(snapshot,)] in first.items():
            assert rows(name) == [("two",)]
            assert rows(f"{name} version as of {snapshot}") == [(1,)]

    def test_each_strategy_is_one_commit(self, rows):
        overwrite = {"incremental_strategy": "insert_overwrite"}
        configs = {
            "appended": {"sql_header": "create or replace macro same(x) as x;"},
            "merged": {"unique_key": "id", "merge_update_columns": ["id"]},
            "reinserted": {"incremental_strategy": "delete+insert", "unique_key": "id"},
            "by_city": {**overwrite, "partition_by": "city"},
            "whole": overwrite,
        }
        old, new = [(1, "Oslo"), (2, "Graz"), (3, "Oslo")], [(1, "Lyon"), (4, "Oslo")]
        for batch in (old, new):
            sql = values(", ".join(map(str, batch)))
            models = {name: model(sql, **config) for name, config in configs.items()}
            models["appended"] = models["appended"].replace("*", "same(id) as id, city")
            run(**models)

        assert rows("appended") == sorted(old + new)
        assert rows("merged") == [*old, (4, "Oslo")]
        assert rows("reinserted") == [(1, "Lyon"), (2, "Graz"), (3, "Oslo"), (4, "Oslo")]
        assert rows("by_city") == [(1, "Lyon"), (2, "Graz"), (4, "Oslo")]
        assert rows("whole") == new
        assert [rows(f"{name}.snapshots", "count(*)") for name in configs] == [[(2,)]] * 5

    def test_a_failed_run_leaves_each_relation_whole(self, rows):
        good = values("(1, 10)", "id, n")
        failing = "select id, cast(n as int) as n from (values (1, 'x')) v(id, n)"
        swap = {"incremental_strategy": "delete+insert", "unique_key": "id"}
        sync = {"unique_key": "id", "on_schema_change": "sync_all_columns"}
        run(
            replaced=model(good, "table"),
            swapped=model(good, **swap),
            synced=model(good, **sync),
            was_view=model(good, "view"),
            was_table=model(good, "table"),
        )

        messages = run(
            replaced=model(failing, "table"),
            swapped=model(values("(1, 'x')", "id, n"), **swap),
            synced=model(values("(1), (1)", "id"), **sync),
            was_view=model(failing, "table"),
            was_table=model("select nothing", "view"),
            expect_pass=False,
        )

        assert all("Database Error" in message for message in messages.values()), messages
        assert [rows(name) for name in messages] == [[(1, 10)]] * 5

    def test_synced_columns_are_widened_and_never_narrowed(self, project, rows):
        sql = "select cast(1 as {}) as a, cast(2 as {}) as b"
        for types in (("int", "bigint"), ("bigint", "int")):
            run(widened=model(sql.format(*types), on_schema_change="sync_all_columns"))
        assert "a BIGINT,\n  b BIGINT" in definition(project, "widened")

    def test_unsupported_config_is_refused_by_name(self, project, rows):
        sql = "select 1 as id"
        models = {
            "sort": model(sql, "table", sort="id"),
            "grants": model(sql, "table", grants={"select": ["me"]}),
            "partition_by": model(sql, "view", partition_by="id"),
            "field": model(sql, "table", partition_by={"field": "id"}),
            "table_properties": model(sql, "table", table_properties={"a": ["b"]}),
            "unique_key": model(sql, incremental_strategy="append", unique_key="id"),
            "on_schema_change": model(sql, on_schema_change="sync"),
            "materialized_view": model(sql, "materialized_view"),
        }
        messages = run(**models, expect_pass=False)
        for key in models:
            assert key in messages[key].splitlines()[1]
        assert not models.keys() & project.get_tables_in_schema().keys()

    def test_hooks_run_in_order_and_a_failing_query_counts(self, project, rows):
        project.run_sql("create table {schema}.log (step int)")
        table = f"{project.test_schema}.log"
        log = f"insert into {table} select count(*) * 10 + {{}} from {table}"
        before = [f"begin; {log.format(2)}", {"sql": log.format(1), "transaction": False}]
        messages = run(
            hooked=model("select 1 as id", "table", pre_hook=before, post_hook=log.format(3)),
            stopped=model("select 1 as id", "table", pre_hook="select 1 / value from range(2)"),
            expect_pass=False,
        )
        assert rows("log") == [(1,), (12,), (23,)]
        assert "by zero" in messages["stopped"]

    def test_descriptions_and_contracts(self, project, rows):
        column = {"name": "id", "data_type": "bigint", "description": "it's; the key"}
        config = {
            "persist_docs": {"relation": True, "columns": True},
            "contract": {"enforced": True},
        }
        constraints = {"told": "not_null", "told_view": None, "checked": "unique"}
        described = [
            {
                "name": name,
                "description": "Bob's",
                "config": config,
                "columns": [{**column, "constraints": [{"type": kind}] if kind else []}],
            }
            for name, kind in constraints.items()
        ]
        write_file(json.dumps({"models": described}), "models", "schema.yml")
        sql = "select 1 as id"

        messages = run(
            told=model(sql, "table"),
            told_view=model(sql, "view"),
            checked=model(sql, "table"),
            expect_pass=False,
        )

        assert "id BIGINT NOT NULL COMMENT 'it''s; the key'" in definition(project, "told")
        assert "'Bob''s'" in definition(project, "told")
        [view] = project.run_sql("show create view {schema}.told_view", "one")
        assert "'it''s; the key'" in view
        assert "'Bob''s'" in view
        assert "does not support the constraint unique" in messages["checked"]

    def test_cross_database_macros(self, rows):
        saturday, sunday = "date '2026-01-03'", "date '2026-01-04'"
        expected = {
            f'datediff("{saturday}", "{sunday}", "week")': 1,
            f'datediff("{sunday}", "date \'2026-01-10\'", "week")': 0,
            f'datediff("{sunday}", "{saturday}", "day")': -1,
            f'dateadd("month", 1, "{sunday}")': date(2026, 2, 4),
            f'last_day("{sunday}", "quarter")': date(2026, 3, 31),
            "date(2026, 1, 4)": date(2026, 1, 4),
            "safe_cast(\"'x'\", dbt.type_int())": None,
            "cast(\"'0.1'\", dbt.type_float())": 0.1,
            "split_part(\"'a|b'\", \"'|'\", -1)": "b",
            "array_construct([], dbt.type_int())": [],
            "listagg('city', \"'-'\", 'order by id desc')": "c-b-a",
            "listagg('city', \"'-'\", 'order by id desc', 2)": "c-b",
        }
        calls = ", ".join(f"{{{{ dbt.{call} }}}} as c{n}" for n, call in enumerate(expected))
        cities = values("(1, 'a'), (2, 'b'), (3, 'c'), (4, null)")
        spine = f'date_spine("day", "{saturday}", "date \'2026-01-05\'")'

        run(
            called=model(f"select {calls} from ({cities}\n)", "table"),
            spine=model(f"{{{{ dbt.{spine} }}}}", "table"),
        )

        assert rows("called") == [tuple(expected.values())]
        assert rows("spine") == [(date(2026, 1, 3),), (date(2026, 1, 4),)]

    def test_unit_tests_and_stored_failures(self, project, rows):
        given = [{"input": "ref('numbers')", "rows": [{"n": 2}]}]
        unit = {
            "name": "doubles",
            "model": "doubled",
            "given": given,
            "expect": {"rows": [{"n": 4}]},
        }
        write_file(json.dumps({"unit_tests": [unit]}), "models", "schema.yml")
        write_file("{{ config(severity='warn') }} from {{ ref('doubled') }}", "tests", "any.sql")
        run(numbers="select 1 as n", doubled="select n * 2 as n from {{ ref('numbers') }}")

        results = run_dbt(["test", "--store-failures"])
        Path("tests", "any.sql").unlink()

        assert {r.node.name: r.status for r in results} == {"doubles": "pass", "any": "warn"}
        assert project.run_sql('from {schema}_dbt_test__audit."any"', "all") == [(2,)]


class TestSeeds:
    @pytest.fixture(scope="class")
    def project_config_update(self):
        return {"seeds": {"+column_types": {"zip": "string", "price": "decimal(5, 2)"}}}

    def test_a_seed_is_one_file_and_keeps_its_history(self, rows):
        header = 'id,"a ""b""",zip,price,ratio,ok,day,at,nothing\n'
        row = '{},"it\'s $1; \\N ?",007,1.5,0.1,true,2026-01-02,2026-01-02T03:00:00+02:00,\n'
        write_file(header + "".join(row.format(2**40 + n) for n in range(500)), "seeds", "s.csv")
        run_dbt(["seed"])
        at = datetime(2026, 1, 2, 1, tzinfo=UTC)
        first = (
            2**40,
            "it's $1; \\N ?",
            "007",
            Decimal("1.50"),
            0.1,
            True,
            date(2026, 1, 2),
            at,
            None,
        )
        assert rows("s")[0] == first
        assert rows("s", 'count("a ""b""")') == [(500,)]
        assert rows("s.files", "count(*)") == [(1,)]
        [(snapshot,)] = rows("s.snapshots", "snapshot_id")

        write_file("zip,price\n1,cheap\n", "seeds", "s.csv")
        run_dbt(["seed"], expect_pass=False)
        assert rows("s", "count(*)") == [(500,)]

        write_file("zip,price\n", "seeds", "s.csv")
        run_dbt(["seed", "--full-refresh"])
        assert rows("s") == []
        assert rows(f"s version as of {snapshot}", "count(*)") == [(500,)]


class TestGlue:
    """A catalog that takes one CREATE or DROP per commit, imitated by moto."""

    @pytest.fixture(scope="class")
    def dbt_profile_target(self):
        with servers.moto() as moto:
            own = {key.replace("s3.", "glue."): text for key, text in moto.properties().items()}
            properties = {**moto.properties(), **own}
            keys = {"warehouse": moto.new_folder(), "catalog": "glue:", "properties": properties}
            yield {"type": "inlay", "threads": 2, **keys}

    def test_tables_are_replaced_and_changed(self, rows):
        swap = {"incremental_strategy": "delete+insert", "unique_key": "id"}
        for sql in (values("(1, 'Oslo'), (2, 'Graz')"), values("(2, 'Lyon')")):
            run(replaced=model(sql, "table"), swapped=model(sql, **swap))

        assert rows("replaced") == [(2, "Lyon")]
        assert rows("swapped") == [(1, "Oslo"), (2, "Lyon")]
        assert rows("swapped.snapshots", "count(*)") == [(2,)]
