"""One row of `store_sales` is updated in the file that PyIceberg wrote, by it and by Inlay."""

from pathlib import Path

from . import targets
from .engines.inlay import Inlay
from .engines.py_iceberg import PyIceberg
from .errors import BenchmarkError
from .measure import measure
from .shell import InlaySettings
from .suites import store_sales
from .targets import AtLeast, Figure
from .workload import Table

NAME = "foreign"


class InlayOnPyIceberg(Inlay):
    name = "inlay-on-pyiceberg"

    def load(self, table: Table) -> None:
        PyIceberg(self.folder, self.inlay).load(table)


def run(table: Table, inlay: InlaySettings, tables: Path, runs: int) -> list[str]:
    workload = store_sales.SUITE.workloads[0]
    ours, theirs = InlayOnPyIceberg(tables / "ours", inlay), PyIceberg(tables / "theirs", inlay)
    results = measure(table, [workload], [ours, theirs], runs)
    own, peer = (results.best[workload.name, engine.name].seconds for engine in (ours, theirs))

    summary = ours.shell.execute(
        "SELECT summary['inlay.bytes-copied'] AS copied, summary['added-files-size'] AS size "
        f"FROM {ours.table_name}.snapshots ORDER BY committed_at DESC LIMIT 1"
    ).rows[0]
    if summary["copied"] is None:
        raise BenchmarkError("the last snapshot is not that of a splice")
    share = 100 * int(summary["copied"]) / int(summary["size"])
    return [
        f"{workload.title} in a file of PyIceberg, best of {runs}: Inlay took {own * 1000:,.0f} "
        f"ms, and PyIceberg {peer * 1000:,.0f} ms. The rows of every run were checked.",
        targets.table(
            [
                Figure("Speed, against PyIceberg", peer / own, AtLeast(8)),
                Figure("Bytes of the new file that are copied", share, AtLeast(95), "%"),
            ]
        ),
    ]
