"""Small changes under `inlay.rewrite = 'auto'`, in formats 2 and 3.

- `stream`, `one_row`, `indexed`, `upload` and `endurance` are the workloads.
- The stream takes its MERGEs from `sources` and keeps each engine's figures in a `lane`.
  `on_the_way` scans its tables, and `optimized` looks at what OPTIMIZE leaves of them.
- `setup` is what a workload is given.
"""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..engines.ducklake import DuckLake
from ..engines.engine import Engine
from ..engines.inlay import Inlay, InlayAuto, InlayAuto2, InlayAuto3, InlayPages
from ..engines.lance import Lance
from ..engines.spark import SparkCopyOnWrite, SparkMergeOnRead
from ..measure import progress
from . import endurance, indexed, one_row, stream, upload
from .setup import Counts, Setup

__all__ = ["ENGINES", "NAME", "WORKLOADS", "Counts", "Setup", "engines_of", "run"]

NAME = "upserts"
ENGINES: Sequence[type[Engine]] = (
    InlayAuto2,
    InlayAuto3,
    InlayPages,
    DuckLake,
    Lance,
    SparkCopyOnWrite,
    SparkMergeOnRead,
)


@dataclass(frozen=True)
class Part:
    measure: Callable[[Setup], list[str]]
    kinds: tuple[type[Engine], ...]
    """The engines that can take part."""


WORKLOADS = {
    "stream": Part(stream.measure, (Engine,)),
    "rows": Part(one_row.measure, (Inlay, DuckLake)),
    "indexed": Part(indexed.measure, (InlayAuto,)),
    "s3": Part(upload.measure, (Inlay,)),
    "endurance": Part(endurance.measure, (InlayAuto,)),
}


def engines_of(setup: Setup, workloads: Sequence[str]) -> list[type[Engine]]:
    """The chosen engines that take part in any of these workloads."""
    kinds = tuple(kind for name in workloads for kind in WORKLOADS[name].kinds)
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
        # A later failure must not cost the minutes that these figures took.
        progress("\n\n".join(section for section in finished if section))
        sections += finished
    return sections
