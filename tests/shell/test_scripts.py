"""What a script needs to run unattended: parameters, guards, a log and signals."""

import json
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from processes import finish

AWKWARD = ["O'Hara", "x'); DROP TABLE t; --", "/* a", 'a=b $v \\ "c"', "two\nlines", ""]


def log_of(warehouse, *statements, code=0):
    process = warehouse.given("--log", "json").attempt(*statements)
    assert process.returncode == code, process.stderr
    return [json.loads(line) for line in process.stderr.splitlines()]


def contents(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in [folder, *folder.rglob("*")]
    }


def test_a_parameter_stays_a_value(local):
    local.run("CREATE TABLE t (n INT, v STRING)")
    flags = [flag for n, value in enumerate(AWKWARD) for flag in ("--param", f"v{n}={value}")]
    inserts = [f"INSERT INTO t VALUES ({n}, $v{n})" for n in range(len(AWKWARD))]
    matches = [f"SELECT n FROM t WHERE v = $v{n}" for n in range(len(AWKWARD))]
    assert local.given(*flags).run(*inserts, *matches) == [(n,) for n in range(len(AWKWARD))]
    assert local.run("SELECT v FROM t ORDER BY n") == [(value,) for value in AWKWARD]


def test_parameters_give_the_path_and_the_options_of_a_copy(local, tmp_path):
    given = local.given("--param", f"path={tmp_path}/it's; --a", "--param", "mark=;")
    assert given.run(
        "CREATE TABLE t AS SELECT 1 AS a, 2 AS b",
        "COPY t TO $path || '.csv' (delimiter $mark)",
        "COPY t TO $path || '.parquet' STORED AS PARQUET",
        "COPY t FROM $path || '.csv' (delimiter $mark)",
        "COPY t FROM $path || '.parquet'",
        "SELECT count(*), sum(b) FROM t",
    ) == [(3, 6)]
    assert (tmp_path / "it's; --a.csv").read_text() == "a;b\n1;2\n"


