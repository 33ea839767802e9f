"""Long statements at two lengths, and text files beside DuckDB."""

from collections.abc import Callable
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


def run(table: Table, inlay: InlaySettings, tables: Path, scale: float, runs: int) -> list[str]:
    shell = Shell(inlay, tables / "statements")
    shell.execute("CREATE TABLE t (id BIGINT, name STRING, amount DECIMAL(9, 2))")

    def values(length: int) -> float:
        rows = ", ".join(f"({n}, 'name {n}', {n % 1000}.25)" for n in range(length))
        run = shell.execute("TRUNCATE t", f"INSERT INTO t VALUES {rows}").run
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
    files = [_load(table, inlay, tables / ending, runs) for ending in ("csv", "jsonl")]
    return [
        f"Best of {runs}. The rows of every run were checked.",
        targets.table(figures),
        "`store_sales` from a text file: into a new table, and in DuckDB to a zstd Parquet file.",
        markdown.table(["", "MB", "Inlay, ms", "DuckDB, ms"], [LEFT, RIGHT, RIGHT, RIGHT], files),
    ]


def _load(table: Table, inlay: InlaySettings, folder: Path, runs: int) -> list[str]:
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
    times = (milliseconds(min(each)) for each in (ours, theirs))
    return [folder.name.upper(), megabytes(file.stat().st_size), *times]
