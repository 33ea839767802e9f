"""The results of the row changes and of TPC-H, as Markdown."""

from collections.abc import Iterator, Sequence

from . import markdown, targets, timing
from .engines.delta_rs import DeltaRs
from .engines.ducklake import DuckLake
from .engines.engine import Engine
from .engines.file_copy import FileCopy
from .engines.inlay import Inlay
from .engines.spark import SparkCopyOnWrite
from .markdown import LEFT, RIGHT, megabytes, milliseconds
from .measure import Results
from .targets import AtLeast, AtMost, Figure
from .tpch import Timing
from .workload import Workload

SHUFFLED_TARGET = AtMost(1.2)


def times(results: Results, workloads: Sequence[Workload], engines: Sequence[Engine]) -> str:
    def cell(workload: Workload, engine: Engine) -> str:
        run = results.best.get((workload.name, engine.name))
        return "" if run is None else milliseconds(run.seconds)

    rows = [[w.title, *(cell(w, engine) for engine in engines)] for w in workloads]
    sizes = ["Table size, MB", *(megabytes(results.file_bytes[e.name]) for e in engines)]
    header = ["", *(engine.title for engine in engines)]
    return markdown.table(header, [LEFT] + [RIGHT] * len(engines), [*rows, sizes])


def inlay_times(results: Results, workloads: Sequence[Workload]) -> str:
    return timing.table(
        {w.title: run for w in workloads if (run := results.best.get((w.name, Inlay.name)))}
    )


def ratios(results: Results, workloads: Sequence[Workload]) -> str:
    """Inlay against each target whose two sides ran."""
    return targets.table(figure for each in workloads for figure in _ratios(results, each))


def _ratios(results: Results, workload: Workload) -> Iterator[Figure]:
    inlay, delta, lake, spark, copy = (
        results.best.get((workload.name, engine.name))
        for engine in (Inlay, DeltaRs, DuckLake, SparkCopyOnWrite, FileCopy)
    )
    if inlay is None:
        return
    if delta:
        title = f"{workload.title}: speed-up over delta-rs"
        target = AtLeast(workload.target) if workload.target else None
        yield Figure(title, delta.seconds / inlay.seconds, target)
    if lake and workload.is_ahead_of_ducklake:
        title = f"{workload.title}: speed-up over DuckLake"
        yield Figure(title, lake.seconds / inlay.seconds, AtLeast(1))
    if spark:
        yield Figure(f"{workload.title}: speed-up over Spark", spark.seconds / inlay.seconds, None)
    if workload.shuffle_of and (ordered := results.best.get((workload.shuffle_of, Inlay.name))):
        title = f"{workload.title}: time against the sorted source"
        yield Figure(title, inlay.seconds / ordered.seconds, SHUFFLED_TARGET)
    if workload.peak_target and inlay.peak_bytes:
        title = f"{workload.title}: peak resident size"
        yield Figure(title, inlay.peak_bytes / 1e6, AtMost(workload.peak_target), " MB")
    if copy and workload.copy_target:
        title = f"{workload.title}: time against the file copy"
        yield Figure(title, inlay.seconds / copy.seconds, AtMost(workload.copy_target))


def peer_wins(results: Results, workloads: Sequence[Workload], engines: Sequence[Engine]) -> str:
    """Empty unless Inlay and a peer both ran."""
    pairs = [
        (workload, engine, inlay.seconds / peer.seconds)
        for workload in workloads
        for engine in engines
        if engine.is_peer
        and (inlay := results.best.get((workload.name, Inlay.name)))
        and (peer := results.best.get((workload.name, engine.name)))
    ]
    wins = [f"- {w.title}: {e.title}, {ratio:.2f}x as fast" for w, e, ratio in pairs if ratio > 1]
    if wins:
        return "\n".join(["A peer wins these rows:", "", *wins])
    return "No peer that ran wins a row." if pairs else ""


def queries(timings: Sequence[Timing], peer: str, target: float) -> str:
    """Each query, then the totals against their target."""

    def cells(inlay: float, theirs: float, bound: AtMost | None) -> list[str]:
        ratio = Figure("", inlay / theirs, bound)
        return [milliseconds(inlay), milliseconds(theirs), *ratio.cells()]

    rows = [[t.query.upper(), f"{t.rows:,}", *cells(t.inlay, t.peer, None)] for t in timings]
    inlay, theirs = sum(t.inlay for t in timings), sum(t.peer for t in timings)
    rows.append(["Total", "", *cells(inlay, theirs, AtMost(target))])
    header = ["", "Rows", "Inlay", peer, "Ratio", "Target", "Result"]
    return markdown.table(header, [LEFT, *[RIGHT] * 5, LEFT], rows)


def versions(engines: Sequence[Engine]) -> str:
    return ", ".join(dict.fromkeys(engine.version() for engine in engines))
