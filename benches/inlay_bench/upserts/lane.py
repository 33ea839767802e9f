"""One engine's way through the stream: what each MERGE took, and what all of them wrote."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from ..engines.engine import Engine
from ..engines.inlay import InlayPages
from ..machine import folder_bytes
from ..timing import Run
from ..workload import Merge


@dataclass
class Lane:
    engine: Engine
    merges: Sequence[Merge]
    """The start of the stream, or all of it."""
    warm_ups: int = 0
    """So many of the first MERGEs count for the bytes, but not for the time."""
    runs: list[Run] = field(default_factory=list)
    written: int = 0

    def advance(self, end: int) -> None:
        """Applies the MERGEs before that number which it has not applied yet."""
        merges = self.merges[len(self.runs) : end]
        if not merges:
            return
        before = folder_bytes(self.engine.folder)
        # Otherwise an engine that calls fsync pays for what the one before it wrote.
        os.sync()
        self.runs += self.engine.apply_all(merges)
        self.written += folder_bytes(self.engine.folder) - before
        if isinstance(self.engine, InlayPages):
            self.engine.unlink_superseded_files()

    @property
    def times(self) -> list[float]:
        return [run.seconds for run in self.runs[self.warm_ups :]]

    @property
    def seconds_each(self) -> float:
        return fmean(self.times)

    @property
    def bytes_each(self) -> float:
        return self.written / len(self.runs)

    @property
    def folds(self) -> list[int]:
        """The MERGEs whose status lines tell of a fold, counted from one."""
        return [n for n, run in enumerate(self.runs, start=1) if " folded" in (run.account or "")]
