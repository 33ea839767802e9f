"""A commit on a table of many files and snapshots, against a table ten times smaller."""

from collections.abc import Callable

from .. import oracle, targets, timing
from ..targets import AtMost, Figure
from ..timing import Run, best
from . import orders
from .generated import Generated
from .setup import Setup

SMALL_SNAPSHOTS, TIMES_LARGER = 100, 10
FILES_PER_SNAPSHOT, ROWS_PER_FILE = 100, 10
TARGET = AtMost(3)


def measure(setup: Setup) -> list[str]:
    snapshots = setup.scaled(SMALL_SNAPSHOTS)
    small = _create(setup, "small", snapshots)
    large = _create(setup, "large", snapshots * TIMES_LARGER)
    commits: dict[str, Callable[[Generated, int], Run]] = {
        "INSERT one row": lambda table, _: table.insert_one(),
        "UPDATE one row": lambda table, n: table.update_one(
            table.rows // 2, "address", f"'{n + 1} New Street'"
        ),
    }
    runs: dict[str, Run] = {}
    figures = []
    for title, commit in commits.items():
        pairs = [(commit(small, n), commit(large, n)) for n in range(setup.runs)]
        in_small, in_large = best(pair[0] for pair in pairs), best(pair[1] for pair in pairs)
        runs |= {f"{title}, small table": in_small, f"{title}, large table": in_large}
        ratio = in_large.seconds / in_small.seconds
        figures.append(Figure(f"{title}: the large table against the small one", ratio, TARGET))
    small.check()
    large.check()
    files = snapshots * FILES_PER_SNAPSHOT
    return [
        f"A commit on {files * TIMES_LARGER:,} files and {snapshots * TIMES_LARGER:,} snapshots, "
        f"against {files:,} and {snapshots:,}. Each file is a partition, by a range of the key "
        "that the UPDATE names.",
        timing.table(runs),
        targets.table(figures),
    ]


def _create(setup: Setup, name: str, snapshots: int) -> Generated:
    table = Generated(setup.shell(name), f"{name}_orders", orders.COLUMNS)
    partitioning = f"PARTITIONED BY (truncate({ROWS_PER_FILE}, id))"
    table.create(snapshots, FILES_PER_SNAPSHOT * ROWS_PER_FILE, partitioning)
    oracle.check(
        [table.shell.count(f"{table.name}.{what}") for what in ("files", "snapshots")],
        [snapshots * FILES_PER_SNAPSHOT, snapshots],
        f"{table.name} has wrong numbers of files and snapshots",
    )
    return table
