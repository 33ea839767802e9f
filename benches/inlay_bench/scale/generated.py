"""A table whose rows follow from their numbers, so that DuckDB can work out what it must hold."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import duck, oracle, sql
from ..engines import iceberg_catalog
from ..errors import BenchmarkError
from ..measure import progress
from ..shell import Shell
from ..timing import Run

PROGRESS_STEPS = 10


@dataclass(frozen=True)
class Column:
    sql_type: str
    formula: str
    """The value in the row numbered `id`, in SQL that Inlay and DuckDB share."""


def selection(columns: Mapping[str, Column]) -> str:
    """A select list that computes a row from `id`."""
    values = (f"CAST({c.formula} AS {c.sql_type}) AS {name}" for name, c in columns.items())
    return ", ".join(["id", *values])


class Generated:
    """The only table of a warehouse. Its first column, `id`, counts from zero."""

    def __init__(self, shell: Shell, name: str, columns: Mapping[str, Column]) -> None:
        self.shell = shell
        self.name = name
        self.columns = columns
        self.rows = 0
        self._assigned: dict[str, dict[int, str]] = {column: {} for column in columns}

    def create(self, commits: int, rows_each: int, partitioning: str = "") -> None:
        """Tables with the same `rows_each` have files of the same size."""
        columns = ", ".join(f"{name} {column.sql_type}" for name, column in self.columns.items())
        properties = sql.table_properties(self.shell.inlay.table_properties)
        self.shell.execute(
            f"CREATE TABLE {self.name} (id BIGINT, {columns}) {partitioning} {properties}"
        )
        inserts = [self._next_insert(rows_each) for _ in range(commits)]
        step = max(1, commits // PROGRESS_STEPS)
        for start in range(0, commits, step):
            progress(f"Generating {self.name}: {start * rows_each:,} of {self.rows:,} rows")
            self.shell.execute(*inserts[start : start + step])

    def insert_one(self) -> Run:
        return self._time_one_row(self._next_insert(1))

    def update_one(self, row: int, column: str, value: str, where: str | None = None) -> Run:
        """Assigns an SQL literal in the row numbered `row`, which `where` must single out."""
        self._assigned[column][row] = value
        where = where or f"id = {row}"
        return self._time_one_row(f"UPDATE {self.name} SET {column} = {value} WHERE {where}")

    def check(self, ids: range | None = None) -> None:
        """Compares every value of the rows in `ids`, or of all rows, with its formula."""
        columns = dict(self.columns)
        for name, assigned in self._assigned.items():
            if assigned:
                cases = " ".join(f"WHEN {row} THEN {value}" for row, value in assigned.items())
                formula = f"CASE id {cases} ELSE {columns[name].formula} END"
                columns[name] = Column(columns[name].sql_type, formula)
        where = "true" if ids is None else f"id >= {ids.start} AND id < {ids.stop}"
        ids = range(self.rows) if ids is None else ids
        # DuckDB gives each range one thread.
        cores = os.cpu_count() or 1
        ranges = (f"range({ids.start + n}, {ids.stop}, {cores}) numbers(id)" for n in range(cores))
        self.check_against([f"SELECT {selection(columns)} FROM {each}" for each in ranges], where)

    def check_against(self, queries: Sequence[str], where: str = "true") -> None:
        """The rows that meet `where` must be those of DuckDB's queries together."""
        progress(f"Checking the rows of {self.name}")
        with duck.connect() as connection:
            expected = oracle.fingerprint(connection, f"({' UNION ALL '.join(queries)})")
        actual = iceberg_catalog.fingerprint(self.catalog, where)
        oracle.check(actual, expected, f"{self.name} has wrong rows")

    @property
    def catalog(self) -> Path:
        return self.shell.warehouse / "catalog.db"

    def _next_insert(self, rows: int) -> str:
        first, self.rows = self.rows, self.rows + rows
        numbers = f"SELECT value AS id FROM generate_series({first}, {self.rows - 1})"
        return (
            f"INSERT INTO {self.name} "
            f"SELECT {selection(self.columns)} FROM ({numbers}) AS numbers ORDER BY id"
        )

    def _time_one_row(self, statement: str) -> Run:
        # Otherwise its fsync pays for what was written before.
        os.sync()
        run = self.shell.execute(statement).run
        progress(f"{self.name}: {run.account}")
        if (run.account or "").split()[1:2] != ["1"]:
            raise BenchmarkError(f"{statement} did not change one row: {run.account}")
        return run
