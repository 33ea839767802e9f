"""One order's address among a billion orders, against the same UPDATE among ten million."""

from .. import oracle, targets, timing
from ..engines import iceberg_catalog
from ..markdown import megabytes
from ..targets import AtMost, Figure
from ..timing import Run, best
from . import orders
from .generated import Generated
from .setup import Setup

SMALL_ROWS = 10_000_000
TIMES_LARGER = 100
TARGET = AtMost(1.5)


def measure(setup: Setup) -> list[str]:
    rows = setup.scaled(SMALL_ROWS)
    small, large = _Orders(setup, "small", 1, rows), _Orders(setup, "large", TIMES_LARGER, rows)
    for _ in range(setup.runs):
        small.update()
        large.update()
    descriptions = [each.check_and_describe() for each in (small, large)]
    runs = {f"UPDATE in {each.table.rows:,} orders": best(each.runs) for each in (small, large)}
    ratio = best(large.runs).seconds / best(small.runs).seconds
    return [
        f"One order's address, by its sorted key. {' '.join(descriptions)}",
        timing.table(runs),
        targets.table([Figure("Time in the large table against the small one", ratio, TARGET)]),
    ]


class _Orders:
    """A table written in equal batches. One order, in the middle batch, keeps moving house."""

    def __init__(self, setup: Setup, name: str, batches: int, rows_each: int) -> None:
        self.table = Generated(setup.shell(name), f"{name}_orders", orders.COLUMNS)
        self.table.create(batches, rows_each)
        self.files = self.table.shell.live_files(self.table.name)
        self.batch = range(batches // 2 * rows_each, (batches // 2 + 1) * rows_each)
        self.runs: list[Run] = []

    def update(self) -> None:
        address = f"'{len(self.runs) + 1} New Street'"
        self.runs.append(
            self.table.update_one(self.batch[len(self.batch) // 2], "address", address)
        )

    def check_and_describe(self) -> str:
        """Files never change, so only the batch of the one that was replaced is read in full."""
        table = self.table
        now = table.shell.live_files(table.name)
        replaced, written = self.files.keys() - now.keys(), now.keys() - self.files.keys()
        counts = (len(replaced), len(written))
        oracle.check(counts, (1, 1), f"wrong numbers of files left and joined {table.name}")
        count = iceberg_catalog.count(table.catalog)
        oracle.check(count, table.rows, f"{table.name} has a wrong number of rows")
        table.check(self.batch)
        return (
            f"{count:,} orders take {megabytes(sum(now.values()))} MB, and the edited file, one "
            f"of {len(now):,}, takes {megabytes(now[written.pop()])} MB."
        )
