"""The floor for copy-on-write: a durable copy of Inlay's data file, with no row changed."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import duck, oracle
from ..sql import literal
from ..timing import timed
from ..workload import Change, Delete, Update
from .engine import Apply
from .inlay import Inlay

COPY_NAME = "copy.parquet"


class FileCopy(Inlay):
    name = "copy"
    title = "File copy with fsync"
    changes_rows = False

    def supports(self, change: Change) -> bool:
        return isinstance(change, Update | Delete)

    def copy(self, original: Path, target: Path) -> None:
        shutil.copyfile(original, target)

    @contextmanager
    def open(self) -> Iterator[Apply]:
        original = self.data_file()

        def copy() -> None:
            target = self.folder / COPY_NAME
            self.copy(original, target)
            with target.open("rb+") as file:
                os.fsync(file)

        yield lambda _: timed(copy)

    def fingerprint(self) -> oracle.Fingerprint:
        with duck.connect() as connection:
            return oracle.fingerprint(connection, literal(self.folder / COPY_NAME))
