"""Rows with every Iceberg v2 type, and the awkward values of each."""

import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa

# Column, its Arrow type, and its type in CREATE TABLE.
COLUMNS = [
    ("id", pa.int64(), "BIGINT NOT NULL"),
    ("flag", pa.bool_(), "BOOLEAN"),
    ("qty", pa.int32(), "INT"),
    ("weight", pa.float32(), "FLOAT"),
    ("ratio", pa.float64(), "DOUBLE"),
    # Parquet stores these three as INT32, INT64 and FIXED_LEN_BYTE_ARRAY.
    ("price", pa.decimal128(9, 2), "DECIMAL(9, 2)"),
    ("rate", pa.decimal128(18, 4), "DECIMAL(18, 4)"),
    ("huge", pa.decimal128(38, 10), "DECIMAL(38, 10)"),
    ("born", pa.date32(), "DATE"),
    ("clock", pa.time64("us"), "TIME"),
    ("ts", pa.timestamp("us"), "TIMESTAMP"),
    ("tstz", pa.timestamp("us", "UTC"), "TIMESTAMPTZ"),
    ("city", pa.string(), "STRING"),
    ("note", pa.string(), "STRING"),
    ("uid", pa.uuid(), "UUID"),
    # Iceberg's `fixed` comes only from CREATE TABLE AS.
    ("code", pa.binary(4), "BINARY"),
    ("payload", pa.binary(), "BINARY"),
    ("point", pa.struct([("x", pa.int32()), ("tag", pa.string())]), "STRUCT<x INT, tag STRING>"),
    ("scores", pa.list_(pa.int32()), "ARRAY<INT>"),
    ("attrs", pa.map_(pa.string(), pa.int64()), "MAP<STRING, BIGINT>"),
    (
        "trips",
        pa.struct([("legs", pa.list_(pa.struct([("stops", pa.list_(pa.string()))])))]),
        "STRUCT<legs ARRAY<STRUCT<stops ARRAY<STRING>>>>",
    ),
]
SCHEMA = pa.schema([(name, arrow_type) for name, arrow_type, _ in COLUMNS])


def row(key, version=0):
    """The row with this id. Its versions differ in most columns, and in which are NULL."""
    n = key + 37 * version
    values = {
        "flag": n % 3 == 0,
        "qty": n % 40 - 10,
        "weight": [n / 4, -n / 4 - 1, math.nan][n % 3],
        "ratio": {0: math.nan, 1: math.inf, 2: -0.0}.get(n % 50, n / 7),
        "price": Decimal(n * 101 - 20_000).scaleb(-2),
        "rate": Decimal((n - 300) * 10**14 + 1).scaleb(-4),
        "huge": Decimal(f"{(n - 300) * 10**24}.0000000001"),
        "born": date(1969, 6, 1) + timedelta(days=n),
        "clock": time(n % 24, n % 60, 59, n),
        "ts": datetime(1969, 12, 25) + timedelta(hours=n, microseconds=n),
        "tstz": datetime(2026, 3, 1, tzinfo=UTC) + timedelta(minutes=n, microseconds=1),
        "city": ["Lisbon", "", "Kraków", "京都", "Oslo"][n % 5],
        "note": "y" * 3000 + str(n) if n % 97 == 1 else f"note {n:05}",
        # The first byte passes 0x7f, where signed and unsigned order part.
        "uid": UUID(bytes=bytes([n * 7 % 256]) + n.to_bytes(15)),
        "code": (n * 2_654_435_761 % 2**32).to_bytes(4),
        "payload": bytes([n % 256]) * (n % 30),
        "point": {"x": n if n % 4 else None, "tag": f"p{n % 6}"},
        "scores": [None if i == 2 else n + i for i in range(n % 5)],
        "attrs": [(f"k{i}", None if i == 1 else n) for i in range(n % 4)],
        "trips": {"legs": [{"stops": [f"s{n % 9}"] * i if i != 1 else None} for i in range(n % 4)]},
    }
    for position, name in enumerate(values):
        if (n + position) % 11 == 0:
            values[name] = None
    # Whole pages of one column hold only NULL.
    if 200 <= n < 320:
        values["city"] = None
    return {"id": key, **values}


def to_arrow(rows):
    stored = SCHEMA.set(SCHEMA.get_field_index("uid"), pa.field("uid", pa.binary(16)))
    rows = [{**row, "uid": row["uid"] and row["uid"].bytes} for row in rows]
    return pa.Table.from_pylist(rows, stored).cast(SCHEMA)


def comparable(rows):
    """Rows sorted by id, in a form where NaN equals NaN and -0.0 differs from 0.0."""
    return sorted(map(_comparable, rows), key=lambda row: row["id"])


def _comparable(value):
    match value:
        case float():
            return repr(value)
        case UUID():
            # DuckDB hands UUIDs to Arrow as text.
            return str(value)
        case dict():
            return {name: _comparable(member) for name, member in value.items()}
        case list() | tuple():
            return [_comparable(element) for element in value]
        case _:
            return value
