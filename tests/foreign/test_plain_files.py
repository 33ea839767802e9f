"""Files outside any table whose statistics or NULL structs invite a wrong row."""

import struct
from datetime import datetime

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

EVENTS = [
    {"op": "d", "before": {"id": 7}, "after": None},
    {"op": "c", "before": None, "after": {"id": 9}},
]


def write_avro(path):
    row = {"type": "record", "name": "row", "fields": [{"name": "id", "type": "long"}]}
    fields = [
        {"name": "op", "type": "string"},
        {"name": "before", "type": ["null", row]},
        {"name": "after", "type": ["null", "row"]},
    ]
    with path.open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "event", "fields": fields}, EVENTS)


def write_parquet(path):
    row = pa.struct([pa.field("id", pa.int64(), nullable=False)])
    schema = pa.schema([("op", pa.string()), ("before", row), ("after", row)])
    pq.write_table(pa.Table.from_pylist(EVENTS, schema), path)


@pytest.mark.parametrize(("name", "write"), [("e.avro", write_avro), ("e.parquet", write_parquet)])
def test_a_required_field_of_a_null_struct_is_null(inlay, tmp_path, name, write):
    write(tmp_path / name)
    keys = inlay.column(
        "CREATE TABLE t AS FROM (VALUES (0), (7), (8)) v(k)",
        f"""MERGE INTO t
        USING (SELECT op, coalesce(after.id, before.id) AS k FROM '{tmp_path / name}') s
        ON t.k = s.k WHEN MATCHED AND op = 'd' THEN DELETE
        WHEN NOT MATCHED AND op <> 'd' THEN INSERT *""",
        "SELECT k FROM t ORDER BY k",
    )
    assert keys == [0, 8, 9]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


class Long(int):
    pass


def thrift(value):
    """The compact type and bytes of a value. A dict is a struct, by the ids of its fields."""
    if isinstance(value, int):
        return 6 if isinstance(value, Long) else 5, varint(value * 2)
    if isinstance(value, bytes):
        return 8, varint(len(value)) + value
    if isinstance(value, list):
        items = [thrift(item) for item in value]
        return 9, bytes([len(items) << 4 | items[0][0]]) + b"".join(data for _, data in items)
    out, last = b"", 0
    for field, inner in value.items():
        kind, data = thrift(inner)
        out, last = out + bytes([field - last << 4 | kind]) + data, field
    return 12, out + b"\0"


def write_strings(path, values, statistics):
    """One optional column `s` of up to eight strings, with an old writer's statistics."""
    present = sum(1 << row for row, value in enumerate(values) if value is not None)
    texts = [value.encode() for value in values if value is not None]
    page = struct.pack("<IBB", 2, 3, present)
    page += b"".join(struct.pack("<I", len(text)) + text for text in texts)
    header = {1: 0, 2: len(page), 3: len(page), 5: {1: len(values), 2: 0, 3: 3, 4: 3}}
    chunk = thrift(header)[1] + page
    rows, size = Long(len(values)), Long(len(chunk))
    column = {1: 6, 2: [0, 3], 3: [b"s"], 4: 0, 5: rows, 6: size, 7: size, 9: Long(4)}
    group = {1: [{2: Long(4), 3: column | {12: statistics}}], 2: size, 3: rows}
    schema = [{4: b"file", 5: 1}, {1: 6, 3: 1, 4: b"s", 6: 0}]
    footer = thrift({1: 1, 2: schema, 3: rows, 4: [group]})[1]
    path.write_bytes(b"PAR1" + chunk + footer + struct.pack("<I", len(footer)) + b"PAR1")
    assert pq.read_table(path)["s"].to_pylist() == values


def test_a_file_without_a_count_of_nulls_keeps_its_null(inlay, tmp_path):
    file = tmp_path / "uncounted.parquet"
    write_strings(file, ["a", None, "a"], {5: b"a", 6: b"a"})
    assert inlay.column(f"SELECT count(s) FROM '{file}'") == [2]
    assert inlay.column(f"SELECT count(*) FROM '{file}' WHERE s IS NULL") == [1]
    assert inlay.column(f"CREATE TABLE t AS FROM '{file}'", "FROM t") == ["a", None, "a"]


def test_bounds_in_the_old_signed_order_are_not_used(inlay, tmp_path):
    file = tmp_path / "signed.parquet"
    write_strings(file, ["mé", "mz", "ma"], {1: b"mz", 2: "mé".encode(), 3: Long(0)})
    assert inlay.column(f"SELECT s FROM '{file}' WHERE s = 'ma'") == ["ma"]
    assert inlay.column(f"SELECT min(s), max(s) FROM '{file}'") == ["ma", "mé"]


def test_files_in_two_units_of_time_have_one_true_maximum(inlay, tmp_path):
    folder = tmp_path / "units"
    folder.mkdir()
    for unit, moment in [("us", datetime(9999, 12, 31)), ("ns", datetime(2026, 1, 1))]:
        column = pa.array([moment], pa.timestamp(unit))
        pq.write_table(pa.table({"t": column}), folder / f"{unit}.parquet")
    ends = inlay.column(f"SELECT min(t)::DATE, max(t)::DATE FROM '{folder}'")
    assert ends == ["2026-01-01", "9999-12-31"]


def test_the_bounds_of_a_number_are_not_those_of_its_text(inlay, tmp_path):
    file = tmp_path / "numbers.parquet"
    pq.write_table(pa.table({"n": range(20)}), file)
    assert inlay.column(f"SELECT max(s) FROM (SELECT CAST(n AS STRING) AS s FROM '{file}')") == [
        "9"
    ]
