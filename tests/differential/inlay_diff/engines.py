"""DuckDB and the Inlay processes of one seed, holding the same tables."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from .answers import Answer
from .duck import TOO_LARGE, Duck
from .shell import Shell, Variant
from .tables import Table
from .tree import Dialect, Statement

MEMORY = "/dev/shm"


@dataclass
class Engines:
    duck: Duck
    shells: Sequence[Shell]
    """They share one warehouse, since every write is rolled back."""
    tables: Sequence[Table] = ()

    def load(self, tables: Sequence[Table]) -> None:
        """Replaces the tables that differ."""
        stale = [table for table in self.tables if table not in tables]
        new = [table for table in tables if table not in self.tables]
        if not stale and not new:
            return
        # Should a table be refused, the next load drops what was made of it.
        self.tables = [table for table in self.tables if table in tables]
        self.shells[0].prepare(f"DROP TABLE IF EXISTS {table.name}" for table in stale + new)
        for table in new:
            self.shells[0].prepare(table.script(Dialect.INLAY))
        self.duck.load(tables)
        self.tables = tables

    def answers(
        self, statement: Statement, only: Variant | None = None
    ) -> tuple[Answer, dict[Variant, Answer]]:
        """DuckDB's answer, and Inlay's unless the statement is too large."""
        expected = self.duck.answer(statement)
        if expected is TOO_LARGE:
            return expected, {}
        shells = [shell for shell in self.shells if only in (None, shell.variant)]
        sql = statement.root.sql()
        for shell in shells:
            shell.send(sql, statement.target)
        return expected, {shell.variant: shell.receive() for shell in shells}


@contextmanager
def start(binary: Path, variants: Sequence[Variant], zone: str | None) -> Iterator[Engines]:
    parent = MEMORY if os.access(MEMORY, os.W_OK) else None
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="inlay-diff-", dir=parent)))
        shells = [stack.enter_context(closing(Shell(binary, folder, each))) for each in variants]
        yield Engines(stack.enter_context(closing(Duck(zone))), shells)
