"""The files of dropped tables are listed and purged, and never those that anything else needs."""

import shutil

import pyarrow as pa
import pytest

from people import lend
from processes import Warehouse

LIST, PURGE = "CALL system.dropped_tables()", "CALL system.purge_dropped_tables()"


def purge(arguments):
    return f"CALL system.purge_dropped_tables({arguments})"


def create(*names):
    return [f"CREATE TABLE {name} AS SELECT 1 AS id" for name in names]


def folders(warehouse):
    return sorted(folder.name[:-37] for folder in warehouse.folder.glob("*/*-*"))


def folder_of(warehouse, name):
    [folder] = warehouse.folder.glob(f"*/{name}-*")
    return folder


@pytest.fixture(params=["local", "rest"])
def anywhere(request):
    return request.getfixturevalue(request.param)


def test_they_are_listed_and_purged(anywhere):
    anywhere.run(*create("a", "b", "live", "old"), "DROP TABLE a", "DROP TABLE b", *create("b"))
    anywhere.run("ALTER TABLE old RENAME TO new", "CREATE VIEW v AS FROM live")
    listed = anywhere.run(LIST)
    assert [(row[0], row[5]) for row in listed] == [("default.a", None), ("default.b", None)]
    files = [file for file in folder_of(anywhere, "a").rglob("*") if file.is_file()]
    assert listed[0][3:5] == (len(files), sum(file.stat().st_size for file in files))

    before = anywhere.data_files()
    forecast = anywhere.run(purge("dry_run => true"))
    assert anywhere.run(purge("older_than => now() - INTERVAL '1 day'")) == []
    assert anywhere.data_files() == before
    assert anywhere.run(purge("table => 'B'"), PURGE) == forecast[::-1]
    assert anywhere.run(LIST) == []
    assert [name for name in folders(anywhere) if name != "v"] == ["b", "live", "old"]
    assert anywhere.run("FROM b", "FROM v", "FROM new") == [(1,)] * 3
    assert "lists no table default.live" in anywhere.refusal(purge("table => 'live'"))


def test_a_sequence_table_goes_with_its_table(local):
    events = "(SELECT 1 AS id, 1 AS lsn)"
    local.run(f"APPLY CHANGES INTO t FROM {events} KEYS (id) SEQUENCE BY lsn", "DROP TABLE t")
    assert len(local.run(purge("table => 't'"))) == 2
    assert folders(local) == []


def test_tables_of_other_catalogs_in_the_same_folder(local, tmp_path):
    same_database = local.given("--catalog-name", "second")
    other_database = Warehouse(local.binary, local.folder, f"sqlite:{tmp_path}/other.db")
    local.run(*create("shared", "moved", "written"))
    same_database.run(*create("near"))
    other_database.run(*create("far"))

    def register(name):
        return f"CALL system.register_table('{name}', '{folder_of(local, name)}')"

    same_database.run(register("shared"))
    other_database.run(register("written"))
    local.run("DROP TABLE shared", "DROP TABLE moved", "DROP TABLE written")
    other_database.run(register("moved"), "INSERT INTO written VALUES (2)")

    assert [row[5] is None for row in local.run(LIST)] == [False] * 3
    before = local.data_files()
    assert local.warnings(PURGE).count("may be in another catalog") == 3
    assert "allow_recent" in local.refusal(purge(f"location => '{folder_of(local, 'far')}'"))
    for name in ("near", "shared"):
        place = f"location => '{folder_of(local, name)}', allow_recent => true"
        assert "lists no such table" in local.refusal(purge(place))
    assert local.data_files() == before


def test_a_table_that_another_engine_dropped_is_purged_by_its_location(local):
    local.run(*create("t"))
    with local.pyiceberg() as catalog:
        catalog.drop_table("default.t")
    [(name, dropped_at, location, *_)] = local.run(LIST)
    assert (name, dropped_at, local.run(PURGE)) == (None, None, [])
    local.run(purge(f"location => '{location}', allow_recent => true"))
    assert folders(local) == []


def test_a_table_that_is_being_created(local):
    with local.paused(["BEGIN", *create("t")], ["COMMIT"]) as resume:
        assert local.run(LIST, PURGE) == []
        assert resume().returncode == 0
    assert local.run("FROM t") == [(1,)]


def test_a_table_that_is_registered_again(local):
    local.run(*create("t"), "DROP TABLE t")
    with local.pyiceberg() as catalog:
        newest = max((folder_of(local, "t") / "metadata").glob("*.metadata.json"))
        catalog.register_table("default.back", f"file://{newest}")
    assert local.run(LIST, PURGE, "FROM back") == [(1,)]


def test_files_that_a_live_table_borrows_stay(local):
    local.run(*create("t"))
    lend(local, pa.table({"id": [1]}), "heir")
    local.run("DROP TABLE t")
    assert "since default.heir needs them" in local.warnings(PURGE)
    assert local.run("FROM heir") == [(1,)]


def test_properties_that_forbid_a_purge(local):
    for name, setting in [("a", "'gc.enabled' = 'false'"), ("b", "'inlay.append-only' = 'true'")]:
        local.run(
            f"CREATE TABLE {name} TBLPROPERTIES ({setting}) AS SELECT 1", f"DROP TABLE {name}"
        )
        place = f"location => '{folder_of(local, name)}', allow_recent => true"
        assert "is not purged" in local.refusal(purge(place))
    assert (local.run(PURGE), len(local.data_files())) == ([], 2)


def test_a_copy_of_the_warehouse_leaves_the_original_alone(local, tmp_path):
    local.run(*create("t", "live"), "DROP TABLE t")
    copy = Warehouse(local.binary, shutil.copytree(local.folder, tmp_path / "copy"))
    before = local.files()
    copy.run("CALL system.relocate()", PURGE)
    assert (folders(copy), local.files()) == (["live"], before)


def test_a_table_that_another_catalog_took_on_from_an_earlier_version(local, tmp_path):
    local.run(*create("t"))
    first = max((folder_of(local, "t") / "metadata").glob("*.metadata.json"))
    local.run("INSERT INTO t VALUES (2)", "INSERT INTO t VALUES (3)", "DROP TABLE t")
    other = Warehouse(local.binary, tmp_path / "other")
    other.run(f"CALL system.register_table('t', '{first}')", "INSERT INTO t VALUES (4)")
    [row] = local.run(LIST)
    assert "may be in another catalog" in row[5]
    assert local.run(PURGE) == []
    assert other.run("FROM t ORDER BY id") == [(1,), (4,)]
