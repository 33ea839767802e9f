"""Changes out of a table, and change events into one.

- `feed` and `debezium` are the workloads, and `events` generates the input of the second.
- `setup` is what a workload is given.
"""

import shutil
from collections.abc import Sequence
from dataclasses import replace

from ..engines.ducklake import DuckLake
from ..engines.engine import Engine
from ..engines.inlay import InlayAuto2, InlayAuto3, InlayPages
from ..engines.spark import SparkCopyOnWrite
from ..measure import progress
from . import debezium, feed
from .setup import Setup

__all__ = ["ENGINES", "NAME", "WORKLOADS", "Setup", "engines_of", "run"]

NAME = "changes"
ENGINES: Sequence[type[Engine]] = (InlayPages, InlayAuto2, InlayAuto3, SparkCopyOnWrite, DuckLake)
WORKLOADS = {"feed": feed, "debezium": debezium}


def engines_of(setup: Setup, workloads: Sequence[str]) -> list[type[Engine]]:
    """The chosen engines that take part in any of these workloads."""
    kinds = tuple(kind for name in workloads for kind in WORKLOADS[name].KINDS)
    return [engine for engine in setup.engines if issubclass(engine, kinds)]


def run(setup: Setup, workloads: Sequence[str]) -> list[str]:
    """Returns sections of the report."""
    sections = []
    for name in workloads:
        part = replace(setup, folder=setup.folder / name, engines=engines_of(setup, [name]))
        if not part.engines:
            sections.append(f"The workload `{name}` was left out, since no chosen engine runs it.")
            continue
        part.folder.mkdir()
        finished = WORKLOADS[name].measure(part)
        shutil.rmtree(part.folder)
        progress("\n\n".join(section for section in finished if section))
        sections += finished
    return sections
