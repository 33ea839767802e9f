"""What is measured, in terms that belong to no engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Update:
    """Assigns `values` in the rows whose columns equal `where`."""

    where: Mapping[str, int]
    values: Mapping[str, int]


@dataclass(frozen=True)
class Delete:
    """Removes the rows whose columns equal `where`."""

    where: Mapping[str, int]


@dataclass(frozen=True)
class Merge:
    """Updates or inserts the whole rows of a Parquet file, matched on `key`."""

    source: Path
    key: Sequence[str]


@dataclass(frozen=True)
class Recompute:
    """Assigns SQL expressions, which keep their columns' types, in every row."""

    expressions: Mapping[str, str]


@dataclass(frozen=True)
class Append:
    """Adds the rows of a Parquet file."""

    source: Path


Change = Update | Delete | Merge | Recompute | Append


@dataclass(frozen=True)
class Table:
    """The rows that every run starts from, in a Parquet file sorted by `key`."""

    rows: Path
    key: Sequence[str]


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    change: Callable[[Table], Change]
    """Works out the change, and writes its source file beside the table's unless it is there."""
    target: float | None
    """How many times faster than delta-rs Inlay is meant to be."""
    copy_target: float | None = None
    """How many times as long as a durable copy of its file Inlay may take."""
    is_ahead_of_ducklake: bool = False
    """Whether Inlay is meant to be."""
    shuffle_of: str | None = None
    """The workload that has the same source, in the order of the key."""
    peak_target: float | None = None
    """The resident size that Inlay may reach, in MB."""


@dataclass(frozen=True)
class Suite:
    title: str
    table: Callable[[Path, float], Table]
    """Generates the table in a folder, at a scale, unless it is there."""
    workloads: Sequence[Workload]
