"""Changes to tables that are large in rows or in files. Only Inlay runs them.

- `uuid_key`, `many_files`, `bounded_merge` and `billion` are the workloads.
- `generated` is a table whose rows follow from their numbers, and `orders` is one such table.
- `setup` is what a workload is given.
"""

import shutil
from collections.abc import Sequence
from dataclasses import replace

from ..measure import progress
from . import billion, bounded_merge, many_files, uuid_key
from .setup import Setup

__all__ = ["BILLION", "NAME", "WORKLOADS", "Setup", "run"]

NAME = "scale"
BILLION = "billion"
WORKLOADS = {
    "uuid-key": uuid_key.measure,
    "many-files": many_files.measure,
    "bounded-merge": bounded_merge.measure,
    BILLION: billion.measure,
}


def run(setup: Setup, workloads: Sequence[str]) -> list[str]:
    """Returns sections of the report. The tables are too large to keep, even after a failure."""
    sections = []
    for name in workloads:
        folder = setup.folder / name
        folder.mkdir()
        try:
            finished = WORKLOADS[name](replace(setup, folder=folder))
        finally:
            shutil.rmtree(folder)
        # A later failure must not cost the minutes that these figures took.
        progress("\n\n".join(finished))
        sections += finished
    return sections
