"""Thousands of tiny MERGEs into a table that expires its own snapshots."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import pyarrow as pa
import pyarrow.parquet as pq

from .. import markdown, sql, targets
from ..engines.inlay import InlayAuto
from ..machine import folder_bytes
from ..markdown import RIGHT, megabytes, milliseconds
from ..measure import progress
from ..scale import orders
from ..scale.generated import Generated, selection
from ..targets import AtMost, Figure
from .setup import Setup

ROWS = 500_000
"""At scale 1."""
UPDATES = 10
"""In each MERGE, which also inserts a row."""
PERIODS, MERGES_PER_TURN = 10, 100
LEVEL = AtMost(1.25)
"""What grows in step with the MERGEs would give 2."""


@dataclass
class Period:
    """The counts are the highest that were seen at the end of a turn."""

    end: int
    times: list[float] = field(default_factory=list)
    files: int = 0
    snapshots: int = 0
    disk_bytes: int = 0


MEASURES: Mapping[str, Callable[[Period], float]] = {
    "time": lambda period: fmean(period.times),
    "live files": lambda period: period.files,
    "disk use": lambda period: period.disk_bytes,
}


def measure(setup: Setup) -> list[str]:
    count = setup.counts.tiny_merges
    tables = [_Orders(setup, kind) for kind in setup.engines if issubclass(kind, InlayAuto)]
    size = folder_bytes(tables[0].table.shell.warehouse)
    start = 0
    for end in sorted({count * n // PERIODS for n in range(1, PERIODS + 1)} - {0}):
        for each in tables:
            each.periods.append(Period(end))
        # The tables take turns, so that a slow spell of the machine does not fall on one of them.
        for first in range(start, end, MERGES_PER_TURN):
            for each in tables:
                each.merge(range(first, min(first + MERGES_PER_TURN, end)))
        for each in tables:
            progress(f"{each.title}: {' | '.join(_cells(each.periods[-1]))}")
        start = end

    sections = [
        f"{count:,} MERGEs that each update {UPDATES} random rows and insert one, in a table of "
        f"{tables[0].table.rows:,} rows and {megabytes(size)} MB, with `inlay.expire-after-commit` "
        f"keeping {setup.counts.snapshots:,} snapshots. A shell runs up to {MERGES_PER_TURN} of "
        "them. Files and bytes are counted after each shell, and a row shows the most. Live files "
        "include delete files, and disk use is the whole warehouse. DuckDB checked the final rows."
    ]
    header = ["Mean, ms", "Slowest, ms", "Live files", "Snapshots", "Disk, MB"]
    for each in tables:
        each.check()
        rows = map(_cells, each.periods)
        sections.append(markdown.table([f"{each.title}: up to", *header], [RIGHT] * 6, rows))
    figures = [figure for each in tables for figure in growth(each.title, each.periods)]
    return [*sections, targets.table(figures)]


def growth(title: str, periods: Sequence[Period]) -> Iterator[Figure]:
    """The highest period of the second half against that of the first, less its first period.

    Single periods would differ by whether a fold fell into them.
    """
    half = len(periods) // 2
    early, late = periods[1:half], periods[half:]
    if not early:
        return
    spans = f"after {early[-1].end:,} MERGEs against {periods[0].end + 1:,} to {early[-1].end:,}"
    for name, of in MEASURES.items():
        yield Figure(f"{title}: {name} {spans}", max(map(of, late)) / max(map(of, early)), LEVEL)


def _cells(period: Period) -> list[str]:
    return [
        f"{period.end:,}",
        f"{fmean(period.times) * 1000:,.1f}",
        milliseconds(max(period.times)),
        f"{period.files:,}",
        f"{period.snapshots:,}",
        megabytes(period.disk_bytes),
    ]


class _Orders:
    def __init__(self, setup: Setup, kind: type[InlayAuto]) -> None:
        properties = {
            **kind.properties,
            "inlay.expire-after-commit": "true",
            "history.expire.min-snapshots-to-keep": str(setup.counts.snapshots),
            "history.expire.max-snapshot-age-ms": "1",
        }
        self.title = kind.title
        self.table = Generated(setup.shell(kind.name, properties), "orders", orders.COLUMNS)
        self.table.create(1, max(UPDATES, setup.scaled(ROWS)))
        self.periods: list[Period] = []
        self._last_merge: dict[int, int] = {}
        """The number of the last MERGE that named each id."""
        self._changed = setup.folder / f"{kind.name}.parquet"

    def merge(self, numbers: range) -> None:
        table, period = self.table, self.periods[-1]
        counts = (
            f"SELECT (SELECT count(*) FROM {table.name}.files) AS files, "
            f"(SELECT count(*) FROM {table.name}.snapshots) AS snapshots"
        )
        outcome = table.shell.execute(*map(self._statement, numbers), counts)
        period.times += [run.seconds for run in outcome.statements[:-1]]
        period.files = max(period.files, outcome.rows[0]["files"])
        period.snapshots = max(period.snapshots, outcome.rows[0]["snapshots"])
        period.disk_bytes = max(period.disk_bytes, folder_bytes(table.shell.warehouse))

    def check(self) -> None:
        last = {"id": list(self._last_merge), "number": list(self._last_merge.values())}
        pq.write_table(pa.table(last), self._changed)
        changed = sql.literal(self._changed)
        self.table.check_against(
            [
                f"SELECT {selection(orders.COLUMNS)} FROM range({self.table.rows}) numbers(id) "
                f"ANTI JOIN {changed} USING (id)",
                f"SELECT id, CAST(-1 - number AS INT), number || ' New Street' FROM {changed}",
            ]
        )

    def _statement(self, number: int) -> str:
        new = self.table.rows + number
        ids = [*random.Random(number).sample(range(new), UPDATES), new]
        self._last_merge |= dict.fromkeys(ids, number)
        rows = ", ".join(f"({each}, {-1 - number}, '{number} New Street')" for each in ids)
        source = f"(VALUES {rows}) AS s(id, customer_id, address)"
        return sql.upsert(self.table.name, source, ["id"])