def test_parameters_reach_each_batch_and_its_commit_is_logged(local):
    local.run("CREATE TABLE t (n BIGINT, run STRING)")
    command = [local.binary, local.folder, "--every", "1", "--param", "run=r7", "--log", "json"]
    command += ["-c", "INSERT INTO t SELECT n, $run FROM '-'; SELECT 1"]
    process = subprocess.run(command, input='{"n":1}\n{"n":2}\n', capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert local.run("FROM t ORDER BY n") == [(1, "r7"), (2, "r7")]
    log = [json.loads(line) for line in process.stderr.splitlines()]
    logged = [(entry["snapshot_id"],) for entry in log if entry["statement"] == "COMMIT"]
    assert logged == local.run("SELECT snapshot_id FROM t.snapshots ORDER BY committed_at")


@pytest.mark.parametrize("flags", [["hush"], ["=hush"], ["a b=hush"], ["a=hush", "--param", "a=2"]])
def test_a_bad_parameter_is_wrong_usage_and_is_not_repeated(local, flags):
    process = local.given("--param", *flags).attempt("SELECT 1")
    assert (process.returncode, process.stdout) == (2, "")
    assert "--param" in process.stderr
    assert "hush" not in process.stderr
    assert not local.folder.exists()


@pytest.mark.parametrize("flag", ["--must-exist", "--read-only"])
def test_a_missing_warehouse_is_not_created(local, flag):
    guarded = local.given(flag)
    assert "the folder does not exist" in guarded.refusal("SELECT 1")
    assert not local.folder.exists()
    local.folder.mkdir()
    assert "catalog.db does not exist" in guarded.refusal("SELECT 1")
    assert not local.files()
    local.run("CREATE TABLE t AS SELECT 1 AS n")
    other = guarded.given("--catalog-name", "lake")
    assert "no catalog named lake, only inlay" in other.refusal("SELECT 1")
    assert guarded.value("FROM t") == 1


def test_must_exist_allows_writes(local):
    local.run("CREATE TABLE t (n INT)")
    assert local.given("--must-exist").value("INSERT INTO t VALUES (4)", "FROM t") == 4


WRITES = {
    "INSERT INTO t VALUES (9)": "INSERT",
    "UPDATE t SET n = 1 WHERE false": "UPDATE",
    "DELETE FROM t RETURNING n": "DELETE",
    "TRUNCATE t": "TRUNCATE",
    "MERGE INTO t USING t s ON t.n = s.n WHEN MATCHED THEN DELETE": "MERGE",
    "EXPLAIN ANALYZE DELETE FROM t": "DELETE",
    "COPY t FROM 'absent/' (new_files_only true)": "COPY",
    "APPLY CHANGES INTO t FROM t KEYS (n) SEQUENCE BY n": "APPLY CHANGES",
    "CREATE TABLE u AS FROM t": "CREATE TABLE",
    "CREATE TABLE IF NOT EXISTS t (n INT)": "CREATE TABLE",
    "CREATE VIEW v AS FROM t": "CREATE VIEW",
    "CREATE SCHEMA s": "CREATE SCHEMA",
    "ALTER TABLE t CREATE TAG a": "ALTER TABLE",
    "DROP TABLE t PURGE": "DROP TABLE",
    "OPTIMIZE t": "rewrite_data_files",
    "CALL system.expire_snapshots('t', now())": "expire_snapshots",
    "CALL system.remove_orphan_files('t')": "remove_orphan_files",
    "CALL system.maintain()": "maintain",
    "CALL system.erase('t', 'n = 1')": "erase",
    "CALL system.relocate()": "relocate",
}


def test_read_only_refuses_each_write_by_name_and_changes_nothing(local, tmp_path):
    local.run("CREATE TABLE t AS SELECT 1 AS n", "INSERT INTO t VALUES (2)")
    before, reader = contents(local.folder), local.given("--read-only")
    for statement, name in WRITES.items():
        assert f"read-only, so {name} is refused" in reader.refusal(statement)
    assert "read-only" in reader.refusal(f"COPY t TO '{local.folder}/default/../t.csv'")
    reader.run(
        f"COPY t TO '{tmp_path}/t.csv'",
        "EXPLAIN FROM t",
        "CALL system.verify_table('t')",
        "CALL system.expire_snapshots('t', now(), dry_run => true)",
        "CALL system.remove_orphan_files('t', dry_run => true)",
        "CALL system.purge_dropped_tables(dry_run => true)",
        "CALL system.maintain(dry_run => true)",
        "CALL system.erase('t', 'n = 1', dry_run => true)",
    )
    assert reader.value("BEGIN", "SELECT sum(n) FROM t", "COMMIT") == 3
    assert contents(local.folder) == before


def test_a_parameter_can_ask_for_a_dry_run(local):
    local.run("CREATE TABLE t AS SELECT 1 AS n")
    erase = "CALL system.erase('t', 'n = 1', dry_run => $dry)"
    assert "must be true or false" in local.given("--param", "dry=perhaps").refusal(erase)
    for dry, left in [("true", 1), ("FALSE", 0)]:
        local.given("--param", f"dry={dry}").run(erase)
        assert local.value("SELECT count(*) FROM t") == left


def test_read_only_on_shared_catalogs(shared, rest):
    for warehouse in (shared, rest):
        warehouse.run("CREATE TABLE t AS SELECT 1 AS n")
        before, reader = warehouse.files(), warehouse.given("--read-only")
        for statement, name in WRITES.items():
            assert f"read-only, so {name} is refused" in reader.refusal(statement)
        assert (reader.value("FROM t"), warehouse.files()) == (1, before)


def test_read_only_has_temporary_tables(local):
    local.run("CREATE TABLE t AS SELECT 1 AS n")
    before = contents(local.folder)
    assert local.given("--read-only").run(
        "CREATE TEMPORARY TABLE own AS FROM t",
        "INSERT INTO own VALUES (5)",
        "CREATE TEMPORARY VIEW total AS SELECT sum(n) AS n FROM own",
        "FROM total",
        "DROP VIEW total",
        "DROP TABLE own",
    ) == [(6,)]
    assert contents(local.folder) == before


def test_read_only_does_not_take_the_tables_of_another_catalog_for_dropped(local):
    local.run("CREATE TABLE gone AS SELECT 1 AS n", "DROP TABLE gone")
    local.given("--catalog-name", "other").run("CREATE TABLE theirs AS SELECT 1 AS n")
    [dropped] = local.given("--read-only").run("CALL system.dropped_tables()")
    assert "gone" in dropped[0]


def test_read_only_does_not_note_where_a_catalog_is(local, tmp_path):
    local.run("CREATE SCHEMA s")
    moved = replace(local, folder=local.folder.rename(tmp_path / "moved"))
    before = contents(moved.folder)
    assert moved.given("--read-only").run("SHOW SCHEMAS") == [("default",), ("s",)]
    assert contents(moved.folder) == before


def test_quiet_leaves_rows_warnings_and_errors(local):
    statements = ["CREATE TABLE t (n INT PRIMARY KEY)", "INSERT INTO t VALUES (1)", "FROM t"]
    process = local.given("--quiet").attempt(*statements, "FROM absent")
    assert process.stdout == '{"n":1}\n'
    assert [line[:6] for line in process.stderr.splitlines()[:2]] == ["warnin", "error:"]
    assert local.given("--quiet").attempt("INSERT INTO t VALUES (2)").stderr == ""


def test_the_log_has_the_time_table_snapshot_and_counts_of_each_statement(local):
    create, insert, nothing, begin, update, commit, query, optimize = log_of(
        local,
        "CREATE TABLE t (n INT PRIMARY KEY)",
        "INSERT INTO t VALUES (1), (2)",
        "DELETE FROM t WHERE n = 9",
        "BEGIN",
        "UPDATE t SET n = 3 WHERE n = 2",
        "COMMIT",
        "select * from t",
        "CALL system.rewrite_data_files('t', options => map(['rewrite-all'], ['true']))",
    )
    ids = [id for (id,) in local.run("SELECT snapshot_id FROM t.snapshots ORDER BY committed_at")]
    assert [entry["snapshot_id"] for entry in (insert, commit, optimize)] == ids
    assert not any("snapshot_id" in entry for entry in (create, nothing, begin, update, query))
    writes = (create, insert, nothing, update, commit, optimize)
    assert {entry["table"] for entry in writes} == {"default.t"}
    assert [entry["rows"] for entry in (insert, nothing, update, query)] == [2, 0, 1, 2]
    assert (commit["rows_updated"], commit["branch"], commit["line"]) == (1, "main", 6)
    assert [entry["statement"] for entry in (create, query)] == ["CREATE TABLE", "SELECT"]
    assert "primary key" in create["warnings"][0]
    assert abs(datetime.fromisoformat(insert["time"]) - datetime.now(UTC)) < timedelta(hours=1)
    assert (insert["status"], insert["seconds"] > 0) == ("ok", True)


def test_the_log_has_errors_but_no_value_of_a_parameter_and_no_secret(local):
    local.run("CREATE TABLE t (n INT)")
    given = local.given("--param", "who=hush@example.com")
    [failed] = log_of(given, "INSERT INTO t VALUES ($who)", "SELECT 1", code=1)
    assert (failed["statement"], failed["status"], failed["code"]) == ("INSERT", "error", 1)
    assert "$who" in failed["error"]
    [secret] = log_of(local, "FROM 'password=hush.csv'", code=1)
    assert "there is no file ***" in secret["error"]
    assert "hush" not in json.dumps([failed, secret])
    [unopened] = log_of(local.given("--must-exist", "--catalog-name", "x"), "SELECT 1", code=1)
    assert "no catalog named x" in unopened["error"]


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_signal_cancels_and_cleans_up(local, stop, code):
    local.run("CREATE TABLE t (n BIGINT)")
    endless = "INSERT INTO t SELECT max(value % 7) FROM range(1000000000000)"
    script = ["BEGIN", "INSERT INTO t VALUES (1)", endless, "COMMIT"]
    with local.given("--log", "json").start(*script) as process:
        assert [json.loads(process.stderr.readline())["line"] for _ in range(2)] == [1, 2]
        assert local.data_files()
        process.send_signal(stop)
        last = json.loads(finish(process).stderr)
    assert (process.returncode, last["code"]) == (code, code)
    assert not local.data_files()


def test_sigterm_lets_a_commit_end(local):
    local.run("CREATE TABLE t (n BIGINT)")
    with closing(sqlite3.connect(local.folder / "catalog.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with local.start("INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)") as process:
            while len(list(local.folder.rglob("*.metadata.json"))) < 2:
                assert process.poll() is None
                time.sleep(0.01)
            process.terminate()
            assert "Waiting for the commit" in process.stderr.readline()
            other.rollback()
            assert "INSERT 1" in finish(process).stderr
    assert (process.returncode, local.run("FROM t")) == (143, [(1,)])


def test_sigterm_ends_a_shell_whose_output_nobody_reads(local):
    with local.start("SELECT repeat('x', 4096) FROM range(100000)") as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(timeout=60) == 143
