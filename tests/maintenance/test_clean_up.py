"""Clean-up deletes what nothing needs, and never anything else."""

import json
import os
import threading
import time
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from inlay_bench.servers import proxy
from processes import CONFLICT


def orphans(table):
    return f"CALL system.remove_orphan_files('{table}', now(), allow_recent => true)"


def clean(table):
    return [f"CALL system.expire_snapshots('{table}', now())", orphans(table)]


def but_metadata(files):
    """A removal of orphans commits its cut-off, which takes a metadata file."""
    return {file: size for file, size in files.items() if not file.endswith(".metadata.json")}


def removed(warehouse, statement):
    return {file for (file,) in warehouse.run(statement)}


def test_a_writer_that_is_killed_after_300_of_500_files(shared):
    shared.run("CREATE TABLE t PARTITIONED BY (p) AS SELECT -1 AS p")
    before = shared.files()
    tickets, stored = iter(range(300)), threading.Semaphore(0)

    def answer(exchange):
        if exchange.method != "PUT":
            return exchange.forward()
        if next(tickets, None) is None:
            return None
        reply = exchange.forward()
        stored.release()
        return reply

    with proxy(shared.store.endpoint) as front:
        front.answer = answer
        with shared.through(front).start("INSERT INTO t SELECT value FROM range(500)") as writer:
            assert all(stored.acquire(timeout=60) for _ in range(300))
            writer.kill()

    left = shared.files().keys() - before
    assert len(left) == 300
    assert shared.run("FROM t", "SELECT count(*) FROM t.snapshots") == [(-1,), (1,)]
    assert removed(shared, "CALL system.remove_orphan_files('t')") == set()
    assert removed(shared, "CALL system.remove_orphan_files('t', now(), dry_run => true)") == left
    assert shared.files().keys() - before == left
    assert removed(shared, orphans("t")) == left
    assert shared.files().items() >= before.items()
    assert but_metadata(shared.files()) == but_metadata(before)


def test_only_orphans_older_than_three_days_go_by_default(local):
    local.run("CREATE TABLE t AS SELECT 1 AS id")
    [live] = local.data_files()
    folder = Path(live.removeprefix("file://")).parent
    for name, days in [("old.parquet", 4), ("new.parquet", 2), ("notes.txt", 4), (live[7:], 4)]:
        (folder / name).touch()
        os.utime(folder / name, (time.time() - days * 86400,) * 2)
    assert removed(local, "CALL system.remove_orphan_files('t')") == {
        f"file://{folder}/old.parquet"
    }


def test_expiry_frees_the_bytes_and_purge_leaves_nothing(warehouse):
    warehouse.run(
        "CREATE TABLE t AS SELECT value AS id, 0 AS n FROM range(1000)",
        "CREATE INDEX ON t (id)",
        "UPDATE t SET n = 1 WHERE id = 1",
        "ALTER TABLE t CREATE TAG kept",
        *(f"UPDATE t SET n = 1 WHERE id = {id}" for id in range(2, 6)),
    )
    assert warehouse.run("CALL system.expire_snapshots('t', now())")[0][0] == 4
    needed = warehouse.run("SELECT _file FROM t UNION SELECT _file FROM t VERSION AS OF 'kept'")
    assert {(file,) for file in warehouse.data_files() if "/data/" in file} == set(needed)
    assert removed(warehouse, orphans("t")) == set()
    assert warehouse.run("CALL system.verify_table('t')")[0][-1] == 1

    warehouse.run("BEGIN", "DROP TABLE t PURGE", "ROLLBACK", "CALL system.verify_table('t')")
    warehouse.run("DROP TABLE t PURGE")
    assert [file for file in warehouse.files() if not file.endswith("catalog.db")] == []


def test_old_metadata_files_go_if_the_table_says_so(warehouse):
    def count():
        return sum(file.endswith(".metadata.json") for file in warehouse.files())

    inserts = ["INSERT INTO t VALUES (1)"] * 5
    warehouse.run(
        "CREATE TABLE t (id INT) TBLPROPERTIES ('write.metadata.previous-versions-max' = '2')",
        *inserts,
    )
    assert count() == 6
    assert len(removed(warehouse, orphans("t"))) == 3
    enable = (
        "ALTER TABLE t SET TBLPROPERTIES ('write.metadata.delete-after-commit.enabled' = 'true')"
    )
    warehouse.run(enable, *inserts)
    assert count() == 3


def test_an_expiry_removes_the_metadata_files_that_the_log_has_lost(warehouse):
    warehouse.run(
        "CREATE TABLE t (id INT) TBLPROPERTIES ('write.metadata.previous-versions-max' = '2')",
        *["INSERT INTO t VALUES (1)"] * 6,
        "CALL system.expire_snapshots('t', now())",
    )
    with warehouse.pyiceberg() as catalog:
        table = catalog.load_table("default.t")
    logged = {table.metadata_location, *(old.metadata_file for old in table.metadata.metadata_log)}
    assert {file for file in warehouse.files() if file.endswith(".metadata.json")} == logged
    assert len(table.scan().to_arrow()) == 6


