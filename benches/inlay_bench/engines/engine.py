"""What the benchmark needs of an engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar

from ..errors import BenchmarkError
from ..oracle import Fingerprint
from ..shell import InlaySettings
from ..timing import Run
from ..workload import Change, Table

ONE_FILE_BYTES = 1 << 36
"""A target file size that no table here reaches, so that every engine starts from one file."""

Apply = Callable[[Change], Run]
"""Commits a change, and returns the time that it took."""


class Engine(ABC):
    """One table, all of whose state is in `folder`."""

    name: ClassVar[str]
    title: ClassVar[str]
    needs_inlay: ClassVar[bool] = False
    is_peer: ClassVar[bool] = False
    is_slow: ClassVar[bool] = False
    """Among the row changes it runs only if it is named, only once, and from no shuffled source."""
    changes_rows: ClassVar[bool] = True

    def __init__(self, folder: Path, inlay: InlaySettings) -> None:
        self.folder = folder
        self.inlay = inlay

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def load(self, table: Table) -> None:
        """Creates the table as one zstd file, in the order of its key."""

    @abstractmethod
    def open(self) -> AbstractContextManager[Apply]:
        """Opens the table. Only the function that it gives is timed."""

    @abstractmethod
    def fingerprint(self) -> Fingerprint:
        """Reads the committed rows afresh."""

    def apply_all(self, changes: Sequence[Change]) -> list[Run]:
        """Commits each change on its own, with the table open throughout."""
        with self.open() as apply:
            return [apply(change) for change in changes]

    def supports(self, change: Change) -> bool:
        return True

    def data_file(self) -> Path:
        """The file of the table as it was loaded."""
        files = list(self.folder.rglob("*.parquet"))
        if len(files) != 1:
            raise BenchmarkError(f"{self.title} loaded the table as {len(files)} files, not one")
        return files[0]


class SqlEngine(Engine):
    """An engine that also answers queries."""

    table_name: ClassVar[str]

    @abstractmethod
    def query(self, text: str) -> tuple[Run, tuple[Any, ...]]:
        """Times a query of one row, with nothing cached by an earlier one, and returns the row."""
