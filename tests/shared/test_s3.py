"""What crosses the network, and what a store's faults leave behind."""

import re
import signal
import threading
import time
from dataclasses import replace

import pytest

from inlay_bench.servers import Reply, proxy
from processes import together

MB = 1_000_000


def create(rows):
    """Hashes do not compress, so a row takes about 100 bytes."""
    hashes = (f"sha256('{column}' || value) AS {column}" for column in "abc")
    columns = ", ".join(["value AS id", "0 AS n", *hashes])
    return f"CREATE TABLE t AS SELECT {columns} FROM range({rows}) ORDER BY id"


def is_copy(exchange):
    return "x-amz-copy-source" in exchange.headers


def is_part(exchange):
    return "partNumber=" in exchange.path and not is_copy(exchange)


def is_completion(exchange):
    return exchange.method == "POST" and "uploadId=" in exchange.path


def error(status, code, message="injected"):
    return Reply(status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode())


def failing(is_chosen, reply, times=10**6):
    replies = iter(range(times))
    return lambda one: (
        reply if is_chosen(one) and next(replies, None) is not None else one.forward()
    )


@pytest.fixture
def front(minio):
    with proxy(minio.endpoint) as front:
        yield front


@pytest.fixture
def table(shared, front):
    """A file of 25 MB, behind the proxy. No test may leave an upload open."""
    shared.run(create(250_000))
    yield shared.through(front)
    unsigned = ("-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD")
    uploads = shared.store.request("GET", "lake?uploads=", *unsigned)
    assert "ListMultipartUploadsResult" in uploads
    assert shared.folder.rsplit("/", 1)[1] not in uploads


UPDATE = "UPDATE t SET n = 7 WHERE id = 200000"


def check_updated(shared):
    assert shared.run("SELECT id, n FROM t WHERE n <> 0") == [(200_000, 7)]
    assert shared.run("CALL system.verify_table('t')")[0][:3] == (1, 0, 250_000)


def test_a_change_of_one_row_in_100_mb_moves_a_fraction_of_it(shared, front):
    shared.run(create(1_030_000))
    assert shared.value("SELECT file_size_in_bytes FROM t.files") > 100 * MB

    for statement, most in [
        ("UPDATE t SET n = 7 WHERE id = 500000", 20 * MB),
        ("UPDATE t SET b = a WHERE id = 3", 20 * MB),
        ("DELETE FROM t WHERE id = 700000", 50 * MB),
    ]:
        shared.through(front).run(statement)
        assert 0 < sum(one.size for one in front.take()) < most, statement

    with shared.pyiceberg() as catalog:
        rows = catalog.load_table("default.t").scan().to_arrow().to_pydict()
    assert rows["id"] == [id for id in range(1_030_000) if id != 700_000]
    assert (sum(rows["n"]), rows["n"][500_000], rows["b"][3]) == (7, 7, rows["a"][3])
    shared.run("CALL system.verify_table('t')")


def test_a_query_reads_only_the_ranges_that_it_needs(table, front):
    assert table.value("SELECT octet_length(encode(a, 'hex')) FROM t WHERE id = 5") == 64
    reads = [one for one in front.take() if ".parquet" in one.path]
    assert all("range" in one.headers for one in reads)
    assert len(reads) < 10
    assert sum(one.size for one in reads) < 4 * MB


@pytest.mark.parametrize(
    "answer",
    [
        lambda: failing(is_copy, error(200, "InternalError"), times=2),
        lambda: failing(is_copy, error(200, "InternalError")),
        lambda: failing(is_copy, error(501, "NotImplemented")),
        lambda: failing(is_copy, Reply(200)),
        lambda: failing(is_copy, None),
        lambda: failing(is_part, error(503, "SlowDown"), times=2),
        lambda: failing(is_completion, error(200, "InternalError"), times=1),
    ],
    ids=["error-in-200", "always-so", "no-copy", "copy-ignored", "cut", "slow", "completion"],
)
def test_a_splice_gets_past_a_fault(shared, table, front, answer):
    front.answer = answer()
    table.run(UPDATE)
    assert any(map(is_copy, front.take()))
    check_updated(shared)


