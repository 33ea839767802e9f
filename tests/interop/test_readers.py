"""Inlay, PyIceberg and DuckDB all read the rows that a write should leave."""

import pyarrow.parquet as pq

from filters import FILTERS
from sample import comparable


def expected_ids(written):
    return {each.sql: each.ids(written.case.rows) for each in FILTERS}


def test_inlay(written):
    assert comparable(pq.read_table(written.export).to_pylist()) == comparable(written.case.rows)
    found = {each.sql: ids for each, ids in zip(FILTERS, written.filtered_ids, strict=True)}
    assert found == expected_ids(written)


def test_pyiceberg(written):
    def ids(expression):
        rows = written.table.scan(expression, selected_fields=("id",)).to_arrow()
        return sorted(rows["id"].to_pylist())

    rows = written.table.scan().to_arrow().to_pylist()
    assert comparable(rows) == comparable(written.case.rows)
    assert {each.sql: ids(each.expression) for each in FILTERS} == expected_ids(written)


def test_duckdb(written, duck):
    scan = f"iceberg_scan('{written.table.metadata_location}')"

    def ids(condition):
        rows = duck.execute(f"SELECT id FROM {scan} WHERE {condition} ORDER BY id").fetchall()
        return [key for (key,) in rows]

    rows = duck.execute(f"SELECT * FROM {scan}").to_arrow_table().to_pylist()
    assert comparable(rows) == comparable(written.case.rows)
    assert {each.sql: ids(each.sql) for each in FILTERS} == expected_ids(written)
