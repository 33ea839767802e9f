"""An UPDATE and a DELETE of one row of `store_sales`, timed as in the suite of that name."""

from .. import measure as row_changes
from .. import report, targets
from ..engines.ducklake import DuckLake
from ..engines.inlay import InlayAuto
from ..suites import store_sales
from ..targets import AtMost, Figure
from .setup import Setup

WORKLOADS = store_sales.SUITE.workloads[:2]
TARGET = AtMost(1)


def measure(setup: Setup) -> list[str]:
    engines = [kind(setup.folder / kind.name, setup.inlay) for kind in setup.engines]
    results = row_changes.measure(setup.store_sales(), WORKLOADS, engines, setup.runs)
    figures = [
        Figure(
            f"{workload.title}, {engine.title}: time against DuckLake's",
            results.best[workload.name, engine.name].seconds / peer.seconds,
            TARGET,
        )
        for workload in WORKLOADS
        for engine in engines
        if isinstance(engine, InlayAuto)
        and (peer := results.best.get((workload.name, DuckLake.name)))
    ]
    return [
        f"One of the {results.table_rows:,} rows of `store_sales`, each time in a fresh table and "
        f"a new shell. Best of {setup.runs}, in ms. The rows of every run were checked.",
        report.times(results, WORKLOADS, engines),
        targets.table(figures),
    ]
