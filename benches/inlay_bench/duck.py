"""DuckDB, which generates the data and checks the results."""

from pathlib import Path
from typing import Any

import duckdb
import duckdb_extensions

from .errors import BenchmarkError
from .sql import literal


def connect(*extensions: str) -> duckdb.DuckDBPyConnection:
    """Opens an empty database. Extensions come from the pinned packages, never the network."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    for extension in extensions:
        duckdb_extensions.import_extension(extension, con=connection)
        connection.load_extension(extension)
    return connection


def one_row(connection: duckdb.DuckDBPyConnection, query: str) -> tuple[Any, ...]:
    row = connection.execute(query).fetchone()
    if row is None:
        raise BenchmarkError(f"no row from: {query}")
    return row


def columns(connection: duckdb.DuckDBPyConnection, path: Path) -> dict[str, str]:
    """The names and types of a Parquet file's columns."""
    described = connection.execute(f"DESCRIBE FROM {literal(path)}").fetchall()
    return {name: sql_type for name, sql_type, *_ in described}


def export(connection: duckdb.DuckDBPyConnection, query: str, path: Path) -> None:
    """Writes a Parquet file whole or not at all, since a file that exists counts as cached."""
    partial = path.with_suffix(".partial")
    connection.execute(f"COPY ({query}) TO {literal(partial)} (FORMAT parquet, COMPRESSION zstd)")
    partial.replace(path)
