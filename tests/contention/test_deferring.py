"""Writers defer, fold, merge small files and expire snapshots under each other's feet."""

from collections import Counter
from functools import partial

import pytest

from processes import CONFLICT, together, watched
from stages import FIRST_ROWS, bump, create, rows_in_pyiceberg

WRITERS, ROUNDS = 3, 6
UPKEEP = """ALTER TABLE t SET TBLPROPERTIES ('inlay.expire-after-commit' = 'true',
    'history.expire.max-snapshot-age-ms' = '1', 'history.expire.min-snapshots-to-keep' = '20')"""
AUDIT = """SELECT count(*) - count(DISTINCT id) AS twice, count(*) FILTER (WHERE id < 1000) AS kept
    FROM t"""


def plan(writer):
    """Each statement, with the rows that it adds one to, deletes and inserts."""
    for round in range(ROUNDS):
        number = writer * ROUNDS + round
        # All writers meet in one row, and each of them overlaps with itself.
        ids = [0, *range(100 * writer + 5 * round + 1, 100 * writer + 5 * round + 9)]
        yield bump(f"id IN {tuple(ids)}"), ids, [], []
        yield f"DELETE FROM t WHERE id = {1000 + number}", [], [1000 + number], []
        yield f"INSERT INTO t VALUES ({5000 + number}, 0, 0, 'new')", [], [], [5000 + number]


def write(warehouse, writer):
    """Returns the status lines."""
    status = ""
    for statement, *_ in plan(writer):
        while (done := warehouse.attempt(statement)).returncode == CONFLICT:
            pass
        assert done.returncode == 0, done.stderr
        status += done.stderr
    return status


@pytest.mark.parametrize(("kind", "version"), [("local", 3), ("shared", 2), ("rest", 3)])
def test_no_row_is_lost_or_doubled(request, duck, kind, version):
    warehouse = request.getfixturevalue(kind)
    warehouse.run(create(version), UPKEEP)
    row_ids = "SELECT id, _row_id FROM t WHERE id < 1000 ORDER BY id"
    first_row_ids = warehouse.run(row_ids) if version == 3 else None

    writers = [partial(write, warehouse, writer) for writer in range(WRITERS)]
    statuses, audits = watched(partial(together, *writers), partial(warehouse.run, AUDIT))

    steps = [step for writer in range(WRITERS) for _, *step in plan(writer)]
    bumps, deleted, inserted = (
        Counter(id for ids in of for id in ids) for of in zip(*steps, strict=True)
    )
    first = duck.sql(FIRST_ROWS).fetchall()
    rows = [(id, p, bumps[id], s) for id, p, _, s in first if id not in deleted]
    rows += [(id, 0, 0, "new") for id in sorted(inserted)]
    assert set(audits) == {(0, 1000)}
    assert warehouse.run("FROM t ORDER BY id") == rows
    with warehouse.pyiceberg() as catalog:
        table = catalog.load_table("default.t")
    assert rows_in_pyiceberg(table) == rows
    assert warehouse.run("CALL system.verify_table('t')")[0][2] == len(rows)
    if version == 3:
        assert warehouse.run(row_ids) == first_row_ids
        assert warehouse.value("SELECT count(DISTINCT _row_id) FROM t") == len(rows)

    # The run proves something only if all four kinds of work took place.
    status = "".join(statuses)
    assert ("deferred" in status, "folded" in status) == (True, True)
    assert status.count("warning") == status.count("warning: the statement starts again")
    assert warehouse.value("SELECT count(DISTINCT _file) FROM t WHERE id >= 5000") < len(inserted)
    assert len(table.snapshots()) < len(steps)
