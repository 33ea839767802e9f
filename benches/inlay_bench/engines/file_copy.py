"""The floor for copy-on-write: a durable copy of Inlay's data file, with no row changed."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from .. import duck, oracle
from ..sql import literal
from ..workload import Change
from .engine import Apply
from .inlay import Inlay

COPY_NAME = "copy.parquet"


class FileCopy(Inlay):
    name = "copy"
    title = "File copy with fsync"
    changes_rows = False

    @contextmanager
    def open(self) -> Iterator[Apply]:
        original = self.data_file()

        def copy(_: Change) -> None:
            target = shutil.copyfile(original, self.folder / COPY_NAME)
            with target.open("rb+") as file:
                os.fsync(file)

        yield copy

    def fingerprint(self) -> oracle.Fingerprint:
        with duck.connect() as connection:
            return oracle.fingerprint(connection, literal(self.folder / COPY_NAME))
