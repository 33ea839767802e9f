"""Debezium's JSON into a large indexed table, beside a hand-written MERGE in DuckLake."""

import os
import statistics
from collections.abc import Sequence
from pathlib import Path

from .. import duck, markdown, oracle, sql, targets
from ..engines import iceberg_catalog
from ..engines.ducklake import DuckLake
from ..engines.inlay import InlayAuto
from ..loaded_engine import load
from ..markdown import LEFT, RIGHT, milliseconds
from ..measure import progress
from ..parts import Setup
from ..scale.generated import selection
from ..targets import AtLeast, Figure
from ..timing import Run
from ..workload import Table
from .events import COLUMNS, CREATES, DELETES, write_batches

KINDS = (InlayAuto, DuckLake)

ROWS, BATCH_EVENTS = 10_000_000, 10_000
"""At scale 1."""
BATCHES = 50
"""They change enough rows for each file to be folded twice."""
TARGET = AtLeast(50_000)

TYPES = {"id": "BIGINT"} | {name: column.sql_type for name, column in COLUMNS.items()}
NAMES = ", ".join(TYPES)


def measure(setup: Setup) -> list[str]:
    rows, each = (max(10, round(count * setup.scale)) for count in (ROWS, BATCH_EVENTS))
    progress(f"Generating {rows:,} rows and {BATCHES * each:,} events")
    table = Table(setup.folder / "orders.parquet", ["id"])
    batches = write_batches(setup.folder, rows, BATCHES, each)
    with duck.connect() as connection:
        first = f"SELECT {selection(COLUMNS)} FROM range({rows}) numbers(id)"
        duck.export(connection, first, table.rows)
        connection.execute(f"CREATE TABLE last AS {_last_events(batches)}")
        kept = f"FROM {sql.literal(table.rows)} ANTI JOIN last USING (id)"
        expected = oracle.fingerprint(
            connection, f"({kept} UNION ALL SELECT {NAMES} FROM last WHERE op <> 'd')"
        )

    lines, figures = [], []
    for kind in setup.engines:
        if issubclass(kind, InlayAuto):
            runs, found = _in_inlay(kind(setup.folder / kind.name, setup.inlay), table, batches)
        else:
            lake = load(DuckLake, "merged", table, setup.folder, setup.inlay)
            os.sync()
            runs, found = lake.execute(*map(_merge, batches)), lake.fingerprint()
        oracle.check(found, expected, f"{kind.title} ends with wrong rows")
        seconds = [run.seconds for run in runs]
        rate = BATCHES * each / sum(seconds)
        times = map(milliseconds, (statistics.median(seconds), max(seconds)))
        lines.append([kind.title, f"{rate:,.0f}", *times])
        if issubclass(kind, InlayAuto):
            figures.append(Figure(f"{kind.title}: events a second", rate, TARGET, ""))
    header = ["", "Events a second", "Median batch, ms", "Slowest batch, ms"]
    return [
        f"{BATCHES} batches of {each:,} Debezium events, as JSON without schemas, into a table of "
        f"{rows:,} rows: {CREATES:.0%} creates, {DELETES:.0%} deletes, and updates of random keys. "
        "Each batch is one file and one commit, all in one process. Inlay runs `APPLY CHANGES` "
        "with an index on the key. DuckLake runs a DELETE and a MERGE of each key's last event, "
        "and so relies on the order of the batches. Each ended with the rows that a plain query in "
        "DuckDB gives.",
        markdown.table(header, [LEFT, RIGHT, RIGHT, RIGHT], lines),
        targets.table(figures),
    ]


def _in_inlay(
    engine: InlayAuto, table: Table, batches: Sequence[Path]
) -> tuple[list[Run], oracle.Fingerprint]:
    progress(f"Loading the table into {engine.title}")
    columns = ", ".join(f"{name} {column.sql_type}" for name, column in COLUMNS.items())
    properties = sql.table_properties({**engine.inlay.table_properties, **engine.properties})
    engine.shell.execute(
        f"CREATE TABLE t (id BIGINT PRIMARY KEY, {columns}) {properties}",
        f"INSERT INTO t SELECT * FROM {sql.literal(table.rows)} ORDER BY id",
        "CREATE INDEX IF NOT EXISTS ON t (id)",
    )
    # Otherwise its first fsync pays for what was written before.
    os.sync()
    applied = engine.shell.execute(
        *(f"APPLY CHANGES INTO t FROM read_debezium({sql.literal(batch)})" for batch in batches)
    )
    catalog = engine.folder / "catalog.db"
    return applied.statements, iceberg_catalog.fingerprint(catalog, table="t", columns=NAMES)


def _last_events(batches: Sequence[Path]) -> str:
    """DuckDB's query for the `op` and the row of each key's last event."""
    row = f"STRUCT({', '.join(f'{name} {of}' for name, of in TYPES.items())})"
    envelope = f"{{before: '{row}', after: '{row}', source: 'STRUCT(lsn BIGINT)', op: 'VARCHAR'}}"
    files = ", ".join(map(sql.literal, batches))
    return (
        "SELECT op, unnest(coalesce(after, before)) "
        f"FROM read_json([{files}], format = 'newline_delimited', columns = {envelope}) "
        "WHERE op IS NOT NULL QUALIFY row_number() OVER "
        "(PARTITION BY coalesce(after.id, before.id) ORDER BY source.lsn DESC) = 1"
    )


def _merge(batch: Path) -> str:
    """A MERGE in DuckLake cannot both update and delete."""
    table, upserts = DuckLake.table_name, f"(SELECT {NAMES} FROM last WHERE op <> 'd') AS s"
    return (
        f"CREATE OR REPLACE TEMPORARY TABLE last AS {_last_events([batch])}; BEGIN; "
        f"DELETE FROM {table} WHERE id IN (SELECT id FROM last WHERE op = 'd'); "
        f"{sql.upsert(table, upserts, ['id'])}; COMMIT"
    )
