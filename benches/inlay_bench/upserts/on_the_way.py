"""Full scans at points of the stream, against the same scan of a clean table."""

from collections.abc import Sequence

from .. import markdown, oracle, sql, targets
from ..ageing.scans import Scans, Sums, by_turns
from ..engines.ducklake import DuckLake
from ..engines.engine import Engine, SqlEngine
from ..engines.inlay import InlayAuto
from ..markdown import LEFT, RIGHT, milliseconds
from ..measure import progress
from ..targets import AtMost, Figure
from .setup import Setup
from .sources import Sources

DEFAULT_FOLD_SHARE = 0.02
TARGET = AtMost(1.15)


def points(merges: int, between_folds: int) -> list[int]:
    """Halfway to the first fold, before and after it, before the last fold, and at the end.

    `between_folds` MERGEs are deferred, and the next one folds.
    """
    before_folds = range(between_folds, merges + 1, between_folds + 1)
    chosen = {between_folds // 2, between_folds, between_folds + 1, *before_folds[-1:], merges}
    return sorted(point for point in chosen if 0 < point <= merges)


class OnTheWay:
    def __init__(self, setup: Setup, sources: Sources, engines: Sequence[Engine]) -> None:
        share = float(setup.inlay.table_properties.get("inlay.fold-at-share", DEFAULT_FOLD_SHARE))
        self.points = points(
            len(sources.merges), int(share * sources.table_rows / sources.rows_each)
        )
        self._sources, self._count = sources, setup.counts.scans
        self._before = Sums.of(sql.literal(sources.table.rows))
        self._clean: dict[SqlEngine, SqlEngine] = {
            engine: setup.load(type(engine), "clean", sources.table)
            for engine in engines
            if isinstance(engine, InlayAuto | DuckLake)
        }
        self._scans: dict[SqlEngine, list[Scans]] = {engine: [] for engine in self._clean}
        self._rows: list[list[str]] = []

    def measure(self, point: int) -> None:
        """The tables must be so many MERGEs into the stream."""
        after = Sums.of(oracle.relation_after(self._sources.table, self._sources.first(point)))
        row = [f"{point:,}"]
        for aged, clean in self._clean.items():
            scans = by_turns(clean, self._before, aged, after, self._count)
            self._scans[aged].append(scans)
            times = f"{milliseconds(scans.aged.seconds)} / {milliseconds(scans.clean.seconds)} ms"
            row.append(f"{scans.ratio:.2f}x ({times}{self._hidden(aged)})")
            progress(f"Scan after {point:,} MERGEs in {aged.title}: {row[-1]}")
        self._rows.append(row)

    def sections(self) -> list[str]:
        if not self._scans:
            return []
        figures = [
            Figure(
                f"{engine.title}: the slowest scan against the clean table's",
                max(each.ratio for each in scans),
                None if engine.is_peer else TARGET,
            )
            for engine, scans in self._scans.items()
        ]
        header = ["After MERGE", *(engine.title for engine in self._scans)]
        return [
            "A sum of every column on the way, against the clean table. The two take turns, each "
            f"time is the best of {self._count}, and every answer was checked.",
            markdown.table(header, [RIGHT] + [LEFT] * len(self._scans), self._rows),
            targets.table(figures),
        ]

    def _hidden(self, engine: SqlEngine) -> str:
        if not isinstance(engine, InlayAuto):
            return ""
        query = f"SELECT coalesce(sum(record_count), 0) FROM {engine.table_name}.delete_files"
        _, (rows,) = engine.query(query)
        return f", {rows / self._sources.table_rows:.2%} hidden"
