"""The interactive prompt, which needs a terminal."""

import os
import pty
import select
import sqlite3
import subprocess
import sys
import termios
import time
import tty
from contextlib import closing

import pytest

CTRL_C, CTRL_D = "\x03", "\x04"
UP, PROMPT = "\x1b[A", "inlay:default> "

# Ctrl-C becomes a signal only on a controlling terminal, which a new session gets by opening one.
TAKE_TERMINAL = """
import os, sys
os.close(os.open(os.ttyname(0), os.O_RDWR))
os.execv(sys.argv[1], sys.argv[1:])
"""


class Terminal:
    def __init__(self, command, **variables):
        self.descriptor, far_end = pty.openpty()
        termios.tcsetwinsize(far_end, (40, 60))
        # On Ctrl-C a terminal drops its pending output and echoes ^C. Either can cut a character.
        modes = termios.tcgetattr(far_end)
        modes[tty.LFLAG] = (modes[tty.LFLAG] | termios.NOFLSH) & ~termios.ECHO
        termios.tcsetattr(far_end, termios.TCSANOW, modes)
        self.process = subprocess.Popen(
            [sys.executable, "-c", TAKE_TERMINAL, *command],
            stdin=far_end,
            stdout=far_end,
            stderr=far_end,
            env={**os.environ, "TERM": "xterm", "NO_COLOR": "1", "PAGER": "", **variables},
            start_new_session=True,
        )
        os.close(far_end)
        self.unread = b""
        self.passed = ""

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    def shows(self, *texts):
        """Whether these texts appear, one after the other, before the output stalls."""
        for text in map(str.encode, texts):
            while text not in self.unread:
                if not select.select([self.descriptor], [], [], 60)[0]:
                    return False
                self.unread += os.read(self.descriptor, 4096)
            passed, _, self.unread = self.unread.partition(text)
            self.passed = passed.decode()
        return True

    def run(self, statement, prompt=PROMPT):
        """What it prints, up to the next prompt."""
        self.type(f"{statement}\r")
        # The editor turns bracketed paste off while a statement runs.
        assert self.shows("\x1b[?2004l", "\x1b[?2004h")
        printed = self.passed
        assert self.shows(prompt)
        return printed


@pytest.fixture
def start(inlay_binary, tmp_path):
    started = []

    def start(*flags, **variables):
        command = [inlay_binary, tmp_path / "warehouse", "--format", "jsonl", *flags]
        started.append(Terminal(command, XDG_STATE_HOME=str(tmp_path), **variables))
        assert started[-1].shows(PROMPT)
        return started[-1]

    yield start
    for terminal in started:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.descriptor)


@pytest.fixture
def terminal(start):
    return start()


def test_a_statement_runs_at_its_semicolon_and_an_error_keeps_the_prompt(terminal):
    assert "error: " in terminal.run("SELECT * FROM absent;")
    assert '{"n":4}' in terminal.run("SELECT length('a;\rb') AS n;")


def test_an_earlier_line_of_a_statement_can_be_edited(terminal):
    to_end_of_line = "\x05"
    assert '{"n":12}' in terminal.run(f"SELECT 1\rAS n;{UP}{to_end_of_line}2")


def test_the_prompt_shows_the_schema_and_the_transaction(terminal):
    terminal.run("CREATE SCHEMA silver; USE silver;", "inlay:silver> ")
    terminal.run("BEGIN;", "inlay:silver*> ")
    terminal.run("FROM absent;", "inlay:silver!> ")
    terminal.run("ROLLBACK;", "inlay:silver> ")


def test_the_history_outlasts_the_shell_but_keeps_no_secret(start, tmp_path):
    first = start()
    first.run("SELECT 40\r+ 2 AS n;")
    first.run("SELECT 'postgres://me:hush@db' AS n;")
    assert "hush" not in (tmp_path / "inlay" / "history").read_text()
    assert '{"n":42}' in start().run(UP)


@pytest.mark.parametrize(
    ("keys", "printed"),
    [
        ("sel\t 1 AS n;", '{"n":1}'),
        ("FROM ord\t;", '"amount":5'),
        ("FROM def\to\t;", '"amount":5'),
        ("FROM orders WHERE am\t = 5;", '"amount":5'),
        ("FROM orders o WHERE o.un\t = 2;", '"amount":5'),
        ("FROM orders.snap\t;", '"operation":"append"'),
        ("CALL system.ver\t'orders');", '"data_files":1'),
        (".hist\t o\t", '"refs":"main"'),
        ("FROM '{}/prices.c\t';", '{"price":3}'),
    ],
)
def test_tab_completes(terminal, tmp_path, keys, printed):
    (tmp_path / "prices.csv").write_text("price\n3\n")
    terminal.run('CREATE TABLE orders AS SELECT 5 AS amount, 2 AS "Unit price";')
    assert printed in terminal.run(keys.format(tmp_path))


