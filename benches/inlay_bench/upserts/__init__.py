"""Small changes under `inlay.rewrite = 'auto'`, in formats 2 and 3.

- `stream`, `one_row`, `indexed`, `upload` and `endurance` are the workloads.
- The stream takes its MERGEs from `sources` and keeps each engine's figures in a `lane`.
  `on_the_way` scans its tables, and `optimized` looks at what OPTIMIZE leaves of them.
- `setup` is what a workload is given.
"""

from collections.abc import Sequence

from ..engines.ducklake import DuckLake
from ..engines.engine import Engine
from ..engines.inlay import Inlay, InlayAuto, InlayAuto2, InlayAuto3, InlayPages
from ..engines.lance import Lance
from ..engines.spark import SparkCopyOnWrite, SparkMergeOnRead
from ..parts import Part
from . import endurance, indexed, one_row, stream, upload
from .setup import Counts, Setup

__all__ = ["ENGINES", "NAME", "WORKLOADS", "Counts", "Setup"]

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


WORKLOADS = {
    "stream": Part(stream.measure, (Engine,)),
    "rows": Part(one_row.measure, (Inlay, DuckLake)),
    "indexed": Part(indexed.measure, (InlayAuto,)),
    "s3": Part(upload.measure, (Inlay,)),
    "endurance": Part(endurance.measure, (InlayAuto,)),
}
