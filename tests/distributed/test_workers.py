"""What runs on workers, what crosses the network, and who is let in."""

import re
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from inlay_bench.servers.process import HOST, free_ports
from processes import ALWAYS

TOKEN = "INLAY_WORKER_TOKEN"


def create(name, rows, files=8):
    """Hashes do not compress, so a row takes about 70 bytes."""
    columns = "value AS id, 0 AS n, sha256('a' || value) AS a, sha256('b' || value) AS b"
    size = f"TBLPROPERTIES ('write.target-file-size-bytes' = '{70 * rows // files}')"
    return f"CREATE TABLE {name} {size} AS SELECT {columns} FROM range({rows}) ORDER BY id"


def shares(warehouse, statement):
    """The bytes that each worker scanned, and the files that it wrote."""
    plan = str(warehouse.run(ALWAYS, f"EXPLAIN ANALYZE {statement}"))
    found = re.findall(r"=\[bytes_scanned=(\d+), files_written=(\d+)\]", plan)
    assert len(found) == 2, plan
    return zip(*((int(scanned), int(files)) for scanned, files in found), strict=True)


@contextmanager
def relay(address, note):
    """The address of a relay, which calls `note` with the size of all that passes either way."""

    def carry(source, sink):
        with source, suppress(OSError):
            while data := source.recv(1 << 16):
                note(len(data))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def serve():
        with suppress(OSError):
            while near := server.accept()[0]:
                far = socket.create_connection((HOST, int(address.rpartition(":")[2])))
                for ends in [(near, far), (far, near)]:
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    with socket.create_server((HOST, 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"{HOST}:{server.getsockname()[1]}"


def test_both_workers_scan_splice_insert_and_compact(local, workers):
    local.run(create("t", 40_000), "CREATE TABLE u (id BIGINT, k BIGINT) PARTITIONED BY (k)")
    cluster = local.on(*workers)

    scanned, _ = shares(cluster, "SELECT sum(n), max(a) FROM t")
    assert min(scanned) > 0.3 * sum(scanned)
    _, written = shares(cluster, "UPDATE t SET n = 1 WHERE id % 100 = 0")
    assert min(written) > 1
    assert sum(written) == local.value("SELECT count(*) FROM t.files")
    _, written = shares(cluster, "INSERT INTO u SELECT id, id % 20 FROM t")
    assert (min(written) > 0, sum(written)) == (True, 20)

    small = "options => map('target-file-size-bytes', '100000000', 'min-input-files', '2')"
    compact = f"CALL system.rewrite_data_files(table => 't', {small})"
    assert "cannot be reached" in local.on(f"{HOST}:{free_ports(1)[0]}").refusal(ALWAYS, compact)
    cluster.run(ALWAYS, compact)
    assert local.run("SELECT count(*), sum(n), count(DISTINCT _file) FROM t") == [(40_000, 400, 1)]
    assert local.value("SELECT sum(id) FROM u") == sum(range(40_000))


def test_columns_that_a_merge_leaves_alone_never_cross_the_network(local, workers):
    keys = "SELECT value AS id, 0 AS n, value % 4 AS p"
    hashes = "sha256('a' || value) AS a, sha256('b' || value) AS b"
    local.run(
        f"CREATE TABLE narrow PARTITIONED BY (p) AS {keys} FROM range(60000)",
        f"CREATE TABLE wide PARTITIONED BY (p) AS {keys}, {hashes} FROM range(60000)",
    )
    sizes = []
    with relay(workers[0], sizes.append) as first, relay(workers[1], sizes.append) as second:

        def moved(table, assignment, more=""):
            sizes.clear()
            local.on(first, second).run(
                ALWAYS,
                f"MERGE INTO {table} t USING (SELECT value * 3 AS id {more} FROM range(20000)) s "
                f"ON t.id = s.id WHEN MATCHED THEN UPDATE SET {assignment}",
            )
            return sum(sizes)

        column = 32 * 20_000
        base = moved("narrow", "n = 1")
        assert abs(moved("wide", "n = 1") - base) < column / 10
        new = moved("wide", "b = s.b", ", sha256('a' || (value * 3)) AS b")
        assert new - base > column / 2, "the relays see the values that must cross"
    assert local.value("SELECT sum(n) FROM wide WHERE a = b") == 20_000


def test_a_key_that_turns_out_to_be_a_double_is_not_taken_for_a_decimal(local, workers):
    """Cast to the column's type, the least key would be 1.100000000000000128, and prune its row."""
    local.run(
        "CREATE TABLE t AS SELECT '1.1'::DECIMAL(38, 18) AS k, 0 AS n",
        create("s", 140_000),
        "DELETE FROM s WHERE id < 11",
    )
    merge = "MERGE INTO t USING s ON t.k = s.id / 10.0 WHEN MATCHED THEN UPDATE SET n = 1"
    assert local.value("SELECT count(*) FROM t JOIN s ON t.k = s.id / 10.0") == 1
    local.on(*workers).run(ALWAYS, merge)
    assert local.value("SELECT n FROM t") == 1


def test_workers_read_a_large_source_themselves(local, workers):
    local.run(create("t", 1_000), create("s", 140_000), "DELETE FROM s WHERE id < 10")
    merge = """MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = 1
        WHEN NOT MATCHED THEN INSERT * WHEN NOT MATCHED BY SOURCE THEN DELETE"""
    scanned, _ = shares(local.on(*workers), merge)
    assert min(scanned) > 3_000_000
    rows = "SELECT count(*), min(id), sum(n) FROM t WHERE b = sha256('b' || id)"
    assert local.run(rows) == [(139_990, 10, 990)]


def test_a_plan_may_be_slow_to_arrive(local, workers):
    """The engine alone would wait 10 s for it."""
    local.run(create("t", 100))
    source = "SELECT value AS id, sha256('' || value) AS a FROM range(20000)"
    merge = f"MERGE INTO t USING ({source}) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET a = s.a"
    passed = []

    def stall_once(size):
        passed.append(size)
        if sum(passed) - size < 200_000 <= sum(passed):
            time.sleep(11)

    with relay(workers[0], stall_once) as slow, relay(workers[1], stall_once) as other:
        local.on(slow, other).run(ALWAYS, merge)
    assert sum(passed) > 200_000
    assert local.value("SELECT count(*) FROM t WHERE a = sha256('' || id)") == 100


def test_a_small_statement_needs_no_worker(local):
    absent = local.on(address := f"{HOST}:{free_ports(1)[0]}")
    assert absent.value(create("t", 100), "UPDATE t SET n = 1", "SELECT sum(n) FROM t") == 100
    before = local.files()
    message = absent.refusal(ALWAYS, "UPDATE t SET n = 2")
    assert f"the worker {address} cannot be reached" in message
    assert local.files().keys() == before.keys()


def test_what_workers_cannot_run_stays_here_and_says_so(local, workers):
    local.run(create("t", 100))
    done = local.on(*workers).attempt(
        ALWAYS, "SELECT count(*) AS n FROM t x, t y WHERE x.id < y.id"
    )
    assert done.stdout == '{"n":4950}\n'
    assert "cannot take a join without an equality" in done.stderr


def test_a_worker_needs_its_token(local):
    local.run(create("t", 100))
    with local.workers(**{TOKEN: "sesame"}) as workers:
        cluster = local.on(*(worker.address for worker in workers))
        assert "needs a token" in cluster.refusal(ALWAYS, "DELETE FROM t WHERE id > 5")
        message = cluster.given(**{TOKEN: "barley"}).refusal(ALWAYS, "DELETE FROM t WHERE id > 5")
        assert "has another token" in message
        assert "barley" not in message
        query = "SELECT count(*) FROM t x JOIN t y USING (id)"
        assert cluster.given(**{TOKEN: "sesame"}).value(ALWAYS, query) == 100


def test_a_worker_without_a_token_stays_on_loopback(inlay_binary):
    command = [inlay_binary, "worker", "--listen", "0.0.0.0:0"]
    done = subprocess.run(command, env={}, capture_output=True, encoding="utf-8", timeout=60)
    assert done.returncode == 2
    assert TOKEN in done.stderr


@pytest.mark.parametrize("address", ["node", "https://node:1", "node:1/path", "a:1,a:1"])
def test_a_bad_address_is_wrong_usage(local, address):
    done = local.on(address).attempt("SELECT 1")
    assert (done.returncode, done.stdout) == (2, "")
    assert "worker" in done.stderr
