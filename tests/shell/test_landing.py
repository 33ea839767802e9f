"""Landing folders: each file is loaded once, whatever happens to it, its loader or its table."""

import json
import os
import random
import shutil
import time
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pytest

from processes import CONFLICT, finish, together


class Landing:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def put(self, name, *ids):
        """A CSV file, which appears whole."""
        unfinished = self.folder / f"{name}.csv.tmp"
        unfinished.write_text("id\n" + "".join(f"{id}\n" for id in ids))
        return unfinished.rename(unfinished.with_suffix(""))

    def copy(self, table="t", more=""):
        return f"COPY {table} FROM '{self.folder}/' (new_files_only true{more})"


@pytest.fixture
def landing(tmp_path):
    return Landing(tmp_path / "landing")


@pytest.fixture
def table(local):
    local.run("CREATE TABLE t (id BIGINT)")
    return local


def ids(warehouse, *before, of="t"):
    warehouse.run(*before)
    return [id for (id,) in warehouse.run(f"SELECT id FROM {of} ORDER BY id")]


def snapshots(warehouse):
    return [
        id for (id,) in warehouse.run("SELECT snapshot_id FROM t.snapshots ORDER BY committed_at")
    ]


def test_every_row_is_loaded_once_under_kills_and_reruns(table, landing):
    chance, load = random.Random(19), landing.copy(more=", bad_rows 'rejects'")
    good, bad, killed = [], [], 0

    def put(name):
        own = range(len(good), len(good) + chance.randint(1, 50))
        good.extend(own)
        bad.append((f"{landing.folder}/{name}.csv", len(own) + 2, f"x{name}"))
        landing.put(name, *own, f"x{name}")

    put("first")
    started = time.monotonic()
    table.run(load)
    usual = time.monotonic() - started
    for turn in range(16):
        put(turn)
        with table.start(load) as one, table.start(load) as other:
            for process in (one, other):
                time.sleep(chance.uniform(0, usual))
                chance.choice([process.kill, process.terminate])()
            killed += sum(finish(process).returncode != 0 for process in (one, other))
    assert ids(table, load) == good
    assert sorted(table.run("SELECT file, line, text FROM rejects")) == sorted(bad)
    assert killed > 0


def test_loaders_that_run_at_once_share_the_files(table, landing):
    for turn in range(3):
        landing.put(turn, turn)
        together(*[partial(table.run, landing.copy(more=", bad_rows 'rejects'"))] * 3)
    assert (ids(table), len(snapshots(table))) == ([0, 1, 2], 3)


def test_a_transaction_conflicts_with_another_load_but_not_with_an_insert(table, landing):
    for turn in (1, 2):
        landing.put(turn, turn)
        with table.paused(["BEGIN", landing.copy()], ["COMMIT"]) as resume:
            table.run(landing.copy())
            assert resume().returncode == CONFLICT
    landing.put(3, 3)
    with table.paused(["BEGIN", landing.copy()], ["COMMIT"]) as resume:
        table.run("INSERT INTO t VALUES (0)")
        assert resume().returncode == 0
    assert ids(table, landing.copy()) == [0, 1, 2, 3]


def test_a_transaction_sees_its_own_loads_and_a_rollback_forgets_them(table, landing):
    landing.put("a", 1)
    load, count = landing.copy(), "SELECT count(*) FROM t"
    assert table.value("BEGIN", load, load, count, "ROLLBACK") == 1
    assert not list(table.folder.rglob("_inlay/*"))
    assert ids(table, "BEGIN", load, load, "COMMIT", load) == [1]


def test_nothing_new_makes_no_snapshot_and_unfinished_files_stay_new(table, landing):
    assert "COPY 0 · 0 new files, 0 loaded before" in table.attempt(landing.copy()).stderr
    for name in (".a.csv", "b.csv.tmp", "c.csv.part", "_SUCCESS"):
        (landing.folder / name).write_text("id\n9\n")
    (landing.folder / "empty.csv").touch()
    landing.put("header")
    table.run(landing.copy(), f"COPY t FROM '{landing.folder}/*' (new_files_only true)")
    assert snapshots(table) == []
    landing.put("a", 1)
    table.run(landing.copy())
    landing.put("header", 2)
    landing.put("empty", 3)
    assert "COPY 2 · 2 new files, 1 loaded before" in table.attempt(landing.copy()).stderr
    assert (ids(table, landing.copy()), len(snapshots(table))) == ([1, 2, 3], 2)
    missing = f"COPY t FROM '{landing.folder}s/' (new_files_only true)"
    assert "there is no file or folder" in table.refusal(missing)


