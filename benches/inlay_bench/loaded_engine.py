"""Loads a table into an engine, for the suites that keep several tables in each."""

from pathlib import Path
from typing import TypeVar

from .engines.engine import Engine
from .measure import progress
from .shell import InlaySettings
from .workload import Table

E = TypeVar("E", bound=Engine)


def load(kind: type[E], role: str, table: Table, folder: Path, inlay: InlaySettings) -> E:
    """Each engine and role gets a new folder under `folder`."""
    progress(f"Loading the {role} table into {kind.title}")
    engine = kind(folder / f"{kind.name}-{role}", inlay)
    engine.folder.mkdir()
    engine.load(table)
    return engine
