"""Other engines understand the column defaults and the nanosecond timestamps of format 3."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pytest

from java_peer import plain

FORMAT_3 = "TBLPROPERTIES ('format-version' = '3')"
KEY = "f79c3e09-677c-4bbd-a479-3f349cb785e7"
LARGE = "9" * 28 + "." + "0" * 9 + "1"
NANOS = plain(datetime(2026, 1, 2, 3, 4, 5)) * 1000 + 123456789

# The type, the default in SQL, and its value.
DEFAULTS = [
    ("BOOLEAN", "true", True),
    ("INT", "-2147483648", -(2**31)),
    ("BIGINT", "9007199254740993", 2**53 + 1),
    ("FLOAT", "1.5", 1.5),
    ("DOUBLE", "0.1", 0.1),
    ("DOUBLE", "3", 3.0),
    ("DOUBLE", "-1e300", -1e300),
    ("DECIMAL(9, 2)", "0.00", Decimal("0.00")),
    ("DECIMAL(9, 2)", "1.50", Decimal("1.50")),
    ("DECIMAL(9, 2)", "-0.05", Decimal("-0.05")),
    ("DECIMAL(9, 2)", "100", Decimal("100.00")),
    ("DECIMAL(18, 0)", "1000", Decimal("1000")),
    ("DECIMAL(18, 10)", "0.0000000001", Decimal("0.0000000001")),
    ("DECIMAL(38, 10)", f"'{LARGE}'", Decimal(LARGE)),
    ("STRING", "'it''s \"é\"'", 'it\'s "é"'),
    ("STRING", "''", ""),
    ("BINARY", "X'000AFF'", b"\x00\x0a\xff"),
    ("UUID", f"'{KEY}'", UUID(KEY)),
    ("DATE", "DATE '1969-12-31'", date(1969, 12, 31)),
    ("TIME", "'01:02:03.000004'", time(1, 2, 3, 4)),
    ("TIME", "'00:00:00'", time(0)),
    ("TIMESTAMP", "'1969-12-31 23:59:59.999999'", datetime(1969, 12, 31, 23, 59, 59, 999999)),
    ("TIMESTAMP", "'2026-01-02 00:00:00'", datetime(2026, 1, 2)),
    ("TIMESTAMPTZ", "'2026-01-02 05:04:05+02:00'", datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)),
    ("TIMESTAMP_NS", "'2026-01-02 03:04:05.123456789'", NANOS),
    ("TIMESTAMPTZ_NS", "'2026-01-02 05:04:05.123456789+02:00'", NANOS),
]


def as_literal(value):
    return (value - date(1970, 1, 1)).days if type(value) is date else plain(value)


@pytest.mark.parametrize("kind", ["local", "rest"])
def test_java_parses_the_default_of_each_type(request, java, kind):
    warehouse = request.getfixturevalue(kind)
    columns = [f"c{at} {of} DEFAULT {sql}" for at, (of, sql, _) in enumerate(DEFAULTS)]
    manifest = warehouse.value(
        f"CREATE TABLE t {FORMAT_3} AS SELECT 1 AS id",
        f"ALTER TABLE t ADD COLUMNS ({', '.join(columns)})",
        "SELECT path FROM t.manifests",
    )
    # PyIceberg loads no table with a default in nanoseconds, so it cannot name the file.
    metadata = str(max(Path(manifest.removeprefix("file://")).parent.glob("*.metadata.json")))
    expected = {f"c{at}": [as_literal(value)] * 2 for at, (_, _, value) in enumerate(DEFAULTS)}
    assert java.defaults(metadata) == {"id": [None, None]} | expected


def test_old_rows_keep_their_default_in_every_engine(rest, java, duck):
    rest.run(
        f"CREATE TABLE t {FORMAT_3} AS SELECT 1 AS id",
        "ALTER TABLE t ADD COLUMN price DECIMAL(9, 2) DEFAULT 1.50",
        "ALTER TABLE t ADD COLUMN tier STRING NOT NULL DEFAULT 'basic'",
        "ALTER TABLE t ALTER COLUMN tier SET DEFAULT 'gold'",
        "ALTER TABLE t ALTER COLUMN price DROP DEFAULT",
        "INSERT INTO t (id) VALUES (2)",
    )
    metadata = rest.metadata_file("t")
    defaults = {"id": [None, None], "price": ["1.50", None], "tier": ["basic", "gold"]}
    assert java.defaults(metadata) == defaults

    rows = [(1, "1.50", "basic"), (2, None, "gold")]
    query = "SELECT id, CAST(price AS STRING) AS price, tier FROM {} ORDER BY id"
    # Iceberg's vectorized reader fails on any stored decimal column that has a default.
    rest.run("ALTER TABLE t SET TBLPROPERTIES ('read.parquet.vectorization.enabled' = 'false')")
    assert rest.run(query.format("t")) == java.spark_in(rest)(query.format("t")) == rows
    assert duck.sql(query.format(f"iceberg_scan('{metadata}')")).fetchall() == rows


def write_nanoseconds(warehouse, of_type, layout):
    warehouse.run(
        f"CREATE TABLE t (id INT, ts {of_type}) {layout} {FORMAT_3}",
        "INSERT INTO t VALUES (1, '1969-12-31 23:59:59.999999999'), (2, NULL), (3, NULL)",
        "UPDATE t SET ts = '2026-01-02 03:04:05.123456789' WHERE id = 3",
    )
    with warehouse.pyiceberg() as catalog:
        return catalog.load_table("default.t")


@pytest.mark.parametrize("layout", ["", "PARTITIONED BY (day(ts))"], ids=["flat", "by-day"])
@pytest.mark.parametrize("of_type", ["TIMESTAMP(9)", "TIMESTAMPTZ_NS"])
def test_pyiceberg_reads_nanoseconds(local, of_type, layout):
    found = write_nanoseconds(local, of_type, layout).scan().to_arrow().sort_by("id")["ts"]
    assert found.type == pa.timestamp("ns", "UTC" if "TZ" in of_type else None)
    assert found.cast(pa.int64()).to_pylist() == [-1, None, NANOS]


def test_duckdb_finds_a_row_by_its_nanosecond(local, duck):
    """It lacks the type with a zone."""
    scan = f"iceberg_scan('{write_nanoseconds(local, 'TIMESTAMP_NS', '').metadata_location}')"
    later = "ts > TIMESTAMP_NS '2026-01-02 03:04:05.123456788'"
    assert duck.sql(f"SELECT id, epoch_ns(ts) FROM {scan} WHERE {later}").fetchall() == [(3, NANOS)]


@pytest.mark.parametrize("of_type", ["TIMESTAMP_NS", "TIMESTAMPTZ_NS"])
def test_java_reads_partitions_of_nanoseconds(local, java, of_type):
    """PyIceberg reads no manifest that has them."""
    rows, _ = java.read(write_nanoseconds(local, of_type, "PARTITIONED BY (ts)").metadata_location)
    assert sorted(rows) == [[1, -1], [2, None], [3, NANOS]]
