"""A transaction that does not commit leaves no trace, and its exit code says why."""

import signal

import pytest

from processes import CONFLICT, FAILED

WORK = [
    "BEGIN",
    "UPDATE a SET n = n - 1 WHERE id = 1",
    "INSERT INTO b VALUES (2, 1)",
    "CREATE OR REPLACE TABLE c AS SELECT * FROM a",
]


def state(warehouse):
    rows = warehouse.run(
        "SHOW TABLES",
        *(f"SELECT * FROM {table} ORDER BY id" for table in "ab"),
        *(f"SELECT snapshot_id FROM {table}.snapshots ORDER BY 1" for table in "ab"),
    )
    return rows, warehouse.data_files()


@pytest.fixture
def before(warehouse):
    warehouse.run(*(f"CREATE TABLE {table} AS SELECT 1 AS id, 10 AS n" for table in "ab"))
    # The protocol cannot create one table and write to others in one commit.
    if warehouse.is_rest():
        warehouse.run("CREATE TABLE c (id BIGINT)")
    return state(warehouse)


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ([], "ended inside a transaction"),
        (["SELECT * FROM absent", "COMMIT"], "absent"),
        (["UPDATE b SET SET", "COMMIT"], "error: "),
        (["UPDATE b SET n = 1 / (n - 1)", "COMMIT"], "Divide by zero"),
        (["SELECT 1 / (n - 1) FROM b", "COMMIT"], "Divide by zero"),
        (["ASSERT (SELECT count(*) FROM c) > 1 AS 'too few'", "COMMIT"], "too few"),
    ],
    ids=["no-commit", "unknown-table", "syntax", "failed-write", "failed-query", "assertion"],
)
def test_a_script_that_stops_inside_a_transaction(warehouse, before, ending, message):
    process = warehouse.attempt(*WORK, *ending)

    assert process.returncode == FAILED, process.stderr
    assert "UPDATE 1 · 1 file" in process.stderr
    assert message in process.stderr
    assert state(warehouse) == before


def test_a_conflict_exits_with_3_and_can_be_run_again(warehouse, before):
    with warehouse.paused(WORK, ["COMMIT"]) as resume:
        rows, files = state(warehouse)
        assert rows == before[0]
        pending = files - before[1]
        assert len(pending) == 3
        warehouse.run("UPDATE a SET n = 100 WHERE id = 1")
        rows, files = state(warehouse)
        process = resume()

    assert process.returncode == CONFLICT, process.stderr
    assert "commit conflict" in process.stderr
    assert "default.a" in process.stderr
    assert state(warehouse) == (rows, files - pending)

    warehouse.run(*WORK, "COMMIT")
    assert warehouse.run("SELECT a.n, c.n AS copied FROM a, c") == [(99, 99)]


def test_a_commit_to_other_rows_is_no_conflict(warehouse, before):
    with warehouse.paused(WORK, ["COMMIT"]) as resume:
        warehouse.run("INSERT INTO b VALUES (3, 5)")
        process = resume()

    assert process.returncode == 0, process.stderr
    assert warehouse.run("SELECT n FROM a", "SELECT sum(n) FROM b") == [(9,), (16,)]


def test_an_interrupted_transaction(warehouse, before):
    endless = "SELECT max(value % 7) FROM range(1000000000000)"
    with warehouse.start(*WORK, endless, "COMMIT") as process:
        status = [process.stderr.readline() for _ in WORK]
        assert status[-1].startswith("CREATE TABLE"), status
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130

    assert state(warehouse) == before
