"""The peak memory of a large MERGE under a memory limit."""

from .. import duck, sql, targets, timing
from ..measure import progress
from ..targets import AtMost, Figure
from ..workload import Merge
from . import orders
from .generated import Column, Generated, selection
from .setup import MEMORY_LIMIT, Setup

BATCHES, BATCH_ROWS = 20, 10_000_000
ROWS_PER_SOURCE_ROW = 10
STRIDE = ROWS_PER_SOURCE_ROW + 1
"""The source holds its multiples, which fall in every page and run past the end of the table."""
SHUFFLE = 2_654_435_761
"""A prime above any number of rows here. Its multiples, modulo that number, are a permutation."""
TARGET = AtMost(1.5)

CHANGED = {
    "customer_id": Column("INT", "-1 - id % 1000003"),
    "address": Column("STRING", "CAST(id % 4999 AS STRING) || ' New Street'"),
}


def measure(setup: Setup) -> list[str]:
    table = Generated(setup.shell("warehouse"), "orders", orders.COLUMNS)
    table.create(BATCHES, setup.scaled(BATCH_ROWS))
    rows = table.rows // ROWS_PER_SOURCE_ROW
    source = setup.folder / "source.parquet"
    ids = f"SELECT n * {SHUFFLE} % {rows} * {STRIDE} AS id FROM range({rows}) numbers(n)"
    with duck.connect() as connection:
        duck.export(connection, f"SELECT {selection(CHANGED)} FROM ({ids})", source)

    progress(f"Merging {rows:,} rows")
    statement = sql.statement(table.name, Merge(source, ["id"]))
    merge = table.shell.execute(statement, memory_limit=MEMORY_LIMIT)
    unmatched = (
        f"SELECT {selection(orders.COLUMNS)} FROM range({table.rows}) numbers(id) "
        f"WHERE id % {STRIDE} <> 0"
    )
    table.check_against([unmatched, f"FROM {sql.literal(source)}"])

    updated = len(range(0, table.rows, STRIDE))
    return [
        f"A MERGE of {rows:,} shuffled rows into {table.rows:,} under `--memory-limit "
        f"{MEMORY_LIMIT}`, run once. It updates {updated:,} rows, spread over the whole table, "
        f"and inserts {rows - updated:,}.",
        timing.table({"MERGE": merge.run}),
        targets.table([Figure("Peak resident size", merge.peak_bytes / 1e9, TARGET, " GB")]),
    ]
