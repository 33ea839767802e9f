"""Metadata and files in the forms that old or new writers give them."""

from datetime import datetime

import pyarrow as pa
import pytest

from handmade import Handmade, column, field, with_column
from shell import bag

COLUMNS = [column(1, "id", "long"), column(2, "p", "int")]


def ids(*values):
    return pa.table([values], pa.schema([field(1, "id", pa.int64())]))


@pytest.mark.parametrize("has_list", [False, True])
@pytest.mark.parametrize("upgrade", [False, True])
def test_the_oldest_tables_are_read_and_written(inlay, tmp_path, has_list, upgrade):
    """No UUID, no ids in the spec, no counts, no headers in manifests, and perhaps no list."""
    table = Handmade(tmp_path / "t", COLUMNS, version=1, partition="p")
    table.commit(table.parquet(ids(1, 2), 10))
    table.commit(table.parquet(ids(3), None))
    if not has_list:
        for count, snapshot in enumerate(table.snapshots, 1):
            del snapshot["manifest-list"]
            snapshot["manifests"] = [each["manifest_path"] for each in table.manifests[:count]]
    inlay.register(table.save(zipped=True))
    assert inlay.column("SELECT p FROM t ORDER BY id") == [10, 10, None]
    if upgrade:
        inlay.run("ALTER TABLE t SET TBLPROPERTIES ('format-version' = '2')")
        if not has_list:
            return
    inlay.run("UPDATE t SET id = 4 WHERE id = 2", "INSERT INTO t VALUES (5, 20)")
    rows = [{"id": 1, "p": 10}, {"id": 3, "p": None}, {"id": 4, "p": 10}, {"id": 5, "p": 20}]
    assert inlay.run("SELECT * FROM t ORDER BY id") == rows
    assert inlay.column("SELECT count(*) FROM t VERSION AS OF 1") == [2]
    assert inlay.run("CALL system.verify_table('t')")[0]["rows"] == 4
    if has_list:
        assert bag(inlay.table().scan().to_arrow().to_pylist()) == bag(rows)


def test_defaults_fill_the_columns_and_fields_that_a_file_lacks(inlay, tmp_path):
    fields = [column(4, "a", "int"), column(5, "b", "string", **{"initial-default": "old"})]
    numbers = {"type": "list", "element-id": 8, "element": "int", "element-required": False}
    table = Handmade(
        tmp_path / "t",
        [
            column(1, "id", "long"),
            column(3, "s", {"type": "struct", "fields": fields}),
            column(6, "d", "date", **{"initial-default": "2026-01-02"}),
            column(7, "l", numbers, **{"initial-default": [1, 2]}),
        ],
        version=3,
    )
    old = field(3, "s", pa.struct([field(4, "a", pa.int32())]))
    table.commit(
        table.parquet(with_column(ids(1, 2), old, [{"a": 1}, None])),
        table.parquet(with_column(ids(3), field(6, "d", pa.date32()), [None])),
    )
    inlay.register(table.save())
    assert inlay.run("SELECT * FROM t ORDER BY id") == [
        {"id": 1, "s": {"a": 1, "b": "old"}, "d": "2026-01-02", "l": [1, 2]},
        {"id": 2, "s": None, "d": "2026-01-02", "l": [1, 2]},
        {"id": 3, "s": None, "d": None, "l": [1, 2]},
    ]
    assert inlay.column(
        "SELECT id FROM t WHERE d = '2026-01-02' ORDER BY _pos",
        "SELECT id FROM t WHERE d IS NULL",
    ) == [1, 2, 3]


def test_nanoseconds_are_kept(inlay, tmp_path):
    table = Handmade(tmp_path / "t", [column(1, "at", "timestamp_ns")], version=3)
    times = pa.table([[1, 1_000_000_001]], pa.schema([field(1, "at", pa.timestamp("ns"))]))
    table.commit(table.parquet(times))
    query = f"""SELECT CAST("at" AS BIGINT) FROM iceberg_scan('{table.save()}')
                WHERE "at" > '{datetime(1970, 1, 1, 0, 0, 1)}'"""
    assert inlay.column(query) == [1_000_000_001]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"file_format": "AVRO"}, "has AVRO data files"),
        ({"key_metadata": b"key"}, "has encrypted data files"),
        ({"record_count": 3}, "it has 1 rows, but its manifest says 3"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_reason(inlay, tmp_path, entry, cause):
    table = Handmade(tmp_path / "t", COLUMNS)
    table.commit(table.parquet(ids(1)) | entry)
    inlay.register(table.save())
    assert cause in inlay.refusal("SELECT id FROM t")
    assert cause in inlay.refusal("UPDATE t SET p = 1")


def test_a_file_without_ids_needs_a_name_mapping(inlay, tmp_path):
    table = Handmade(tmp_path / "t", COLUMNS)
    table.commit(table.parquet(pa.table({"key": [1], "other": [2]})))
    inlay.register(table.save())
    assert "schema.name-mapping.default" in inlay.refusal("SELECT * FROM t")
    mapping = '[{"field-id": 1, "names": ["id", "key"]}]'
    set_it = f"ALTER TABLE t SET TBLPROPERTIES ('schema.name-mapping.default' = '{mapping}')"
    assert inlay.run(set_it, "SELECT * FROM t") == [{"id": 1, "p": None}]


def test_a_table_has_one_name_and_a_folder_one_newest_file(inlay, tmp_path):
    table = Handmade(tmp_path / "t", COLUMNS)
    table.commit(table.parquet(ids(1)))
    table.save()
    inlay.register(table.folder)
    again = f"CALL system.register_table('u', 'file:{table.folder}/')"
    assert "already in the catalog as default.t" in inlay.refusal(again)
    table.save(zipped=True)
    assert "name the one that is" in inlay.refusal(f"FROM iceberg_scan('{table.folder}')")
    assert "neither a metadata file nor" in inlay.refusal(f"FROM iceberg_scan('{tmp_path}')")
