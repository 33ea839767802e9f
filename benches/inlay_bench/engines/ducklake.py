"""DuckLake, which records deletes beside the old file and leaves the merging to every read."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from duckdb import DuckDBPyConnection

from .. import duck, oracle, sql
from ..timing import Run, timed
from ..workload import Change, Table
from .engine import ONE_FILE_BYTES, Apply, SqlEngine


class DuckLake(SqlEngine):
    name = "ducklake"
    title = "DuckLake (merge-on-read)"
    is_peer = True
    table_name = "lake.bench"

    def version(self) -> str:
        return f"DuckLake on duckdb {version('duckdb')}"

    def load(self, table: Table) -> None:
        with self._attach() as connection:
            # Several threads would write the row groups out of order.
            connection.execute("SET threads = 1")
            connection.execute("CALL lake.set_option('parquet_compression', 'zstd')")
            connection.execute(f"CALL lake.set_option('target_file_size', '{ONE_FILE_BYTES}B')")
            connection.execute(
                f"CREATE TABLE {self.table_name} AS "
                f"SELECT * FROM {sql.literal(table.rows)} ORDER BY {', '.join(table.key)}"
            )

    @contextmanager
    def open(self) -> Iterator[Apply]:
        with self._open_table() as connection:

            def apply(change: Change) -> Run:
                return timed(lambda: connection.execute(sql.statement(self.table_name, change)))

            yield apply

    def query(self, text: str) -> tuple[Run, tuple[Any, ...]]:
        with self._open_table() as connection:
            row: list[Any] = []
            return timed(lambda: row.extend(duck.one_row(connection, text))), tuple(row)

    def execute(self, *statements: str) -> list[Run]:
        """Times each statement, with the table open throughout."""
        with self._open_table() as connection:
            return [timed(partial(connection.execute, statement)) for statement in statements]

    def fingerprint(self) -> oracle.Fingerprint:
        with self._attach() as connection:
            return oracle.fingerprint(connection, self.table_name)

    @contextmanager
    def _open_table(self) -> Iterator[DuckDBPyConnection]:
        with self._attach() as connection:
            # DuckLake loads its catalog on first use, which the other peers do before the clock.
            connection.execute(f"DESCRIBE {self.table_name}").fetchall()
            yield connection

    @contextmanager
    def _attach(self) -> Iterator[DuckDBPyConnection]:
        catalog = sql.literal(f"ducklake:{self.folder / 'catalog.ducklake'}")
        with duck.connect("ducklake") as connection:
            connection.execute(f"ATTACH {catalog} AS lake")
            yield connection
