"""The MERGEs of the stream. Each changes other rows of `store_sales`, from all over the table."""

from pathlib import Path

from .. import duck
from ..errors import BenchmarkError
from ..sql import literal
from ..suites.store_sales import CHANGED_ROW, KEY_LIST
from ..workload import Merge, Table


class Sources:
    def __init__(self, table: Table, count: int, rows_each: int, folder: Path) -> None:
        """Writes a file for each MERGE."""
        self.table, self.rows_each, self._folder = table, rows_each, folder
        self.merges = [Merge(folder / f"{n}.parquet", table.key) for n in range(count)]
        folder.mkdir()
        rows, order = literal(table.rows), f"ORDER BY hash({KEY_LIST}), {KEY_LIST}"
        with duck.connect() as connection:
            self.table_rows: int = duck.one_row(connection, f"SELECT count(*) FROM {rows}")[0]
            if count * rows_each > self.table_rows:
                raise BenchmarkError(f"the table has too few rows for {count:,} MERGEs")
            connection.execute(
                f"CREATE TABLE picked AS SELECT {CHANGED_ROW}, "
                f"(row_number() OVER ({order}) - 1) // {rows_each} AS number "
                f"FROM (FROM {rows} {order} LIMIT {count * rows_each})"
            )
            for n, merge in enumerate(self.merges):
                picked = f"SELECT * EXCLUDE (number) FROM picked WHERE number = {n}"
                duck.export(connection, f"{picked} ORDER BY {KEY_LIST}", merge.source)

    def first(self, count: int) -> Merge:
        """One MERGE that does what so many do, since no two of them share a key."""
        source = self._folder / f"first-{count}.parquet"
        if not source.exists():
            files = ", ".join(literal(merge.source) for merge in self.merges[:count])
            with duck.connect() as connection:
                duck.export(connection, f"FROM read_parquet([{files}])", source)
        return Merge(source, self.table.key)
