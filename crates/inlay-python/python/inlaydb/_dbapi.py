"""The constants and constructors that DB-API 2.0 asks of a module."""

import datetime

apilevel = "2.0"
threadsafety = 2
"""Threads may share a connection, but not a cursor."""
paramstyle = "qmark"
"""`$1` and `$name` work too."""


class _Types:
    """Equal to the type of a column in a `description`, if that is one of these."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def __eq__(self, other: object) -> bool:
        return other.split("(")[0] in self._names if isinstance(other, str) else other is self

    def __hash__(self) -> int:
        return hash(self._names)


STRING = _Types("STRING", "UUID")
BINARY = _Types("BINARY")
NUMBER = _Types("TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL")
DATETIME = _Types("DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ")
ROWID = _Types()

Date = datetime.date
Time = datetime.time
Timestamp = datetime.datetime
Binary = bytes
DateFromTicks = datetime.date.fromtimestamp
TimestampFromTicks = datetime.datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:
    return datetime.datetime.fromtimestamp(ticks).time()
