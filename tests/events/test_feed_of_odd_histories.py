"""The change feed where history is not one plain line of snapshots."""

from datetime import UTC, datetime


def test_an_expiry_by_pyiceberg_gives_no_partial_answer(local):
    inserts = [f"INSERT INTO t VALUES ({n})" for n in (2, 3, 4)]
    local.run("CREATE TABLE t AS SELECT 1 AS id", "ALTER TABLE t CREATE TAG a", *inserts)
    local.run("CREATE TABLE u AS SELECT 1 AS id", *(one.replace(" t ", " u ") for one in inserts))
    with local.pyiceberg() as catalog:
        for name, gone in [("t", slice(1, 2)), ("u", slice(0, 2))]:
            table = catalog.load_table(("default", name))
            log = table.history()[gone]
            table.maintenance.expire_snapshots().by_ids([one.snapshot_id for one in log]).commit()
    second = datetime.fromtimestamp(log[-1].timestamp_ms / 1000, UTC)
    assert "has expired" in local.refusal("FROM table_changes('t', 'a')")
    assert "has expired" in local.refusal("FROM table_changes('u', NULL)")
    assert "no snapshot as of" in local.refusal(f"FROM table_changes('u', '{second}')")


def test_changes_are_dated_after_those_that_they_undo(local):
    head = "(SELECT snapshot_id FROM t.refs WHERE name = 'fix')"
    local.run(
        "CREATE TABLE t AS SELECT 'good' AS v",
        "ALTER TABLE t CREATE BRANCH fix",
        "INSERT INTO t.branch_fix VALUES ('more')",
        "UPDATE t SET v = 'bad'",
        "ALTER TABLE t CREATE TAG seen",
        f"CALL system.set_current_snapshot('t', {head})",
    )
    later = "_commit_timestamp > (SELECT max(committed_at) FROM t.snapshots)"
    assert local.run(f"SELECT v, {later} FROM table_changes('t', 'seen') ORDER BY v") == [
        ("bad", True),
        ("good", True),
        ("more", True),
    ]
