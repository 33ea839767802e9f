"""Times full scans of a clean table and an aged one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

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


def compare(clean: Loaded, aged: Loaded, runs: int) -> Scans:
    """Checks the rows of both tables, and the answer of every scan."""
    with duck.connect() as connection:
        # A sum decodes every value, where a count or a bound may come from statistics.
        sums = ", ".join(f"sum({name})" for name in duck.columns(connection, clean.rows.rows))
        answers = [
            duck.one_row(connection, f"SELECT {sums} FROM {literal(table.rows.rows)}")
            for table in (clean, aged)
        ]
    for table in (clean, aged):
        complaint = f"{table.engine.title} has wrong rows in {table.engine.folder}"
        oracle.check(table.engine.fingerprint(), oracle.unchanged(table.rows), complaint)

    def scan(engine: SqlEngine, expected: object) -> Run:
        run, answer = engine.query(f"SELECT {sums} FROM {engine.table_name}")
        oracle.check(answer, expected, f"{engine.title} has wrong sums in {engine.folder}")
        return run

    os.sync()
    # The tables take turns, so that a slow spell of the machine does not fall on one of them.
    pairs = [
        (scan(clean.engine, answers[0]), scan(aged.engine, answers[1]))
        for _ in range(runs * SCANS_PER_RUN)
    ]
    return Scans(best(pair[0] for pair in pairs), best(pair[1] for pair in pairs), len(pairs))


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