def test_a_completion_whose_reply_is_lost_still_counts(shared, table, front):
    lost = []

    def answer(exchange):
        reply = exchange.forward()
        if is_completion(exchange) and not lost:
            return lost.append(reply)
        return reply

    front.answer = answer
    table.run(UPDATE)
    assert lost
    check_updated(shared)


def test_a_stalled_request_is_made_again_and_a_slow_upload_is_waited_for(shared, table, front):
    """Both take longer than the 30 seconds that a store may be silent."""
    stalled, ended = [], threading.Event()

    def answer(one):
        if is_part(one):
            time.sleep(32)
        elif one.method == "PUT" and "/small-" in one.path and not stalled:
            stalled.append(one)
            return ended.wait(120) and None
        return one.forward()

    front.answer = answer
    try:
        together(
            lambda: table.run("CREATE TABLE small AS SELECT 1 AS id"),
            lambda: table.run("CREATE TABLE large AS FROM t LIMIT 120000"),
        )
    finally:
        ended.set()
    assert stalled
    assert any(map(is_part, front.take()))
    assert shared.run("FROM small", "SELECT count(a) FROM large") == [(1,), (120_000,)]


def test_a_store_that_never_answers_is_given_up(shared, front):
    ended = threading.Event()
    front.answer = lambda _: ended.wait(60) and None
    impatient = shared.through(front).given("--property", "s3.request-timeout=0.2")
    message = impatient.refusal("CREATE TABLE t AS SELECT 1 AS id")
    ended.set()
    assert "did not answer in 3 tries" in message


def test_throttling_is_waited_out(shared, front):
    until = time.monotonic() + 8
    front.answer = failing(lambda _: time.monotonic() < until, error(503, "SlowDown"))
    assert shared.through(front).value("CREATE TABLE t AS SELECT 1 AS id", "FROM t") == 1


def test_many_files_are_deleted_in_few_requests(shared, front):
    shared.run("CREATE TABLE t PARTITIONED BY (value) AS FROM range(60)")
    shared.through(front).run("DROP TABLE t PURGE")
    assert shared.files() == {}
    assert 0 < sum(one.method in ("POST", "DELETE") for one in front.take()) < 8


def test_a_key_with_two_slashes_does_not_stop_orphan_removal(shared, front):
    shared.run("CREATE TABLE t AS SELECT 1 AS id")
    [live] = shared.data_files()
    orphan = f"{live.rsplit('/', 1)[0]}/orphan.parquet"
    shared.run(f"COPY t TO '{orphan}'")

    def answer(one):
        """MinIO takes no such key, so one is added to its listing."""
        reply = one.forward()
        entry = re.search(rb"<Contents><Key>[^<]*/orphan.*?</Contents>", reply.body)
        more = entry[0].replace(b"/orphan", b"//odd") if entry else b""
        return replace(reply, body=reply.body.replace(b"<Contents>", more + b"<Contents>", 1))

    front.answer = answer
    clean_up = "CALL system.remove_orphan_files('t', now(), allow_recent => true)"
    assert "its key has `//`" in shared.through(front).warnings(clean_up)
    assert shared.data_files() == {live}


def test_copies_can_be_turned_off(shared, table, front):
    table.given("--property", "s3.part-copy-enabled=false").run(UPDATE)
    assert not any(map(is_copy, front.take()))
    check_updated(shared)


@pytest.mark.parametrize("is_chosen", [is_part, is_completion])
@pytest.mark.parametrize("statement", [UPDATE, "INSERT INTO t SELECT * FROM t"])
def test_a_failed_upload_is_aborted(shared, table, front, is_chosen, statement):
    before = shared.files()
    front.answer = failing(is_chosen, error(403, "AccessDenied"))
    assert "AccessDenied" in table.refusal(statement)
    assert shared.files() == before


def test_an_interrupted_upload_is_aborted(shared, table, front):
    before, reached, resume = shared.files(), threading.Event(), threading.Event()

    def answer(exchange):
        if is_part(exchange):
            reached.set()
            resume.wait(2)
        return exchange.forward()

    front.answer = answer
    with table.start("INSERT INTO t SELECT * FROM t") as process:
        assert reached.wait(120)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert shared.files() == before


