"""Inlay, with a new shell for each statement, so that no earlier one has filled its caches."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from .. import oracle, sql
from ..oracle import Fingerprint
from ..shell import Shell
from ..timing import Run
from ..workload import Change, Table
from . import iceberg_catalog
from .engine import ONE_FILE_BYTES, Apply, SqlEngine


class Inlay(SqlEngine):
    name = "inlay"
    title = "Inlay"
    needs_inlay = True
    table_name = "bench"
    properties: ClassVar[Mapping[str, str]] = {"inlay.rewrite": "pages"}
    """Those that make it this engine, and which `--table-property` cannot change."""

    @property
    def shell(self) -> Shell:
        return Shell(self.inlay, self.folder)

    def version(self) -> str:
        return self.inlay.version()

    def load(self, table: Table) -> None:
        properties = {
            "write.target-file-size-bytes": str(ONE_FILE_BYTES),
            **self.inlay.table_properties,
            **self.properties,
        }
        self.shell.execute(
            f"CREATE TABLE {self.table_name} {sql.table_properties(properties)} AS "
            f"SELECT * FROM {sql.literal(table.rows)} ORDER BY {', '.join(table.key)}"
        )

    @contextmanager
    def open(self) -> Iterator[Apply]:
        yield lambda change: self.shell.execute(sql.statement(self.table_name, change)).run

    def apply_all(self, changes: Sequence[Change]) -> list[Run]:
        return self.shell.execute(*(sql.statement(self.table_name, c) for c in changes)).statements

    def query(self, text: str) -> tuple[Run, tuple[Any, ...]]:
        outcome = self.shell.execute(text)
        return outcome.run, tuple(outcome.rows[0].values())

    def fingerprint(self) -> Fingerprint:
        return iceberg_catalog.fingerprint(self.folder / "catalog.db")

    def exported_fingerprint(self) -> Fingerprint:
        """For a table that is not on the disk."""
        rows = self.folder / "exported.parquet"
        self.shell.execute(f"COPY {self.table_name} TO {sql.literal(rows)}")
        return oracle.unchanged(Table(rows, ()))

    def unlink_superseded_files(self) -> None:
        """Frees the disk. The snapshots stay in the metadata, but only the last can be read."""
        live = {file.name for file in self.shell.live_files(self.table_name)}
        for file in list(self.folder.rglob("data/*.parquet")):
            if file.name not in live:
                file.unlink()


class InlayWholeFiles(Inlay):
    name = "inlay-files"
    title = "Inlay, whole files"
    properties: ClassVar[Mapping[str, str]] = {"inlay.rewrite": "files"}


class InlayPages(Inlay):
    """The default, under a name that tells it from `InlayAuto`."""

    name = "inlay-pages"
    title = "Inlay, pages"


class InlayAuto(Inlay):
    """Defers small changes, and folds them in later."""


class InlayAuto2(InlayAuto):
    name = "inlay-v2"
    title = "Inlay, auto, format 2"
    properties: ClassVar[Mapping[str, str]] = {"inlay.rewrite": "auto", "format-version": "2"}


class InlayAuto3(InlayAuto):
    name = "inlay-v3"
    title = "Inlay, auto, format 3"
    properties: ClassVar[Mapping[str, str]] = {"inlay.rewrite": "auto", "format-version": "3"}
