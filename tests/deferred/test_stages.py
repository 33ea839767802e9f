"""Other engines read a table right in every state of its deferred changes."""

import shutil
from dataclasses import replace

import pytest

from stages import (
    LINEAGE,
    PARTITIONED,
    ROWS,
    UPGRADE,
    bump,
    create,
    everything,
    merge,
    rows_in_pyiceberg,
    split,
    walk,
)

each_format = pytest.mark.parametrize("version", [2, 3])
each_layout = pytest.mark.parametrize("layout", ["", PARTITIONED], ids=["flat", "partitioned"])

# Bounds prune by these values, which only carried rows have at first.
CHANGED = "n > 0"


def changed(rows):
    return [row for row in rows if row[2] > 0]


@each_format
@each_layout
def test_pyiceberg_and_duckdb(local, duck, version, layout):
    for state in walk(local, version, layout):
        assert rows_in_pyiceberg(state.table) == state.rows, state.stage
        assert rows_in_pyiceberg(state.table, CHANGED) == changed(state.rows), state.stage

        scan = f"iceberg_scan('{state.table.metadata_location}')"
        assert duck.sql(ROWS.format(scan)).fetchall() == state.rows, state.stage
        found = duck.sql(ROWS.format(f"{scan} WHERE {CHANGED}")).fetchall()
        assert found == changed(state.rows), state.stage
        assert duck.sql(f"SELECT count(*) FROM {scan}").fetchone() == (len(state.rows),)
        # DuckDB gives a sequence number even to a row that has no id yet.
        if state.lineage and state.stage != "upgrade":
            assert duck.sql(LINEAGE.format(scan)).fetchall() == state.lineage, state.stage


@each_format
@each_layout
def test_spark_and_java_through_a_rest_catalog(rest, java, version, layout):
    spark = java.spark_in(rest)
    for state in walk(rest, version, layout):
        rows, faults = java.read(state.table.metadata_location)
        assert sorted(map(tuple, rows)) == state.rows, state.stage
        assert not any(faults.values()), state.stage

        rows, lineage = split(spark(everything(state.table.format_version)))
        assert rows == state.rows, state.stage
        assert lineage == as_java_inherits(rest, state, version), state.stage


def as_java_inherits(warehouse, state, first_version):
    """The lineage, but for a fault of Iceberg for Java that the next test shows without Inlay.

    A file that was compacted in format 2 stores no lineage, so its rows inherit its data sequence
    number. Java gives them its file sequence number.
    """
    if first_version == 3 or not state.lineage:
        return state.lineage
    io = state.table.io
    manifests = state.table.current_snapshot().manifests(io)
    instead = {
        (entry.data_file.file_path, entry.sequence_number): entry.file_sequence_number
        for manifest in manifests
        for entry in manifest.fetch_manifest_entry(io)
    }
    files = dict(warehouse.run("SELECT id, _file FROM t"))
    return [(id, own, instead.get((files[id], n), n)) for id, own, n in state.lineage]


def test_java_inherits_the_wrong_number_in_a_table_of_its_own(rest, java, duck):
    spark = java.spark_in(rest)
    spark(
        "CREATE TABLE t USING iceberg AS SELECT 1 AS id",
        "CALL system.rewrite_data_files(table => 't', options => map('rewrite-all', 'true'))",
        UPGRADE,
        "INSERT INTO t VALUES (2)",
    )
    query = "SELECT _last_updated_sequence_number FROM {} WHERE id = 1"
    scan = f"iceberg_scan('{rest.metadata_file('t')}')"
    assert rest.run(query.format("t")) == duck.sql(query.format(scan)).fetchall() == [(1,)]
    assert spark(query.format("t")) == [(2,)]


@each_format
@each_layout
def test_a_relocated_warehouse(local, rest, java, duck, tmp_path, version, layout):
    queries = [ROWS, *([LINEAGE] if version == 3 else [])]
    local.run(create(version, layout), merge(range(8), "n = 1", deleted=4), bump("id = 2"))
    before = [local.run(query.format("t")) for query in queries]
    moved = replace(local, folder=shutil.move(local.folder, tmp_path / "moved"))
    moved.run("CALL system.relocate()")

    spark, metadata = java.spark_in(rest), moved.metadata_file("t")
    rest.run("SHOW TABLES")
    spark(f"CALL system.register_table('default.t', '{metadata}')")
    for query, rows in zip(queries, before, strict=True):
        assert moved.run(query.format("t")) == spark(query.format("t")) == rows
        assert duck.sql(query.format(f"iceberg_scan('{metadata}')")).fetchall() == rows
    with moved.pyiceberg() as catalog:
        assert rows_in_pyiceberg(catalog.load_table("default.t")) == before[0]

    # The carried rows still know their places.
    moved.run(bump("id BETWEEN 100 AND 155"))
    assert moved.value("SELECT count(*) FROM t.files") == (2 if layout else 1)
    rows = [(id, p, n + (100 <= id <= 155), s) for id, p, n, s in before[0]]
    assert sorted(map(tuple, java.read(moved.metadata_file("t"))[0])) == rows
