"""Runs SQL in the binary, and opens what it wrote with PyIceberg."""

import json
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog


@dataclass(frozen=True)
class Shell:
    binary: Path
    folder: Path

    def attempt(self, *statements):
        command = [self.binary, self.folder, "--format", "jsonl", "-c", ";\n".join(statements)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)

    def run(self, *statements):
        """Returns the rows of all the queries."""
        process = self.attempt(*statements)
        assert process.returncode == 0, process.stderr
        return [json.loads(line) for line in process.stdout.split("\n") if line]

    def column(self, *statements):
        return [value for row in self.run(*statements) for value in row.values()]

    def refusal(self, *statements):
        process = self.attempt(*statements)
        assert process.returncode == 1, process.stderr
        assert "panicked" not in process.stderr
        return process.stderr

    def arrow(self, query):
        export = self.folder.with_name("export.parquet")
        export.unlink(missing_ok=True)
        self.run(f"COPY ({query}) TO '{export}'")
        return pq.read_table(export)

    def register(self, metadata, name="t"):
        self.run(f"CALL system.register_table('{name}', '{metadata}')")

    @contextmanager
    def catalog(self):
        uri = f"sqlite:///{self.folder}/catalog.db"
        catalog = SqlCatalog("inlay", uri=uri, warehouse=str(self.folder))
        try:
            yield catalog
        finally:
            catalog.close()

    def table(self, name="t"):
        with self.catalog() as catalog:
            return catalog.load_table(f"default.{name}")


def bag(rows):
    """Rows in a form that ignores their order, and in which NaN equals NaN."""
    return sorted(map(repr, rows))
