"""Changes out of a table, and change events into one.

`feed` and `debezium` are the workloads, and `events` generates the input of the second.
"""

from collections.abc import Sequence

from ..engines.ducklake import DuckLake
from ..engines.engine import Engine
from ..engines.inlay import InlayAuto2, InlayAuto3, InlayPages
from ..engines.spark import SparkCopyOnWrite
from ..parts import Part
from . import debezium, feed

__all__ = ["ENGINES", "NAME", "WORKLOADS"]

NAME = "changes"
ENGINES: Sequence[type[Engine]] = (InlayPages, InlayAuto2, InlayAuto3, SparkCopyOnWrite, DuckLake)
WORKLOADS = {
    "feed": Part(feed.measure, feed.KINDS),
    "debezium": Part(debezium.measure, debezium.KINDS),
}