def test_no_secret_is_shown(shared, front):
    shared.run("CREATE TABLE t AS SELECT 1 AS id")
    plans = ["EXPLAIN VERBOSE SELECT * FROM t", "EXPLAIN ANALYZE UPDATE t SET id = 2", "SHOW ALL"]
    shown = shared.attempt(*plans, "SHOW CREATE TABLE t", "SELECT * FROM t.snapshots")
    assert shown.returncode == 0, shown.stderr
    texts = [shown.stdout, shown.stderr]

    front.answer = lambda one: error(403, "InvalidToken", one.headers["x-amz-security-token"])
    echoed = shared.through(front).given(AWS_SESSION_TOKEN="token-of-the-session")
    for statement in ["SELECT * FROM t", f"SELECT * FROM '{shared.folder}/x.parquet'"]:
        texts.append(echoed.refusal(statement))
        assert "403" in texts[-1] or "InvalidToken" in texts[-1]
    for secret in [shared.store.secret, "token-of-the-session", "word of pg", "word%20of"]:
        assert secret not in "".join(texts)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda it: replace(it, folder="s3://absent/x"), "NoSuchBucket"),
        (lambda it: it.given(AWS_SECRET_ACCESS_KEY="wrong"), "SignatureDoesNotMatch"),
        (lambda it: it.given(AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY=""), "no credentials"),
        (lambda it: it.given(AWS_ENDPOINT_URL="localhost"), "http://"),
        (lambda it: it.given(AWS_ACCESS_KEY_ID="a\nb"), "character"),
        (lambda it: it.given("--property", "s3.endpont=x"), "no property s3.endpont"),
        (lambda it: replace(it, catalog=None), "needs a catalog"),
        (lambda it: replace(it, folder="ftp://a/b"), "ftp://"),
    ],
)
def test_a_wrong_setting_is_named(shared, change, cause):
    assert cause in change(shared).refusal("CREATE TABLE t AS SELECT 1 AS id")


def test_plain_files_in_a_bucket_are_written_read_and_adopted(shared):
    file = f"{shared.folder}/raw/city=S%C3%A3o Paulo/a+b #1.parquet"
    shared.run(f"COPY (SELECT 1 AS id UNION ALL SELECT 2) TO '{file}'")
    assert shared.files().keys() == {file}
    assert shared.value(f"SELECT sum(id) FROM '{file}'") == 3
    assert shared.value(f"SELECT sum(id) FROM '{shared.folder}/raw/*/*.parquet'") == 3
    shared.run(
        "CREATE TABLE t (id BIGINT, city STRING) PARTITIONED BY (city)",
        f"CALL system.add_files('t', '{shared.folder}/raw')",
        "UPDATE t SET id = 5 WHERE id = 2",
    )
    assert shared.run("SELECT * FROM t ORDER BY id") == [(1, "São Paulo"), (5, "São Paulo")]


def test_a_local_table_splices_a_file_from_a_bucket(local, shared):
    file = f"{shared.folder}/a.parquet"
    shared.run(f"COPY (SELECT value AS id FROM range(50000)) TO '{file}'")
    local = local.given(**shared.store.variables())
    local.run("CREATE TABLE t (id BIGINT)", f"CALL system.add_files('t', '{file}')")
    local.run("DELETE FROM t WHERE id = 9")
    assert local.value("SELECT sum(id) FROM t") == sum(range(50000)) - 9


@pytest.mark.parametrize("statement", ["FROM '{}/x/'", "COPY (SELECT 1 AS a) TO '{}/x.parquet'"])
def test_a_token_that_the_store_repeats_is_not_shown_for_a_plain_file(shared, front, statement):
    body = b"<Error><Code>ExpiredToken</Code><Token-0>the-session-token</Token-0></Error>"
    front.answer = lambda _: Reply(400, body)
    message = shared.through(front).refusal(statement.format(shared.folder))
    assert "ExpiredToken" in message
    assert "the-session-token" not in message


def test_a_secret_in_the_wrong_place_is_refused_and_not_repeated(shared):
    for wrong in [
        replace(shared, folder="s3://key:hush-hush@lake/w"),
        replace(shared, catalog=shared.catalog.split("?")[0] + "?sslpassword=hush-hush"),
        shared.given("--property", "s3.part-copy-enabled=hush-hush"),
    ]:
        assert "hush-hush" not in wrong.refusal("SELECT 1")
