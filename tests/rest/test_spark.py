"""Spark and Inlay share a table."""

from decimal import Decimal
from functools import partial

import duckdb
import pytest

from java_peer import JavaError
from processes import together

ROWS = "SELECT id, n, city FROM t ORDER BY id"
COMPACT = "CALL system.rewrite_data_files(table => 't', options => map('rewrite-all', 'true'))"


@pytest.fixture
def spark(java, rest):
    return java.spark_in(rest)


def changes(turn):
    """Each is the same in all three dialects."""
    first = 100 * turn
    values = ", ".join(f"({first + i}, {i}, 'c{i % 3}')" for i in range(12))
    yield f"INSERT INTO t (id, n, city) VALUES {values}"
    yield f"UPDATE t SET n = n + 1, city = 'c{turn}' WHERE id % 5 = {turn}"
    yield f"DELETE FROM t WHERE id % 7 = {turn}"
    yield f"""MERGE INTO t USING (SELECT {turn + 5} AS k UNION ALL SELECT {first + 50}) AS s
        ON t.id = s.k
        WHEN MATCHED THEN UPDATE SET n = -n
        WHEN NOT MATCHED THEN INSERT (id, n, city) VALUES (s.k, 0, 'new')"""


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_they_take_turns(rest, spark, mode):
    modes = ", ".join(f"'write.{verb}.mode' = '{mode}'" for verb in ("update", "delete", "merge"))
    columns = "t (id BIGINT, n INT, city STRING)"
    spark(f"CREATE TABLE {columns} USING iceberg PARTITIONED BY (city) TBLPROPERTIES ({modes})")
    rest.run("CREATE INDEX ON t (id)")
    between = [
        (spark, "ALTER TABLE t ALTER COLUMN n TYPE BIGINT"),
        (rest.run, "ALTER TABLE t ADD PARTITION FIELD bucket(2, id)"),
        (spark, COMPACT),
        (rest.run, COMPACT),
    ]
    with duckdb.connect() as model:
        model.execute(f"CREATE TABLE {columns}")
        for turn, (keeper, upkeep) in enumerate(between):
            for step, change in enumerate(changes(turn)):
                [spark, rest.run][(turn + step) % 2](change)
                model.execute(change)
                assert rest.run(ROWS) == model.execute(ROWS).fetchall(), change
            keeper(upkeep)
            assert spark(ROWS) == rest.run(ROWS) == model.execute(ROWS).fetchall(), upkeep
        rest.run("CALL system.expire_snapshots('t', now())")
        rest.run("CALL system.remove_orphan_files('t', now(), allow_recent => true)")
        rest.run("CALL system.verify_table('t')")
        assert spark(ROWS) == model.execute(ROWS).fetchall()


def test_they_race_and_lose_nothing(rest, spark):
    rest.run("CREATE TABLE t AS SELECT 1 AS id, 0 AS n")
    increment = "UPDATE t SET n = n + 1"

    def in_spark():
        done = 0
        while done < 4:
            try:
                spark(increment)
                done += 1
            except JavaError as failure:
                if "ValidationException" not in str(failure):
                    raise

    together(in_spark, *[partial(rest.run, *[increment] * 10)] * 3)
    assert spark("SELECT n FROM t") == rest.run("SELECT n FROM t") == [(34,)]


def test_hours_beside_days(rest, spark):
    spark(
        "CREATE TABLE t (id INT, ts TIMESTAMP) USING iceberg PARTITIONED BY (days(ts))",
        "ALTER TABLE t ADD PARTITION FIELD hours(ts)",
        "INSERT INTO t VALUES (1, TIMESTAMP '2026-01-01 05:00:00')",
    )
    rest.run(
        "INSERT INTO t VALUES (2, '2026-01-01 06:00:00')",
        "UPDATE t SET ts = '2026-01-02 07:00:00' WHERE id = 1",
        "ALTER TABLE t ADD PARTITION FIELD months(ts)",
    )
    partitions = (
        "SELECT string(partition.ts_day), partition.ts_hour % 24 FROM default.t.files ORDER BY 1"
    )
    assert spark(partitions) == [("2026-01-01", 6), ("2026-01-02", 7)]


def test_two_partition_columns_of_one_decimal_type(rest, spark):
    rest.run(
        "CREATE TABLE t (a DECIMAL(9, 2), b DECIMAL(9, 2)) PARTITIONED BY (a, b)",
        "INSERT INTO t VALUES (1.25, 2.5), (3, 4)",
    )
    assert spark("SELECT string(a) FROM t WHERE b = 2.5") == [("1.25",)]
    with rest.pyiceberg() as catalog:
        rows = catalog.load_table("default.t").scan("a = 3.00").to_arrow()
    assert rows["b"].to_pylist() == [Decimal(4)]


OLD = "CREATE TABLE t PARTITIONED BY (p) AS SELECT 1 AS id, 2 AS p"
NEW_TYPE = "CREATE OR REPLACE TABLE t {} AS SELECT 3 AS id, 'x' AS p"


@pytest.mark.parametrize("layout", ["", "PARTITIONED BY (p)"])
def test_java_loads_a_table_whose_partition_column_was_replaced(local, java, layout):
    local.run(OLD, NEW_TYPE.format(layout))
    assert java.read(local.metadata_file("t"))[0] == [[3, "x"]]
    first = "(SELECT snapshot_id FROM t.snapshots WHERE parent_id IS NULL)"
    assert local.run(f"FROM t VERSION AS OF {first}") == [(1, 2)]
    local.run(f"CALL system.rollback_to_snapshot('t', {first})")
    assert java.read(local.metadata_file("t"))[0] == [[1, 2]]


def test_a_service_is_not_sent_such_a_replacement(rest, spark):
    rest.run(OLD)
    assert "was once partitioned by another column named p" in rest.refusal(NEW_TYPE.format(""))
    assert spark("SELECT * FROM t") == [(1, 2)]
