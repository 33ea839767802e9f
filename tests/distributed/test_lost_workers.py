"""Workers on MinIO: their credentials, and their death."""

import threading

import pytest

from inlay_bench.servers import proxy, worker
from processes import ALWAYS

MERGE = """MERGE INTO t USING (SELECT value * 10 AS id FROM range(2100)) s ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1)"""
STATE = "SELECT count(*), sum(n) FROM t"
OLD, NEW = [(20_000, 0)], [(20_100, 2_100)]


@pytest.fixture
def table(shared):
    shared.run(
        "CREATE TABLE t PARTITIONED BY (bucket(12, id)) AS "
        "SELECT value AS id, 0 AS n FROM range(20000)"
    )
    return shared


@pytest.mark.parametrize(("method", "nth"), [("GET", 1), ("PUT", 1), ("PUT", 4)])
def test_a_merge_that_loses_a_worker_changes_nothing_and_can_be_run_again(table, method, nth):
    before, seen, lock = table.data_files(), [], threading.Lock()
    with (
        proxy(table.store.endpoint) as front,
        table.workers(count=1) as [other],
        table.through(front).workers(count=1) as [victim],
    ):

        def answer(exchange):
            reply = exchange.forward()
            with lock:
                seen.append(exchange.method)
                if seen.count(method) >= nth:
                    victim.process.kill()
            return reply

        front.answer = answer
        cluster = table.on(other.address, victim.address)
        assert f"the worker {victim.address}" in cluster.refusal(ALWAYS, MERGE)
        assert victim.process.wait(10) == -9
        assert table.run(STATE) == OLD
        assert table.value("SELECT count(*) FROM t.snapshots") == 1
        left = table.data_files() - before
        assert len(left) >= (nth if method == "PUT" else 0)

        with worker(table.binary, table.store.variables(), listen=victim.address):
            cluster.run(ALWAYS, MERGE)
    assert table.run(STATE) == NEW
    assert not left & {file for (file,) in table.run("SELECT file_path FROM t.files")}
    with table.pyiceberg() as catalog:
        assert sum(catalog.load_table("default.t").scan().to_arrow()["n"].to_pylist()) == 2_100


def test_a_worker_uses_its_own_credentials(table):
    with table.workers(AWS_SECRET_ACCESS_KEY="not-the-secret") as workers:
        message = table.on(*(one.address for one in workers)).refusal(ALWAYS, MERGE)
    assert "403" in message or "SignatureDoesNotMatch" in message
    assert table.run(STATE) == OLD
