"""Long statements at two lengths, and VALUES and text files beside DuckDB."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import duck, markdown, oracle, sql, targets, timing
from .engines import iceberg_catalog
from .markdown import LEFT, RIGHT, megabytes, milliseconds
from .shell import InlaySettings, Shell
from .targets import AtMost, Figure
from .workload import Table

NAME = "loading"

GROWTH = 4
LINEAR = AtMost(1.5 * GROWTH)
"""Quadratic time would grow by 16."""
LEVEL = AtMost(1)
COLUMNS = "(id BIGINT, name STRING, amount DECIMAL(9, 2))"


@dataclass(frozen=True)
class Load:
    """The best times of one input, in seconds."""

    title: str
    size: int
    inlay: float
    duckdb: float

    def cells(self) -> list[str]:
        times = map(milliseconds, (self.inlay, self.duckdb))
        ratio = Figure("", self.inlay / self.duckdb, LEVEL)
        return [self.title, megabytes(self.size), *times, *ratio.cells()]


def run(table: Table, inlay: InlaySettings, tables: Path, scale: float, runs: int) -> list[str]:
    shell = Shell(inlay, tables / "statements")
    shell.execute(f"CREATE TABLE t {COLUMNS}")

    def values(length: int) -> float:
        run = shell.execute("TRUNCATE t", _insert(length)).run
        oracle.check(shell.count("t"), length, "the rows of VALUES")
        return run.seconds

    def among(length: int) -> float:
        items = ", ".join(str(3 * n) for n in range(length))
        outcome = shell.execute(f"SELECT count(*) AS n FROM t WHERE id IN ({items})")
        oracle.check(outcome.rows, [{"n": length}], "the rows of IN")
        return outcome.run.seconds

    def growth(title: str, time: Callable[[int], float], length: int) -> Figure:
        lengths = (length // GROWTH, length)
        short, long = (min(time(n) for _ in range(runs)) for n in lengths)
        times = f"{milliseconds(long)} ms against {milliseconds(short)} ms"
        return Figure(f"{title}, {length:,} against {lengths[0]:,}: {times}", long / short, LINEAR)

    figures = [
        growth("Rows of VALUES", values, int(100_000 * scale)),
        growth("Items of IN", among, int(10_000 * scale)),
    ]
    loads = [_load(table, inlay, tables / ending, runs) for ending in ("csv", "jsonl")]
    loads.append(_values(int(100_000 * scale), inlay, tables / "values", runs))
    header = ["", "MB", "Inlay, ms", "DuckDB, ms", "Ratio", "Target", "Result"]
    return [
        f"Best of {runs}. The rows of every run were checked.",
        targets.table(figures),
        "`store_sales` from a text file: into a new table, and in DuckDB to a zstd Parquet file. "
        "DuckDB inserts VALUES into a table of its own format, on the disk.",
        markdown.table(header, [LEFT, *[RIGHT] * 5, LEFT], (load.cells() for load in loads)),
    ]


def _insert(length: int) -> str:
    rows = ", ".join(f"({n}, 'name {n}', {n % 1000}.25)" for n in range(length))
    return f"INSERT INTO t VALUES {rows}"


def _values(length: int, inlay: InlaySettings, folder: Path, runs: int) -> Load:
    folder.mkdir()
    shell = Shell(inlay, folder / "warehouse")
    create, insert = f"CREATE OR REPLACE TABLE t {COLUMNS}", _insert(length)
    with duck.connect() as connection:
        connection.execute(f"ATTACH {sql.literal(folder / 'peer.duckdb')}; USE peer")
        ours, theirs = [], []
        for _ in range(runs):
            ours.append(shell.execute(create, insert).run.seconds)
            connection.execute(create)
            theirs.append(timing.timed(lambda: connection.execute(insert)).seconds)
            found = iceberg_catalog.fingerprint(shell.warehouse / "catalog.db")
            oracle.check(found, oracle.fingerprint(connection, "t"), "the rows of VALUES")
    return Load(f"{length:,} rows of VALUES", len(insert), min(ours), min(theirs))


def _load(table: Table, inlay: InlaySettings, folder: Path, runs: int) -> Load:
    folder.mkdir()
    file, copy = folder / f"rows.{folder.name}", folder / "rows.parquet"
    shell, rows = Shell(inlay, folder / "warehouse"), f"FROM {sql.literal(file)}"
    with duck.connect() as connection:
        connection.execute(f"COPY (FROM {sql.literal(table.rows)}) TO {sql.literal(file)}")
        ours, theirs = [], []
        for _ in range(runs):
            ours.append(shell.execute(f"CREATE OR REPLACE TABLE t AS {rows}").run.seconds)
            theirs.append(timing.timed(lambda: duck.export(connection, rows, copy)).seconds)
            found = iceberg_catalog.fingerprint(shell.warehouse / "catalog.db")
            oracle.check(found, oracle.unchanged(Table(copy, ())), f"the rows of {file.name}")
    return Load(folder.name.upper(), file.stat().st_size, min(ours), min(theirs))
