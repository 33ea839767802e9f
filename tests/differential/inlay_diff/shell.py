"""A long-lived `inlay` process.

A script stops at its first error, but the prompt goes on. So the statements are typed into a
terminal that calls itself dumb, where the shell neither echoes nor edits them.
"""

import os
import pty
import re
import select
import subprocess
import tty
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .answers import Answer

PROMPT = re.compile(rb"inlay:default([*!]?)> \Z")
ERROR = re.compile(r"^(?:error: |thread '.*panicked at |warning: .* upkeep failed)", re.MULTILINE)
EXCERPT = re.compile(r"^\s*\d* *[|│].*", re.MULTILINE | re.DOTALL)

PATIENCE = 60
"""Seconds without output after which a statement is taken to hang."""


class SetupError(Exception):
    """An engine did not start, or refused a setting or a table."""


@dataclass(frozen=True)
class Variant:
    """One way to run Inlay."""

    name: str
    threads: int
    settings: tuple[str, ...] = ()


class Shell:
    def __init__(self, binary: Path, warehouse: Path, variant: Variant) -> None:
        self.variant = variant
        self._command = [str(binary), str(warehouse), "--format", "jsonl"]
        self._command += ["--threads", str(variant.threads)]
        self._start()

    def _start(self) -> None:
        self._keyboard, terminal = pty.openpty()
        # Otherwise the terminal cuts lines at 4,096 bytes.
        tty.setraw(terminal)
        # Without a home there is no history to write.
        variables = {k: v for k, v in os.environ.items() if k not in ("HOME", "XDG_STATE_HOME")}
        self._process = subprocess.Popen(
            self._command,
            stdin=terminal,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=variables | {"TERM": "dumb", "NO_COLOR": "1", "RUST_BACKTRACE": "0"},
            start_new_session=True,
        )
        os.close(terminal)
        greeting, state = self._read()
        if state is None:
            self.close()
            raise SetupError(f"{self._command[0]} gave no prompt: {greeting}")
        self.prepare(self.variant.settings)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        os.close(self._keyboard)

    def prepare(self, statements: Iterable[str]) -> None:
        for statement in statements:
            self.send(statement)
            output, state = self._read()
            if state is None or ERROR.search(output):
                raise SetupError(f"{statement}: {' '.join(output.split())}")

    def send(self, sql: str, target: str | None = None) -> None:
        """Starts a query, or a write to `target`, which is read and then rolled back."""
        if target:
            sql = f"BEGIN; {sql}; SELECT * FROM {target}; ROLLBACK"
        line = f"{sql};\n".encode()
        while line:
            line = line[os.write(self._keyboard, line) :]

    def ask(self, sql: str) -> Answer:
        """Runs a statement. A transaction stays open, unless the statement fails."""
        self.send(sql)
        return self.receive()

    def receive(self) -> Answer:
        output, state = self._read()
        error = ERROR.search(output)
        message = EXCERPT.sub("", output[error.start() :]).removeprefix("error: ") if error else ""
        message = " ".join(message.split())
        if state is None:
            self.close()
            self._start()
            return Answer(error=f"the shell crashed or hung: {message}")
        if state and error:
            self.prepare(["ROLLBACK"])
        if error:
            return Answer(error=message)
        return Answer(tuple(line for line in output.split("\n") if line.startswith("{")))

    def _read(self) -> tuple[str, bytes | None]:
        """The output up to the next prompt, and its mark of a transaction. None if none came."""
        assert self._process.stdout is not None
        pipe, output = self._process.stdout.fileno(), bytearray()
        while not (prompt := PROMPT.search(output, max(len(output) - 20, 0))):
            is_ready = select.select([pipe], [], [], PATIENCE)[0]
            if not is_ready or not (more := os.read(pipe, 1 << 16)):
                return output.decode(errors="replace"), None
            output += more
        return output[: prompt.start()].decode(errors="replace"), bytes(prompt[1])
