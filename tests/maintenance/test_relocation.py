"""A warehouse that was copied, moved, or has lost its catalog."""

import shutil
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from handmade import Handmade, column, field

RELOCATE = "CALL system.relocate()"
CLEAN = [
    "CALL system.expire_snapshots('t', now())",
    "CALL system.remove_orphan_files('t', now(), allow_recent => true)",
]
HISTORY = [
    "SELECT snapshot_id, parent_id, committed_at FROM t.snapshots ORDER BY 3",
    *(f"SELECT count(*), sum(n) FROM t VERSION AS OF '{ref}'" for ref in ("main", "first", "b")),
    "SELECT n FROM t WHERE id = 7",
    "FROM s.v",
]


@pytest.fixture
def original(local):
    local.run(
        "CREATE TABLE t PARTITIONED BY (p) AS "
        "SELECT value AS id, value % 2 AS p, 0 AS n FROM range(99)",
        "CREATE INDEX ON t (id)",
        "ALTER TABLE t CREATE TAG first",
        "ALTER TABLE t CREATE BRANCH b",
        "DELETE FROM t.branch_b WHERE id < 9",
        "UPDATE t SET n = 1 WHERE id = 7",
        "CREATE SCHEMA s",
        "CREATE VIEW s.v AS SELECT max(n) FROM t",
    )
    return local


def taken(warehouse, how=shutil.copytree):
    """The new name begins with the old one."""
    folder = warehouse.folder.with_name(f"{warehouse.folder.name} 2")
    how(warehouse.folder, folder)
    return replace(warehouse, folder=folder)


@pytest.mark.parametrize(
    "statement", ["UPDATE t SET n = 5", *CLEAN, "DROP TABLE t PURGE", "OPTIMIZE t WHERE true"]
)
def test_a_copy_cannot_touch_the_original(original, statement):
    original.run(*["INSERT INTO t VALUES (100, 0, 0)"] * 5)
    before, copy = original.files(), taken(original)
    assert "CALL system.relocate()" in copy.refusal(statement)
    assert "read-only" in copy.warnings("FROM t")
    assert original.files() == before


@pytest.mark.parametrize("how", [shutil.copytree, shutil.move])
def test_relocating_keeps_all_history(original, how):
    history, before = original.run(*HISTORY), original.files()
    new = taken(original, how)
    assert new.run(RELOCATE, RELOCATE) == [(1, 1), (0, 0)]
    assert new.run(*HISTORY) == history
    assert new.warnings(*HISTORY, "UPDATE t SET n = 5 WHERE id = 8", *CLEAN) == ""
    if how is shutil.copytree:
        assert original.files() == before
        assert original.run(*HISTORY) == history
        shutil.rmtree(original.folder)
    assert new.run(*HISTORY[1:4]) == [(99, 6), (99, 0), (90, 0)]
    assert new.run("CALL system.verify_table('t')")[0][-1] == 1
    with new.pyiceberg() as catalog:
        assert sum(catalog.load_table("default.t").scan().to_arrow()["n"].to_pylist()) == 6


def test_position_deletes_follow_their_files(local, java):
    table = Handmade(local.folder / "default" / "t", [column(1, "id", "long")])
    file = table.parquet(pa.table([[1, 2, 3]], pa.schema([field(1, "id", pa.int64())])))
    table.commit(file)
    table.commit(table.position_deletes([(file["file_path"], 1)]))
    local.run(f"CALL system.register_table('t', '{table.save()}')")
    new = taken(local, shutil.move)
    new.run(RELOCATE)
    assert new.run("FROM t") == [(1,), (3,)]
    assert java.read(new.metadata_file("t"))[0] == [[1], [3]]


def test_an_added_file_outside_stays_where_it_is(local, tmp_path):
    pq.write_table(pa.table({"id": [1]}), tmp_path / "raw.parquet")
    local.run("CREATE TABLE t (id BIGINT)", f"CALL system.add_files('t', '{tmp_path}/raw.parquet')")
    new = taken(local)
    assert new.run(RELOCATE, "UPDATE t SET id = 2", *CLEAN, "FROM t")[-1] == (2,)
    assert local.run("FROM t") == [(1,)]


