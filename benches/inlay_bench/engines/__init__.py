"""The engines, by the name that `--engines` takes, in the order of the report's columns."""

from .delta_rs import DeltaRs
from .ducklake import DuckLake
from .engine import Engine
from .file_copy import FileCopy
from .inlay import Inlay, InlayWholeFiles
from .py_iceberg import PyIceberg
from .spark import SparkCopyOnWrite

ENGINES: dict[str, type[Engine]] = {
    engine.name: engine
    for engine in (Inlay, DeltaRs, PyIceberg, DuckLake, SparkCopyOnWrite, InlayWholeFiles, FileCopy)
}
