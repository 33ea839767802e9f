"""What a workload of the scale suite is given."""

from dataclasses import dataclass
from pathlib import Path

from ..shell import InlaySettings, Shell

MEMORY_LIMIT = "1GB"


@dataclass(frozen=True)
class Setup:
    inlay: InlaySettings
    folder: Path
    scale: float
    runs: int

    def shell(self, warehouse: str) -> Shell:
        return Shell(self.inlay, self.folder / warehouse)

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))