def test_a_young_file_can_be_left_for_later(table, landing):
    landing.put("young", 1)
    os.utime(landing.put("old", 2), (0, 0))
    assert ids(table, landing.copy(more=", min_age_seconds 3600")) == [2]
    assert ids(table, landing.copy()) == [1, 2]


def test_a_changed_file_is_named_and_a_touched_or_moved_one_is_known(table, landing, tmp_path):
    a, _ = landing.put("a", 1), landing.put("b", 2)
    table.run(landing.copy())
    os.utime(a, (5, 5))
    assert table.warnings(landing.copy()) == ""
    landing.put("c", 3)
    table.run(landing.copy())
    landing.folder = landing.folder.rename(tmp_path / "moved")
    landing.put("d", 4)
    assert table.warnings(landing.copy()) == ""
    (tmp_path / "link").symlink_to(landing.folder)
    table.run(f"COPY t FROM '{tmp_path}/link/' (new_files_only true)")
    for rows in ([7], [2, 7]):
        landing.put("b", *rows)
        assert "b.csv has changed since it was loaded" in table.warnings(landing.copy())
    assert ids(table) == [1, 2, 3, 4]
    (landing.folder / "again").mkdir()
    shutil.copy2(landing.folder / "a.csv", landing.folder / "again")
    assert ids(table, landing.copy()) == [1, 1, 2, 3, 4]


def test_a_file_is_known_in_the_archive_when_another_takes_its_place(table, landing):
    a = landing.put("a", 1)
    table.run(landing.copy())
    (landing.folder / "done").mkdir()
    a.rename(landing.folder / "done/a.csv")
    landing.put("a", 2, 3)
    assert "a.csv has changed since it was loaded" in table.warnings(landing.copy())
    assert ids(table) == [1]


def test_a_file_with_links_to_it_is_loaded_once(table, landing):
    (landing.folder / "year").mkdir()
    (landing.folder / "current").symlink_to("year")
    for turn in (1, 2):
        latest = landing.folder / "latest.csv"
        latest.unlink(missing_ok=True)
        latest.symlink_to(landing.put(f"year/{turn}", turn))
        assert table.warnings(landing.copy(), landing.copy()) == ""
    assert ids(table) == [1, 2]


def test_links_to_files_elsewhere_and_hard_links(table, landing, tmp_path):
    store, current = Landing(tmp_path / "store"), landing.folder / "current.csv"
    for turn in (1, 2):
        current.unlink(missing_ok=True)
        for link in (current, landing.folder / f"day{turn}.csv"):
            link.symlink_to(store.folder / f"{turn}.csv")
        store.put(turn, turn)
        table.run(landing.copy())
    (landing.folder / "again.csv").hardlink_to(landing.put("own", 3))
    assert ids(table, landing.copy(), landing.copy()) == [1, 2, 3]


def test_a_folder_that_fills_no_column_does_not_make_a_file_new(table, landing):
    (landing.folder / "status=new").mkdir()
    landing.put("status=new/a", 1)
    table.run(landing.copy())
    (landing.folder / "status=new").rename(landing.folder / "status=done")
    assert ids(table, landing.copy()) == [1]


def test_the_same_bytes_are_new_in_the_folder_of_another_day(local, landing):
    local.run("CREATE TABLE t (id BIGINT, day INT)")
    (landing.folder / "day=1").mkdir()
    landing.put("day=1/part", 7)
    local.run(landing.copy())
    (landing.folder / "day=1").rename(landing.folder / "day=2")
    (landing.folder / "day=3").symlink_to("day=2")
    assert local.run(landing.copy(), "FROM t ORDER BY day") == [(7, 1), (7, 2), (7, 3)]


