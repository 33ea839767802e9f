"""What the change feed reads of Inlay's own files, and consumers that race."""

import sys

import pytest

from changes_of import changes, pairs
from inlay_bench.shell import InlaySettings, Shell
from processes import CONFLICT, together


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts the bytes of a process")
@pytest.mark.parametrize("mode", ["pages", "auto"])
def test_it_reads_the_pages_of_changed_rows_in_the_selected_columns(local, mode):
    local.run(
        f"""CREATE TABLE t TBLPROPERTIES ('inlay.rewrite' = '{mode}',
                'write.parquet.compression-codec' = 'uncompressed',
                'write.parquet.page-row-limit' = '1000')
            AS SELECT value AS id, 0 AS v, repeat(md5(CAST(value AS STRING)), 10) AS wide
            FROM range(40000) ORDER BY id""",
        "ALTER TABLE t CREATE TAG loaded",
        "UPDATE t SET v = 1 WHERE id = 20500",
    )
    shell = Shell(InlaySettings(local.binary, {}), local.folder)
    narrow, whole = (
        shell.execute(f"SELECT {columns} FROM table_changes('t', 'loaded')")
        for columns in ("id, v", "*")
    )

    assert narrow.rows == [{"id": 20500, "v": 0}, {"id": 20500, "v": 1}]
    assert whole.bytes_read < max(local.files().values()) / 5
    # That is one page of `wide`. A process's count also has its wake-ups, whose number varies.
    assert whole.bytes_read - narrow.bytes_read == pytest.approx(1000 * 320, rel=0.1)


def test_an_update_of_more_rows_than_fit_in_memory_keeps_its_pairs(local):
    local.run(
        "CREATE TABLE t AS SELECT value AS id, value AS v FROM range(20000) ORDER BY id",
        "ALTER TABLE t CREATE TAG loaded",
        """MERGE INTO t USING range(20000) s ON id = s.value
           WHEN MATCHED AND id % 10 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET v = v + 1""",
    )
    expected = {((id, id), (id, id + 1) if id % 10 else None): 1 for id in range(20000)}

    assert pairs(changes(local, "'loaded'")) == expected
    assert pairs(changes(local.given("--memory-limit", "32MB"), "'loaded'")) == expected


def test_an_erased_value_leaves_the_feed_with_its_snapshot(local):
    local.run(
        """CREATE TABLE t TBLPROPERTIES ('inlay.erase-removed-values' = 'true',
               'write.parquet.compression-codec' = 'uncompressed')
           AS FROM (VALUES (1, 'first secret'), (2, 'second secret'), (3, 'c')) v(id, v)""",
        "ALTER TABLE t CREATE TAG seen",
        "DELETE FROM t WHERE id = 1",
        "UPDATE t SET v = NULL WHERE id = 2",
    )
    assert pairs(changes(local, "'seen'")) == {
        ((1, "first secret"), None): 1,
        ((2, "second secret"), (2, None)): 1,
    }

    local.run(
        "ALTER TABLE t CREATE OR REPLACE TAG seen", "CALL system.expire_snapshots('t', now())"
    )

    assert "has expired" in local.refusal("FROM table_changes('t', NULL)")
    assert not [file for file in local.folder.rglob("*.parquet") if b"secret" in file.read_bytes()]
    local.run("DELETE FROM t WHERE id = 3")
    assert pairs(changes(local, "'seen'")) == {((3, "c"), None): 1}


def test_consumers_beside_a_writer_take_each_change_once(local):
    local.run(
        "CREATE TABLE t AS SELECT 0 AS n",
        "ALTER TABLE t CREATE TAG seen",
        "CREATE TABLE log (n BIGINT)",
    )
    consume = (
        "BEGIN",
        "INSERT INTO log SELECT n FROM table_changes('t', 'seen') WHERE _change_type LIKE '%post%'",
        "ALTER TABLE t CREATE OR REPLACE TAG seen",
        "COMMIT",
    )

    def consumer():
        return {local.attempt(*consume).returncode for _ in range(5)}

    def writer():
        for _ in range(5):
            local.run(*["UPDATE t SET n = n + 1"] * 3)

    first, second, _ = together(consumer, consumer, writer)

    assert first | second <= {0, CONFLICT}
    assert local.run(*consume, "FROM log ORDER BY n") == [(n,) for n in range(1, 16)]
