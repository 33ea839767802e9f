"""The row index and other engines do not get in each other's way."""

import pyarrow as pa
import pytest

from scenario import written_by_inlay


@pytest.fixture
def warehouse(inlay_binary, tmp_path):
    statements = [
        "CREATE TABLE t AS SELECT value AS id, value * 37 % 101 AS k FROM range(100)",
        "INSERT INTO t VALUES (100, 500)",
        "CREATE INDEX by_k ON t (k)",
    ]
    with written_by_inlay(inlay_binary, tmp_path, statements) as warehouse:
        yield warehouse


def ids(warehouse, keys):
    rows = warehouse.run([f"SELECT id FROM t WHERE k IN ({keys}) ORDER BY id"])
    return [row["id"] for row in rows]


def coverage(warehouse):
    (index,) = warehouse.run(["SHOW INDEXES FROM t"])
    return index["files_covered"], index["files"]


def test_pyiceberg_reads_an_indexed_table(warehouse):
    warehouse.run(["DELETE FROM t WHERE k = 37"])
    found = warehouse.catalog.load_table("default.t").scan().to_arrow()
    assert sorted(found["id"].to_pylist()) == [0, *range(2, 101)]


def test_the_files_that_pyiceberg_writes_are_scanned_until_inlay_changes_them(warehouse):
    table = warehouse.catalog.load_table("default.t")
    table.append(pa.table({"id": [200, 201], "k": [37, 600]}))
    assert (ids(warehouse, "37, 500"), coverage(warehouse)) == ([1, 100, 200], (2, 3))

    # This rewrites the first file, and each row after the deleted one moves up.
    table.delete("id = 0")
    assert (ids(warehouse, "0, 37, 74"), coverage(warehouse)) == ([1, 2, 200], (1, 3))

    warehouse.run(["UPDATE t SET id = -id WHERE k = 37"])
    assert (ids(warehouse, "37, 74, 600"), coverage(warehouse)) == ([-200, -1, 2, 201], (3, 3))
