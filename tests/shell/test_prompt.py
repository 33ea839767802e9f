"""The interactive prompt, which needs a terminal."""

import os
import pty
import select
import subprocess
import sys

import pytest

CTRL_C, CTRL_D = "\x03", "\x04"

# Ctrl-C becomes a signal only on a controlling terminal, which a new session gets by opening one.
TAKE_TERMINAL = """
import os, sys
os.close(os.open(os.ttyname(0), os.O_RDWR))
os.execv(sys.argv[1], sys.argv[1:])
"""


class Terminal:
    def __init__(self, command):
        self.descriptor, far_end = pty.openpty()
        self.process = subprocess.Popen(
            [sys.executable, "-c", TAKE_TERMINAL, *command],
            stdin=far_end,
            stdout=far_end,
            stderr=far_end,
            env={**os.environ, "TERM": "xterm"},
            start_new_session=True,
        )
        os.close(far_end)
        self.unread = b""

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    def shows(self, *texts):
        """Whether these texts appear, one after the other, before the output stalls."""
        for text in map(str.encode, texts):
            while text not in self.unread:
                if not select.select([self.descriptor], [], [], 60)[0]:
                    return False
                self.unread += os.read(self.descriptor, 4096)
            self.unread = self.unread.partition(text)[2]
        return True


@pytest.fixture
def terminal(inlay_binary, tmp_path):
    terminal = Terminal([inlay_binary, tmp_path, "--format", "jsonl"])
    try:
        assert terminal.shows("inlay> ")
        yield terminal
    finally:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.descriptor)


def test_a_statement_runs_at_its_semicolon_and_an_error_keeps_the_prompt(terminal):
    terminal.type("SELECT * FROM absent;\r")
    assert terminal.shows("error: ", "inlay> ")
    terminal.type("SELECT length('a;\r")
    assert terminal.shows("... ")
    terminal.type("b') AS n;\r")
    assert terminal.shows('{"n":4}', "inlay> ")


def test_ctrl_c_cancels_the_running_statement(terminal):
    terminal.type("SELECT 1 AS n; SELECT max(value % 7) FROM range(1000000000000);\r")
    assert terminal.shows('{"n":1}')
    terminal.type(CTRL_C)
    assert terminal.shows("interrupted", "inlay> ")
    terminal.type("SELECT 2 AS n;\r")
    assert terminal.shows('{"n":2}')


@pytest.mark.parametrize("keys", [CTRL_D, ".quit\r", "\\q\r"])
def test_leaving(terminal, keys):
    terminal.type(keys)
    assert terminal.process.wait(timeout=60) == 0
