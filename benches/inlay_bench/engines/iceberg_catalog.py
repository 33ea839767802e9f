"""Reads the result of an Iceberg engine with DuckDB, so that no engine vouches for itself."""

import sqlite3
from contextlib import closing
from pathlib import Path

from .. import duck, oracle
from ..sql import literal


def fingerprint(catalog: Path) -> oracle.Fingerprint:
    """The rows of the only table in a SQLite catalog."""
    with closing(sqlite3.connect(catalog)) as database:
        [(metadata,)] = database.execute("SELECT metadata_location FROM iceberg_tables").fetchall()
    with duck.connect("avro", "iceberg") as connection:
        return oracle.fingerprint(connection, f"iceberg_scan({literal(metadata)})")
