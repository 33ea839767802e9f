"""Inlay, timed as a whole process: starting, opening the catalog and every fsync count."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from .. import sql
from ..errors import BenchmarkError
from ..oracle import Fingerprint
from ..workload import Table
from . import iceberg_catalog
from .engine import ONE_FILE_BYTES, Apply, Engine


class Inlay(Engine):
    name = "inlay"
    title = "Inlay"
    needs_inlay = True
    rewrite = "pages"

    def version(self) -> str:
        return self._run("--version").stdout.strip()

    def load(self, table: Table) -> None:
        properties = {
            "write.target-file-size-bytes": str(ONE_FILE_BYTES),
            **self.inlay.table_properties,
            "inlay.rewrite": self.rewrite,
        }
        pairs = ", ".join(f"{sql.literal(k)} = {sql.literal(v)}" for k, v in properties.items())
        self._execute(
            f"CREATE TABLE bench TBLPROPERTIES ({pairs}) AS "
            f"SELECT * FROM {sql.literal(table.rows)} ORDER BY {', '.join(table.key)}"
        )

    @contextmanager
    def open(self) -> Iterator[Apply]:
        yield lambda change: self._execute(sql.statement("bench", change))

    def fingerprint(self) -> Fingerprint:
        return iceberg_catalog.fingerprint(self.folder / "catalog.db")

    def _execute(self, statement: str) -> str:
        """Returns the statement's status line."""
        return self._run(str(self.folder), "-c", statement).stderr.strip().rpartition("\n")[2]

    def _run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [str(self.inlay.binary), *arguments]
        process = subprocess.run(command, capture_output=True, encoding="utf-8")
        if process.returncode != 0:
            raise BenchmarkError(f"{command} exited with {process.returncode}:\n{process.stderr}")
        return process


class InlayWholeFiles(Inlay):
    name = "inlay-files"
    title = "Inlay, whole files"
    rewrite = "files"
