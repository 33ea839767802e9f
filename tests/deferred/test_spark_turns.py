"""Spark's merge-on-read and Inlay's deferred changes meet in one table."""

import duckdb
import pytest

from stages import (
    FILES,
    FIRST_ROWS,
    PARTITIONED,
    ROWS,
    UPGRADE,
    bump,
    create,
    everything,
    merge,
    split,
)

MERGE_ON_READ = ", ".join(
    f"'write.{verb}.mode' = 'merge-on-read'" for verb in ("update", "delete", "merge")
)
VECTORS = """SELECT file_path, content_offset, content_size_in_bytes, record_count,
    referenced_data_file FROM t.delete_files"""


@pytest.fixture
def spark(java, rest):
    return java.spark_in(rest)


@pytest.fixture
def turn(rest, spark):
    """Has one engine run a statement on the table of `create_in_spark`, and checks both."""
    row_ids = {}
    with duckdb.connect() as model:
        model.execute(f"CREATE TABLE t AS {FIRST_ROWS}")

        def turn(engine, statement, version):
            engine(statement)
            if statement.startswith(("UPDATE", "DELETE", "MERGE")):
                model.execute(statement)
            rows, lineage = split(rest.run(everything(version)))
            assert rows == model.execute(ROWS.format("t")).fetchall(), statement
            assert split(spark(everything(version))) == (rows, lineage), statement
            assert all(row_ids.setdefault(id, own) == own for id, own, _ in lineage), statement

        yield turn


def create_in_spark(spark, version, granularity="file"):
    """Two files in one partition, so that one delete file can serve both."""
    spark(
        f"""CREATE TABLE t (id BIGINT, p BIGINT, n BIGINT, s STRING) USING iceberg
            TBLPROPERTIES ('format-version' = '{version}', {MERGE_ON_READ},
                'write.delete.granularity' = '{granularity}',
                'inlay.defer-from-bytes' = '0', 'inlay.fold-at-share' = '0.05')""",
        *(f"INSERT INTO t SELECT * FROM ({FIRST_ROWS}) WHERE p = {p}" for p in (0, 1)),
    )


@pytest.mark.parametrize(("version", "granularity"), [(2, "file"), (2, "partition"), (3, "file")])
def test_they_change_each_others_hidden_and_carried_rows(rest, spark, turn, version, granularity):
    create_in_spark(spark, version, granularity)
    turn(spark, merge([1, 2, 3, 4], "n = 1", deleted=3), version)
    delete_files = rest.run("SELECT count(*), count(DISTINCT file_path) FROM t.delete_files")
    assert delete_files == [(2, 1) if version == 3 else (2, 2) if granularity == "file" else (1, 1)]

    # This supersedes Spark's deletes of one file, and leaves those of the other.
    turn(rest.run, bump("id IN (2, 10, 12, 14, 16, 18)"), version)
    assert rest.run(FILES)[0][0] == 1
    turn(spark, merge([10, 12, 20, 21], "s = 'spark'", deleted=10), version)
    turn(rest.run, merge([14, 22, 23, 25], "s = 'inlay'", deleted=25), version)
    turn(spark, "DELETE FROM t WHERE id IN (16, 24)", version)
    turn(rest.run, bump("id = 26"), version)

    # The fold returns the rows that are still carried, and no other.
    turn(rest.run, bump("id BETWEEN 100 AND 155"), version)
    assert rest.run("SELECT count(DISTINCT _file) FROM t WHERE id IN (0, 100, 22, 18)") == [(1,)]
    turn(spark, merge([18, 100, 101, 5000], "n = n + 1", deleted=101), version)

    # Here the last delete file before the splice is Spark's.
    turn(rest.run, bump("id IN (200, 202, 204)"), version)
    turn(spark, "DELETE FROM t WHERE id IN (200, 206)", version)
    turn(rest.run, bump("id BETWEEN 202 AND 299"), version)
    turn(rest.run, "OPTIMIZE t", version)
    assert rest.run(FILES) == [(0, 0)]
    turn(spark, bump("id IN (18, 19)"), version)
    rest.run("CALL system.expire_snapshots('t', now())", "CALL system.verify_table('t')")
    turn(rest.run, "CALL system.remove_orphan_files('t', now(), allow_recent => true)", version)


@pytest.mark.parametrize("version", [2, 3])
def test_spark_compacts_deferred_changes(rest, spark, turn, version):
    create_in_spark(spark, version)
    compact = "CALL system.rewrite_data_files(table => 't', options => map('rewrite-all', 'true'))"
    turn(rest.run, merge(range(6), "n = 1", deleted=3), version)
    turn(
        spark, "CALL system.rewrite_position_delete_files('t', map('rewrite-all', 'true'))", version
    )
    turn(rest.run, bump("id IN (2, 8)"), version)
    turn(spark, compact, version)
    turn(rest.run, bump("id IN (2, 9)"), version)


def test_vectors_take_over_from_a_delete_file_that_two_files_share(rest, spark, turn):
    create_in_spark(spark, 2, "partition")
    turn(spark, "DELETE FROM t WHERE id IN (1, 2)", 2)
    turn(rest.run, UPGRADE, 2)
    turn(rest.run, bump("id = 4"), 3)
    assert sorted(rest.run("SELECT file_format FROM t.delete_files")) == [("PARQUET",), ("PUFFIN",)]
    turn(spark, "DELETE FROM t WHERE id IN (5, 6)", 3)
    turn(rest.run, "OPTIMIZE t", 3)
    assert rest.run(FILES) == [(0, 0)]


def test_java_finds_our_vectors_in_the_footers_of_their_files(local, java):
    local.run(create(3, PARTITIONED), bump("id < 5"), "DELETE FROM t WHERE id IN (2, 8)")
    vectors = local.run(VECTORS)
    assert len(vectors) == 3
    for file, offset, length, rows, data_file in vectors:
        assert {
            "type": "deletion-vector-v1",
            "fields": [2147483645],
            "snapshot": -1,
            "sequence": -1,
            "offset": offset,
            "length": length,
            "properties": {"referenced-data-file": data_file, "cardinality": str(rows)},
        } in java.blobs(file)