def respell(warehouse, table, location):
    """Gives a local table another spelling of its own location."""
    with warehouse.pyiceberg() as catalog:
        file = Path(
            catalog.load_table(f"default.{table}").metadata_location.removeprefix("file://")
        )
    metadata = json.loads(file.read_text())
    file.write_text(json.dumps(metadata | {"location": location(str(file.parents[1]))}))
    return file.parents[1]


@pytest.mark.parametrize(
    "spelling",
    [
        lambda path: path,
        lambda path: f"file:{path}/",
        lambda path: f"file://localhost{path}//",
        lambda path: "file://" + path.replace(" ", "%20"),
        lambda path: path.replace("/default/", "/default/../default/./"),
        lambda path: path.replace("a b", "link"),
    ],
    ids=["bare", "one-slash", "localhost", "percent", "dots", "link"],
)
def test_a_live_file_stays_however_its_folder_is_spelled(local, tmp_path, spelling):
    local = replace(local, folder=tmp_path / "a b")
    local.run("CREATE TABLE t AS SELECT 1 AS id", "INSERT INTO t VALUES (2)")
    (tmp_path / "link").symlink_to(local.folder)
    folder = respell(local, "t", spelling)
    before = local.files()
    (folder / "data" / "orphan.parquet").write_bytes(b"x")
    if "%20" in spelling(str(folder)):
        # A location is not decoded, so this one names another folder.
        assert removed(local, orphans("t")) == set()
        (folder / "data" / "orphan.parquet").unlink()
    else:
        [orphan] = removed(local, orphans("t"))
        assert orphan.endswith("/orphan.parquet")
    assert local.files().items() >= before.items()
    assert but_metadata(local.files()) == but_metadata(before)
    local.run("UPDATE t SET id = 3 WHERE id = 2", *clean("t"))
    assert local.value("SELECT sum(id) FROM t") == 4


def test_a_live_object_stays_under_another_scheme(shared):
    replace(shared, folder=shared.folder.replace("s3:", "s3a:") + "/").run(
        "CREATE TABLE t AS SELECT 1 AS id"
    )
    [own] = shared.data_files()
    added = own.rsplit("/", 1)[0] + "/a%20b/c d.parquet"
    shared.run(f"COPY (SELECT 2 AS id) TO '{added}'", f"CALL system.add_files('t', '{added}')")
    assert removed(shared, orphans("t")) == set()
    shared.run(*clean("t"))
    assert shared.data_files() == {own, added}
    assert shared.value("SELECT sum(id) FROM t") == 3


def test_a_table_at_the_root_spares_the_catalog_and_the_other_tables(local):
    local.run(
        "CREATE TABLE other AS SELECT 1 AS id",
        "CREATE VIEW v AS FROM other",
        "CREATE TABLE dropped AS SELECT 2 AS id",
        "DROP TABLE dropped",
    )
    before = local.files().keys()
    with local.pyiceberg() as catalog:
        rows = pa.table({"id": [5]})
        catalog.create_table("default.t", rows.schema, f"file://{local.folder}").append(rows)
    local.run("UPDATE t SET id = 6", *clean("t"), "DROP TABLE t PURGE")
    assert local.files().keys() == before
    assert local.value("FROM v") == 1


MOVES = {
    "renamed": ["ALTER TABLE t RENAME TO u", "CREATE TABLE t AS SELECT 2 AS id"],
    "swapped": ["CREATE TABLE u AS SELECT 2 AS id", "ALTER TABLE t SWAP WITH u"],
}


@pytest.mark.parametrize("move", MOVES)
def test_the_files_of_a_table_that_had_the_name_stay(warehouse, move):
    warehouse.run("CREATE TABLE t AS SELECT 1 AS id", *MOVES[move], "UPDATE t SET id = 3")
    warehouse.run(*clean("t"), *clean("u"))
    assert warehouse.run("FROM t", "FROM u") == [(3,), (1,)]
    assert warehouse.value("DROP TABLE t PURGE", "FROM u") == 1


@pytest.mark.parametrize("leave", ["ALTER TABLE t RENAME TO u", "DROP TABLE t"])
def test_so_do_they_in_a_folder_that_another_engine_used_twice(warehouse, leave):
    warehouse.run("SHOW TABLES")
    with warehouse.pyiceberg() as catalog:
        schema = pa.schema([("id", pa.int64())])
        first = catalog.create_table("default.t", schema)
        first.append(pa.table({"id": [1]}))
        warehouse.run(leave)
        before = warehouse.files().keys()
        second = catalog.create_table("default.t", schema)
        second.append(pa.table({"id": [2]}))
    assert first.location() == second.location()

    warehouse.run("UPDATE t SET id = 3", *clean("t"), "DROP TABLE t PURGE")
    assert warehouse.files().keys() == before
    assert warehouse.value(f"FROM iceberg_scan('{first.metadata_location}')") == 1


