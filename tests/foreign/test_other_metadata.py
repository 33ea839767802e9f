"""Metadata that other writers produce, and that a strict parser refuses."""

import gzip
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.types import DateType, IntegerType, StringType

from handmade import Handmade, column, field

ID = column(1, "id", "long")
CLEAN = [
    "CALL system.expire_snapshots('own', now())",
    "CALL system.remove_orphan_files('own', now(), allow_recent => true)",
]


def two_rows(folder, columns=(ID,), **options):
    table = Handmade(folder, list(columns), **options)
    table.commit(table.parquet(pa.table([[1, 2]], pa.schema([field(1, "id", pa.int64())])), 7))
    return table


def current_file(inlay, name):
    with closing(sqlite3.connect(inlay.folder / "catalog.db")) as catalog:
        query = "SELECT metadata_location FROM iceberg_tables WHERE table_name = ?"
        return Path(catalog.execute(query, [name]).fetchone()[0].removeprefix("file://"))


def test_the_defaults_of_pyiceberg_in_format_2(inlay):
    inlay.run("CREATE TABLE t AS SELECT 1 AS id")
    with inlay.catalog() as catalog, catalog.load_table("default.t").update_schema() as schema:
        schema.add_column("n", IntegerType(), default_value=7)
        schema.add_column("s", StringType(), required=True, default_value="old")
        schema.add_column("d", DateType(), default_value=date(2026, 1, 2))
    with inlay.catalog() as catalog, catalog.load_table("default.t").update_schema() as schema:
        schema.set_default_value("s", "new")
    inlay.run(
        "INSERT INTO t (id) VALUES (2)",
        "INSERT INTO t VALUES (3, NULL, DEFAULT, DEFAULT)",
        "MERGE INTO t USING (SELECT 4 AS k) s ON id = k "
        "WHEN NOT MATCHED THEN INSERT (id) VALUES (k)",
        "ALTER TABLE t ALTER COLUMN n TYPE BIGINT",
    )
    rows = [(1, 7, "old"), (2, 7, "new"), (3, None, "new"), (4, 7, "new")]
    rows = [{"id": id, "n": n, "s": s, "d": date(2026, 1, 2)} for id, n, s in rows]
    assert inlay.arrow("FROM t ORDER BY id").to_pylist() == rows
    assert inlay.table().scan().to_arrow().sort_by("id").to_pylist() == rows
    inlay.run("UPDATE t SET n = DEFAULT")
    assert inlay.column("SELECT n || s FROM t ORDER BY id") == ["7old", "7new", "7new", "7new"]


def test_a_format_1_table_that_java_upgraded_to_3(rest, java):
    java.spark_in(rest)(
        "CREATE TABLE t USING iceberg TBLPROPERTIES ('format-version' = '1') AS SELECT 1 AS id",
        "ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3')",
        "INSERT INTO t VALUES (2)",
    )
    assert rest.run("FROM t ORDER BY id") == [(1,), (2,)]


@pytest.mark.parametrize(
    "omit",
    [
        lambda metadata: metadata["snapshots"][0]["summary"].pop("operation"),
        lambda metadata: metadata.pop("last-sequence-number"),
    ],
    ids=["operation", "last-sequence-number"],
)
def test_what_a_writer_left_out(inlay, tmp_path, omit):
    table = two_rows(tmp_path / "t")
    omit(metadata := table.metadata())
    inlay.register(table.save(metadata))
    inlay.run("UPDATE t SET id = 3 WHERE id = 1")
    assert inlay.table().scan().to_arrow()["id"].to_pylist() == [3, 2]
    assert inlay.table().current_snapshot().sequence_number == 2


def test_a_table_that_duckdb_copied_out(inlay, duck, tmp_path):
    duck.execute(f"COPY (SELECT 1 AS id UNION ALL SELECT 2) TO '{tmp_path}/t' (FORMAT iceberg)")
    inlay.register(tmp_path / "t")
    assert inlay.column("UPDATE t SET id = 3 WHERE id = 1", "FROM t ORDER BY id") == [2, 3]


