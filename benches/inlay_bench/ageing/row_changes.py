"""Size and scan time after many one-row commits, against a fresh table of the same rows."""

import random

from .. import duck, oracle, sql, targets
from ..engines.inlay import Inlay
from ..markdown import megabytes
from ..measure import progress
from ..targets import AtMost, Figure
from ..workload import Delete, Table, Update
from . import scans
from .scans import Loaded
from .setup import Setup

CHANGES = 1000
"""At scale 1."""
DELETE_EVERY = 4
COMMITS_PER_UNLINK = 10
TARGET = AtMost(1.1)


def measure(setup: Setup) -> list[str]:
    if Inlay not in setup.engines:
        return ["The one-row changes were left out, since only Inlay runs them."]
    changes = _random_changes(setup.table, max(DELETE_EVERY, round(CHANGES * setup.scale)))
    after = oracle.after_row_changes(setup.table, changes, setup.folder / "expected.parquet")
    fresh, aged = setup.load(Inlay, "fresh", after), setup.load(Inlay, "aged", setup.table)
    statements = [sql.statement(aged.table_name, change) for change in changes]
    for start in range(0, len(statements), COMMITS_PER_UNLINK):
        if start % 100 == 0:
            progress(f"Committed {start:,} of {len(statements):,} changes")
        aged.shell.execute(*statements[start : start + COMMITS_PER_UNLINK])
        aged.unlink_superseded_files()
    commits = aged.shell.count(f"{aged.table_name}.snapshots") - 1
    oracle.check(commits, len(changes), "the changes made a wrong number of snapshots")

    result = scans.compare(Loaded(fresh, after), Loaded(aged, after), setup.runs)
    fresh_bytes, aged_bytes = (
        sum(engine.shell.live_files(engine.table_name).values()) for engine in (fresh, aged)
    )
    deletes = sum(isinstance(change, Delete) for change in changes)
    figures = [
        Figure("Size against the fresh table's", aged_bytes / fresh_bytes, TARGET),
        Figure("Scan time against the fresh table's", result.ratio, TARGET),
    ]
    return [
        f"After {commits:,} commits that each change one random row ({commits - deletes:,} "
        f"UPDATEs of a random column and {deletes:,} DELETEs), the live data takes "
        f"{megabytes(aged_bytes)} MB. The same rows take {megabytes(fresh_bytes)} MB in a fresh "
        "table. No snapshot was expired.",
        scans.table({Inlay.title: result}, "Fresh"),
        targets.table(figures),
    ]


def _random_changes(table: Table, count: int) -> list[Update | Delete]:
    """Changes to distinct rows, the same in every run."""
    with duck.connect() as connection:
        columns = list(duck.columns(connection, table.rows))
        rows = connection.execute(
            f"FROM {sql.literal(table.rows)} ORDER BY hash({', '.join(table.key)}) LIMIT {count}"
        ).fetchall()
    others = [column for column in columns if column not in table.key]
    chance = random.Random(0)
    changes: list[Update | Delete] = []
    for number, values in enumerate(rows, start=1):
        row = dict(zip(columns, values, strict=True))
        where = {column: row[column] for column in table.key}
        if number % DELETE_EVERY == 0:
            changes.append(Delete(where))
        else:
            column = chance.choice(others)
            changes.append(Update(where, {column: int(row[column] or 0) + chance.randint(1, 100)}))
    return changes
