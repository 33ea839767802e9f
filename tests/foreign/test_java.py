"""parquet-java and Iceberg for Java read what Inlay spliced."""

import struct
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import variants
from cases import CASES, FILES, PAGE_ROWS
from changes import changes
from corpus import WRITABLE, expected, working_copy
from java_peer import plain
from sample import to_arrow
from shell import bag


def assert_java_agrees(java, inlay):
    """Compares all rows, and checks the files that Inlay wrote."""
    rows, faults = java.read(inlay.table().metadata_location)
    assert {bool(own) for file, own in faults.items() if is_ours(file)} == {False}, faults
    assert bag(rows) == bag(plain(inlay.arrow("FROM t").to_pylist()))


def is_ours(location):
    """Inlay names its files by a UUID of version 7."""
    name = Path(location).stem
    return len(name) == 36 and name[14] == "7"


@pytest.mark.parametrize("case", [case for case in CASES if case.splices], ids=lambda c: c.name)
@pytest.mark.parametrize("version", ["1", "2"])
def test_our_own_files(java, inlay, tmp_path, monkeypatch, case, version):
    monkeypatch.chdir(tmp_path)
    for name, rows in FILES.items():
        pq.write_table(to_arrow(rows), name)
    properties = f"""TBLPROPERTIES ('write.parquet.page-row-limit' = '{PAGE_ROWS}',
        'format-version' = '{version}', 'write.parquet.bloom-filter-enabled.column.id' = 'true')"""
    inlay.run(*(statement.replace("{properties}", properties) for statement in case.statements))
    assert_java_agrees(java, inlay)


# Spark's jars have no Brotli.
@pytest.mark.parametrize("variant", [name for name in variants.VARIANTS if name != "brotli"])
def test_files_of_arrow(java, inlay, tmp_path, variant):
    pq.write_table(variants.ROWS, tmp_path / "rows.parquet", **variants.VARIANTS[variant][0])
    add = f"CALL system.add_files('t', '{tmp_path}/rows.parquet')"
    inlay.run(variants.CREATE, add, *variants.EDITS)
    assert_java_agrees(java, inlay)


@pytest.mark.parametrize("name", WRITABLE)
def test_tables_of_other_engines(java, corpus, inlay, tmp_path, name):
    inlay.register(working_copy(corpus, name, tmp_path))
    inlay.run(*(statement for statement, _ in changes(expected(corpus, name).to_pylist())))
    assert_java_agrees(java, inlay)


def test_a_false_page_bound_would_be_noticed(java, inlay):
    inlay.run(
        """CREATE TABLE t TBLPROPERTIES ('write.parquet.page-row-limit' = '10')
           AS SELECT value + 77000 AS id FROM range(30)"""
    )
    path = Path(inlay.column("SELECT file_path FROM t.files")[0].removeprefix("file://"))
    before, bound, after = path.read_bytes().rpartition(struct.pack("<q", 77019))
    assert bound
    path.write_bytes(before + struct.pack("<q", 77015) + after)
    assert any(java.read(inlay.table().metadata_location)[1].values())
    assert "outside the bounds of its page" in inlay.refusal("CALL system.verify_table('t')")
