"""TPC-H on Inlay tables, beside plain DataFusion on the same Parquet files.

DuckDB generates the rows and supplies the queries. The `tpch` example of `inlay-cli` runs both
engines in one process, and compares their rows.
"""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import duck
from .errors import BenchmarkError
from .measure import progress
from .shell import InlaySettings, Shell
from .sql import literal, table_properties

NAME = "tpch"
TARGET = 1.1
"""How many times plain DataFusion's total time Inlay's may be."""

TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier")


@dataclass(frozen=True)
class Timing:
    """The best runs of one query, in seconds."""

    query: str
    rows: int
    inlay: float
    datafusion: float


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


def measure(runner: Path, warehouse: Path, queries: Path, runs: int) -> list[Timing]:
    timings = []
    command = [str(runner), str(warehouse), str(queries), str(runs)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        for line in map(json.loads, process.stdout or ()):
            best = Timing(line["query"], line["rows"], min(line["inlay"]), min(line["datafusion"]))
            progress(
                f"{best.query}: Inlay took {best.inlay * 1000:,.0f} ms, "
                f"DataFusion {best.datafusion * 1000:,.0f} ms"
            )
            timings.append(best)
    if process.returncode != 0:
        raise BenchmarkError(
            f"{runner} exited with {process.returncode}. The tables are in {warehouse}"
        )
    return timings
