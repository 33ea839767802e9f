"""Lance, which hides the old rows of an upsert and appends the new ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import pyarrow.parquet as pq

from .. import duck, oracle
from ..errors import BenchmarkError
from ..timing import timed
from ..workload import Change, Merge, Table
from .engine import Apply, Engine


class Lance(Engine):
    name = "lance"
    title = "Lance"
    is_peer = True

    def version(self) -> str:
        return f"pylance {_lance().__version__}"

    def supports(self, change: Change) -> bool:
        return isinstance(change, Merge)

    def load(self, table: Table) -> None:
        """In Lance's own format, with its default encodings.

        It gets no index: B-trees on the two columns of the key made its upserts twice as slow.
        """
        rows = pq.read_table(table.rows)
        _lance().write_dataset(rows, self.folder, max_rows_per_file=rows.num_rows)

    @contextmanager
    def open(self) -> Iterator[Apply]:
        dataset = _lance().dataset(self.folder)
        yield lambda change: timed(lambda: _apply(dataset, change))

    def fingerprint(self) -> oracle.Fingerprint:
        with duck.connect() as connection:
            connection.register("result", _lance().dataset(self.folder).to_table())
            return oracle.fingerprint(connection, "result")


def _apply(dataset: Any, change: Change) -> None:
    if not isinstance(change, Merge):
        raise BenchmarkError(f"Lance cannot apply {change}")
    merge = dataset.merge_insert(list(change.key))
    merge.when_matched_update_all().when_not_matched_insert_all().execute(
        pq.read_table(change.source)
    )


def _lance() -> Any:
    """Imported on first use, since the tests' environment does not have it."""
    try:
        return import_module("lance")
    except ModuleNotFoundError as error:
        raise BenchmarkError(
            "Lance needs benches/requirements.txt: install that, or leave it out of --engines"
        ) from error
