"""What a workload of the ageing suite is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ..engines.engine import SqlEngine
from ..measure import progress
from ..shell import InlaySettings
from ..workload import Table

E = TypeVar("E", bound=SqlEngine)


@dataclass(frozen=True)
class Setup:
    table: Table
    engines: Sequence[type[SqlEngine]]
    inlay: InlaySettings
    folder: Path
    """Empty at the start of each workload."""
    scale: float
    runs: int

    def load(self, kind: type[E], role: str, table: Table) -> E:
        progress(f"Loading the {role} table into {kind.title}")
        engine = kind(self.folder / f"{kind.name}-{role}", self.inlay)
        engine.folder.mkdir()
        engine.load(table)
        return engine
