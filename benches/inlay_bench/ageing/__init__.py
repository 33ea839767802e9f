"""What many changes do to a table's size and to the time of a full scan.

- `merges` and `row_changes` are the workloads.
- `scans` compares an aged table with a clean one, and `setup` is what a workload is given.
"""

import shutil
from collections.abc import Sequence

from ..engines.ducklake import DuckLake
from ..engines.engine import SqlEngine
from ..engines.inlay import Inlay
from . import merges, row_changes
from .setup import Setup

__all__ = ["ENGINES", "NAME", "WORKLOADS", "Setup", "run"]

NAME = "ageing"
ENGINES: Sequence[type[SqlEngine]] = (Inlay, DuckLake)
WORKLOADS = {"merges": merges.measure, "row-changes": row_changes.measure}


def run(setup: Setup, workloads: Sequence[str]) -> list[str]:
    """Returns sections of the report."""
    sections = []
    for name in workloads:
        sections += WORKLOADS[name](setup)
        shutil.rmtree(setup.folder)
        setup.folder.mkdir()
    return sections
