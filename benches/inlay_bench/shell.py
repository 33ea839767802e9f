"""Runs SQL in the `inlay` binary, and reads what it prints."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from . import launcher, machine
from .errors import StatementError
from .timing import Run

STATUS_LINE = re.compile(r"^.+ · (\d+\.\d+) s$", re.MULTILINE)

RESOLUTION = 0.001
"""The shortest time that a status line can tell, in seconds."""

HOW_TIMED = (
    "Inlay's statement is the first in an open shell, timed by the shell's clock. It includes "
    "loading the table's metadata, and every fsync. Its whole process adds starting, opening the "
    "catalog and exiting. Targets are judged on the statement."
)


@dataclass(frozen=True)
class InlaySettings:
    binary: Path
    table_properties: Mapping[str, str]
    store: str | None = None
    """The URL that holds the tables, in place of the folder, which then holds only the catalog."""
    variables: Mapping[str, str] = field(default_factory=dict)
    flags: Sequence[str] = ()
    cores: Sequence[int] = ()
    """Those that it is pinned to, if any."""

    def version(self) -> str:
        command = [str(self.binary), "--version"]
        return subprocess.run(command, capture_output=True, encoding="utf-8").stdout.strip()


@dataclass(frozen=True)
class Outcome:
    run: Run
    """The times of the last statement and of the process, and the last status line."""
    rows: list[dict[str, Any]]
    peak_bytes: int
    statements: list[Run]
    """The time and the status line of each."""
    bytes_read: int | None
    """By the whole process, if the system tells."""


@dataclass(frozen=True)
class Shell:
    inlay: InlaySettings
    warehouse: Path

    def execute(self, *statements: str, memory_limit: str | None = None) -> Outcome:
        """Runs the statements in a new process, so nothing is cached for the first."""
        command = [*machine.pinned(self.inlay.cores), str(self.inlay.binary)]
        command += [self.inlay.store or str(self.warehouse)]
        command += ["--format", "jsonl", *self.inlay.flags]
        if self.inlay.store:
            command += ["--catalog", f"sqlite:///{self.warehouse}/catalog.db"]
        if memory_limit:
            command += ["--memory-limit", memory_limit]
        process = subprocess.run(
            [sys.executable, "-I", "-S", launcher.__file__, *command],
            input=";\n".join(statements),
            capture_output=True,
            encoding="utf-8",
            env={**os.environ, **self.inlay.variables},
        )
        statuses = list(STATUS_LINE.finditer(process.stderr))
        if process.returncode != 0 or len(statuses) != len(statements):
            raise StatementError(
                f"{' '.join(command)} exited with {process.returncode} after {len(statuses)} of "
                f"{len(statements)} statements:\n{STATUS_LINE.sub('', process.stderr).strip()}"
            )
        *rows, usage = process.stdout.splitlines()
        process_seconds, peak_bytes, *bytes_read = usage.split()
        runs = [Run(max(float(line[1]), RESOLUTION), account=line[0]) for line in statuses]
        return Outcome(
            replace(runs[-1], process_seconds=float(process_seconds), peak_bytes=int(peak_bytes)),
            [json.loads(row, parse_float=Decimal) for row in rows],
            int(peak_bytes),
            runs,
            next(map(int, bytes_read), None),
        )

    def live_files(self, table: str) -> dict[Path, int]:
        """The data and delete files of the current snapshot, with their sizes."""
        rows = self.execute(f"SELECT file_path, file_size_in_bytes FROM {table}.files").rows
        return {
            Path(row["file_path"].removeprefix("file://")): row["file_size_in_bytes"]
            for row in rows
        }

    def count(self, relation: str) -> int:
        return int(self.execute(f"SELECT count(*) AS n FROM {relation}").rows[0]["n"])