def test_a_glob_leaves_out_unfinished_folders_and_a_folder_names_unknown_endings(table, landing):
    for id, folder in enumerate(["_temporary", "_mine", "done"]):
        (landing.folder / folder).mkdir()
        landing.put(f"{folder}/part", id)
    load = f"COPY t FROM '{landing.folder}/{{}}' (new_files_only true)".format
    assert ids(table, load("**/*.csv")) == [2]
    assert ids(table, load("_m*/*.csv")) == [1, 2]
    for name in ("_SUCCESS", "b.csv.part"):
        (landing.folder / name).write_text("id\n9\n")
    assert table.warnings(landing.copy()) == ""
    (landing.folder / "b.dat").write_text("id\n9\n")
    assert "b.dat is not loaded" in table.warnings(landing.copy())


def test_bad_rows_of_a_temporary_table_can_go_to_a_lasting_one(local, landing):
    landing.put("a", 1, "x")
    local.run("CREATE TEMP TABLE t (id BIGINT)", landing.copy(more=", bad_rows 'default.bad'"))
    assert local.value("SELECT text FROM bad") == "x"


def test_a_rollback_warns_if_it_cannot_tell_which_files_were_had(table, landing):
    landing.put("a", 1)
    table.run(landing.copy())
    with table.pyiceberg() as catalog:
        catalog.load_table("default.t").append(pa.table({"id": [2]}))
    landing.put("b", 3)
    table.run(landing.copy(), "CALL system.expire_snapshots('t', now(), retain_last => 2)")
    back = f"CALL system.rollback_to_snapshot('t', {snapshots(table)[0]})"
    assert "still leaves out the files that were loaded after it" in table.warnings(back)


def test_a_file_that_grows_while_it_is_read_fails_the_load(table, landing):
    file = landing.put("a", *range(200_000))
    with table.start(landing.copy()) as process, file.open("ab", buffering=0) as writer:
        while process.poll() is None:
            writer.write(b"1\n")
            time.sleep(0.002)
        assert "a.csv changed while it was read" in finish(process).stderr
    assert (snapshots(table), table.data_files()) == ([], set())


def test_the_record_follows_rollbacks_and_truncation(table, landing):
    table.run("INSERT INTO t VALUES (0)")
    for id in (1, 2):
        landing.put(id, id)
        table.run(landing.copy())
    before, first, _ = snapshots(table)
    landing.put(2, 20)
    assert ids(table, f"CALL system.rollback_to_snapshot('t', {first})", landing.copy()) == [
        0,
        1,
        20,
    ]
    assert ids(table, f"CALL system.rollback_to_snapshot('t', {before})", landing.copy()) == [
        0,
        1,
        20,
    ]
    assert ids(table, "DELETE FROM t", landing.copy()) == []
    for forget in ("TRUNCATE t", "CREATE OR REPLACE TABLE t (id BIGINT)"):
        assert "forgets which files" in table.warnings(forget)
        assert ids(table, landing.copy(), landing.copy()) == [1, 20]
    unset = "ALTER TABLE t UNSET TBLPROPERTIES ('inlay.loaded-files')"
    assert ids(table, unset, landing.copy(), landing.copy()) == [1, 1, 20, 20]


def test_each_branch_has_its_own_record(table, landing):
    landing.put(1, 1)
    table.run(landing.copy(), "ALTER TABLE t CREATE BRANCH b", "ALTER TABLE t CREATE BRANCH c")
    landing.put(2, 2)
    for branch in ("t.branch_b", "t.branch_c"):
        assert ids(table, landing.copy(branch), landing.copy(branch), of=branch) == [1, 2]
    assert ids(table, "CALL system.fast_forward('t', 'main', 'b')", landing.copy()) == [1, 2]


def test_the_record_outlasts_upkeep_and_a_move_of_the_warehouse(table, landing, tmp_path):
    for id in range(7):
        landing.put(id, id)
        table.run(landing.copy())
    table.run(
        "OPTIMIZE t",
        "CALL system.expire_snapshots('t', now())",
        "CALL system.remove_orphan_files('t', now(), allow_recent => true)",
    )
    # Of four files, two and one.
    assert len(list(table.folder.rglob("_inlay/*"))) == 3
    moved = replace(table, folder=table.folder.rename(tmp_path / "moved"))
    assert ids(moved, "CALL system.relocate()", landing.copy()) == list(range(7))
    next(moved.folder.rglob("_inlay/*")).unlink()
    assert "cannot tell which files were loaded" in moved.refusal(landing.copy())


