"""What the user sees beside results: warnings, and the progress of long work."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from . import _native
from ._errors import Warning

Progress = Callable[[int, int], object]

QUIET_SECONDS = 1
BAR_WIDTH = 30


class Bar:
    """A line on standard error, which appears once a call has taken a while."""

    def __init__(self) -> None:
        self._began: float | None = None
        self._width = 0

    def __call__(self, done: int, total: int) -> None:
        self._began = self._began or time.monotonic()
        seconds = time.monotonic() - self._began
        if seconds < QUIET_SECONDS:
            return
        # Work on rows that are already read has no measure.
        text = "working"
        if done < total:
            text = f"{'█' * (BAR_WIDTH * done // total):░<{BAR_WIDTH}} {done / total:.0%}"
        line = f"{text} · {seconds:.0f} s".ljust(self._width)
        self._width = len(line)
        print(f"\r{line}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)
        self._began, self._width = None, 0


def watcher(setting: Progress | bool | None) -> Progress | None:
    """By default there is a bar at a terminal and in a notebook."""
    if setting is None:
        setting = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if isinstance(setting, bool):
        return Bar() if setting else None
    return setting


@contextmanager
def noticing(progress: Progress | None = None) -> Iterator[None]:
    """Around each call of the engine. It takes the bar away, and issues the warnings."""
    try:
        yield
    finally:
        if isinstance(progress, Bar):
            progress.clear()
        for text in _native.take_warnings():
            warnings.warn(text, Warning, stacklevel=_level_of_caller())


def _level_of_caller() -> int:
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("inlaydb", "contextlib")
    ):
        level, frame = level + 1, frame.f_back
    return level
