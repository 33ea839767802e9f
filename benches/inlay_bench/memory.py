"""The peak resident size of statements whose rows are far larger than the memory limit."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from . import duck, markdown, oracle, sql
from .engines import iceberg_catalog
from .errors import StatementError
from .markdown import LEFT, RIGHT, milliseconds
from .measure import progress
from .shell import InlaySettings, Outcome, Shell
from .suites import store_sales
from .targets import AtMost, Figure
from .workload import Table

NAME = "memory"

LIMIT, THREADS = "128MB", 4
TARGET = AtMost(320)
PARTITIONS = 500
WIDE_ROWS = 20_000
DOCUMENT = "repeat(md5(CAST(id AS STRING)), 1000)"


@dataclass(frozen=True)
class Case:
    """A statement on the table `t`."""

    title: str
    statement: str
    expected: str
    """DuckDB's query for the rows that `t` has afterwards."""
    preparation: str | None = None
    """It runs without the limit."""
    check: Callable[[Shell, Outcome], None] | None = None
    """For what the rows of `t` do not show."""


def _sort(table: Table, _: int) -> Case:
    rows = f"FROM {sql.literal(table.rows)}"
    key = "coalesce(ss_customer_sk, 0)"

    def check(shell: Shell, _: Outcome) -> None:
        files = ", ".join(map(sql.literal, shell.live_files("t")))
        query = (
            f"SELECT 1 FROM read_parquet([{files}], filename = true, file_row_number = true) "
            f"QUALIFY {key} < lag({key}) OVER (PARTITION BY filename ORDER BY file_row_number)"
        )
        with duck.connect() as connection:
            found = duck.one_row(connection, f"SELECT count(*) FROM ({query})")
        oracle.check(found, (0,), "rows out of order")

    return Case("Sort `store_sales`", f"CREATE TABLE t AS {rows} ORDER BY {key}", rows, check=check)


def _partitions(table: Table, _: int) -> Case:
    rows = f"SELECT *, ss_ticket_number % {PARTITIONS} AS part FROM {sql.literal(table.rows)}"
    statement = f"CREATE TABLE t PARTITIONED BY (part) AS {rows}"
    return Case(f"Write it into {PARTITIONS} partitions", statement, rows)


def _update_all(table: Table, _: int) -> Case:
    change = store_sales.every_value(table)
    return Case(
        "UPDATE every value of it",
        sql.statement("t", change),
        f"FROM {oracle.relation_after(table, change)}",
        f"CREATE TABLE t AS FROM {sql.literal(table.rows)}",
    )


def _documents(rows: int, value: str = DOCUMENT) -> str:
    return f"SELECT id, {value} AS doc FROM range({rows}) AS numbers(id)"


def _write_wide(_: Table, rows: int) -> Case:
    query = _documents(rows)
    return Case(f"Write {rows:,} rows of 32 kB", f"CREATE TABLE t AS {query}", query)


def _read_wide(_: Table, rows: int) -> Case:
    def check(_: Shell, outcome: Outcome) -> None:
        oracle.check(outcome.rows, [{"n": rows * 32_000}], "the length of the wide rows")

    query, statement = _documents(rows), "SELECT sum(length(doc)) AS n FROM t"
    return Case("Read such rows", statement, query, f"CREATE TABLE t AS {query}", check)


def _widen(_: Table, rows: int) -> Case:
    narrow = _documents(rows, "'a'")
    return Case(
        "UPDATE every row to that width",
        f"UPDATE t SET doc = {DOCUMENT}",
        _documents(rows),
        f"CREATE TABLE t AS {narrow}",
    )


WORKLOADS: dict[str, Callable[[Table, int], Case]] = {
    "sort": _sort,
    "partitions": _partitions,
    "update-all": _update_all,
    "write-wide": _write_wide,
    "read-wide": _read_wide,
    "widen": _widen,
}


def run(
    table: Table, inlay: InlaySettings, tables: Path, scale: float, workloads: Sequence[str]
) -> list[str]:
    rows, failures = [], []
    for name in workloads:
        case = WORKLOADS[name](table, max(1, round(WIDE_ROWS * scale)))
        shell = Shell(replace(inlay, flags=["--threads", str(THREADS)]), tables / name)
        progress(case.title)
        if case.preparation:
            shell.execute(case.preparation)
        try:
            outcome = shell.execute(case.statement, memory_limit=LIMIT)
        except StatementError as error:
            rows.append([case.title, "", "failed", f"{TARGET} MB", "**missed**"])
            failures.append(f"{case.title}:\n\n```\n{error}\n```")
        else:
            _check(case, shell, outcome)
            peak = Figure("", outcome.peak_bytes / 1e6, TARGET, " MB")
            rows.append([case.title, milliseconds(outcome.run.seconds), *peak.cells()])
        shutil.rmtree(shell.warehouse)
    header = ["", "Time, ms", "Peak resident size", "Target", "Result"]
    return [
        f"Statements under `--memory-limit {LIMIT} --threads {THREADS}` at scale {scale:g}, each "
        "run once. The rows of every run that ended were checked.",
        markdown.table(header, [LEFT, RIGHT, RIGHT, RIGHT, LEFT], rows),
        *failures,
    ]


def _check(case: Case, shell: Shell, outcome: Outcome) -> None:
    with duck.connect() as connection:
        expected = oracle.fingerprint(connection, f"({case.expected})")
    found = iceberg_catalog.fingerprint(shell.warehouse / "catalog.db")
    oracle.check(found, expected, f"{case.title}: wrong rows")
    if case.check:
        case.check(shell, outcome)
