"""Runs each case in one Inlay process, and hands the table to every test."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import Table

from cases import CASES, FILES, PAGE_ROWS, Case
from filters import FILTERS
from sample import to_arrow

# Every case runs in both modes. Only a splice has to open the pages that a codec wrote before, so
# the cases that splice run with the other codec too.
RUNS = [
    *((case, "pages", "zstd") for case in CASES),
    *((case, "pages", "snappy") for case in CASES if case.splices),
    *((case, "files", "snappy") for case in CASES),
]

# The sample fits in one row group of the first size, and takes several of the second.
ROW_GROUP_BYTES = {"zstd": 16 << 20, "snappy": 32 << 10}


@dataclass(frozen=True)
class Written:
    case: Case
    rewrite: str
    codec: str
    table: Table
    """The table as PyIceberg loads it from Inlay's catalog."""
    export: Path
    """All rows, as Inlay read them."""
    filtered_ids: list[list[int]]
    """What Inlay found for each of `FILTERS`."""

    def data_files(self):
        return [task.file for task in self.table.scan().plan_files()]

    def read(self, data_file):
        with self.table.io.new_input(data_file.file_path).open() as stream:
            return stream.read()


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for name, rows in FILES.items():
        pq.write_table(to_arrow(rows), folder / name)
    return folder


@pytest.fixture(scope="session", params=RUNS, ids=lambda run: f"{run[0].name}-{run[1]}-{run[2]}")
def written(request, inlay_binary, inputs, tmp_path_factory):
    case, rewrite, codec = request.param
    folder = tmp_path_factory.mktemp(case.name)
    warehouse, export = folder / "warehouse", folder / "export.parquet"
    properties = f"""TBLPROPERTIES (
        'inlay.rewrite' = '{rewrite}',
        'write.parquet.compression-codec' = '{codec}',
        'write.parquet.row-group-size-bytes' = '{ROW_GROUP_BYTES[codec]}',
        'write.parquet.page-row-limit' = '{PAGE_ROWS}')"""
    statements = [
        *(statement.replace("{properties}", properties) for statement in case.statements),
        f"COPY (SELECT * FROM t) TO '{export}'",
        *(f"SELECT id FROM t WHERE {each.sql} ORDER BY id" for each in FILTERS),
    ]
    process = subprocess.run(
        [inlay_binary, warehouse, "--format", "json", "-c", ";\n".join(statements)],
        cwd=inputs,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    filtered_ids = [[row["id"] for row in rows] for rows in json_documents(process.stdout)]

    catalog = SqlCatalog("inlay", uri=f"sqlite:///{warehouse}/catalog.db")
    yield Written(case, rewrite, codec, catalog.load_table("default.t"), export, filtered_ids)
    catalog.close()


def json_documents(text):
    while text := text.lstrip():
        document, end = json.JSONDecoder().raw_decode(text)
        yield document
        text = text[end:]