def test_the_record_outlasts_another_engines_commit_and_expiry(table, landing):
    landing.put(1, 1)
    table.run(landing.copy())
    [own] = snapshots(table)
    with table.pyiceberg() as catalog:
        theirs = catalog.load_table("default.t")
        theirs.append(pa.table({"id": [0]}))
        assert ids(table, landing.copy()) == [0, 1]
        theirs.maintenance.expire_snapshots().by_id(own).commit()
        landing.put(2, 2)
        table.run("CALL system.remove_orphan_files('t', now(), allow_recent => true)")
        assert ids(table, landing.copy()) == [0, 1, 2]
        assert sorted(theirs.refresh().scan().to_arrow()["id"].to_pylist()) == [0, 1, 2]


def test_a_folder_in_an_object_store(shared):
    folder = f"{shared.folder}/landing"
    load = f"COPY t FROM '{folder}/' (new_files_only true)"

    def put(name, id):
        return f"COPY (SELECT {id} AS id) TO '{folder}/{name}.csv'"

    shared.run("CREATE TABLE t (id BIGINT)", load, put("a", 1), load, put("b", 2), put("a", 1))
    assert shared.warnings(load) == ""
    assert "a.csv has changed" in shared.warnings(put("a", 7), load)
    assert ids(shared, load) == [1, 2]


def test_a_rest_catalog(rest, landing):
    load = landing.copy(more=", bad_rows 'rejects'")
    landing.put("a", 1)
    rest.run("CREATE TABLE t (id BIGINT)", load)
    landing.put("b", 2, "x")
    assert ids(rest, load, load) == [1, 2]
    assert rest.run("SELECT line, text FROM rejects") == [(3, "x")]


def spoilt_csv(chance, id):
    return chance.choice([f"{id}", f"{id},a,b", f"x{id},a", ",a", f'{id},"a"b', f'{id},"open'])


def spoilt_json(chance, id):
    whole = json.dumps({"id": id, "note": "a"})
    cut = whole[: chance.randrange(1, len(whole))].strip()
    return chance.choice([cut, whole + "}", whole + whole, "[1]", "text", '{"id": "x"}', "{}"])


@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_each_row_is_either_loaded_or_kept_with_its_line(local, tmp_path, ending, line_break):
    chance, is_csv = random.Random(4), ending == "csv"
    rows, line, good, bad = ["id,note"] * is_csv, 1 + is_csv, [], []
    for id in range(10_000):
        if id > 0 and chance.random() < 0.02:
            row = (spoilt_csv if is_csv else spoilt_json)(chance, id)
            bad.append((line, row))
        else:
            note = chance.choice(["plain", "a, b", f"two{line_break}lines"])
            good.append((id, note))
            row = f'{id},"{note}"' if is_csv else json.dumps({"id": id, "note": note})
        rows.append(row)
        line += 1 + row.count("\n")
    file = tmp_path / f"rows.{ending}"
    file.write_bytes(line_break.join(rows).encode())
    local.run("CREATE TABLE t (id BIGINT NOT NULL, note STRING)")
    told = local.attempt(f"COPY t FROM '{file}' (bad_rows 'rejects')").stderr
    assert f"warning: {len(bad)} bad rows are in default.rejects" in told
    assert f"COPY {len(good):,} · {len(bad)} bad rows" in told
    assert local.run("SELECT line, text FROM rejects ORDER BY line") == bad
    assert local.run("FROM t ORDER BY id") == good


@pytest.mark.parametrize("first", ["{", "[1, 2]", "[INFO] started", '{"id":'])
def test_a_bad_first_line_does_not_hide_that_json_has_a_row_on_each(table, tmp_path, first):
    (tmp_path / "a.jsonl").write_text(first + '\n{"id": 2}\n{"id": 3}\n')
    assert ids(table, f"COPY t FROM '{tmp_path}/a.jsonl' (bad_rows 'rejects')") == [2, 3]
    assert table.run("SELECT line, text FROM rejects") == [(1, first)]


def test_broken_syntax_in_indented_json_fails_the_load(table, tmp_path):
    (tmp_path / "a.json").write_text('[\n{"id": 1, "parts": [\n{"id": 2}\n}\n]')
    load = f"COPY t FROM '{tmp_path}/a.json' (bad_rows 'rejects')"
    assert "line 4: this is not JSON" in table.refusal(load)
