"""What a workload of the upserts suite is given."""

from dataclasses import dataclass, replace
from typing import TypeVar

from .. import parts
from ..engines.engine import Engine
from ..loaded_engine import load
from ..shell import Shell
from ..workload import Table

E = TypeVar("E", bound=Engine)


@dataclass(frozen=True)
class Counts:
    """What `--count` sets. These do not follow the scale, as the numbers of rows do."""

    merges: int = 200
    pages_merges: int = 20
    lance_merges: int = 200
    spark_merges: int = 3
    """After one more, which warms the JVM up."""
    scans: int = 5
    """Of each table, at each point of the stream."""
    tiny_merges: int = 10_000
    snapshots: int = 100
    """Those that the tiny MERGEs keep."""


@dataclass(frozen=True)
class Setup(parts.Setup):
    counts: Counts

    def load(self, kind: type[E], role: str, table: Table) -> E:
        return load(kind, role, table, self.folder, self.inlay)

    def shell(self, warehouse: str, properties: dict[str, str]) -> Shell:
        """Its new tables get these properties, over those of the command line."""
        both = {**self.inlay.table_properties, **properties}
        return Shell(replace(self.inlay, table_properties=both), self.folder / warehouse)

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))
