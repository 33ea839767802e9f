"""A day of small files is compacted while other processes keep committing."""

import threading
from functools import partial

import pyarrow.parquet as pq

from processes import together

COMMITS, PARTITIONS, ROWS = 288, 12, 50
DAY = COMMITS * PARTITIONS * ROWS
TARGET = 200_000


def insert(first, count):
    return f"""INSERT INTO t SELECT value, value % {PARTITIONS}, sha256('' || value), 0
        FROM range({first}, {first + count})"""


def test_a_day_of_small_files(local):
    local.run(
        f"""CREATE TABLE t (id BIGINT, p BIGINT, hash BINARY, n INT) PARTITIONED BY (p)
            TBLPROPERTIES ('write.target-file-size-bytes' = '{TARGET}')""",
        "ALTER TABLE t WRITE ORDERED BY hash",
        "CREATE INDEX ON t (id)",
        *(insert(first, PARTITIONS * ROWS) for first in range(0, DAY, PARTITIONS * ROWS)),
    )
    small = {file for (file,) in local.run("SELECT file_path FROM t.files")}
    assert len(small) == 3456
    is_done = threading.Event()

    def repeat(statement):
        count = 0
        # The pause leaves the compaction a core on a small machine.
        while not is_done.wait(1 if count else 0):
            local.run(statement(count))
            count += 1
        return count

    def compact():
        try:
            return local.run("OPTIMIZE t")
        finally:
            is_done.set()

    [result], appended, updated = together(
        compact,
        partial(repeat, lambda i: insert(DAY + i, 1)),
        partial(repeat, lambda i: f"UPDATE t SET n = n + 1 WHERE id = {i * 7919 % DAY}"),
    )

    assert result[3] == 0, "files were given up"
    order = local.run("SELECT operation FROM t.snapshots ORDER BY committed_at")[COMMITS:]
    assert {("append",), ("overwrite",)} <= set(order[: order.index(("replace",))])
    changed = {i * 7919 % DAY for i in range(updated)}
    rows = local.run("SELECT id, n, hash = sha256('' || id) FROM t ORDER BY id")
    assert rows == [(id, int(id in changed), True) for id in range(DAY + appended)]
    with local.pyiceberg() as catalog:
        theirs = catalog.load_table("default.t").scan(selected_fields=("id", "n")).to_arrow()
    assert sorted(zip(*theirs.to_pydict().values(), strict=True)) == [row[:2] for row in rows]
    local.run("CALL system.verify_table('t')")

    files = local.run(
        "SELECT file_path, file_size_in_bytes, record_count FROM t.files WHERE content = 0"
    )
    assert not small & {file for file, _, _ in files}
    # The others are what the two writers made meanwhile.
    sizes = [size for _, size, count in files if count > ROWS]
    assert len(files) - len(sizes) <= appended + updated
    assert all(0.75 * TARGET <= size <= 1.5 * TARGET for size in sizes), sorted(sizes)
    for file, _, _ in files:
        hashes = pq.read_table(file.removeprefix("file://"))["hash"].to_pylist()
        assert hashes == sorted(hashes)


def test_all_upkeep_runs_beside_writers(warehouse):
    warehouse.run(
        """CREATE TABLE t (id BIGINT, n INT) TBLPROPERTIES (
            'write.metadata.delete-after-commit.enabled' = 'true',
            'write.metadata.previous-versions-max' = '2')""",
        "CREATE INDEX ON t (id)",
        "INSERT INTO t VALUES (0, 0)",
    )
    upkeep = [
        "CALL system.rewrite_data_files('t', options => map('min-input-files', '2'))",
        "CALL system.rewrite_manifests('t')",
        "CALL system.remove_orphan_files('t')",
    ]
    together(
        partial(warehouse.run, *upkeep * 6),
        partial(warehouse.run, *["CALL system.expire_snapshots('t', now())"] * 20),
        partial(warehouse.run, *(f"INSERT INTO t VALUES ({id}, 0)" for id in range(1, 21))),
        partial(warehouse.run, *["UPDATE t SET n = n + 1 WHERE id = 0"] * 20),
    )
    assert warehouse.run("FROM t ORDER BY id") == [(0, 20), *((id, 0) for id in range(1, 21))]
    assert warehouse.run("CALL system.verify_table('t')")[0][-1] == 1