def test_an_incomplete_copy_is_refused_and_unchanged(original):
    copy = taken(original)
    next(copy.folder.glob("*/*/data/*.parquet")).unlink()
    before = copy.files()
    assert "the file is missing from this warehouse" in copy.refusal(RELOCATE)
    assert copy.files() == before


def test_a_link_to_a_warehouse_is_no_copy(original):
    link = taken(original, lambda old, new: new.symlink_to(old))
    assert link.warnings("UPDATE t SET n = 2") == ""


@pytest.mark.parametrize("lose", [lambda file: file.unlink(), lambda file: file.write_bytes(b"")])
def test_a_lost_catalog_is_warned_of(original, lose):
    lose(original.folder / "catalog.db")
    assert "CALL system.register_table" in original.warnings("SHOW TABLES")
    [folder] = original.folder.glob("default/t-*")
    original.run(f"CALL system.register_table('t', '{folder}')")
    assert original.value("SELECT sum(n) FROM t") == 1


def test_a_table_of_a_copy_is_not_registered_while_the_original_is_there(original):
    copy = taken(original)
    (copy.folder / "catalog.db").unlink()
    [folder] = copy.folder.glob("default/t-*")
    assert "this is a copy of the table" in copy.refusal(
        f"CALL system.register_table('t', '{folder}')"
    )


def beside(warehouse, folder):
    return replace(warehouse, folder=folder / "tables", catalog=f"sqlite:///{folder}/my.db")


def test_a_catalog_beside_its_warehouse_is_guarded_too(local, tmp_path):
    (tmp_path / "p").mkdir()
    old, new = beside(local, tmp_path / "p"), beside(local, tmp_path / "q")
    old.run("CREATE TABLE t AS SELECT 1 AS n")
    shutil.copytree(tmp_path / "p", tmp_path / "q")
    assert "read-only" in new.refusal("UPDATE t SET n = 2")
    new.run(RELOCATE, "UPDATE t SET n = 2", *CLEAN)
    assert old.run("FROM t") + new.run("FROM t") == [(1,), (2,)]


def test_a_catalog_that_moves_alone_needs_nothing(original, tmp_path):
    shutil.move(original.folder / "catalog.db", tmp_path / "my.db")
    assert replace(original, catalog=f"sqlite:///{tmp_path}/my.db").warnings("DELETE FROM t") == ""


@pytest.mark.parametrize("name", ["backup.db", "warehouse/backup.db"])
def test_a_second_catalog_of_the_same_tables_deletes_nothing(original, tmp_path, name):
    history = original.run(*HISTORY)
    shutil.copy(original.folder / "catalog.db", tmp_path / name)
    second = replace(original, folder=tmp_path / "other", catalog=f"sqlite:///{tmp_path / name}")
    assert "gc.enabled = false" in second.warnings(RELOCATE, "UPDATE t SET n = 2")
    assert "gc.enabled" in second.refusal(CLEAN[0])
    assert original.run(*HISTORY, CLEAN[1]) == history


@pytest.mark.parametrize("kind", ["data", "metadata"])
@pytest.mark.parametrize("how", [shutil.copytree, shutil.move])
def test_a_table_with_a_folder_outside(local, tmp_path, kind, how):
    properties = f"TBLPROPERTIES ('write.{kind}.path' = '{tmp_path}/outside')"
    local.run(f"CREATE TABLE t {properties} AS SELECT 1 AS n")
    outside, new = set((tmp_path / "outside").iterdir()), taken(local, how)
    new.run(RELOCATE, "UPDATE t SET n = 2")
    if how is shutil.copytree:
        assert "gc.enabled" in new.refusal(CLEAN[0])
        assert set((tmp_path / "outside").iterdir()) == outside
        assert local.run(*CLEAN, "FROM t")[-1] == (1,)
    else:
        new.run(*CLEAN)
    assert new.run("FROM t") == [(2,)]


@pytest.mark.parametrize("lost", ["*.json", "*.avro", "*.parquet"])
def test_one_damaged_table_does_not_keep_the_others_from_moving(original, lost):
    history = original.run(*HISTORY)
    original.run("CREATE TABLE junk AS SELECT 1 AS id")
    for file in original.folder.glob(f"default/junk-*/*/{lost}"):
        file.unlink()
    new = taken(original, shutil.move)
    new.run(RELOCATE, "DROP TABLE junk")
    assert new.run(*HISTORY) == history
