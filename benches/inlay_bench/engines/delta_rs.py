"""delta-rs, which rewrites whole files."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import assert_never

import pyarrow.parquet as pq
from deltalake import DeltaTable, WriterProperties, write_deltalake

from .. import duck, oracle, sql
from ..timing import timed
from ..workload import Append, Change, Delete, Merge, Recompute, Table, Update
from .engine import ONE_FILE_BYTES, Apply, Engine

ZSTD = WriterProperties(compression="ZSTD")


class DeltaRs(Engine):
    name = "delta-rs"
    title = "delta-rs"
    is_peer = True

    def version(self) -> str:
        return f"deltalake {version('deltalake')}"

    def load(self, table: Table) -> None:
        write_deltalake(
            self.folder,
            # Separate batches would be written out of order.
            pq.read_table(table.rows).combine_chunks(),
            target_file_size=ONE_FILE_BYTES,
            writer_properties=ZSTD,
        )

    @contextmanager
    def open(self) -> Iterator[Apply]:
        table = DeltaTable(self.folder)
        yield lambda change: timed(lambda: _apply(table, change))

    def fingerprint(self) -> oracle.Fingerprint:
        with duck.connect() as connection:
            connection.register("result", DeltaTable(self.folder).to_pyarrow_dataset())
            return oracle.fingerprint(connection, "result")


def _apply(table: DeltaTable, change: Change) -> None:
    match change:
        case Update(where, values):
            updates = {column: str(value) for column, value in values.items()}
            table.update(updates, predicate=sql.condition(where), writer_properties=ZSTD)
        case Delete(where):
            table.delete(sql.condition(where), writer_properties=ZSTD)
        case Merge(source, key):
            merge = table.merge(
                pq.read_table(source),
                sql.join_condition(key),
                source_alias="s",
                target_alias="t",
                writer_properties=ZSTD,
            )
            merge.when_matched_update_all().when_not_matched_insert_all().execute()
        case Recompute(expressions):
            table.update(dict(expressions), writer_properties=ZSTD)
        case Append(source):
            write_deltalake(
                table,
                pq.read_table(source),
                mode="append",
                target_file_size=ONE_FILE_BYTES,
                writer_properties=ZSTD,
            )
        case _:
            assert_never(change)
