"""What a workload of the changes suite is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..engines.engine import Engine
from ..shell import InlaySettings
from ..workload import Table


@dataclass(frozen=True)
class Setup:
    store_sales: Callable[[], Table]
    """Generates the table unless it is cached."""
    engines: Sequence[type[Engine]]
    inlay: InlaySettings
    folder: Path
    scale: float
    runs: int
