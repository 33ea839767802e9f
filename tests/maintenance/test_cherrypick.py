"""A branch is published commit by commit, whatever the main branch did to other rows."""

import random
from functools import partial

import duckdb
import pytest

from java_peer import JavaError
from processes import together

ROWS = "SELECT id, n, p FROM t ORDER BY id"
COMPACT = "CALL system.rewrite_data_files('t', options => map('rewrite-all', 'true'))"
HEAD = "SELECT snapshot_id FROM t.refs WHERE name = '{}'"


def pick(snapshot):
    return f"CALL system.cherrypick_snapshot('t', {snapshot})"


def change(rng, side, step):
    """Each side keeps to the rows of its own parity. The statement is the same in DuckDB."""
    rows = f"id % 2 = {side} AND id % {rng.choice([7, 11, 13])} = {rng.randrange(7)}"
    new = 1000 + 2 * step + side
    return rng.choice(
        [
            f"UPDATE {{}} SET n = n + {step + 1} WHERE {rows}",
            f"UPDATE {{}} SET n = n + 1 WHERE id % 2 = {side} AND id < 12",
            f"UPDATE {{}} SET p = 1 - p WHERE {rows}",
            f"DELETE FROM {{}} WHERE {rows}",
            f"INSERT INTO {{}} VALUES ({new}, 0, {step % 2})",
        ]
    )


@pytest.mark.parametrize("mode", ["pages", "auto"])
@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("seed", range(2))
def test_random_histories_against_duckdb(local, version, mode, seed):
    rng = random.Random(f"{seed} {version} {mode}")
    rows = "SELECT range AS id, 0 AS n, range % 3 % 2 AS p FROM range(200)"
    local.run(
        f"""CREATE TABLE t PARTITIONED BY (p) TBLPROPERTIES ('format-version' = '{version}',
        'inlay.rewrite' = '{mode}', 'inlay.defer-from-bytes' = '0', 'inlay.fold-at-share' = '0.2')
        AS {rows.replace("range ", "value ")}""",
        "CREATE INDEX ON t (id)",
        "ALTER TABLE t CREATE BRANCH b",
        "ALTER TABLE t CREATE TAG start",
    )
    with duckdb.connect() as model:
        model.execute(f"CREATE TABLE t AS {rows}")
        script = []
        for step in range(6):
            on_main, on_branch = change(rng, 0, step), change(rng, 1, step)
            script += [on_main.format("t"), on_branch.format("t.branch_b"), HEAD.format("b")]
            script += [COMPACT] * (rng.random() < 0.2)
            model.execute(on_main.format("t"))
            model.execute(on_branch.format("t"))
        heads = dict.fromkeys(row[0] for row in local.run(*script) if len(row) == 1)
        heads.pop(local.value(HEAD.format("start")), None)
        local.run(*map(pick, heads), "CALL system.verify_table('t')")
        assert local.run(ROWS) == model.execute(ROWS).fetchall()

    # The change feed of the picks leads to the same rows.
    sign = "CASE WHEN _change_type IN ('insert', 'update_postimage') THEN 1 ELSE -1 END"
    gained = f"SELECT sum({sign}), sum({sign} * n) FROM table_changes('t', 'start')"
    assert local.run(gained) == local.run("SELECT count(*) - 200, sum(n) FROM t")
    if version == 3:
        kept = "SELECT count(*) FROM t JOIN t VERSION AS OF 'start' s USING (id) WHERE "
        assert local.value(kept + "t._row_id <> s._row_id") == 0
    local.run("ALTER TABLE t DROP BRANCH b", "CALL system.expire_snapshots('t', now())")
    local.run("CALL system.verify_table('t')")


def test_only_one_of_several_writers_publishes_a_snapshot(local):
    local.run("CREATE TABLE t AS SELECT 1 AS id", "ALTER TABLE t CREATE BRANCH b")
    local.run("INSERT INTO t.branch_b VALUES (2)", "INSERT INTO t VALUES (3)")
    outcomes = together(*[partial(local.attempt, pick(local.value(HEAD.format("b"))))] * 4)
    assert sorted("already published" in one.stderr for one in outcomes) == [False] + [True] * 3
    assert local.run("FROM t ORDER BY id") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_with_spark(rest, java, mode):
    spark = java.spark_in(rest)
    rest.run(
        f"CREATE TABLE t (id INT, n INT, p INT) TBLPROPERTIES ('write.update.mode' = '{mode}')",
        "ALTER TABLE t CREATE BRANCH b RETAIN 2 DAYS WITH SNAPSHOT RETENTION 3 SNAPSHOTS 4 HOURS",
        "SET inlay.snapshot-property.run = 'first'",
        "INSERT INTO t.branch_b VALUES (1, 0, 0), (2, 0, 0)",
        "CALL system.fast_forward('t', 'main', 'b')",
    )
    spark("ALTER TABLE t CREATE BRANCH c RETAIN 2 DAYS WITH SNAPSHOT RETENTION 3 SNAPSHOTS 4 HOURS")
    rules = "max_reference_age_in_ms, min_snapshots_to_keep, max_snapshot_age_in_ms"
    [ours, theirs] = spark(f"SELECT {rules} FROM default.t.refs WHERE name <> 'main'")
    assert ours == theirs == (172_800_000, 3, 14_400_000)
    assert spark("SELECT max(summary['run']) FROM default.t.snapshots") == [("first",)]

    heads = []
    for statement in ["UPDATE {} SET n = 5 WHERE id = 1", *["INSERT INTO {} VALUES (3, 0, 0)"] * 2]:
        spark(statement.format("default.t.branch_b"))
        heads.append(rest.value(HEAD.format("b")))
    rest.run("INSERT INTO t VALUES (4, 0, 0)", COMPACT, pick(heads[0]), pick(heads[1]))

    # Each engine knows what the other has published.
    with pytest.raises(JavaError, match="already picked"):
        spark("REFRESH TABLE t", pick(heads[1]))
    [(source, current)] = spark(pick(heads[2]))
    assert (source, current) == (heads[2], rest.value(HEAD.format("main")))
    assert f"as snapshot {current}" in rest.refusal(pick(heads[2]))
    expected = [(1, 5, 0), (2, 0, 0), (3, 0, 0), (3, 0, 0), (4, 0, 0)]
    assert spark(ROWS) == rest.run(ROWS) == expected


def test_a_file_that_a_branch_loaded_is_loaded_once(local, tmp_path):
    (landing := tmp_path / "landing").mkdir()

    def load(target, name=None):
        if name:
            (landing / f"{name}.csv").write_text(f"name\n{name}\n")
        local.run(f"COPY {target} FROM '{landing}/' (header true, new_files_only true)")

    local.run("CREATE TABLE t AS SELECT 'start' AS name")
    load("t", "a")
    local.run("ALTER TABLE t CREATE BRANCH b", COMPACT)
    load("t.branch_b", "b")
    local.run(pick(f"({HEAD.format('b')})"))
    load("t.branch_b", "c")
    load("t")
    assert "c.csv, but the main branch" in local.refusal(pick(f"({HEAD.format('b')})"))
    assert local.run("FROM t ORDER BY name") == [("a",), ("b",), ("c",), ("start",)]
