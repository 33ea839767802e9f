"""What a statement gives."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._errors import ProgrammingError
from ._notices import Progress, noticing

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Row = tuple[Any, ...]

SHOWN_ROWS = 20


class Column(NamedTuple):
    """A column of a result, as DB-API describes it. `type_code` is its type in SQL."""

    name: str
    type_code: str
    display_size: None
    internal_size: None
    precision: int | None
    scale: int | None
    null_ok: bool


class Result:
    """The rows of a query, or the counts of a write.

    A query is computed as its rows are read, and all of them are of one moment. Iterating streams
    them, and so does passing the result to another library. `fetchall` and the `to_` methods keep
    all rows in memory, so you can call several of them.
    """

    statement: str | None
    """The kind of statement, such as `UPDATE`. It is `None` for one that gives rows."""
    table: str | None = None
    """The table that a write went to."""
    rows: int | None = None
    """The rows that a write inserted, updated or deleted. The other counts are as in the shell."""
    files: int = 0
    pages_rewritten: int = 0
    pages_copied: int = 0
    files_deferred: int = 0
    rows_hidden: int = 0
    files_folded: int = 0
    events_skipped: int = 0
    bad_rows: int = 0
    files_loaded: int | None = None
    files_skipped: int | None = None
    snapshot_id: int | None
    """The first snapshot that it committed. In a transaction, only the COMMIT has one."""

    def __init__(self, outcome: _native.Outcome, owner: object, progress: Progress | None) -> None:
        vars(self).update(outcome.counts or {})
        self.statement = outcome.verb
        self.snapshot_id = next((id for _, id in outcome.commits if id is not None), None)
        self._summary = outcome.summary or outcome.verb or ""
        self._batches = outcome.rows
        # A temporary warehouse lasts as long as its connection.
        self._owner = owner
        self._progress = progress
        self._fetching = threading.Lock()
        self._next_batch = 0
        self._waiting: deque[Row] = deque()

    @property
    def description(self) -> list[Column] | None:
        """The columns, or `None` if the statement gives no rows."""
        if self._batches is None:
            return None
        return [
            Column(name, of, None, None, precision, scale, null_ok)
            for name, of, precision, scale, null_ok in self._batches.columns
        ]

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return [column.name for column in self.description or []]

    def _rows(self) -> _native.Rows:
        if self._batches is None:
            raise ProgrammingError(f"{self.statement} gives no rows")
        return self._batches

    def __iter__(self) -> Iterator[Row]:
        """The rows that have not been fetched yet."""
        while True:
            with self._fetching:
                if not self._waiting:
                    with noticing(self._progress):
                        batch = self._rows().tuples(self._next_batch)
                    if batch is None:
                        return
                    self._next_batch += 1
                    self._waiting.extend(batch)
                row = self._waiting.popleft()
            yield row

    def fetchone(self) -> Row | None:
        """The next row, or `None` after the last."""
        return next(iter(self), None)

    def fetchmany(self, size: int = 1) -> list[Row]:
        """Up to so many of the next rows."""
        return list(islice(self, size))

    def fetchall(self) -> list[Row]:
        """The rows that have not been fetched yet."""
        self._load(self._next_batch)
        return list(self)

    def _load(self, first_batch: int = 0) -> None:
        with noticing(self._progress):
            self._rows().load(first_batch)

    def _drain(self) -> None:
        """Runs a query to its end, for the sake of any error."""
        if self._batches is not None:
            with noticing(self._progress):
                self._batches.drain()

    def __arrow_c_schema__(self) -> object:
        return self._rows().arrow_schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """All rows, without a copy. Strings may have Arrow's type `string_view`."""
        return self._rows().arrow_stream(False, self)

    def to_reader(self) -> pyarrow.RecordBatchReader:
        """All rows, as a stream of PyArrow's batches."""
        import pyarrow

        return pyarrow.RecordBatchReader.from_stream(_Plain(self))

    def to_arrow(self) -> pyarrow.Table:
        """All rows, as a table of PyArrow. Only its strings and bytes are copied."""
        self._load()
        return self.to_reader().read_all()

    def to_polars(self) -> polars.DataFrame:
        """All rows, as a frame of Polars. It needs no PyArrow."""
        import polars

        self._load()
        return polars.DataFrame(self)

    def to_pandas(self, *, arrow_types: bool = False) -> pandas.DataFrame:
        """All rows, as a frame of pandas. It needs PyArrow.

        With NumPy's types, integers would become floats beside a NULL. So such a column gets
        pandas' own type, such as `Int64`, and a nested column keeps Arrow's. With `arrow_types`,
        all columns keep Arrow's.
        """
        import pandas
        import pyarrow

        def converted(column: pyarrow.ChunkedArray) -> Any:
            of = column.type
            if arrow_types or pyarrow.types.is_nested(of) or hasattr(of, "storage_type"):
                return pandas.Series(pandas.arrays.ArrowExtensionArray(column))
            if column.null_count and (pyarrow.types.is_integer(of) or of == pyarrow.bool_()):
                name = str(of).title().replace("Uint", "UInt").replace("Bool", "boolean")
                return column.to_pandas(types_mapper=lambda _: pandas.api.types.pandas_dtype(name))
            return column.to_pandas()

        table = self.to_arrow()
        frame = pandas.DataFrame(dict(enumerate(map(converted, table.columns))), copy=False)
        return frame.set_axis(table.column_names, axis="columns")

    def __repr__(self) -> str:
        if self._batches is None:
            return self._summary
        import shutil

        width = shutil.get_terminal_size().columns
        with noticing(self._progress):
            more = len(self._batches.cells(SHOWN_ROWS + 1)) > SHOWN_ROWS
            box = self._batches.boxed(SHOWN_ROWS, width)
        return f"{box}The first {SHOWN_ROWS} rows" if more else box.rstrip("\n")

    def _repr_html_(self) -> str | None:
        """The first rows, for a notebook."""
        if self._batches is None:
            return None
        from html import escape

        with noticing(self._progress):
            rows = self._batches.cells(SHOWN_ROWS + 1)
        head = "".join(
            f"<th>{escape(name)}<br><small>{escape(of)}</small></th>"
            for name, of, *_ in self._batches.columns
        )
        cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows[:SHOWN_ROWS])
        body = "".join(f"<tr>{row}</tr>" for row in cells)
        more = f"<small>The first {SHOWN_ROWS} rows</small>" if len(rows) > SHOWN_ROWS else ""
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{more}"


class _Plain:
    """A result without Arrow's view types, which many of PyArrow's functions do not take."""

    def __init__(self, result: Result) -> None:
        self._result = result

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._result._rows().arrow_stream(True, self._result)
