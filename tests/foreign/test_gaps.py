"""Other engines read the files in which a splice has left gaps, so that blocks can be shared."""

import hashlib
from itertools import pairwise
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

ROWS = 3000
WIDE = ", ".join(f"{name} STRING" for name in "abc")


def text(id, name):
    """It is long, so that each column chunk is worth a gap."""
    return hashlib.md5(f"{name}{id}".encode()).hexdigest() * 6


@pytest.fixture
def spliced(inlay):
    """The table's file and its rows, after changes of which each moves the chunks behind it."""
    values = ", ".join(f"repeat(md5('{name}' || value), 6)" for name in "abc")
    inlay.run(
        f"""CREATE TABLE t (id BIGINT, {WIDE}) TBLPROPERTIES (
              'write.parquet.compression-codec' = 'uncompressed',
              'write.parquet.row-group-limit' = '1000', 'write.parquet.page-row-limit' = '100',
              'write.parquet.bloom-filter-enabled.column.b' = 'true')""",
        f"INSERT INTO t SELECT value, {values} FROM range({ROWS})",
        "UPDATE t SET a = 'short' WHERE id = 5",
        "DELETE FROM t WHERE id = 1500",
        "UPDATE t SET c = 'last' WHERE id = 999",
    )
    rows = {id: {"id": id, **{name: text(id, name) for name in "abc"}} for id in range(ROWS)}
    rows[5]["a"], rows[999]["c"] = "short", "last"
    del rows[1500]
    [location] = inlay.column("SELECT file_path FROM t.files")
    path = Path(location.removeprefix("file://"))

    footer = pq.read_metadata(path)
    groups = map(footer.row_group, range(footer.num_row_groups))
    chunks = [[group.column(n) for n in range(group.num_columns)] for group in groups]
    gaps = [
        (b.dictionary_page_offset or b.data_page_offset)
        - (a.dictionary_page_offset or a.data_page_offset)
        - a.total_compressed_size
        for of_group in chunks
        for a, b in pairwise(of_group)
    ]
    assert 0 < max(gaps) < path.stat().st_blksize
    return path, list(rows.values())


def test_arrow_duckdb_and_pyiceberg(inlay, spliced):
    path, rows = spliced
    inlay.run("CALL system.verify_table('t')")
    assert pq.read_table(path, page_checksum_verification=True).to_pylist() == rows
    assert inlay.table().scan().to_arrow().to_pylist() == rows
    with duckdb.connect() as duck:
        found = duck.execute("FROM read_parquet(?)", [str(path)]).fetchall()
        assert found == [tuple(row.values()) for row in rows]
        by_filter = "SELECT id FROM read_parquet(?) WHERE b = ?"
        assert duck.execute(by_filter, [str(path), text(2500, "b")]).fetchall() == [(2500,)]


def test_java(java, inlay, spliced):
    rows, faults = java.read(inlay.table().metadata_location)
    assert {bool(own) for own in faults.values()} == {False}, faults
    assert rows == [list(row.values()) for row in spliced[1]]
