"""A full scan after ten MERGEs, against the same scan before them."""

from .. import oracle, targets
from ..engines.inlay import Inlay
from ..measure import progress
from ..suites.store_sales import scattered_merge
from ..targets import AtMost, Figure
from . import scans
from .scans import Loaded
from .setup import Setup

MERGES, PERCENT = 10, 5
TARGET = AtMost(1.05)


def measure(setup: Setup) -> list[str]:
    table = setup.table
    merges = [scattered_merge(table, n * PERCENT, (n + 1) * PERCENT) for n in range(MERGES)]
    after = oracle.after_merges(table, merges, setup.folder / "expected.parquet")
    results, figures = {}, []
    for kind in setup.engines:
        clean, aged = setup.load(kind, "clean", table), setup.load(kind, "aged", table)
        progress(f"Merging {MERGES} times in {kind.title}")
        for merge in merges:
            with aged.open() as apply:
                apply(merge)
            if isinstance(aged, Inlay):
                aged.unlink_superseded_files()
        result = scans.compare(Loaded(clean, table), Loaded(aged, after), setup.runs)
        results[kind.title] = result
        title = f"{kind.title}: scan time against the clean table's"
        figures.append(Figure(title, result.ratio, None if kind.is_peer else TARGET))
    return [
        f"After {MERGES} MERGEs, each of another scattered {PERCENT}% of the rows:",
        scans.table(results, "Clean"),
        targets.table(figures),
    ]
