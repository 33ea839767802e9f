"""parquet-java and Iceberg for Java read what Inlay spliced. `scripts/check-java` runs this."""

import json
import os
import struct
import subprocess
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow.parquet as pq
import pytest

import variants
from cases import CASES, FILES, PAGE_ROWS
from changes import changes
from corpus import WRITABLE, expected, working_copy
from sample import to_arrow
from shell import bag

pytestmark = pytest.mark.skipif("INLAY_TRINO" not in os.environ, reason="INLAY_TRINO is not set")


def read_with_java(inlay):
    """One entry for each data file of `t`."""
    prefix = Path(os.environ["INLAY_TRINO"])
    folders = ("plugin/iceberg", "plugin/iceberg/hdfs", "lib")
    jars = os.pathsep.join(f"{prefix}/opt/trino-server/{folder}/*" for folder in folders)
    program = Path(__file__).with_name("java") / "ReadTables.java"
    command = [prefix / "lib/jvm/bin/java", "-Dstdout.encoding=UTF-8", "-Dfile.encoding=UTF-8"]
    command += ["-cp", jars, program, inlay.table().metadata_location]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
    assert process.returncode == 0, process.stderr
    return [json.loads(line) for line in process.stdout.split("\n") if line.startswith("{")]


def plain(value):
    """As `ReadTables.plain` has it."""
    match value:
        case dict():
            return plain(list(value.values()))
        case list() | tuple():
            return [plain(item) for item in value]
        case float():
            return struct.unpack("q", struct.pack("d", value))[0]
        case Decimal():
            return f"{value:f}"
        case bytes():
            return value.hex()
        case UUID():
            return value.hex
        case datetime():
            since = value.replace(tzinfo=value.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
            return since // timedelta(microseconds=1)
        case time():
            return plain(datetime.combine(datetime(1970, 1, 1), value))
        case None | int():
            return value
    return str(value)


def assert_java_agrees(inlay):
    """Compares the files that Inlay wrote. Java's generic reader is not made for all others."""
    rows = inlay.arrow("SELECT *, _file AS file FROM t").to_pylist()
    files = [file for file in read_with_java(inlay) if is_ours(file["file"])]
    assert {file["file"] for file in files} == {row["file"] for row in rows if is_ours(row["file"])}
    assert files
    for file in files:
        own = [plain(row)[:-1] for row in rows if row["file"] == file["file"]]
        assert (file["faults"], file["deletes"]) == ([], 0)
        assert isinstance(file["rows"], list), file["rows"]
        assert bag(file["rows"]) == bag(own)


def is_ours(location):
    """Inlay names its files by a UUID of version 7."""
    name = Path(location).stem
    return len(name) == 36 and name[14] == "7"


@pytest.mark.parametrize("case", [case for case in CASES if case.splices], ids=lambda c: c.name)
@pytest.mark.parametrize("version", ["1", "2"])
def test_our_own_files(inlay, tmp_path, monkeypatch, case, version):
    monkeypatch.chdir(tmp_path)
    for name, rows in FILES.items():
        pq.write_table(to_arrow(rows), name)
    properties = f"""TBLPROPERTIES ('write.parquet.page-row-limit' = '{PAGE_ROWS}',
        'format-version' = '{version}', 'write.parquet.bloom-filter-enabled.column.id' = 'true')"""
    inlay.run(*(statement.replace("{properties}", properties) for statement in case.statements))
    assert_java_agrees(inlay)


# Trino's jars have no Brotli, and parquet-java 1.13 has no BYTE_STREAM_SPLIT for integers.
@pytest.mark.parametrize("variant", [name for name in variants.VARIANTS if name != "brotli"])
def test_files_of_arrow(inlay, tmp_path, variant):
    options = dict(variants.VARIANTS[variant][0])
    if "column_encoding" in options:
        options["column_encoding"] = options["column_encoding"] | {"n": "DELTA_BINARY_PACKED"}
    pq.write_table(variants.ROWS, tmp_path / "rows.parquet", **options)
    add = f"CALL system.add_files('t', '{tmp_path}/rows.parquet')"
    inlay.run(variants.CREATE, add, *variants.EDITS)
    assert_java_agrees(inlay)


@pytest.mark.parametrize("name", WRITABLE)
def test_tables_of_other_engines(corpus, inlay, tmp_path, name):
    inlay.register(working_copy(corpus, name, tmp_path))
    inlay.run(*(statement for statement, _ in changes(expected(corpus, name).to_pylist())))
    assert_java_agrees(inlay)


def test_a_false_page_bound_would_be_noticed(inlay):
    inlay.run(
        """CREATE TABLE t TBLPROPERTIES ('write.parquet.page-row-limit' = '10')
           AS SELECT value + 77000 AS id FROM range(30)"""
    )
    path = Path(inlay.column("SELECT file_path FROM t.files")[0].removeprefix("file://"))
    before, bound, after = path.read_bytes().rpartition(struct.pack("<q", 77019))
    assert bound
    path.write_bytes(before + struct.pack("<q", 77015) + after)
    assert read_with_java(inlay)[0]["faults"]
    assert "outside the bounds of its page" in inlay.refusal("CALL system.verify_table('t')")
