"""What OPTIMIZE leaves of a table after the stream, as DuckDB reads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import duck, markdown, oracle, sql
from ..engines import iceberg_catalog
from ..engines.engine import Engine
from ..engines.inlay import Inlay, InlayAuto3
from ..markdown import LEFT, RIGHT, milliseconds
from ..oracle import Fingerprint
from ..workload import Table


@dataclass(frozen=True)
class Optimized:
    title: str
    seconds: float
    files_before: int
    files: int
    """Delete files included."""
    has_old_order: bool
    has_old_row_ids: bool | None
    """None in a format without them."""

    @property
    def is_as_loaded(self) -> bool:
        return self.files == 1 and self.has_old_order and self.has_old_row_ids is not False


def row_ids(engine: Engine, table: Table) -> Fingerprint | None:
    """Of the pairs of a row id and its key."""
    if not isinstance(engine, InlayAuto3):
        return None
    columns = ", ".join(["_row_id", *table.key])
    return iceberg_catalog.fingerprint(engine.folder / "catalog.db", columns=columns)


def measure(
    engine: Inlay, loaded: Table, rows: Fingerprint, old_row_ids: Fingerprint | None
) -> Optimized:
    before = engine.shell.count(f"{engine.table_name}.files")
    run = engine.shell.execute(f"OPTIMIZE {engine.table_name}").run
    oracle.check(engine.fingerprint(), rows, f"OPTIMIZE left wrong rows in {engine.folder}")
    files = list(engine.shell.live_files(engine.table_name))
    return Optimized(
        engine.title,
        run.seconds,
        before,
        len(files),
        len(files) == 1 and _order(files[0], loaded.key) == _order(loaded.rows, loaded.key),
        None if old_row_ids is None else row_ids(engine, loaded) == old_row_ids,
    )


def table(results: Sequence[Optimized]) -> str:
    """Empty if there is no result."""
    words = {True: "yes", False: "**no**", None: ""}
    rows = [
        [
            each.title,
            milliseconds(each.seconds),
            f"{each.files_before:,}",
            f"{each.files:,}",
            words[each.has_old_order],
            words[each.has_old_row_ids],
            "met" if each.is_as_loaded else "**missed**",
        ]
        for each in results
    ]
    header = ["OPTIMIZE", "ms", "Files before", "Files after", "Old order", "Old row ids", "Result"]
    return markdown.table(header, [LEFT, *[RIGHT] * 3, *[LEFT] * 3], rows) if rows else ""


def _order(file: Path, key: Sequence[str]) -> Fingerprint:
    """Of the pairs of a position and its key."""
    rows = f"read_parquet({sql.literal(file)}, file_row_number = true)"
    with duck.connect() as connection:
        return oracle.fingerprint(
            connection, f"(SELECT file_row_number, {', '.join(key)} FROM {rows})"
        )
