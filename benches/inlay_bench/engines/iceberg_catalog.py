"""Reads the result of an Iceberg engine with DuckDB, so that no engine vouches for itself."""

import sqlite3
from contextlib import closing
from pathlib import Path

from .. import duck, oracle
from ..sql import literal


def fingerprint(
    catalog: Path, where: str = "true", table: str = "%", columns: str = "*"
) -> oracle.Fingerprint:
    """The rows that meet a condition, of the only table in a SQLite catalog or of a named one."""
    with duck.connect("avro", "iceberg") as connection:
        rows = f"(SELECT {columns} FROM {_scan(catalog, table)} WHERE {where})"
        return oracle.fingerprint(connection, rows)


def count(catalog: Path) -> int:
    with duck.connect("avro", "iceberg") as connection:
        return int(duck.one_row(connection, f"SELECT count(*) FROM {_scan(catalog)}")[0])


def _scan(catalog: Path, table: str = "%") -> str:
    query = "SELECT metadata_location FROM iceberg_tables WHERE table_name LIKE ?"
    with closing(sqlite3.connect(catalog)) as database:
        [(metadata,)] = database.execute(query, [table]).fetchall()
    return f"iceberg_scan({literal(metadata)})"
