"""A standard table property is applied, or else named in a warning."""

import re
from pathlib import Path

import fastavro
import pyarrow.parquet as pq
import pytest

ROWS = "SELECT value AS id, 'c' || value % 3 AS city FROM range(5000)"


def create(properties, rows=ROWS):
    pairs = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    return f"CREATE TABLE t TBLPROPERTIES ({pairs}) AS {rows}"


def current_file(warehouse):
    return warehouse.value("SELECT file_path FROM t.files").removeprefix("file://")


def filter_bytes(duck, warehouse):
    chunks = f"parquet_metadata('{current_file(warehouse)}')"
    return duck.sql(f"SELECT max(bloom_filter_length) FROM {chunks}").fetchone()[0]


@pytest.mark.parametrize("key", ["write.wap.enabled", "write.upsert.enabled", "commit.unheard-of"])
def test_one_that_is_not_applied_is_named_once(local, key):
    writes = ["UPDATE t SET city = 'x' WHERE id = 1", "DELETE FROM t WHERE id = 2"]
    assert local.warnings(create({key: "true", "owner": "me"}), *writes).count(key) == 1
    assert local.warnings(*writes[::-1], "INSERT INTO t VALUES (1, 'y')") == (
        f"warning: Inlay does not apply {key} = 'true' of default.t"
    )
    assert local.warnings("SELECT count(*) FROM t") == ""


@pytest.mark.parametrize(
    "key",
    [
        "write.avro.compression-codec",
        "write.object-storage.enabled",
        "write.wap.enabled",
        "write.data.path",
        "write.delete.mode",
        "write.parquet.bloom-filter-fpp.column.id",
        "write.parquet.dict-encoding-enabled.column.id",
        "commit.status-check.num-retries",
    ],
)
def test_a_bad_value_is_refused_when_it_is_set(local, key):
    assert f"{key} must be" in local.refusal(create({key: "2.5"}))
    alter = f"ALTER TABLE t SET TBLPROPERTIES ('{key}' = '2.5')"
    assert f"{key} must be" in local.refusal(f"CREATE TABLE t AS {ROWS}", alter)


def test_merge_on_read_is_applied(local):
    modes = {f"write.{verb}.mode": "merge-on-read" for verb in ("update", "delete", "merge")}
    writes = ["UPDATE t SET city = 'x' WHERE id = 1", "DELETE FROM t WHERE id = 2"]
    assert local.warnings(create(modes | {"inlay.defer-from-bytes": "0"}), *writes) == ""
    assert local.value("SELECT sum(record_count) FROM t.delete_files") == 2


@pytest.mark.parametrize(
    ("codec", "name"),
    [
        (None, b"deflate"),
        ("gzip", b"deflate"),
        ("zstd", b"zstandard"),
        ("snappy", b"snappy"),
        ("uncompressed", b"null"),
    ],
)
def test_the_codec_of_manifests(local, java, codec, name):
    properties = {"write.avro.compression-codec": codec} if codec else {"owner": "me"}
    local.run(create(properties), "DELETE FROM t WHERE id > 0")
    for file in local.folder.rglob("*.avro"):
        # A header without a codec means none.
        found = re.search(rb"avro\.codec.(\w{4})", file.read_bytes(), re.DOTALL)
        assert (found[1] if found else b"null") == name[:4]
    assert java.read(local.metadata_file("t"))[0] == [[0, "c0"]]


def test_a_manifest_defines_each_name_once(local):
    local.run("CREATE TABLE t PARTITIONED BY (a, b) AS SELECT 1.5 AS a, 2.5 AS b")
    with Path(local.value("SELECT path FROM t.manifests").removeprefix("file://")).open(
        "rb"
    ) as file:
        [entry] = fastavro.reader(file)
    assert entry["data_file"]["partition"] == {"a": 1.5, "b": 2.5}


def test_object_storage_spreads_files_over_prefixes(local):
    local.run(create({"write.object-storage.enabled": "true"}), "UPDATE t SET id = -1 WHERE id = 1")
    assert re.search(r"/data/([01]{4}/){3}[01]{8}/[^/]+$", current_file(local))
    local.run("DROP TABLE t PURGE")
    assert local.data_files() == set()


def test_a_column_without_a_dictionary(local):
    rows = f"SELECT city, city AS town FROM ({ROWS})"
    local.run(create({"write.parquet.dict-encoding-enabled.column.city": "false"}, rows))
    group = pq.read_metadata(current_file(local)).row_group(0)
    assert [group.column(i).has_dictionary_page for i in range(2)] == [False, True]


@pytest.mark.parametrize(
    ("more", "size"),
    [
        ({}, 8192),
        ({"write.parquet.bloom-filter-fpp.column.id": "0.0001"}, 16384),
        ({"write.parquet.bloom-filter-ndv.column.id": "100000"}, 131072),
        ({"write.parquet.bloom-filter-max-bytes": "1024"}, 1024),
    ],
)
def test_the_size_of_a_bloom_filter(local, duck, more, size):
    local.run(create({"write.parquet.bloom-filter-enabled.column.id": "true"} | more))
    assert size < filter_bytes(duck, local) < size + 32


def test_a_spliced_bloom_filter_grows(local, duck):
    properties = {"write.parquet.bloom-filter-enabled.column.city": "true"}
    local.run(create(properties | {"write.parquet.page-row-limit": "100"}))
    local.run("UPDATE t SET city = 'new ' || id WHERE id < 3000")

    def excluded(cities):
        probe = "SELECT bloom_filter_excludes FROM parquet_bloom_probe(?, 'city', ?)"
        file = current_file(local)
        return sum(duck.execute(probe, [file, city]).fetchone()[0] for city in cities)

    assert excluded(f"absent {i}" for i in range(100)) > 90
    assert excluded(["c0", "c1", "c2", *(f"new {i}" for i in range(0, 3000, 30))]) == 0
