"""Metadata and files in the forms that old or new writers give them."""

import json
import shutil
from datetime import date, datetime
from pathlib import Path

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
        statement = "ALTER TABLE t SET TBLPROPERTIES ('format-version' = '2')"
        if has_list:
            inlay.run(statement)
        else:
            assert "expire them first" in inlay.refusal(statement)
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
    copy = shutil.copytree(table.folder, tmp_path / "copy")
    assert "already in the catalog" in inlay.refusal(f"CALL system.register_table('u', '{copy}')")
    table.save(zipped=True)
    assert "name the one that is" in inlay.refusal(f"FROM iceberg_scan('{table.folder}')")
    assert "neither a metadata file nor" in inlay.refusal(f"FROM iceberg_scan('{tmp_path}')")


def path_of(location):
    return Path(location.removeprefix("file://"))


@pytest.mark.parametrize("which", ["list", "manifest"])
def test_avro_that_ends_after_a_block_is_not_taken_for_whole(inlay, which):
    inlay.run("CREATE TABLE t AS SELECT 1 AS id")
    query = {"list": "manifest_list FROM t.snapshots", "manifest": "path FROM t.manifests"}
    path = path_of(*inlay.column(f"SELECT {query[which]}"))
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.find(whole[-16:]) + 16])
    assert str(path) in inlay.refusal("SELECT count(*) FROM t")


def test_rows_are_numbered_whatever_the_ordinals_of_their_groups(inlay):
    small = "TBLPROPERTIES ('write.parquet.row-group-limit' = '1')"
    inlay.run(f"CREATE TABLE t {small} AS SELECT value + 100 AS id FROM range(3)")
    path = path_of(*inlay.column("SELECT file_path FROM t.files"))
    before, ordinal_1, after = path.read_bytes().rpartition(b"\x14\x02\x00")
    assert ordinal_1
    path.write_bytes(before + b"\x14\x00\x00" + after)
    assert inlay.column("DELETE FROM t WHERE id = 100", "SELECT id FROM t") == [101, 102]


def test_a_file_that_is_listed_twice_is_read_but_not_changed(inlay, tmp_path):
    table = Handmade(tmp_path / "t", COLUMNS)
    file = table.parquet(ids(1, 2))
    table.commit(file)
    table.commit(file)
    inlay.register(table.save())
    assert inlay.column("SELECT sum(id) FROM t") == [6]
    for sql in ("DELETE FROM t WHERE id = 1", "TRUNCATE t", "CALL system.verify_table('t')"):
        assert "lists it twice" in inlay.refusal(sql)


def test_an_equality_delete_without_its_column_deletes_no_nulls(inlay, tmp_path):
    table = Handmade(tmp_path / "t", COLUMNS)
    table.commit(table.parquet(ids(1)))
    table.commit(table.equality_deletes(ids(7), [2]))
    assert "lacks a column" in inlay.refusal(f"FROM iceberg_scan('{table.save()}')")


def test_the_bounds_of_a_date_are_not_those_of_the_timestamp_that_it_became(inlay, tmp_path):
    inlay.run("CREATE TABLE t AS SELECT DATE '2026-01-02' AS d")
    metadata = json.loads(path_of(inlay.table().metadata_location).read_text())
    metadata["schemas"][0]["fields"][0]["type"] = "timestamp"
    promoted = tmp_path / "v9.metadata.json"
    promoted.write_text(json.dumps(metadata | {"format-version": 3, "next-row-id": 0}))
    found = inlay.column(f"FROM iceberg_scan('{promoted}') WHERE d > '2026-01-01'")
    assert found == [f"{date(2026, 1, 2)}T00:00:00"]


def test_format_1_changes_its_partitioning_or_says_how_to(inlay):
    inlay.run(
        "CREATE TABLE t (id INT, a INT) PARTITIONED BY (a) TBLPROPERTIES ('format-version' = '1')",
        "ALTER TABLE t DROP PARTITION FIELD a",
    )
    assert "DROP PARTITION FIELD a_1000" in inlay.refusal("ALTER TABLE t DROP COLUMN a")
    inlay.run("ALTER TABLE t ADD PARTITION FIELD a", "INSERT INTO t VALUES (1, 2)")
    assert inlay.table().scan("a = 2").to_arrow().to_pylist() == [{"id": 1, "a": 2}]
    replace = "CREATE OR REPLACE TABLE t PARTITIONED BY (z) {} AS SELECT 1 AS z"
    assert "'format-version' = '2'" in inlay.refusal(replace.format(""))
    inlay.run(replace.format("TBLPROPERTIES ('format-version' = '2')"))
