"""Reads the result of an Iceberg engine with DuckDB, so that no engine vouches for itself."""

import sqlite3
from contextlib import closing
from pathlib import Path

from .. import duck, oracle
from ..sql import literal


def fingerprint(catalog: Path, where: str = "true") -> oracle.Fingerprint:
    """The rows of the only table in a SQLite catalog that meet a condition."""
    with duck.connect("avro", "iceberg") as connection:
        return oracle.fingerprint(connection, f"(FROM {_scan(catalog)} WHERE {where})")


def count(catalog: Path) -> int:
    with duck.connect("avro", "iceberg") as connection:
        return int(duck.one_row(connection, f"SELECT count(*) FROM {_scan(catalog)}")[0])


def _scan(catalog: Path) -> str:
    with closing(sqlite3.connect(catalog)) as database:
        [(metadata,)] = database.execute("SELECT metadata_location FROM iceberg_tables").fetchall()
    return f"iceberg_scan({literal(metadata)})"
