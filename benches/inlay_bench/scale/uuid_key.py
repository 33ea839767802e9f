"""A one-row UPDATE by a random UUID: with an index, without one, and against a sorted key."""

import hashlib
import random
import re
import uuid

from .. import oracle, targets, timing
from ..errors import BenchmarkError
from ..markdown import megabytes
from ..measure import progress
from ..targets import AtLeast, AtMost, Figure
from ..timing import Run, best
from .generated import Column, Generated
from .setup import MEMORY_LIMIT, Setup

BATCHES, BATCH_ROWS = 20, 5_000_000
"""A batch fills most of one file of the default size."""
INDEX = "by_token"
SPEED_UP, AGAINST_SORTED = AtLeast(10), AtMost(2)

COLUMNS = {
    "token": Column("UUID", "md5(CAST(id AS STRING))"),
    "amount": Column("INT", "id * id % 99991"),
}


def measure(setup: Setup) -> list[str]:
    table = Generated(setup.shell("warehouse"), "payments", COLUMNS)
    table.create(BATCHES, setup.scaled(BATCH_ROWS))
    rows = random.Random(0).choices(range(table.rows), k=setup.runs)

    # The sorted key is timed before there is an index, whose upkeep would slow it.
    by_id = best(table.update_one(row, "amount", str(-1 - n)) for n, row in enumerate(rows))
    unindexed = _update_by_token(table, rows, first_amount=1_000_000)
    progress("Building the index")
    build = table.shell.execute(
        f"CREATE INDEX {INDEX} ON {table.name} (token)", memory_limit=MEMORY_LIMIT
    )
    index_bytes = _check_index(table, rows[0])
    indexed = _update_by_token(table, rows, first_amount=2_000_000)
    _check_index(table, rows[0])
    table.check()

    runs = {
        "UPDATE by the sorted key": by_id,
        "UPDATE by UUID, no index": unindexed,
        "UPDATE by UUID, indexed": indexed,
        f"CREATE INDEX under `--memory-limit {MEMORY_LIMIT}`": build.run,
    }
    figures = [
        Figure("Speed-up from the index", unindexed.seconds / indexed.seconds, SPEED_UP),
        Figure("Time against the sorted key", indexed.seconds / by_id.seconds, AGAINST_SORTED),
        Figure("Index size per key", index_bytes / table.rows, None, " bytes"),
        Figure("Peak resident size of the build", build.peak_bytes / 1e9, None, " GB"),
    ]
    return [
        f"One row of {table.rows:,} by a random UUID. The index takes {megabytes(index_bytes)} MB, "
        "and EXPLAIN names it.",
        timing.table(runs),
        targets.table(figures),
    ]


def _update_by_token(table: Generated, rows: list[int], first_amount: int) -> Run:
    return best(
        table.update_one(row, "amount", str(amount), _by_token(row))
        for amount, row in enumerate(rows, start=first_amount)
    )


def _by_token(row: int) -> str:
    token = uuid.UUID(bytes=hashlib.md5(str(row).encode(), usedforsecurity=False).digest())
    return f"token = '{token}'"


def _check_index(table: Generated, row: int) -> int:
    """The index must cover the table and be in the plan. Returns its size."""
    [index] = table.shell.execute(f"SHOW INDEXES FROM {table.name}").rows
    files = len(table.shell.live_files(table.name))
    oracle.check(
        [index["name"], index["keys"], index["files_covered"]],
        [INDEX, table.rows, files],
        "the index has a wrong name, number of keys or number of files",
    )
    update = f"UPDATE {table.name} SET amount = 0 WHERE {_by_token(row)}"
    lines = table.shell.execute(f"EXPLAIN {update}").rows
    plan = "\n".join(str(cell) for line in lines for cell in line.values())
    if not re.search(rf"\bindex={INDEX}\b", plan):
        raise BenchmarkError(f"the plan of {update} does not name the index:\n{plan}")
    return int(index["bytes"])
