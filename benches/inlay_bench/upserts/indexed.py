"""An upsert of random keys into a large indexed table, against one a tenth as large."""

import os
import random

from .. import duck, oracle, sql, targets, timing
from ..engines import iceberg_catalog
from ..engines.inlay import InlayAuto
from ..errors import BenchmarkError
from ..measure import progress
from ..scale.generated import Column, Generated, selection
from ..scale.uuid_key import BATCH_ROWS, COLUMNS, INDEX
from ..targets import AtMost, Figure
from ..timing import Run, best
from ..workload import Merge
from .setup import Setup

SMALL_BATCHES, TIMES_LARGER = 2, 10
KEYS = 100
TARGET = AtMost(2)

CHANGED = {**COLUMNS, "amount": Column("INT", "-1 - id % 99991")}
"""No amount is negative before."""


def measure(setup: Setup) -> list[str]:
    kinds = [kind for kind in setup.engines if issubclass(kind, InlayAuto)]
    small = _Payments(setup, "small", SMALL_BATCHES, kinds)
    large = _Payments(setup, "large", SMALL_BATCHES * TIMES_LARGER, kinds)
    runs: dict[str, Run] = {}
    figures = []
    for kind in kinds:
        for each in (small, large):
            each.upgrade(kind)
            each.check_plan()
        pairs = [(small.upsert(), large.upsert()) for _ in range(setup.runs)]
        in_small, in_large = best(pair[0] for pair in pairs), best(pair[1] for pair in pairs)
        runs[f"{kind.title}: {small.table.rows:,} rows"] = in_small
        runs[f"{kind.title}: {large.table.rows:,} rows"] = in_large
        title = f"{kind.title}: the large table against the small one"
        figures.append(Figure(title, in_large.seconds / in_small.seconds, TARGET))
    small.check()
    large.check()
    return [
        f"An upsert of {KEYS} random rows by their indexed UUIDs, in a new shell. Best of "
        f"{setup.runs}, in ms, each time with other keys. Each table is built once and upgraded, "
        "so it keeps what the earlier upserts deferred. In each format one more upsert came first, "
        "whose plan named the index. DuckDB checked the changed rows whole, and the number "
        "and amount of all others.",
        timing.table(runs),
        targets.table(figures),
    ]


class _Payments:
    """The scale suite's table with a UUID key, and the sources of all its upserts."""

    def __init__(self, setup: Setup, name: str, batches: int, kinds: list[type[InlayAuto]]) -> None:
        self.kind = kinds[0]
        shell = setup.shell(name, dict(self.kind.properties))
        self.table = table = Generated(shell, f"{name}_payments", COLUMNS)
        table.create(batches, setup.scaled(BATCH_ROWS))
        progress(f"Building the index of {table.name}")
        shell.execute(f"CREATE INDEX {INDEX} ON {table.name} (token)")

        upserts = len(kinds) * (1 + setup.runs)
        if upserts * KEYS > table.rows:
            raise BenchmarkError(f"{table.name} has too few rows at this scale")
        ids = random.Random(0).sample(range(table.rows), upserts * KEYS)
        self.sources = [setup.folder / f"{name}-{n}.parquet" for n in range(upserts)]
        self.unused = iter(self.sources)
        with duck.connect() as connection:
            for n, source in enumerate(self.sources):
                picked = f"unnest({ids[n::upserts]}::BIGINT[]) picked(id)"
                duck.export(connection, f"SELECT {selection(CHANGED)} FROM {picked}", source)

    def upgrade(self, kind: type[InlayAuto]) -> None:
        if kind is not self.kind:
            properties = sql.table_properties(kind.properties)
            self.table.shell.execute(f"ALTER TABLE {self.table.name} SET {properties}")
            self.kind = kind

    def check_plan(self) -> None:
        """Runs an upsert, since only then does its plan show whether it uses the index."""
        lines = self.table.shell.execute(f"EXPLAIN ANALYZE {self._next_upsert()}").rows
        plan = "\n".join(str(cell) for line in lines for cell in line.values())
        if f"index={INDEX}" not in plan:
            raise BenchmarkError(f"the plan of an upsert does not name the index:\n{plan}")

    def upsert(self) -> Run:
        # Otherwise its fsync pays for what was written before.
        os.sync()
        run = self.table.shell.execute(self._next_upsert()).run
        progress(f"{self.table.name}: {run.account}")
        return run

    def check(self) -> None:
        """Working out every UUID again would take longer than building the table."""
        table = self.table
        changed = f"FROM read_parquet([{', '.join(map(sql.literal, self.sources))}])"
        table.check_against([changed], "amount < 0")
        others = (
            f"(SELECT {selection({'amount': COLUMNS['amount']})} "
            f"FROM range({table.rows}) numbers(id) ANTI JOIN ({changed}) USING (id))"
        )
        with duck.connect() as connection:
            expected = oracle.fingerprint(connection, others)
        actual = iceberg_catalog.fingerprint(table.catalog, "amount >= 0", columns="id, amount")
        oracle.check(actual, expected, f"{table.name} has wrong rows")

    def _next_upsert(self) -> str:
        return sql.statement(self.table.name, Merge(next(self.unused), ["token"]))
