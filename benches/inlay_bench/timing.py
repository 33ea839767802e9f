"""The time that something took."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from . import markdown
from .markdown import LEFT, RIGHT, milliseconds


@dataclass(frozen=True)
class Run:
    seconds: float
    """The statement alone."""
    process_seconds: float | None = None
    """From start to exit, for an engine that runs as a process of its own."""
    account: str | None = None
    """What the engine says that it did."""
    peak_bytes: int | None = None
    """The peak resident size of that process."""


def timed(work: Callable[[], object]) -> Run:
    started = time.perf_counter()
    work()
    return Run(time.perf_counter() - started)


def best(runs: Iterable[Run]) -> Run:
    """The fastest statement, with the time of the fastest process and the size of the largest."""
    ordered = sorted(runs, key=lambda run: run.seconds)
    processes = (run.process_seconds for run in ordered if run.process_seconds is not None)
    peaks = (run.peak_bytes for run in ordered if run.peak_bytes is not None)
    return replace(
        ordered[0],
        process_seconds=min(processes, default=None),
        peak_bytes=max(peaks, default=None),
    )


def table(runs: Mapping[str, Run]) -> str:
    """Inlay's two times, with its own account of the pages. Empty if there is no run."""
    rows = [
        [title, milliseconds(run.seconds), milliseconds(run.process_seconds), run.account or ""]
        for title, run in runs.items()
    ]
    header = ["Inlay", "Statement", "Whole process", "Status line"]
    return markdown.table(header, [LEFT, RIGHT, RIGHT, LEFT], rows) if rows else ""
