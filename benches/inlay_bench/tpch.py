"""TPC-H on Inlay tables, beside DuckDB and plain DataFusion on the same Parquet files.

DuckDB generates the rows and supplies the queries. The `tpch` example of `inlay-cli` runs Inlay and
DataFusion in one process, and compares their rows.
"""

import json
import math
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from . import duck
from .errors import BenchmarkError
from .measure import progress
from .shell import InlaySettings, Shell
from .sql import literal, table_properties
from .timing import timed

NAME = "tpch"
DUCKDB, DATAFUSION = "duckdb", "datafusion"
TARGETS = {DUCKDB: 1.25, DATAFUSION: 1.1}
"""How many times a peer's total time Inlay's may be, by the name of the workload."""

TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier")


@dataclass(frozen=True)
class Timing:
    """The best runs of one query, in seconds."""

    query: str
    rows: int
    inlay: float
    peer: float


def find_runner(binary: Path) -> Path:
    """Cargo puts examples in a folder beside the binaries of the same build."""
    runner = binary.parent / "examples" / NAME
    if not runner.is_file():
        raise BenchmarkError(
            f"{runner} does not exist: build with `cargo build --workspace --bins --examples`"
        )
    return runner


def generate(folder: Path, scale: float) -> None:
    """Writes a Parquet file for each table, unless it is there, and a file for each query."""
    missing = [table for table in TABLES if not (folder / f"{table}.parquet").exists()]
    with duck.connect("tpch") as connection:
        if missing:
            connection.execute(f"CALL dbgen(sf = {scale})")
        for table in missing:
            duck.export(connection, f"SELECT * FROM {table}", folder / f"{table}.parquet")
        for number, text in connection.execute("FROM tpch_queries()").fetchall():
            (folder / f"q{number:02}.sql").write_text(text, encoding="utf-8")


def load(inlay: InlaySettings, data: Path, warehouse: Path) -> None:
    properties = table_properties(inlay.table_properties)
    statements = (
        f"CREATE TABLE {table} {properties} AS SELECT * FROM {literal(data / f'{table}.parquet')}"
        for table in TABLES
    )
    Shell(inlay, warehouse).execute(*statements)


def beside_duckdb(shell: Shell, queries: Path, runs: int) -> list[Timing]:
    """Each engine runs a query once more than `runs`, since the first run warms its caches."""
    timings = []
    with duck.connect() as connection:
        for table in TABLES:
            files = ", ".join(map(literal, shell.live_files(table)))
            connection.execute(f"CREATE VIEW {table} AS FROM read_parquet([{files}])")

        def in_duckdb(text: str) -> float:
            return timed(lambda: connection.execute(text).fetchall()).seconds

        for file in sorted(queries.glob("*.sql")):
            text = file.read_text(encoding="utf-8").strip().removesuffix(";")
            outcome = shell.execute(*[text] * (runs + 1))
            expected = connection.execute(text).fetchall()
            theirs = min(in_duckdb(text) for _ in range(runs))
            ours = min(run.seconds for run in outcome.statements[1:])
            if not _are_same((row.values() for row in outcome.rows), expected * (runs + 1)):
                raise BenchmarkError(f"{file.stem}: Inlay's rows are not DuckDB's")
            progress(
                f"{file.stem}: Inlay took {ours * 1000:,.0f} ms, DuckDB {theirs * 1000:,.0f} ms"
            )
            timings.append(Timing(file.stem, len(expected), ours, theirs))
    return timings


def _are_same(found: Iterable[Iterable[Any]], expected: Iterable[Iterable[Any]]) -> bool:
    """In any order. DuckDB divides in floats, and Inlay in decimals of six places or more."""

    def cells(rows: Iterable[Iterable[Any]]) -> list[tuple[str, float]]:
        typed = (
            [("", float(v)) if isinstance(v, int | float | Decimal) else (str(v), 0.0) for v in row]
            for row in rows
        )
        return [cell for row in sorted(typed) for cell in row]

    ours, theirs = cells(found), cells(expected)
    return len(ours) == len(theirs) and all(
        a[0] == b[0] and math.isclose(a[1], b[1], rel_tol=1e-12, abs_tol=1e-6)
        for a, b in zip(ours, theirs, strict=True)
    )


def measure(runner: Path, warehouse: Path, queries: Path, runs: int) -> list[Timing]:
    timings = []
    command = [str(runner), str(warehouse), str(queries), str(runs)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        for line in map(json.loads, process.stdout or ()):
            best = Timing(line["query"], line["rows"], min(line["inlay"]), min(line["datafusion"]))
            progress(
                f"{best.query}: Inlay took {best.inlay * 1000:,.0f} ms, "
                f"DataFusion {best.peer * 1000:,.0f} ms"
            )
            timings.append(best)
    if process.returncode != 0:
        raise BenchmarkError(
            f"{runner} exited with {process.returncode}. The tables are in {warehouse}"
        )
    return timings
