"""Times the runs, each from a fresh table, and checks each one's rows."""

import gc
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from . import oracle
from .engines.engine import Engine
from .errors import BenchmarkError
from .timing import Run, best
from .workload import Change, Table, Workload


@dataclass
class Results:
    table_rows: int
    file_bytes: dict[str, int] = field(default_factory=dict)
    """The size of the loaded table, by engine name."""
    best: dict[tuple[str, str], Run] = field(default_factory=dict)
    """The fastest run, by workload name and engine name."""


def measure(
    table: Table, workloads: Sequence[Workload], engines: Sequence[Engine], runs: int
) -> Results:
    before = oracle.unchanged(table)
    results = Results(before.rows)
    for engine in engines:
        progress(f"Loading the table into {engine.title}")
        engine.folder.mkdir(parents=True)
        engine.load(table)
        results.file_bytes[engine.name] = engine.data_file().stat().st_size
        engine.folder.rename(_pristine(engine))

    for workload in workloads:
        change = workload.change(table)
        after = oracle.expected(table, change)
        if after == before:
            raise BenchmarkError(f"{workload.title} changes no row at this scale")
        able = [engine for engine in engines if engine.supports(change)]
        slow = [engine for engine in able if engine.is_slow and not workload.shuffle_of]
        quick = [engine for engine in able if not engine.is_slow]
        # Engines take turns, so that a slow spell of the machine does not fall on one of them.
        for engine in quick * runs + slow:
            run = _run(engine, change)
            actual, expected = engine.fingerprint(), after if engine.changes_rows else before
            if actual != expected:
                raise BenchmarkError(
                    f"{engine.title} has wrong rows after {workload.title}: expected {expected}, "
                    f"found {actual}. The table is in {engine.folder}"
                )
            progress(f"{workload.title}: {engine.title} took {run.seconds * 1000:,.0f} ms")
            earlier = results.best.get((workload.name, engine.name), run)
            results.best[workload.name, engine.name] = best([earlier, run])
    return results


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _pristine(engine: Engine) -> Path:
    return engine.folder.with_name(f"{engine.folder.name}.pristine")


def _run(engine: Engine, change: Change) -> Run:
    # Table metadata holds absolute paths, so the table returns to the folder it was loaded in.
    if engine.folder.exists():
        shutil.rmtree(engine.folder)
    shutil.copytree(_pristine(engine), engine.folder)
    with engine.open() as apply:
        gc.collect()
        # Otherwise an engine that calls fsync pays for writing out the copy made above.
        os.sync()
        return apply(change)
