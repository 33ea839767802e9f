"""The bytes that a change of one row of `store_sales` moves between Inlay and MinIO."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from . import oracle, servers, sql, targets
from .engines.inlay import Inlay
from .errors import BenchmarkError
from .shell import InlaySettings
from .suites import store_sales
from .targets import AtMost, Figure
from .workload import Table, Workload

NAME = "s3"

MOST_MEGABYTES = (20, 50)
"""For the UPDATE and the DELETE."""


@dataclass(frozen=True)
class Traffic:
    """In bytes, headers included."""

    uploaded: int
    downloaded: int
    table_bytes: int


def run(table: Table, inlay: InlaySettings, tables: Path) -> list[str]:
    workloads = store_sales.SUITE.workloads[: len(MOST_MEGABYTES)]
    counted = count(table, inlay, tables, [(Inlay, workload) for workload in workloads])
    figures = [
        Figure(workload.title, (moved.uploaded + moved.downloaded) / 1e6, AtMost(most), " MB")
        for workload, moved, most in zip(workloads, counted, MOST_MEGABYTES, strict=True)
    ]
    size = counted[0].table_bytes
    return [
        f"Bytes to and from MinIO, headers included, for a file of {size / 1e6:,.0f} MB. "
        "The rows were checked.",
        targets.table(figures),
    ]


def count(
    table: Table, inlay: InlaySettings, tables: Path, cases: Sequence[tuple[type[Inlay], Workload]]
) -> list[Traffic]:
    """Runs each case on a fresh table, and checks its rows."""
    counted = []
    with (
        servers.minio(servers.installed(), tables / "minio") as store,
        servers.proxy(store.endpoint) as front,
    ):
        variables = replace(store, endpoint=front.url).variables()
        for kind, workload in cases:
            settings = replace(inlay, store=store.new_folder(), variables=variables)
            engine = kind(tables / f"{kind.name}-{workload.name}", settings)
            change = workload.change(table)
            engine.folder.mkdir()
            engine.load(table)
            size = sum(engine.shell.live_files(engine.table_name).values())
            front.take()
            engine.shell.execute(sql.statement(engine.table_name, change))
            exchanges = front.take()
            uploaded = sum(exchange.request_size for exchange in exchanges)
            counted.append(Traffic(uploaded, sum(each.size for each in exchanges) - uploaded, size))
            if engine.exported_fingerprint() != oracle.expected(table, change):
                raise BenchmarkError(f"{engine.title} has wrong rows after {workload.title}")
    return counted
