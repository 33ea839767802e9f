"""The same work at two sizes, where one has ten times the files, columns, keys or tables."""

import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

from . import duck, markdown, oracle, sql
from .engines import iceberg_catalog
from .markdown import LEFT, RIGHT, milliseconds
from .measure import progress
from .scale import Setup
from .shell import Shell
from .targets import AtMost, Figure

NAME = "growth"

TIMES = 10
LINEAR, LEVEL = AtMost(12), AtMost(1.2)
UPDATES = 20
"""Beside the unused tables. A single one is too short for the clock."""

Timer = Callable[[int], float]
"""Makes and checks the change with this number, and returns its seconds."""


@dataclass(frozen=True)
class Growth:
    title: str
    small: int
    """The smaller size, at scale 1."""
    prepare: Callable[[Setup, Shell, int], Timer]
    target: AtMost


def _merging(shell: Shell, files: int, file_rows: int, columns: int, picked: str) -> Timer:
    """A MERGE that changes every column in the rows whose `id` meets `picked`."""

    def rows(version: str) -> str:
        values = ", ".join(f"id * 7 % 1009 + {n} + {version} AS c{n}" for n in range(columns))
        return f"SELECT id, {values} FROM range({files * file_rows}) AS numbers(id)"

    # The partitions only make the files. No statement names their column, so none prunes by it.
    def with_part(query: str) -> str:
        return f"SELECT *, id - id % {file_rows} AS part FROM ({query}) AS generated"

    properties = sql.table_properties(shell.inlay.table_properties)
    shell.execute(
        f"CREATE TABLE t PARTITIONED BY (part) {properties} AS {with_part(rows('0'))} ORDER BY id"
    )
    oracle.check(shell.count("t.files"), files, "the number of files")
    source = shell.warehouse / "source.parquet"

    def merge(number: int) -> float:
        after = with_part(rows(f"CASE WHEN {picked} THEN {number} ELSE 0 END"))
        with duck.connect() as connection:
            duck.export(connection, f"{after} WHERE {picked}", source)
            expected = oracle.fingerprint(connection, f"({after})")
        os.sync()
        run = shell.execute(sql.upsert("t", f"{sql.literal(source)} AS s", ["id"])).run
        progress(run.account or "")
        found = iceberg_catalog.fingerprint(shell.warehouse / "catalog.db")
        oracle.check(found, expected, f"wrong rows in {shell.warehouse}")
        return run.seconds

    return merge


def _files(_: Setup, shell: Shell, files: int) -> Timer:
    return _merging(shell, files, file_rows=1000, columns=4, picked="id % 20 = 0")


def _columns(_: Setup, shell: Shell, columns: int) -> Timer:
    return _merging(shell, files=1, file_rows=2000, columns=columns, picked="id % 20 = 0")


def _keys(setup: Setup, shell: Shell, keys: int) -> Timer:
    """The two files are far apart, so that the range of the keys rules out few others."""
    rows = setup.scaled(100_000)
    step = 2 * rows // keys
    picked = f"id - id % {rows} IN ({5 * rows}, {95 * rows}) AND id % {step} = 0"
    return _merging(shell, files=100, file_rows=rows, columns=2, picked=picked)


def _tables(_: Setup, shell: Shell, tables: int) -> Timer:
    shell.execute("CREATE TABLE t AS SELECT 0 AS n", "CREATE TABLE unused (n BIGINT)")
    # Creating each would take minutes. These are more names for the one table.
    with closing(sqlite3.connect(shell.warehouse / "catalog.db")) as catalog, catalog:
        [(name, schema, _table, *rest)] = catalog.execute(
            "SELECT * FROM iceberg_tables WHERE table_name = 'unused'"
        )
        entries = ((name, schema, f"unused_{n}", *rest) for n in range(1, tables))
        catalog.executemany("INSERT INTO iceberg_tables VALUES (?, ?, ?, ?, ?, ?)", entries)

    def update(number: int) -> float:
        os.sync()
        outcome = shell.execute(*["UPDATE t SET n = n + 1"] * UPDATES, "SELECT n FROM t")
        oracle.check(outcome.rows, [{"n": number * UPDATES}], "the updated row")
        return sum(run.seconds for run in outcome.statements)

    return update


WORKLOADS = {
    "files": Growth("Files, with a MERGE of 5% of each", 100, _files, LINEAR),
    "columns": Growth("Columns, with a MERGE of them all", 100, _columns, LINEAR),
    "keys": Growth("Keys of a MERGE, in 2 of 100 files", 500, _keys, LINEAR),
    "tables": Growth(f"Unused tables, beside {UPDATES} UPDATEs", 2000, _tables, LEVEL),
}


def run(setup: Setup, workloads: Sequence[str]) -> list[str]:
    rows = []
    for name in workloads:
        growth = WORKLOADS[name]
        progress(growth.title)
        sizes = [setup.scaled(growth.small) * times for times in (1, TIMES)]
        timers = [growth.prepare(setup, setup.shell(f"{name}-{size}"), size) for size in sizes]
        rounds = [[timer(number + 1) for timer in timers] for number in range(setup.runs)]
        small, large = map(min, zip(*rounds, strict=True))
        ratio = Figure("", large / small, growth.target)
        title = f"{growth.title}: {sizes[0]:,} and {sizes[1]:,}"
        rows.append([title, milliseconds(small), milliseconds(large), *ratio.cells()])
    header = ["", "Smaller", "Larger", "Ratio", "Target", "Result"]
    return [
        f"Ten times the size, at scale {setup.scale:g}. Best of {setup.runs}, in ms. The rows of "
        "every run were checked.",
        markdown.table(header, [LEFT, *[RIGHT] * 4, LEFT], rows),
    ]
