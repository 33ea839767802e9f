"""SQL on Apache Iceberg tables, whose changes rewrite only the Parquet pages that changed.

    import inlaydb

    with inlaydb.connect("warehouse") as db:
        db.write("orders", frame)
        db.upsert("orders", changes, on=["order_id"])
        print(db.sql("FROM orders WHERE day = $1", [day]).to_polars())

A frame is anything with the Arrow C stream interface, such as those of pandas, Polars, PyArrow and
DuckDB. The module is also a driver for DB-API 2.0.
"""

from . import _allocator  # noqa: F401 - it must be the one that loads the native module
from ._connection import Connection, connect
from ._cursor import Cursor
from ._dbapi import (
    BINARY,
    DATETIME,
    NUMBER,
    ROWID,
    STRING,
    Binary,
    Date,
    DateFromTicks,
    Time,
    TimeFromTicks,
    Timestamp,
    TimestampFromTicks,
    apilevel,
    paramstyle,
    threadsafety,
)
from ._errors import (
    ConflictError,
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
    UnknownOutcomeError,
    Warning,
)
from ._native import VERSION
from ._result import Column, Result

__version__ = VERSION

__all__ = [
    "BINARY",
    "DATETIME",
    "NUMBER",
    "ROWID",
    "STRING",
    "Binary",
    "Column",
    "ConflictError",
    "Connection",
    "Cursor",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NotSupportedError",
    "OperationalError",
    "ProgrammingError",
    "Result",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "UnknownOutcomeError",
    "Warning",
    "apilevel",
    "connect",
    "paramstyle",
    "threadsafety",
]