@pytest.mark.parametrize(
    "by",
    [
        {"transform": "zorder", "source-id": 1},
        {"transform": "bucket[4]", "source-ids": [1, 2]},
        {"transform": "identity", "source-ids": [2]},
    ],
    ids=lambda by: by["transform"],
)
def test_a_transform_that_is_not_known_only_prunes_nothing(inlay, tmp_path, by):
    table = two_rows(tmp_path / "t", [ID, column(2, "p", "int")], version=3, partition="p")
    table.spec = [{"name": "p" if by["transform"] == "identity" else "z", "field-id": 1000, **by}]
    assert inlay.column(f"SELECT id FROM iceberg_scan('{table.save()}') WHERE id = 2") == [2]


@pytest.mark.parametrize("of_type", ["variant", "geometry(srid:4326)", "vector[3]"])
def test_a_type_that_is_not_known_costs_only_its_column(inlay, tmp_path, of_type):
    inlay.register(two_rows(tmp_path / "t", [ID, column(2, "odd", of_type)], version=3).save())
    assert inlay.column("SELECT * EXCLUDE (odd) FROM t", "SELECT count(*) FROM t") == [1, 2, 2]
    assert f"the column odd of default.t has the type {of_type}" in inlay.refusal("FROM t")


def test_a_gzipped_view(inlay):
    inlay.run("CREATE VIEW v AS SELECT 1 AS id")
    file = current_file(inlay, "v")
    file.write_bytes(gzip.compress(file.read_bytes()))
    assert inlay.column("FROM v", "CREATE OR REPLACE VIEW v AS SELECT 2 AS id", "FROM v") == [1, 2]


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "not JSON",
        lambda text: json.dumps(json.loads(text) | {"format-version": 9}),
        lambda text: json.dumps(json.loads(text) | {"schemas": 3}),
    ],
    ids=["damaged", "later", "odd"],
)
def test_one_table_or_view_breaks_nothing_for_the_others(inlay, damage):
    inlay.run(*(f"CREATE TABLE {name} AS SELECT 1 AS id" for name in ("own", "t", "gone")))
    inlay.run("CREATE VIEW v AS FROM t", "CREATE VIEW w AS FROM gone", "DROP TABLE gone")
    for file in [current_file(inlay, name) for name in "tv"]:
        file.write_text(damage(file.read_text()))
    inlay.run("UPDATE own SET id = 2", *CLEAN)
    assert len(list(inlay.folder.glob("*/own-*/data/*"))) == 1
    assert inlay.column("SELECT table_name FROM information_schema.columns") == ["own"]
    inlay.run("DROP TABLE own PURGE")


def test_a_new_table_lies_in_the_location_of_its_namespace(inlay, tmp_path):
    inlay.run("SELECT 1")
    with inlay.catalog() as catalog:
        catalog.create_namespace("s", {"location": f"file://{tmp_path}/elsewhere/"})
    inlay.run("CREATE TABLE s.t AS SELECT 1 AS id")
    assert len(list(tmp_path.glob("elsewhere/t-*/data/*.parquet"))) == 1


@pytest.mark.parametrize(
    "statements",
    [
        ["CREATE OR REPLACE TABLE t AS SELECT 3 AS id"],
        [
            "ALTER TABLE t DROP PARTITION FIELD p",
            "UPDATE t SET id = 3",
            "CALL system.rewrite_data_files('t', options => map('rewrite-all', 'true'))",
            "ALTER TABLE t DROP COLUMN p",
        ],
    ],
)
@pytest.mark.usefixtures("duck")
def test_duckdb_reads_a_table_that_lost_its_partition_column(inlay, statements):
    inlay.run("CREATE TABLE t PARTITIONED BY (p) AS SELECT 1 AS id, 2 AS p", *statements)
    # It would abort, so it gets a process of its own.
    query = f"FROM iceberg_scan('{inlay.table().metadata_location}')"
    program = (
        f"import duckdb; duckdb.load_extension('iceberg'); print(duckdb.sql({query!r}).fetchall())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[(3,)]\n"
