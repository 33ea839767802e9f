"""Opens a session for each of dbt's threads, and runs statements in it."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from typing import TYPE_CHECKING, Any, ClassVar, cast
from weakref import WeakKeyDictionary

from dbt.adapters.contracts.connection import AdapterResponse, Connection, ConnectionState
from dbt.adapters.exceptions.connection import FailedToConnectError
from dbt.adapters.sql.connections import SQLConnectionManager
from dbt_common.exceptions import DbtDatabaseError

import inlaydb

from .credentials import InlayCredentials

if TYPE_CHECKING:
    import agate  # type: ignore[import-untyped]


class InlayConnectionManager(SQLConnectionManager):
    """Each statement commits by itself, unless the SQL says `BEGIN`.

    dbt would put a model and its hooks in one transaction. A REST or Glue catalog cannot commit
    that, since it takes a CREATE or a DROP only alone.
    """

    TYPE = "inlay"

    _cancellations: ClassVar[WeakKeyDictionary[inlaydb.Connection, Event]] = WeakKeyDictionary()

    @classmethod
    def open(cls, connection: Connection) -> Connection:
        if connection.state == ConnectionState.OPEN:
            return connection
        cancellation = Event()
        try:
            session = _connect(cast(InlayCredentials, connection.credentials), cancellation)
        except inlaydb.Error as error:
            connection.handle, connection.state = None, ConnectionState.FAIL
            raise FailedToConnectError(str(error)) from error
        cls._cancellations[session] = cancellation
        connection.handle, connection.state = session, ConnectionState.OPEN
        return connection

    def cancel(self, connection: Connection) -> None:
        self._cancellations[connection.handle].set()

    @contextmanager
    def exception_handler(self, sql: str) -> Iterator[None]:
        try:
            yield
        except inlaydb.Error as error:
            # After a failure, a transaction accepts nothing else.
            self._rollback_handle(self.get_thread_connection())
            raise DbtDatabaseError(str(error)) from error

    def execute(
        self, sql: str, auto_begin: bool = False, fetch: bool = False, limit: int | None = None
    ) -> tuple[AdapterResponse, "agate.Table"]:
        """Runs SQL. A query runs as its rows are read, so they are read even without `fetch`."""
        from dbt_common.clients.agate_helper import empty_table

        _, cursor = self.add_query(self._add_query_comment(sql), auto_begin)
        with self.exception_handler(sql), cursor:
            if fetch:
                return self.get_response(cursor), self.get_result_from_cursor(cursor, limit)
            if cursor.description is not None:
                deque(cursor, maxlen=0)
            return self.get_response(cursor), empty_table()  # type: ignore[no-untyped-call]

    @classmethod
    def get_response(cls, cursor: inlaydb.Cursor) -> AdapterResponse:
        if cursor.rowcount < 0:
            return AdapterResponse("OK", code="OK")
        return AdapterResponse(f"OK {cursor.rowcount}", code="OK", rows_affected=cursor.rowcount)

    @classmethod
    def data_type_code_to_name(cls, type_code: Any) -> str:
        return str(type_code)

    def begin(self) -> None:
        pass

    def commit(self) -> None:
        """Commits a transaction that a hook began, which closing would silently roll back."""
        with self.exception_handler("COMMIT"):
            self.get_thread_connection().handle.commit()


def _connect(profile: InlayCredentials, cancellation: Event) -> inlaydb.Connection:
    # Inlay reports progress while a statement runs, and stops the statement if that raises.
    def stop_if_cancelled(done: int, total: int) -> None:
        if cancellation.is_set():
            raise inlaydb.OperationalError("dbt cancelled the statement")

    session = inlaydb.connect(
        profile.warehouse,
        named=profile.named,
        catalog=profile.catalog,
        catalog_name=profile.catalog_name,
        properties=profile.properties,
        read_only=profile.read_only,
        must_exist=profile.must_exist,
        threads=profile.engine_threads,
        memory_limit=profile.memory_limit,
        workers=profile.workers or (),
        progress=stop_if_cancelled,
    )
    if profile.named and profile.catalog_name is None:
        _check_catalog_name(session, profile)
    return session


def _check_catalog_name(session: inlaydb.Connection, profile: InlayCredentials) -> None:
    """A named warehouse can bring a name of its own, but dbt needs it before it connects."""
    rows = session.sql("select distinct catalog_name from information_schema.schemata")
    names = [name for (name,) in rows]
    if profile.database in names:
        # Later connections need not ask again.
        profile.catalog_name = profile.database
    elif names:
        session.close()
        raise inlaydb.ProgrammingError(
            f"the catalog is called {names[0]}, so add `catalog_name: {names[0]}` to the profile"
        )
