"""The bytes that a change of one row of `store_sales` moves between Inlay and MinIO."""

from dataclasses import replace
from pathlib import Path

from . import oracle, servers, sql, targets
from .engines.inlay import Inlay
from .errors import BenchmarkError
from .shell import InlaySettings
from .suites import store_sales
from .targets import AtMost, Figure
from .workload import Table

NAME = "s3"

MOST_MEGABYTES = (20, 50)
"""For the UPDATE and the DELETE."""


def run(table: Table, inlay: InlaySettings, tables: Path) -> list[str]:
    figures = []
    with (
        servers.minio(servers.installed(), tables / "minio") as store,
        servers.proxy(store.endpoint) as front,
    ):
        variables = replace(store, endpoint=front.url).variables()
        for workload, most in zip(store_sales.SUITE.workloads, MOST_MEGABYTES, strict=False):
            settings = replace(inlay, store=store.new_folder(), variables=variables)
            engine, change = Inlay(tables / workload.name, settings), workload.change(table)
            engine.folder.mkdir()
            engine.load(table)
            size = sum(engine.shell.live_files(engine.table_name).values())
            front.take()
            engine.shell.execute(sql.statement(engine.table_name, change))
            moved = sum(exchange.size for exchange in front.take())
            figures.append(Figure(workload.title, moved / 1e6, AtMost(most), " MB"))
            if engine.exported_fingerprint() != oracle.expected(table, change):
                raise BenchmarkError(f"Inlay has wrong rows after {workload.title}")
    return [
        f"Bytes to and from MinIO, headers included, for a file of {size / 1e6:,.0f} MB. "
        "The rows were checked.",
        targets.table(figures),
    ]
