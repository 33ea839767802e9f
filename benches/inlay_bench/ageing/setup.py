"""What a workload of the ageing suite is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ..engines.engine import SqlEngine
from ..loaded_engine import load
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
        return load(kind, role, table, self.folder, self.inlay)
