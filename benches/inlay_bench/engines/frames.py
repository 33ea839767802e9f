"""Engines that upsert a frame in Python, each in a new process so that nothing is cached."""

import math
import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from multiprocessing.connection import Connection
from typing import ClassVar, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import BenchmarkError
from ..timing import Run, timed
from ..workload import Change, Merge
from .engine import Apply
from .inlay import Inlay
from .py_iceberg import PyIceberg

Upsert = Callable[[pa.Table, list[str]], object]


class Upserter(Protocol):
    title: ClassVar[str]

    def upserter(self) -> Upsert:
        """Opens the table."""


def _work(engine: Upserter, merge: Merge, parent: Connection) -> None:
    frame, upsert = pq.read_table(merge.source), engine.upserter()
    parent.send(None)
    parent.send(timed(lambda: upsert(frame, list(merge.key))))


def upsert_apart(engine: Upserter, merge: Merge, limit: float = math.inf) -> Run | None:
    """`None` if it was stopped after `limit` seconds."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_work, args=(engine, merge, theirs))
    process.start()
    theirs.close()
    try:
        ours.recv()
        run: Run | None = ours.recv() if ours.poll(None if limit == math.inf else limit) else None
    except EOFError:
        process.join()
        raise BenchmarkError(f"{engine.title} ended with code {process.exitcode}") from None
    finally:
        process.kill()
        process.join()
    return run


class InlayPython(Inlay):
    name = "inlaydb"
    title = "Inlay, from Python"

    def version(self) -> str:
        return f"inlaydb {version('inlaydb')}"

    def upserter(self) -> Upsert:
        import inlaydb

        db = inlaydb.connect(self.folder, progress=False)
        return lambda frame, key: db.upsert(self.table_name, frame, on=key)

    @contextmanager
    def open(self) -> Iterator[Apply]:
        def apply(change: Change) -> Run:
            run = upsert_apart(self, change) if isinstance(change, Merge) else None
            if run is None:
                raise BenchmarkError(f"{self.title} cannot apply {change}")
            return run

        yield apply


class PyIcebergUpsert(PyIceberg):
    def upserter(self) -> Upsert:
        with self._catalog() as catalog:
            return catalog.load_table("default.bench").upsert
