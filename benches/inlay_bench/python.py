"""The Python package: an upsert from a frame, and the time to a first answer."""

import subprocess
import sys
from pathlib import Path

from . import duck, markdown, oracle, targets
from .engines.delta_rs import DeltaRs
from .engines.frames import InlayPython, PyIcebergUpsert, upsert_apart
from .engines.inlay import Inlay
from .markdown import LEFT, RIGHT, milliseconds
from .measure import measure, progress
from .shell import InlaySettings
from .sql import literal
from .suites.store_sales import CHANGED_ROW, KEY, KEY_LIST
from .targets import AtLeast, AtMost, Figure
from .workload import Merge, Table, Workload

NAME = "python"

ROWS = 100_000
AHEAD_OF_PYICEBERG = 50

FIRST_QUERY = """
import time
began = time.perf_counter()
import {0}
assert {0}.connect().sql("SELECT 42").fetchall() == [(42,)]
print(time.perf_counter() - began)
"""


def run(table: Table, inlay: InlaySettings, tables: Path, scale: float, runs: int) -> list[str]:
    rows = int(ROWS * scale)
    merge = _source(table, rows)
    workload = Workload("upsert", f"Upsert {rows:,} rows", lambda _: merge, None)
    engines = [engine(tables / engine.name, inlay) for engine in (InlayPython, Inlay, DeltaRs)]
    best = measure(table, [workload], engines, runs).best
    own, shell, delta = (best[workload.name, engine.name].seconds for engine in engines)

    progress("Loading the table into PyIceberg")
    peer, limit = PyIcebergUpsert(tables / "pyiceberg", inlay), AHEAD_OF_PYICEBERG * own * 1.01
    peer.folder.mkdir()
    peer.load(table)
    ended = upsert_apart(peer, merge, limit)
    if ended:
        oracle.check(peer.fingerprint(), oracle.expected(table, merge), "the rows of PyIceberg")
    pyiceberg = ended.seconds if ended else limit

    starts = [[_first_query(module) for module in ("inlaydb", "duckdb")] for _ in range(3 * runs)]
    ours, theirs = map(min, zip(*starts, strict=True))
    times = {
        "Upsert, `inlaydb`": own,
        "Upsert, the shell's MERGE from a Parquet file": shell,
        "Upsert, delta-rs": delta,
        "Upsert, PyIceberg" + ("" if ended else ", stopped unfinished"): pyiceberg,
        "Import and a first query, `inlaydb`": ours,
        "Import and a first query, DuckDB": theirs,
    }
    return [
        f"{workload.title} of a frame into `store_sales`, in random order: nine in ten change "
        f"scattered rows, and the others are new. Best of {runs}, but PyIceberg ran once. The rows "
        "of every finished run were checked.",
        markdown.table(["", "ms"], [LEFT, RIGHT], ([k, milliseconds(v)] for k, v in times.items())),
        targets.table(
            [
                Figure("Speed, against delta-rs", delta / own, AtLeast(10)),
                Figure("Speed, against PyIceberg", pyiceberg / own, AtLeast(AHEAD_OF_PYICEBERG)),
                Figure("Time, against the shell", own / shell, AtMost(1.1)),
                Figure("Time to a first answer, against DuckDB", ours / theirs, AtMost(2)),
            ]
        ),
    ]


def _source(table: Table, rows: int) -> Merge:
    source = table.rows.with_name(f"upsert-{rows}.parquet")
    if not source.exists():
        picked = f"SELECT {CHANGED_ROW} FROM {literal(table.rows)} ORDER BY hash({KEY_LIST})"
        ticket = "if(row_number() OVER () % 10 = 0, -ss_ticket_number, ss_ticket_number)"
        query = f"SELECT * REPLACE ({ticket} AS ss_ticket_number) FROM ({picked} LIMIT {rows})"
        with duck.connect() as connection:
            duck.export(connection, query, source)
    return Merge(source, KEY)


def _first_query(module: str) -> float:
    command = [sys.executable, "-c", FIRST_QUERY.format(module)]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
