"""PyIceberg, which rewrites whole files."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import Table as IcebergTable

from .. import sql
from ..errors import BenchmarkError
from ..oracle import Fingerprint
from ..timing import timed
from ..workload import Append, Change, Delete, Table, Update
from . import iceberg_catalog
from .engine import ONE_FILE_BYTES, Apply, Engine


class PyIceberg(Engine):
    name = "pyiceberg"
    title = "PyIceberg"
    is_peer = True

    def version(self) -> str:
        return f"pyiceberg {version('pyiceberg')}"

    def supports(self, change: Change) -> bool:
        # Its `upsert` builds a filter with a term for each source row, which does not reach the
        # sizes merged here. It evaluates no expressions.
        return isinstance(change, Update | Delete | Append)

    def load(self, table: Table) -> None:
        rows = pq.read_table(table.rows)
        properties = {
            "write.parquet.compression-codec": "zstd",
            "write.target-file-size-bytes": str(ONE_FILE_BYTES),
        }
        with self._catalog() as catalog:
            catalog.create_namespace_if_not_exists("default")
            catalog.create_table("default.bench", rows.schema, properties=properties).append(rows)

    @contextmanager
    def open(self) -> Iterator[Apply]:
        with self._catalog() as catalog:
            table = catalog.load_table("default.bench")
            yield lambda change: timed(lambda: _apply(table, change))

    def fingerprint(self) -> Fingerprint:
        return iceberg_catalog.fingerprint(self.folder / "catalog.db")

    @contextmanager
    def _catalog(self) -> Iterator[SqlCatalog]:
        uri = f"sqlite:///{self.folder / 'catalog.db'}"
        catalog = SqlCatalog("inlay", uri=uri, warehouse=str(self.folder))
        try:
            yield catalog
        finally:
            catalog.close()


def _apply(table: IcebergTable, change: Change) -> None:
    match change:
        case Update(where, values):
            # It has no UPDATE; users read the rows, change them and overwrite them.
            rows = table.scan(sql.condition(where)).to_arrow()
            for column, value in values.items():
                field = rows.field(column)
                assigned = pa.array([value] * rows.num_rows, field.type)
                rows = rows.set_column(rows.schema.get_field_index(column), field, assigned)
            table.overwrite(rows, overwrite_filter=sql.condition(where))
        case Delete(where):
            table.delete(sql.condition(where))
        case Append(source):
            table.append(pq.read_table(source))
        case _:
            raise BenchmarkError(f"PyIceberg cannot apply {change}")
