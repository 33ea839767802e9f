"""One set of rows in the many ways that Arrow C++ can write it, and some edits of them."""

from datetime import datetime, timedelta
from decimal import Decimal

import pyarrow as pa

CREATE = """CREATE TABLE t (id BIGINT, n INT, x DOUBLE, ok BOOLEAN, name STRING,
    price DECIMAL(9, 2), ts TIMESTAMP, tags ARRAY<STRING>, attrs MAP<STRING, INT>)"""

SCHEMA = pa.schema(
    [
        pa.field("id", pa.int64(), nullable=False),
        ("n", pa.int32()),
        ("x", pa.float64()),
        ("ok", pa.bool_()),
        ("name", pa.string()),
        ("price", pa.decimal128(9, 2)),
        ("ts", pa.timestamp("us")),
        ("tags", pa.list_(pa.string())),
        ("attrs", pa.map_(pa.string(), pa.int32())),
    ]
)


def _row(id):
    return {
        "id": id,
        "n": id % 7 or None,
        "x": id / 3,
        "ok": id % 3 == 0,
        "name": f"näme {id}",
        "price": Decimal(id - 500).scaleb(-2),
        "ts": datetime(2026, 1, 1) + timedelta(seconds=id),
        "tags": [f"t{i}" for i in range(id % 4)] if id % 5 else None,
        "attrs": [("k", id)] * (id % 2),
    }


ROWS = pa.Table.from_pylist([_row(id) for id in range(2000)], SCHEMA)

EDITS = [
    "UPDATE t SET n = -1, x = 0.5, ok = true, name = 'new', tags = ['a', NULL] WHERE id = 777",
    "UPDATE t SET price = 1234567.89, attrs = MAP {'z': 1} WHERE id = 1500",
    "DELETE FROM t WHERE id = 1234",
]


def edited():
    changed = {
        777: {"n": -1, "x": 0.5, "ok": True, "name": "new", "tags": ["a", None]},
        1500: {"price": Decimal("1234567.89"), "attrs": [("z", 1)]},
    }
    return [row | changed.get(row["id"], {}) for row in ROWS.to_pylist() if row["id"] != 1234]


def _variant(encoded_whole=(), **options):
    return {"max_rows_per_page": 100, "row_group_size": 1100, **options}, list(encoded_whole)


RARE = {
    "id": "DELTA_BINARY_PACKED",
    "n": "BYTE_STREAM_SPLIT",
    "x": "BYTE_STREAM_SPLIT",
    "ok": "RLE",
    "name": "DELTA_BYTE_ARRAY",
    "price": "DELTA_BYTE_ARRAY",
    "tags.list.element": "DELTA_LENGTH_BYTE_ARRAY",
}

# The options of each, and what EXPLAIN ANALYZE says of the columns that cannot keep their pages.
VARIANTS = {
    **{codec: _variant(compression=codec) for codec in ("none", "snappy", "gzip", "brotli", "lz4")},
    "v2 pages": _variant(data_page_version="2.0", compression="zstd"),
    "page index": _variant(write_page_index=True, write_page_checksum=True),
    "no statistics": _variant(write_statistics=False, version="1.0"),
    "dictionary fallback": _variant(dictionary_pagesize_limit=2000, write_batch_size=50),
    "rare encodings": _variant(use_dictionary=False, column_encoding=RARE, data_page_version="2.0"),
    "bloom filters": _variant(bloom_filter_options={"name": {"ndv": 2000}, "id": {"ndv": 2000}}),
    "old list names": _variant(use_compliant_nested_type=False),
    "int96": _variant(
        ["ts: the old file stores it in another type"], use_deprecated_int96_timestamps=True
    ),
}
