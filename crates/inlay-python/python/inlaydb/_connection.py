"""A session on a warehouse."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Literal, Self

from . import _native, _statements
from ._cursor import Cursor
from ._errors import InterfaceError, ProgrammingError
from ._frames import Frame, imported
from ._notices import Progress, noticing, watcher
from ._result import Result
from ._statements import FRAME, Name, Partition
from ._turns import Turns

Parameters = Sequence[object] | Mapping[str, object]


def connect(
    warehouse: str | os.PathLike[str] | None = None,
    *,
    named: str | None = None,
    catalog: str | None = None,
    catalog_name: str | None = None,
    properties: Mapping[str, object] | None = None,
    read_only: bool = False,
    must_exist: bool = False,
    threads: int | None = None,
    memory_limit: str | None = None,
    workers: str | Sequence[str] = (),
    progress: Progress | bool | None = None,
    autocommit: bool = True,
) -> Connection:
    """Opens a warehouse. Without one, the tables go to a folder that is removed at the end.

    Args:
        warehouse: The folder, or the URL such as `s3://lake/warehouse`, that new tables go to.
        named: A warehouse of `~/.config/inlay/config.toml`, or a catalog of `.pyiceberg.yaml`.
        catalog: A `sqlite:`, `postgres://`, `glue:` or Iceberg REST `https://` URI.
        catalog_name: The catalog's name, in SQL and in its database.
        properties: Settings of the store and the catalog, such as `s3.endpoint`.
        read_only: Refuse every change of the warehouse.
        must_exist: Fail if the warehouse is missing, instead of creating it.
        threads: How many cores a statement shares its work among. By default it takes all.
        memory_limit: The memory for the rows of a statement, such as `"2GB"`. The rest spills.
        workers: The addresses of workers that take on large statements.
        progress: Whether long work shows a bar, as it does by default at a terminal and in a
            notebook. A function is called with the bytes that are done and all that are known.
        autocommit: If false, any statement begins a transaction, which `commit` ends.
    """
    keywords = {
        "warehouse": None if warehouse is None else os.path.expanduser(warehouse),  # noqa: PTH111
        "named": named,
        "catalog": catalog,
        "catalog_name": catalog_name,
        "properties": {key: _statements.text_of(own) for key, own in (properties or {}).items()},
        "read_only": read_only,
        "must_exist": must_exist,
        "threads": threads,
        "memory_limit": memory_limit,
        "workers": workers.split(",") if isinstance(workers, str) else list(workers),
    }
    with noticing():
        return Connection(_native.Session(keywords), progress, autocommit)


class Connection:
    """A session, with its own transaction, temporary tables and settings. `connect` makes one.

    Outside a transaction, each statement commits by itself. Threads may share a connection. A
    forked process must open its own.
    """

    def __init__(
        self, session: _native.Session, progress: Progress | bool | None, autocommit: bool
    ) -> None:
        self.autocommit = autocommit
        """If false, any statement begins a transaction."""
        self._session = session
        self._progress = progress
        self._turns = Turns()
        self._beginning = threading.RLock()
        self._close = weakref.finalize(self, session.close)

    def sql(
        self,
        sql: str,
        parameters: Parameters | None = None,
        *,
        tables: Mapping[str, Frame] | None = None,
    ) -> Result:
        """Runs a statement, or each one of a script, and returns the result of the last.

        Args:
            sql: The text. Ctrl-C cancels it, unless its commit has begun.
            parameters: A list of values for `$1` or `?`, or a dict of values for `$name`.
            tables: Frames that it can read under these names.
        """
        frames = {name: imported(frame) for name, frame in (tables or {}).items()}
        values, statements = _by_name(parameters), _native.split_statements(sql)
        if not statements:
            raise ProgrammingError("there is no statement in the text")
        if values and not isinstance(parameters, Mapping):
            _check_list(len(values), statements)
        for statement in statements[:-1]:
            self._run(statement, values, frames)._drain()
        return self._run(statements[-1], values, frames)

    def _run(self, sql: str, values: dict[str, object], frames: dict[str, _native.Frame]) -> Result:
        if not self.autocommit:
            self._begin_unless_open()
        return self._run_now(sql, values, frames)

    def _run_now(
        self, sql: str, values: dict[str, object], frames: dict[str, _native.Frame]
    ) -> Result:
        # In a forked child, the lock of the turns may be held for good.
        self._session.check_open()
        progress = watcher(self._progress)
        with self._turns.shared(), noticing(progress):
            return Result(self._session.run(sql, values, frames, progress), self, progress)

    def write(
        self,
        table: Name,
        frame: Frame,
        mode: Literal["append", "overwrite", "replace"] = "append",
        *,
        partitioned_by: Iterable[Partition] = (),
        properties: Mapping[str, object] | None = None,
        schema_evolution: bool = False,
    ) -> Result:
        """Writes a frame to a table in one commit, and creates the table if it is missing.

        Args:
            table: Its name, as `"orders"`, `"sales.orders"` or `("sales", "orders.2026")`.
            frame: The rows. Their columns are matched to the table's by name.
            mode: `"append"` adds the rows. `"overwrite"` puts them in place of all others.
                `"replace"` also gives the table the frame's columns. All keep its history.
            partitioned_by: For a new or replaced table, such as
                `["country", ("day", "ts"), ("bucket", 16, "id")]`.
            properties: For a new or replaced table.
            schema_evolution: Add the columns that only the frame has, instead of failing.
        """
        if mode not in ("append", "overwrite", "replace"):
            raise ProgrammingError(f"mode must be 'append', 'overwrite' or 'replace', not {mode!r}")
        rows = imported(frame)
        created = self._create(table, rows, mode == "replace", partitioned_by, properties or {})
        if created.rows is not None:
            return created
        insert = _statements.insert(table, evolves=schema_evolution, replaces=mode == "overwrite")
        return self._run(insert, {}, {FRAME: rows})

    def _create(
        self,
        table: Name,
        rows: _native.Frame,
        replaces: bool,
        partitioned_by: Iterable[Partition],
        properties: Mapping[str, object],
    ) -> Result:
        """A plain CREATE would pass over a temporary table of that name."""
        self._session.check_open()
        with self._turns.shared():
            is_temporary = self._session.is_temporary(_statements.table_name(table))
        kind = "TEMPORARY TABLE" if is_temporary else "TABLE"
        verb = f"CREATE OR REPLACE {kind}" if replaces else f"CREATE {kind} IF NOT EXISTS"
        create = _statements.create(verb, table, partitioned_by, properties)
        return self._run(create, {}, {FRAME: rows})

    def upsert(
        self,
        table: Name,
        frame: Frame,
        on: str | Sequence[str] = (),
        *,
        schema_evolution: bool = False,
    ) -> Result:
        """Updates the rows that have the keys of a frame's rows, and inserts the others.

        Columns that the frame lacks keep their values. Two rows of the frame with one key are an
        error, and a NULL in a key matches nothing.

        Args:
            table: Its name, as for `write`. If it is missing and `on` is given, it is first
                created empty.
            frame: The rows. Their columns are matched to the table's by name.
            on: The columns of the key. By default it is the table's primary key.
            schema_evolution: Add the columns that only the frame has, instead of failing.
        """
        rows, key = imported(frame), [on] if isinstance(on, str) else list(on)
        upsert = _statements.upsert(table, rows.columns, key, evolves=schema_evolution)
        if key:
            self._create(table, rows.emptied(), False, (), {})
        return self._run(upsert, {}, {FRAME: rows})

    @contextmanager
    def transaction(self) -> Iterator[Self]:
        """Commits all statements of a `with` block at once, or none if it raises.

        Other threads that use this connection wait for its end.
        """
        self._session.check_open()
        with self._turns.alone():
            self.begin()
            try:
                yield self
            except BaseException:
                with suppress(InterfaceError):
                    self.rollback()
                raise
            self.commit()

    @property
    def in_transaction(self) -> bool:
        """Whether a transaction has begun, and not ended."""
        self._session.check_open()
        with self._turns.shared():
            return self._session.in_transaction()

    def begin(self) -> None:
        """Begins a transaction, which all threads on this connection share."""
        if not self._begin_unless_open():
            raise ProgrammingError("a transaction is already open")

    def _begin_unless_open(self) -> bool:
        """A second BEGIN, from another thread, would fail the transaction of both."""
        self._session.check_open()
        with self._turns.shared(), self._beginning:
            if self.in_transaction:
                return False
            self._run_now("BEGIN", {}, {})
            return True

    def commit(self) -> None:
        """Commits the transaction, if there is one."""
        if self.in_transaction:
            self.sql("COMMIT")

    def rollback(self) -> None:
        """Undoes the transaction, if there is one."""
        if self.in_transaction:
            self.sql("ROLLBACK")

    def cursor(self) -> Cursor:
        """A cursor of DB-API 2.0, in this connection's session."""
        self._session.check_open()
        return Cursor(self)

    def close(self) -> None:
        """Ends the session, and rolls back any transaction."""
        with noticing():
            self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        """Closes the connection. A transaction that the block left open is an error."""
        is_unfinished = error_type is None and self._close.alive and self.in_transaction
        self.close()
        if is_unfinished:
            raise ProgrammingError(
                "the block ended inside a transaction, which was rolled back; call commit()"
            )


def _check_list(given: int, statements: list[str]) -> None:
    if len(statements) > 1:
        raise ProgrammingError("a script of several statements takes a dict of parameters")
    taken = _native.count_parameters(statements[0])
    if given > taken:
        raise ProgrammingError(
            f"too many parameters: the statement takes {taken}, and the list has {given}"
        )


def _by_name(parameters: Parameters | None) -> dict[str, object]:
    if isinstance(parameters, str | bytes):
        raise TypeError("the parameters must be a list or a dict of values")
    if parameters is None or isinstance(parameters, Mapping):
        return dict(parameters or {})
    return {str(number): value for number, value in enumerate(parameters, 1)}