def test_keywords_and_errors_have_colours_unless_they_are_turned_off(start):
    for no_color, has_colours in [("", True), ("1", False)]:
        terminal = start(NO_COLOR=no_color)
        terminal.type("FROM absent;\r")
        assert terminal.shows("there is no table")
        assert ("\x1b[34mFROM" in terminal.passed) == has_colours
        assert ("\x1b[31merror:" in terminal.passed) == has_colours


def test_a_table_fits_the_terminal(terminal):
    terminal.run(".mode table")
    wrapped = terminal.run("SELECT repeat('日本 ', 40) AS s, 12345 AS n;")
    assert wrapped.count("日本") == 40
    wide = terminal.run(f"SELECT {', '.join(f'{1000 + i} AS c{i}' for i in range(30))};")
    assert all(text in wide for text in ["1000", "…", "1029", "No room for 23 columns"])
    assert max(len(line) + line.count("日本") * 2 for line in (wrapped + wide).split("\r\n")) <= 60


def test_an_endless_result_streams(terminal):
    terminal.run(".mode table")
    terminal.type("FROM range(1000000000000);\r")
    assert terminal.shows("│ 20000 │")
    terminal.type(CTRL_C)
    assert terminal.shows("interrupted", PROMPT)


def test_long_work_shows_progress_and_ctrl_c_cancels_it(terminal):
    terminal.type("SELECT max(value % 7) FROM range(1000000000000); SELECT 1 AS n;\r")
    assert terminal.shows("working · ")
    terminal.type(CTRL_C)
    assert terminal.shows("interrupted", PROMPT)
    assert terminal.run("SELECT 2 AS n;").count('{"n":') == 1


def test_ctrl_c_waits_for_a_commit_and_tells_its_outcome(terminal, tmp_path):
    terminal.run("CREATE TABLE t (id INT);")
    with closing(sqlite3.connect(tmp_path / "warehouse" / "catalog.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        terminal.type("INSERT INTO t VALUES (1); INSERT INTO t VALUES (2);\r")
        while len(list(tmp_path.rglob("*.metadata.json"))) < 2:
            assert terminal.process.poll() is None
            time.sleep(0.01)
        terminal.type(CTRL_C)
        assert terminal.shows("Waiting for the commit")
    assert terminal.shows("INSERT 1", "interrupted", PROMPT)
    assert '{"n":1}' in terminal.run("SELECT sum(id) AS n FROM t;")


@pytest.mark.parametrize("keys", [CTRL_D, ".quit\r", "exit\r", "\\q\r"])
def test_leaving(terminal, keys):
    terminal.type(keys)
    assert terminal.process.wait(timeout=60) == 0


def test_sigterm_ends_the_shell_at_its_prompt_and_gives_the_terminal_back(terminal, tmp_path):
    terminal.run("CREATE TABLE t (id INT);")
    terminal.run("BEGIN; INSERT INTO t VALUES (1);", "inlay:default*> ")
    assert list(tmp_path.rglob("*.parquet"))
    assert not termios.tcgetattr(terminal.descriptor)[tty.LFLAG] & termios.ICANON
    terminal.process.terminate()
    assert terminal.shows("interrupted by SIGTERM")
    assert terminal.process.wait(timeout=60) == 143
    assert termios.tcgetattr(terminal.descriptor)[tty.LFLAG] & termios.ICANON
    assert not list(tmp_path.rglob("*.parquet"))


def test_sigterm_ends_the_shell_during_a_statement(terminal):
    terminal.type("SELECT max(value % 7) FROM range(1000000000000);\r")
    assert terminal.shows("working · ")
    terminal.process.terminate()
    assert terminal.shows("interrupted by SIGTERM")
    assert terminal.process.wait(timeout=60) == 143


def test_only_a_long_result_goes_to_the_pager_and_only_while_it_is_on(start):
    terminal = start(PAGER="sed 's/^/paged /'")
    assert "paged" not in terminal.run("FROM range(38);")
    long = terminal.run("FROM range(39);")
    assert long.count("paged {") == 39
    assert long.index('"value":38') < long.index("39 rows")
    terminal.run(".pager off")
    plain = terminal.run("FROM range(100);")
    assert (plain.count("paged"), plain.count("value")) == (0, 100)


def test_leaving_the_pager_ends_the_query(start):
    printed = start(PAGER="head -n 2").run("FROM range(1000000000000); SELECT 7 AS n;")
    assert (printed.count("value"), printed.count('{"n":7}')) == (2, 1)


def test_a_pager_that_cannot_run_is_an_error(start):
    assert "PAGER could not be run" in start(PAGER="no-such-pager").run("FROM range(100);")


def test_the_prompt_has_the_parameters(start):
    assert '{"n":"a;b"}' in start("--param", "n=a;b").run("SELECT $n AS n;")
