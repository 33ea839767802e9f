"""Other readers decode the row ids that a file stores."""

import pyarrow.parquet as pq
import pytest

from stages import LINEAGE

# A page spans several blocks of the encoding, and ends within one.
CREATE = """CREATE TABLE t PARTITIONED BY (p)
    TBLPROPERTIES ('format-version' = '3', 'write.parquet.page-row-limit' = '700',
        'read.parquet.vectorization.enabled' = '{}',
        'read.parquet.vectorization.batch-size' = '999')
    AS SELECT value AS id, value % 2 AS p, 0 AS n FROM range(12000) ORDER BY id"""

CHANGES = {
    "spliced": ["UPDATE t SET n = 1 WHERE id % 1000 = 0", "DELETE FROM t WHERE id % 37 = 5"],
    "shuffled": [
        "CALL system.rewrite_data_files('t', 'sort', 'id DESC', map('rewrite-all', 'true'))"
    ],
    "with-nulls": [
        """MERGE INTO t USING (SELECT value * 3 AS k FROM range(6000) ORDER BY md5('' || value)) s
           ON id = k WHEN MATCHED THEN UPDATE SET p = 2
           WHEN NOT MATCHED THEN INSERT VALUES (k, 2, 0)"""
    ],
}


def stored_row_ids(file):
    path = file.removeprefix("file://")
    group = pq.read_metadata(path).row_group(0)
    [chunk] = (
        c for c in map(group.column, range(group.num_columns)) if c.path_in_schema == "_row_id"
    )
    assert "DELTA_BINARY_PACKED" in chunk.encodings
    return pq.ParquetFile(path).read(["id", "_row_id"]).to_pydict().values()


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("is_vectorized", ["true", "false"])
def test_many_pages_of_row_ids(rest, java, duck, change, is_vectorized):
    query, spark = LINEAGE.format("t"), java.spark_in(rest)
    first = {id: row_id for id, row_id, _ in rest.run(CREATE.format(is_vectorized), query)}
    rest.run(*CHANGES[change])
    lineage = rest.run(query)
    assert all(first.get(id, row_id) == row_id for id, row_id, _ in lineage)
    assert len({row_id for _, row_id, _ in lineage}) == len(lineage)

    ids, row_ids = stored_row_ids(rest.value("SELECT _file FROM t WHERE id = 0"))
    assert row_ids == [first.get(id) for id in ids]
    assert (None in row_ids) == (change == "with-nulls")

    assert (
        "ColumnarToRow" in str(spark(f"EXPLAIN {LINEAGE.format('t').partition(' ORDER')[0]}"))
    ) == (is_vectorized == "true")
    assert spark(query) == lineage
    scan = f"iceberg_scan('{rest.metadata_file('t')}')"
    assert duck.sql(LINEAGE.format(scan)).fetchall() == lineage
