"""DuckLake, which records deletes beside the old file and leaves the merging to every read."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from duckdb import DuckDBPyConnection

from .. import duck, oracle, sql
from ..workload import Change, Table
from .engine import ONE_FILE_BYTES, Apply, Engine


class DuckLake(Engine):
    name = "ducklake"
    title = "DuckLake (merge-on-read)"

    def version(self) -> str:
        return f"DuckLake on duckdb {version('duckdb')}"

    def load(self, table: Table) -> None:
        with self._attach() as connection:
            # Several threads would write the row groups out of order.
            connection.execute("SET threads = 1")
            connection.execute("CALL lake.set_option('parquet_compression', 'zstd')")
            connection.execute(f"CALL lake.set_option('target_file_size', '{ONE_FILE_BYTES}B')")
            connection.execute(
                f"CREATE TABLE lake.bench AS "
                f"SELECT * FROM {sql.literal(table.rows)} ORDER BY {', '.join(table.key)}"
            )

    @contextmanager
    def open(self) -> Iterator[Apply]:
        with self._attach() as connection:
            # DuckLake loads its catalog on first use, which the other peers do before the clock.
            connection.execute("DESCRIBE lake.bench").fetchall()

            def apply(change: Change) -> None:
                connection.execute(sql.statement("lake.bench", change))

            yield apply

    def fingerprint(self) -> oracle.Fingerprint:
        with self._attach() as connection:
            return oracle.fingerprint(connection, "lake.bench")

    @contextmanager
    def _attach(self) -> Iterator[DuckDBPyConnection]:
        catalog = sql.literal(f"ducklake:{self.folder / 'catalog.ducklake'}")
        with duck.connect("ducklake") as connection:
            connection.execute(f"ATTACH {catalog} AS lake")
            yield connection
