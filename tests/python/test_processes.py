"""Threads, forks, Ctrl-C, and what the wheel installs."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distribution
from pathlib import Path
from textwrap import dedent

import pyarrow as pa
import pytest

import inlaydb
from processes import finish, supervised, together

ENDLESS = "SELECT value AS n FROM range(9223372036854775807) WHERE value % 7 = 9"
COMMAND = Path(sys.executable).with_name("inlay")


def python(script, *arguments):
    return supervised([sys.executable, "-c", dedent(script), *arguments], encoding="utf-8")


def output(script, *arguments):
    with python(script, *arguments) as process:
        done = finish(process)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has this switch")
@pytest.mark.parametrize("is_off", [0, 1])
def test_huge_pages_stay_as_the_program_had_them(is_off):
    script = """
        import ctypes, sys
        ctypes.CDLL(None).prctl(41, *map(ctypes.c_ulong, (int(sys.argv[1]), 0, 0, 0)))
        import inlaydb
        inlaydb.connect().sql("SELECT 1").fetchall()
        print(open("/proc/self/status").read())
    """
    assert f"THP_enabled:\t{1 - is_off}" in output(script, str(is_off))


def test_threads_without_autocommit_begin_one_transaction(folder):
    with inlaydb.connect(folder, autocommit=False) as db, ThreadPoolExecutor(4) as pool:
        start = threading.Barrier(4)

        def query(_):
            start.wait()
            return db.sql("SELECT 1").fetchall()

        for _ in range(10):
            assert list(pool.map(query, range(4))) == [[(1,)]] * 4
            db.rollback()


def test_no_library_of_frames_is_needed():
    script = """
        import sys
        sys.modules.update(dict.fromkeys(["pyarrow", "pandas", "polars", "numpy", "_ctypes"]))
        import inlaydb
        db = inlaydb.connect()
        db.write("t", db.sql("SELECT 1 AS n, DATE '2026-01-01' AS day"))
        print(db.sql("FROM t").fetchall())
    """
    assert output(script) == "[(1, datetime.date(2026, 1, 1))]\n"


def test_threads_share_a_connection(db):
    db.sql("CREATE TABLE t AS SELECT 0 AS n; CREATE TABLE log (n BIGINT)")

    def count():
        for _ in range(3):
            with db.transaction():
                [(n,)] = db.sql("FROM t")
                db.sql("UPDATE t SET n = ?", [n + 1])

    def fail():
        for _ in range(3):
            with pytest.raises(inlaydb.DataError), db.transaction():
                db.sql("DELETE FROM log; ASSERT false")

    def log():
        for n in range(3):
            db.write("log", pa.table({"n": [n]}))

    together(count, count, fail, log, log)
    assert db.sql("SELECT (FROM t), count(*) FROM log").fetchall() == [(6, 6)]


def test_other_threads_run_meanwhile_and_progress_can_cancel(folder):
    has_begun, has_run = threading.Event(), threading.Event()

    def progress(done, total):
        has_begun.set()
        if has_run.is_set():
            raise TimeoutError

    def endless():
        with pytest.raises(TimeoutError):
            db.sql(f"CREATE TABLE t AS {ENDLESS}")

    def other():
        has_begun.wait()
        sum(range(1_000_000))
        has_run.set()

    with inlaydb.connect(folder, progress=progress) as db:
        together(endless, other)
    assert inlaydb.connect(folder).sql("SHOW TABLES").fetchall() == []


@pytest.mark.parametrize("sql", [ENDLESS, f"INSERT INTO t FROM range(99999) UNION ALL {ENDLESS}"])
def test_ctrl_c_cancels_and_the_connection_goes_on(folder, sql):
    script = """
        import sys, inlaydb
        inlaydb.connect(sys.argv[1]).sql("CREATE TABLE t (n BIGINT)")
        with inlaydb.connect(sys.argv[1], progress=lambda *_: print(flush=True)) as db:
            try:
                db.sql(sys.argv[2]).fetchall()
            except KeyboardInterrupt:
                print(db.sql("SELECT count(*) FROM t").fetchall())
    """
    with python(script, folder, sql) as process:
        for _ in range(10):
            process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert finish(process).stdout.split() == ["[(0,)]"]
    assert list(folder.rglob("*.parquet")) == []


def test_a_bar_shows_long_work_and_goes(capsys):
    calls = iter(range(25))

    def batches():
        while next(calls, None) is not None:
            threading.Event().wait(0.1)
            yield pa.record_batch({"n": [1]})

    with inlaydb.connect(progress=True) as db:
        db.write("t", pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches()))
    *_, shown, blank, end = capsys.readouterr().err.split("\r")
    assert (shown.split(" · ")[0], blank.strip(), end) == ("working", "", "")


def test_children_of_a_fork_write_beside_their_busy_parent(folder):
    script = """
        import os, sys, threading, inlaydb
        db = inlaydb.connect(sys.argv[1])
        db.sql("CREATE TABLE t (n INT); CREATE TABLE busy (n INT)")
        unfinished = inlaydb.connect(sys.argv[1])
        unfinished.sql("BEGIN; INSERT INTO t VALUES (100)")
        done = threading.Event()

        def keep_busy():
            while not done.is_set():
                db.sql("INSERT INTO busy VALUES (1)")

        thread = threading.Thread(target=keep_busy)
        thread.start()
        for n in range(8):
            if os.fork() == 0:
                try:
                    db.sql("SELECT 1")
                except inlaydb.InterfaceError:
                    with inlaydb.connect(sys.argv[1]) as own:
                        own.sql("INSERT INTO t VALUES (?)", [n])
                sys.exit()
            assert os.wait()[1] == 0
        done.set()
        thread.join()
        unfinished.commit()
        print(db.sql("SELECT count(*), sum(n) FROM t").fetchall())
    """
    assert output(script, folder) == "[(9, 128)]\n"


def test_the_wheel_is_for_every_python_and_has_its_types():
    wheel = distribution("inlaydb")
    assert "Tag: cp311-abi3-" in wheel.read_text("WHEEL")
    assert {"py.typed", "_native.pyi"} <= {file.name for file in wheel.files}
    assert wheel.version == inlaydb.__version__


def test_the_stub_of_the_native_module_is_true(tmp_path):
    command = [sys.executable, "-m", "mypy.stubtest", "inlaydb._native", "--concise"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=tmp_path)
    assert done.returncode == 0, done.stdout


def test_the_wheel_installs_the_shell(db, folder):
    db.write("t", pa.table({"n": [7]}))

    def shell(*words):
        done = subprocess.run([COMMAND, *words], capture_output=True, encoding="utf-8")
        return done.returncode, done.stdout

    # Under such a limit, the shell starts itself anew.
    assert shell(folder, "--memory-limit", "64MB", "--format", "csv", "-c", "FROM t") == (
        0,
        "n\n7\n",
    )
    assert [shell("-c", "FROM absent")[0], shell("--absent")[0]] == [1, 2]
    with supervised([COMMAND, "-c", f"SELECT 1; {ENDLESS}"]) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert finish(process).returncode == 130
