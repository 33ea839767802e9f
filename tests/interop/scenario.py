"""A script, the tables that it should leave, and how each of the three readers sees them."""

import json
import subprocess
from collections.abc import Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog

from conditions import for_duckdb
from filters import Filter
from sample import comparable


@dataclass(frozen=True)
class Expected:
    """One version of one table, worked out without any engine. Each row has a unique `id`."""

    rows: list[dict]
    filters: Sequence[Filter]
    table: str = "default.t"
    version: str | int | None = None
    """A tag, a branch, or the position of a snapshot among all of the table's."""
    has_old_schema: bool = False

    def answer(self):
        return answer(self.rows, {each.sql: each.ids(self.rows) for each in self.filters})


@dataclass(frozen=True)
class Scenario:
    name: str
    statements: Sequence[str]
    expected: Sequence[Expected]


def table_of(columns, *rows):
    return [dict(zip(columns.split(), row, strict=True)) for row in rows]


def answer(rows, ids):
    """All rows, the order of their columns, and the ids that each filter keeps."""
    return {
        "columns": list(rows[0]),
        "rows": comparable(rows),
        **{sql: sorted(found) for sql, found in ids.items()},
    }


def run(binary, folder, statements):
    """Returns the rows of all the queries."""
    command = [binary, folder, "--format", "jsonl", "-c", ";\n".join(statements)]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
    assert process.returncode == 0, process.stderr
    return [json.loads(line) for line in process.stdout.split("\n") if line]


@dataclass(frozen=True)
class Warehouse:
    binary: Path
    folder: Path
    catalog: SqlCatalog

    def run(self, statements):
        return run(self.binary, self.folder, statements)

    def read_with_inlay(self, expected):
        source, export = expected.table, self.folder / "export.parquet"
        if isinstance(expected.version, str):
            source += f" VERSION AS OF '{expected.version}'"
        elif expected.version is not None:
            source += f" VERSION AS OF {self._load(expected)[1]}"
        export.unlink(missing_ok=True)
        found = self.run(
            [
                f"COPY (SELECT * FROM {source}) TO '{export}'",
                *(
                    f"SELECT {number} AS number, id FROM {source} WHERE {each.sql}"
                    for number, each in enumerate(expected.filters)
                ),
            ]
        )
        ids = {
            each.sql: [row["id"] for row in found if row["number"] == number]
            for number, each in enumerate(expected.filters)
        }
        return answer(pq.read_table(export).to_pylist(), ids)

    def read_with_pyiceberg(self, expected):
        table, snapshot = self._load(expected)

        def scan(*condition):
            return table.scan(*condition, snapshot_id=snapshot).to_arrow()

        ids = {each.sql: scan(each.expression)["id"].to_pylist() for each in expected.filters}
        return answer(scan().to_pylist(), ids)

    def read_with_duckdb(self, expected, duck):
        table, snapshot = self._load(expected)
        version = "" if snapshot is None else f", snapshot_from_id = {snapshot}"
        source = f"iceberg_scan('{table.metadata_location}'{version})"

        def scan(columns, condition):
            query = f"SELECT {columns} FROM {source} WHERE {for_duckdb(condition)}"
            return duck.execute(query).to_arrow_table()

        def ids(condition):
            try:
                return scan("id", condition)["id"].to_pylist()
            except duckdb.InternalException as error:
                # As an answer, so that one filter's failure does not hide what the others find.
                return str(error).splitlines()[:1]

        found = {each.sql: ids(each.sql) for each in expected.filters}
        return answer(scan("*", "true").to_pylist(), found)

    def _load(self, expected):
        """The table, and the id of the snapshot to read unless that is the current one."""
        table = self.catalog.load_table(expected.table)
        if expected.version is None:
            return table, None
        if isinstance(expected.version, str):
            return table, table.snapshot_by_name(expected.version).snapshot_id
        snapshots = sorted(table.snapshots(), key=lambda snapshot: snapshot.sequence_number)
        return table, snapshots[expected.version].snapshot_id


@contextmanager
def written_by_inlay(binary, folder, statements):
    run(binary, folder, statements)
    catalog = SqlCatalog("inlay", uri=f"sqlite:///{folder}/catalog.db")
    try:
        yield Warehouse(binary, folder, catalog)
    finally:
        catalog.close()
