"""Times full scans of a clean table and an aged one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .. import duck, markdown, oracle
from ..engines.engine import SqlEngine
from ..markdown import LEFT, RIGHT, milliseconds
from ..sql import literal
from ..timing import Run, best
from ..workload import Table

SCANS_PER_RUN = 5
"""The targets are a few percent, which is less than the noise of a few scans."""


@dataclass(frozen=True)
class Loaded:
    engine: SqlEngine
    rows: Table
    """What the engine's table must hold."""


@dataclass(frozen=True)
class Scans:
    clean: Run
    aged: Run
    count: int

    @property
    def ratio(self) -> float:
        return self.aged.seconds / self.clean.seconds


@dataclass(frozen=True)
class Sums:
    """A select list that sums every column, and the right answer."""

    selection: str
    answer: tuple[Any, ...]

    @classmethod
    def of(cls, relation: str) -> "Sums":
        with duck.connect() as connection:
            # A sum decodes every value, where a count or a bound may come from statistics.
            sums = ", ".join(f"sum({name})" for name in connection.sql(f"FROM {relation}").columns)
            return cls(sums, duck.one_row(connection, f"SELECT {sums} FROM {relation}"))

    def scan(self, engine: SqlEngine) -> Run:
        run, answer = engine.query(f"SELECT {self.selection} FROM {engine.table_name}")
        oracle.check(answer, self.answer, f"{engine.title} has wrong sums in {engine.folder}")
        return run


def compare(clean: Loaded, aged: Loaded, runs: int) -> Scans:
    """Checks the rows of both tables, and the answer of every scan."""
    for table in (clean, aged):
        complaint = f"{table.engine.title} has wrong rows in {table.engine.folder}"
        oracle.check(table.engine.fingerprint(), oracle.unchanged(table.rows), complaint)
    before, after = (Sums.of(literal(table.rows.rows)) for table in (clean, aged))
    return by_turns(clean.engine, before, aged.engine, after, runs * SCANS_PER_RUN)


def by_turns(clean: SqlEngine, before: Sums, aged: SqlEngine, after: Sums, count: int) -> Scans:
    """The tables take turns, so that a slow spell of the machine does not fall on one of them."""
    os.sync()
    pairs = [(before.scan(clean), after.scan(aged)) for _ in range(count)]
    return Scans(best(pair[0] for pair in pairs), best(pair[1] for pair in pairs), count)


def table(by_engine: Mapping[str, Scans], clean_title: str) -> str:
    rows = []
    for title, scans in by_engine.items():
        pair = (scans.clean, scans.aged)
        rows.append([title, *(milliseconds(run.seconds) for run in pair)])
        if scans.clean.process_seconds is not None:
            processes = (milliseconds(run.process_seconds) for run in pair)
            rows.append([f"{title}, whole process", *processes])
    count = min(scans.count for scans in by_engine.values())
    header = [f"Sum of every column, best of {count}, in ms", clean_title, "Aged"]
    return markdown.table(header, [LEFT, RIGHT, RIGHT], rows)
