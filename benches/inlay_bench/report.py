"""The results as Markdown."""

from collections.abc import Iterable, Sequence

from .engines.delta_rs import DeltaRs
from .engines.engine import Engine
from .engines.inlay import Inlay
from .measure import Results
from .tpch import TARGET, Timing
from .workload import Workload


def times(results: Results, workloads: Sequence[Workload], engines: Sequence[Engine]) -> str:
    def milliseconds(workload: Workload, engine: Engine) -> str:
        run = results.best.get((workload.name, engine.name))
        return "" if run is None else f"{run.seconds * 1000:,.0f}"

    rows = [[w.title, *(milliseconds(w, engine) for engine in engines)] for w in workloads]
    sizes = ["Table size, MB", *(f"{results.file_bytes[e.name] / 1e6:,.1f}" for e in engines)]
    header = ["", *(engine.title for engine in engines)]
    return _table(header, ["---"] + ["---:"] * len(engines), [*rows, sizes])


def speedups(results: Results, workloads: Sequence[Workload]) -> str:
    """Inlay against its targets, with its own account of the pages. Empty if Inlay did not run."""
    rows = []
    for workload in workloads:
        inlay = results.best.get((workload.name, Inlay.name))
        if inlay is None:
            continue
        speedup = verdict = ""
        if delta := results.best.get((workload.name, DeltaRs.name)):
            ratio = delta.seconds / inlay.seconds
            speedup, verdict = f"{ratio:.1f}x", "yes" if ratio >= workload.target else "**no**"
        target = f"{workload.target:g}x"
        rows.append([workload.title, speedup, target, verdict, inlay.account or ""])
    header = ["", "Speed-up over delta-rs", "Target", "Met", "Inlay's status line"]
    return _table(header, ["---", "---:", "---:", "---", "---"], rows) if rows else ""


def queries(timings: Sequence[Timing]) -> str:
    """Each query, then the totals against their target."""

    def cells(inlay: float, plain: float) -> list[str]:
        return [f"{inlay * 1000:,.0f}", f"{plain * 1000:,.0f}", f"{inlay / plain:.2f}x"]

    rows = [
        [t.query.upper(), f"{t.rows:,}", *cells(t.inlay, t.datafusion), "", ""] for t in timings
    ]
    inlay, plain = sum(t.inlay for t in timings), sum(t.datafusion for t in timings)
    verdict = "yes" if inlay <= TARGET * plain else "**no**"
    rows.append(["Total", "", *cells(inlay, plain), f"at most {TARGET:g}x", verdict])
    header = ["", "Rows", "Inlay", "DataFusion", "Ratio", "Target", "Met"]
    return _table(header, ["---", *["---:"] * 5, "---"], rows)


def versions(engines: Sequence[Engine]) -> str:
    return ", ".join(dict.fromkeys(engine.version() for engine in engines))


def _table(header: Sequence[str], rules: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rules, *rows))