def test_an_adopted_file_is_never_deleted(local, tmp_path):
    pq.write_table(pa.table({"id": [1, 2]}), tmp_path / "raw.parquet")
    for table in "ab":
        local.run(
            f"CREATE TABLE {table} (id BIGINT)",
            f"CALL system.add_files('{table}', '{tmp_path}/raw.parquet')",
        )
    local.run("DELETE FROM a WHERE id = 1", *clean("a"), "DROP TABLE b PURGE")
    assert local.value(f"SELECT sum(id) FROM '{tmp_path}/raw.parquet'") == 3


@pytest.fixture
def lent(local, tmp_path):
    """The one file of `a`, by a link, after PyIceberg has also given it to `b`."""
    local.run("CREATE TABLE b (id BIGINT)")
    (tmp_path / "link").symlink_to(local.folder)
    with local.pyiceberg() as catalog:
        rows = pa.table({"id": [1]})
        own = Path(catalog.create_table("default.a", rows.schema).location().split("://")[-1])
        (own / "data").mkdir()
        pq.write_table(rows, own / "data" / "both.parquet")
        file = tmp_path / "link" / own.relative_to(local.folder) / "data" / "both.parquet"
        catalog.load_table("default.a").add_files([f"{own}/data/both.parquet"])
        catalog.load_table("default.b").add_files([str(file)])
    return file


def test_a_file_that_another_table_was_given_stays_for_it(local, lent):
    assert local.value("UPDATE a SET id = 2", "DROP TABLE a PURGE", "FROM b") == 1


def test_and_it_stays_if_that_table_cannot_be_read(local, lent):
    Path(local.value("SELECT path FROM b.manifests").removeprefix("file://")).unlink()
    assert "default.b: it may have files of" in local.refusal("UPDATE a SET id = 2", *clean("a"))
    assert lent.exists()


def test_add_files_refuses_the_files_of_another_table(local, lent):
    add = f"CALL system.add_files('c', 'file://{lent}')"
    assert "in the folder of default.a" in local.refusal("CREATE TABLE c (id BIGINT)", add)


def test_a_purge_heeds_what_was_committed_before_it(local):
    local.run("CREATE TABLE t AS SELECT 1 AS id")
    with local.paused(["BEGIN", "DROP TABLE t PURGE"], ["COMMIT"]) as resume:
        local.run("ALTER TABLE t SET TBLPROPERTIES ('gc.enabled' = 'false')")
        assert resume().returncode != 0
    assert local.value("FROM t") == 1


def test_nothing_is_deleted_if_a_manifest_that_stays_cannot_be_read(local):
    local.run("CREATE TABLE t AS SELECT 1 AS id")
    Path(local.value("SELECT path FROM t.manifests").removeprefix("file://")).unlink()
    before = local.files()
    assert "does not exist" in local.refusal(orphans("t"))
    assert local.files() == before


@pytest.mark.parametrize("kind", ["local", "shared", "rest"])
def test_a_writer_whose_files_were_taken_for_orphans_conflicts(request, kind):
    warehouse = request.getfixturevalue(kind)
    warehouse.run("CREATE TABLE t AS SELECT value AS id, 0 AS n FROM range(1000)")
    with warehouse.paused(["BEGIN", "UPDATE t SET n = 1 WHERE id = 5"], ["COMMIT"]) as resume:
        assert len(removed(warehouse, orphans("t"))) == 1
        process = resume()
    assert process.returncode == CONFLICT, process.stderr
    assert "removed the orphan files" in process.stderr
    assert warehouse.run("SELECT count(id), sum(n) FROM t") == [(1000, 0)]


def test_the_removal_of_old_orphans_disturbs_no_writer(local):
    local.run("CREATE TABLE t AS SELECT 0 AS n")
    old = next(local.folder.glob("*/*/data")) / "old.parquet"
    old.touch()
    os.utime(old, (0, 0))
    with local.paused(["BEGIN", "UPDATE t SET n = 1"], ["COMMIT"]) as resume:
        assert len(removed(local, "CALL system.remove_orphan_files('t')")) == 1
        assert resume().returncode == 0
    assert local.run("FROM t") == [(1,)]


def nested(depth):
    return "STRUCT<a " * depth + "INT" + " >" * depth


@pytest.mark.parametrize("kind", ["local", "rest"])
def test_metadata_that_would_not_load_again_is_not_committed(request, kind):
    warehouse = request.getfixturevalue(kind)
    warehouse.run("CREATE TABLE t AS SELECT 1 AS id")
    for statement in ["ALTER TABLE t ADD COLUMN s {}", "CREATE TABLE u (s {})"]:
        assert "nested too deeply" in warehouse.refusal(statement.format(nested(41)))
    assert warehouse.run(f"ALTER TABLE t ADD COLUMN s {nested(39)}", "FROM t") == [(1, None)]
