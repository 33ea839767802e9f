"""Many MERGEs of a few scattered rows into `store_sales`: their time and their bytes."""

from collections.abc import Iterator, Sequence
from statistics import median

from .. import markdown, oracle, targets
from ..engines.ducklake import DuckLake
from ..engines.engine import Engine
from ..engines.inlay import InlayAuto, InlayPages
from ..engines.lance import Lance
from ..engines.spark import Spark
from ..markdown import LEFT, RIGHT, milliseconds
from ..measure import progress
from ..targets import AtLeast, AtMost, Figure
from . import optimized
from .lane import Lane
from .on_the_way import OnTheWay
from .setup import Setup
from .sources import Sources

ROWS = 1000
"""Of each MERGE, at scale 1."""
MERGES_PER_TURN = 10
AGAINST_DUCKLAKE, AGAINST_PAGES = AtMost(1), AtLeast(20)


def measure(setup: Setup) -> list[str]:
    table, count = setup.store_sales(), setup.counts.merges
    sources = Sources(table, count, setup.scaled(ROWS), setup.folder / "sources")
    lanes = [_lane(setup, kind, sources) for kind in setup.engines]
    scans = OnTheWay(setup, sources, [lane.engine for lane in lanes])
    row_ids = {lane.engine: optimized.row_ids(lane.engine, table) for lane in lanes}

    # Engines take turns, so that a slow spell of the machine does not fall on one of them.
    for end in sorted({*range(MERGES_PER_TURN, count, MERGES_PER_TURN), *scans.points, count}):
        for lane in lanes:
            if not lane.warm_ups:
                lane.advance(end)
        progress(f"Merged {end:,} of {count:,} times")
        if end in scans.points:
            scans.measure(end)
    # An engine that needs warming up would be cold at each turn.
    for lane in lanes:
        if lane.warm_ups:
            progress(f"Merging {len(lane.merges):,} times in {lane.engine.title}")
            lane.advance(count)

    lengths = {len(lane.merges) for lane in lanes}
    expected = {length: oracle.expected(table, sources.first(length)) for length in lengths}
    for lane in lanes:
        complaint = f"{lane.engine.title} has wrong rows in {lane.engine.folder}"
        oracle.check(lane.engine.fingerprint(), expected[len(lane.merges)], complaint)
    after_optimize = [
        optimized.measure(engine, table, expected[count], ids)
        for engine, ids in row_ids.items()
        if isinstance(engine, InlayAuto)
    ]
    return [
        f"{count:,} MERGEs into the {sources.table_rows:,} rows of `store_sales`, each of "
        f"{sources.rows_each:,} other scattered whole rows, run once. An engine with fewer MERGEs "
        "ran the first ones. Engines take turns, and keep the table open for up to "
        f"{MERGES_PER_TURN} MERGEs. The bytes are the growth of the engine's folder, metadata "
        "included. DuckDB checked the final rows.",
        _table(lanes),
        targets.table(_figures(lanes)),
        *scans.sections(),
        optimized.table(after_optimize),
    ]


def _lane(setup: Setup, kind: type[Engine], sources: Sources) -> Lane:
    engine, counts = setup.load(kind, "merged", sources.table), setup.counts
    match engine:
        case InlayPages():
            return Lane(engine, sources.merges[: counts.pages_merges])
        case Lance():
            return Lane(engine, sources.merges[: counts.lance_merges])
        case Spark():
            merges = sources.merges[: counts.spark_merges + 1]
            return Lane(engine, merges, warm_ups=min(1, len(merges) - 1))
        case _:
            return Lane(engine, sources.merges)


def _table(lanes: Sequence[Lane]) -> str:
    rows = [
        [
            lane.engine.title,
            f"{len(lane.times):,}" + (", after a warm-up" if lane.warm_ups else ""),
            f"{sum(lane.times):,.1f}",
            *map(milliseconds, (lane.seconds_each, median(lane.times), max(lane.times))),
            f"{lane.bytes_each / 1e6:,.3f}",
            ", ".join(map(str, lane.folds)),
        ]
        for lane in lanes
    ]
    header = ["", "MERGEs", "Total, s", "Mean, ms", "Median, ms", "Slowest, ms", "MB each"]
    return markdown.table([*header, "Folded at"], [LEFT, *[RIGHT] * 6, LEFT], rows)


def _figures(lanes: Sequence[Lane]) -> Iterator[Figure]:
    for ours in (lane for lane in lanes if isinstance(lane.engine, InlayAuto)):
        for other in lanes:
            if isinstance(other.engine, DuckLake):
                title = f"{ours.engine.title}: time against DuckLake's"
                yield Figure(title, ours.seconds_each / other.seconds_each, AGAINST_DUCKLAKE)
            elif isinstance(other.engine, InlayPages):
                title = f"{ours.engine.title}: times fewer bytes than `pages`"
                yield Figure(title, other.bytes_each / ours.bytes_each, AGAINST_PAGES)
