"""The cursor of DB-API 2.0."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING, Self

from ._errors import InterfaceError, ProgrammingError
from ._result import Column, Result, Row

if TYPE_CHECKING:
    from ._connection import Connection, Parameters


class Cursor:
    """Runs statements on its connection, and holds the result of the last.

    Unless the connection has `autocommit`, its first statement begins a transaction.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        """The rows that `fetchmany` gives by default."""
        self.rowcount = -1
        """The rows that the last statement wrote, or -1 if it was no write."""
        self._result: Result | None = None
        self._is_closed = False

    @property
    def description(self) -> list[Column] | None:
        """The columns of the last statement, or `None` if it gives no rows."""
        return None if self._result is None else self._result.description

    def _prepare(self) -> None:
        self._check_open()
        self._result, self.rowcount = None, -1

    def _check_open(self) -> None:
        if self._is_closed:
            raise InterfaceError("the cursor is closed")

    def execute(self, operation: str, parameters: Parameters | None = None) -> Self:
        """Runs SQL, with values for `?`, `$1` or `$name`."""
        self._prepare()
        self._result = self.connection.sql(operation, parameters)
        self.rowcount = -1 if self._result.rows is None else self._result.rows
        return self

    def executemany(self, operation: str, seq_of_parameters: Iterable[Parameters]) -> Self:
        """Runs SQL once for each set of values, all in one transaction.

        Each run writes a file. For more than a few rows, use `Connection.write`.
        """
        self._prepare()
        db, rows = self.connection, 0
        with nullcontext() if db.in_transaction or not db.autocommit else db.transaction():
            for parameters in seq_of_parameters:
                result = db.sql(operation, parameters)
                result._drain()
                rows += result.rows or 0
        self.rowcount = rows
        return self

    def _rows(self) -> Result:
        self._check_open()
        if self._result is None:
            raise ProgrammingError("the cursor has no statement's rows")
        return self._result

    def fetchone(self) -> Row | None:
        """The next row, or `None` after the last."""
        return self._rows().fetchone()

    def fetchmany(self, size: int | None = None) -> list[Row]:
        """Up to so many of the next rows."""
        return self._rows().fetchmany(self.arraysize if size is None else size)

    def fetchall(self) -> list[Row]:
        """The rows that have not been fetched yet."""
        return list(self._rows())

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows())

    def setinputsizes(self, sizes: object) -> None:
        """Inlay needs no sizes."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Inlay needs no sizes."""

    def close(self) -> None:
        """Stops the last query, if its rows are not all read."""
        self._result, self._is_closed = None, True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
