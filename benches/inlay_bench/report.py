"""The results as Markdown."""

from collections.abc import Iterable, Sequence

from .engines.delta_rs import DeltaRs
from .engines.engine import Engine
from .engines.inlay import Inlay
from .measure import Results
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


def versions(engines: Sequence[Engine]) -> str:
    return ", ".join(dict.fromkeys(engine.version() for engine in engines))


def _table(header: Sequence[str], rules: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rules, *rows))
