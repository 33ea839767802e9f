"""Runs a suite whose workloads each take their own choice of engines, in a folder of their own."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

from .engines.engine import Engine
from .measure import progress
from .shell import InlaySettings
from .workload import Table


@dataclass(frozen=True)
class Setup:
    """What a workload is given."""

    store_sales: Callable[[], Table]
    """Generates the table unless it is cached."""
    engines: Sequence[type[Engine]]
    inlay: InlaySettings
    folder: Path
    scale: float
    runs: int


S = TypeVar("S", bound=Setup)


@dataclass(frozen=True)
class Part(Generic[S]):
    measure: Callable[[S], list[str]]
    kinds: tuple[type[Engine], ...]
    """The engines that can take part."""


def engines_of(setup: S, parts: dict[str, Part[S]]) -> list[type[Engine]]:
    """The chosen engines that take part in any of these workloads."""
    kinds = tuple(kind for part in parts.values() for kind in part.kinds)
    return [engine for engine in setup.engines if issubclass(engine, kinds)]


def run(setup: S, parts: dict[str, Part[S]]) -> list[str]:
    """Returns sections of the report."""
    sections = []
    for name, part in parts.items():
        own = replace(setup, folder=setup.folder / name, engines=engines_of(setup, {name: part}))
        if not own.engines:
            sections.append(f"The workload `{name}` was left out, since no chosen engine runs it.")
            continue
        own.folder.mkdir()
        finished = part.measure(own)
        shutil.rmtree(own.folder)
        # A later failure must not cost the minutes that these figures took.
        progress("\n\n".join(section for section in finished if section))
        sections += finished
    return sections
