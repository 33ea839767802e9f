"""The path '-', and --every."""

import csv
import gzip
import io
import os
import random
import re
import signal
import subprocess
from pathlib import Path

import pytest
from piping import event, lines, piped, running

from processes import together

COUNT = "SELECT count(*) FROM '-'"


def saved(said):
    return Path(re.search("Saved in (.*)", said)[1]).read_text()


def wait_for(stream, text):
    while text not in (line := stream.readline().decode()):
        assert line, f"it ended without {text}"


@pytest.mark.parametrize("kind", ["csv", "json", "parquet", "avro"])
def test_every_reader_takes_standard_input_any_number_of_times(local, tmp_path, kind):
    local.run(f"CREATE TABLE t AS SELECT 1 AS id, 'a' AS v; COPY t TO '{tmp_path}/t.{kind}'")
    script = f"COPY t FROM '-'; FROM t UNION ALL FROM '-' UNION ALL FROM read_{kind}('-')"
    assert piped(local, (tmp_path / f"t.{kind}").read_bytes(), script)[0] == [(1, "a")] * 4


def test_a_long_or_compressed_input(local, tmp_path):
    assert piped(local, gzip.compress(b"id\n1\n2\n"), COUNT)[0] == [(2,)]
    long = lines(event("c", {"id": 1})) + (" " * 2**20 + "\n") * 33 + lines(event("c", {"id": 2}))
    assert piped(local, long, "SELECT id FROM read_debezium('-')")[0] == [(1,), (2,)]
    assert not list(tmp_path.glob("inlay-input-*"))


def test_it_is_refused_where_it_holds_the_script(local):
    for flags, code in [([], 1), (["-f", "-"], 1), (["--every", "1"], 2)]:
        command = [local.binary, local.folder, *flags]
        process = subprocess.run(command, input="FROM '-'", capture_output=True, text=True)
        assert process.returncode == code
        assert "-c or" in process.stderr


@pytest.mark.parametrize("value", ["0", "0s", "5x", "1s,2s", "1.5"])
def test_a_wrong_period_is_wrong_usage(local, value):
    assert "--every" in piped(local, "", COUNT, "--every", value, code=2)[1]


def test_batches_of_csv_have_whole_records_and_the_first_header(local):
    rng = random.Random(3)
    notes = ["a", "two\nlines", 'a "quote"', '"\n"', "x,y", "\n\n1,b", "Total", "{", "5'\""]
    rows = [(n, rng.choice(notes)) for n in range(40)]
    csv.writer(text := io.StringIO()).writerows([("id", "note"), *rows])

    assert piped(local, text.getvalue(), "SELECT id, note FROM '-'", "--every", "3")[0] == rows
    assert piped(local, text.getvalue(), COUNT, "--every", "1h,15")[0] == [(15,), (15,), (10,)]


def test_rows_of_text_are_never_taken_for_a_header_or_a_total(local):
    rows, _ = piped(local, "a;b\nx;1\nTotal;2\na;3", "SELECT a, b FROM '-'", "--every", "1")
    assert rows == [("x", 1), ("Total", 2), ("a", 3)]
    commented = "# Exported: 2026-04-03\n# By: ops\nid,v\n1,a\n2,b\n"
    assert piped(local, commented, "SELECT id, v FROM '-'", "--every", "1")[0] == [
        (1, "a"),
        (2, "b"),
    ]
    plain = "FROM read_csv('-', header => false, quote => '', delimiter => ',')"
    assert piped(local, "x,y\n", plain, "--every", "1")[0] == [("x", "y")]
    rows, _ = piped(local, '1,a\n2,"b\n3,c\n4,d\n', f"SELECT count(*) {plain}", "--every", "1")
    assert rows == [(1,)] * 4


def test_what_cannot_be_cut_or_is_not_read_is_refused(local):
    assert "compressed" in piped(local, gzip.compress(b"id\n1\n"), COUNT, "--every", "1", code=1)[1]
    assert "an array" in piped(local, '[\n{"a":1}\n]', COUNT, "--every", "1", code=1)[1]
    _, said = piped(local, "1\n2\n", "SELECT 1", "--every", "1", code=1)
    assert "must read each batch" in said
    assert saved(said) == "1\n2\n"


def test_a_batch_is_run_after_its_time_while_the_input_stays_open(local):
    with running(local, "SELECT id FROM '-'", "--every", "20ms") as process:
        process.stdin.write(b'null\n{"id":1}\n{"id"')
        assert process.stdout.readline() == b'{"id":1}\n'
        process.stdin.write(b":2}\n")
        assert process.stdout.readline() == b'{"id":2}\n'
        assert process.communicate()[0] == b""
        assert process.returncode == 0


def test_a_bad_row_commits_nothing_of_its_batch_and_the_rest_is_saved(local):
    local.run("CREATE TABLE log (n INT); CREATE TABLE t (id INT)")
    script = "INSERT INTO log VALUES (1); COPY t FROM '-'"
    _, said = piped(local, "id\n1\n2\n3\nfour\n5\n", script, "--every", "2", code=1)

    assert "standard input, line 5, column id" in said
    assert "Lines 4 to 6 of standard input were read and not applied" in said
    assert local.run("FROM t ORDER BY id; SELECT count(*) FROM log") == [(1,), (2,), (1,)]
    piped(local, saved(said).replace("four", "4"), script, "--every", "2")
    assert local.run("FROM t ORDER BY id") == [(n,) for n in range(1, 6)]


def test_changes_are_applied_however_the_input_is_cut(local):
    row = {"id": 1, "price": "BNI=", "body": "long"}
    changed = {"id": 1, "price": "+w==", "body": "__debezium_unavailable_value"}
    data = lines(
        # In a batch of its own, it gives the table that is still missing no columns.
        {"ts_ms": 1},
        event("c", row | {"id": 9}, 8),
        event("t", None, 16),
        event("r", row, 24, snapshot="last"),
        event("u", changed, 24),
        event("c", row | {"id": 3}, 32),
        event("d", {"id": 3, "price": None, "body": None}, 40),
        None,
        {"ts_ms": 2},
    )
    source = "read_debezium('-', types => 'price DECIMAL(9, 2)')"
    for rows in (1, 3, 100):
        piped(
            local, data, f"APPLY CHANGES INTO t{rows} FROM {source} KEYS (id)", "--every", str(rows)
        )
        assert local.run(f"SELECT id, price, body FROM t{rows}") == [(1, -0.05, "long")]


def test_a_bad_event_is_counted_from_the_start_of_the_input(local):
    data = lines(*[event("c", {"id": 1}), None] * 3) + '{"op":\n'
    _, said = piped(local, data, "FROM read_debezium('-')", "--every", "2", code=1)
    assert "standard input, line 7:" in said
    assert data.endswith(saved(said))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_applies_what_was_read_and_leaves_the_rest_in_the_pipe(local, stop):
    local.run("CREATE TABLE t (id INT)")
    reader, writer = os.pipe()
    with running(local, "COPY t FROM '-'", "--every", "2", stdin=reader) as process:
        os.write(writer, b"id\n1\n2\n3\n4")
        wait_for(process.stderr, "COPY 2")
        process.send_signal(stop)
        wait_for(process.stderr, "Applying what has been read")
        os.write(writer, b"0\n50\n")
        assert process.wait() == 0, process.stderr.read()
    os.close(writer)
    with os.fdopen(reader) as pipe:
        left = [(int(line),) for line in pipe]
    assert local.run("FROM t ORDER BY id") + left == [(1,), (2,), (3,), (40,), (50,)]


def test_half_a_row_is_saved_and_not_applied(local):
    with running(local, "FROM '-'", "--every", "1") as process:
        process.stdin.write(b"id\n1\n23")
        assert process.stdout.readline() == b'{"id":1}\n'
        process.terminate()
        wait_for(process.stderr, "Applying what has been read")
        printed, said = process.communicate()
    assert (process.returncode, printed, saved(said.decode())) == (1, b"", "id\n23")


def test_a_second_signal_cancels_the_batch_and_saves_it(local):
    local.run("CREATE TABLE t (id INT)")
    script = "COPY t FROM '-'; SELECT max(value % 7) FROM range(1000000000000)"
    with running(local, script, "--every", "1") as process:
        process.stdin.write(b"id\n1\n2\n")
        wait_for(process.stderr, "COPY 1")
        process.terminate()
        wait_for(process.stderr, "Applying what has been read")
        process.terminate()
        assert process.wait() == 130
        assert saved(process.stderr.read().decode()) == "id\n1\n2\n"
    assert local.value("SELECT count(*) FROM t") == 0


def test_a_producer_is_held_up_one_batch_ahead(local, tmp_path):
    (path := tmp_path / "rows.jsonl").write_text('{"id":1}\n' * 1_000_000)
    # It prints more than a pipe takes, and so waits in its first batch.
    script = "SELECT repeat('x', 4096) FROM '-'"
    with path.open() as file, running(local, script, "--every", "1000", stdin=file) as process:
        process.stdout.read(1)
        assert 0 < os.lseek(file.fileno(), 0, os.SEEK_CUR) <= 2**20


def test_a_batch_whose_commit_conflicts_runs_again(local):
    local.run("CREATE TABLE t AS SELECT 0 AS n")
    script = (
        "UPDATE t SET n = n + (SELECT sum(id) FROM '-'); SELECT repeat('x', 4096) FROM range(256)"
    )
    with running(local, script, "--every", "1") as process:
        process.stdin.write(b"id\n5\n")
        wait_for(process.stderr, "UPDATE 1")
        local.run("UPDATE t SET n = n + 100")
        said = process.communicate()[1].decode()
    assert process.returncode == 0, said
    assert "the batch runs again" in said
    assert local.value("FROM t") == 105


def test_competing_statements_each_apply_their_input_once(local):
    local.run("CREATE TABLE t AS SELECT 0 AS n")
    add = "UPDATE t SET n = n + (SELECT sum(id) FROM '-')"
    together(*[lambda: piped(local, "id\n" + "1\n" * 5, add, "--every", "1")] * 3)
    assert local.value("FROM t") == 15


def test_a_signal_that_follows_the_end_of_a_cut_row_keeps_it_out(local):
    with running(local, "FROM '-'", "--every", "1") as process:
        process.stdin.write(b"id,x\n1,100\n")
        wait_for(process.stdout, "100")
        process.stdin.write(b"2,12")
        process.stdin.close()
        process.send_signal(signal.SIGTERM)
        assert (process.stdout.read(), process.wait()) == (b"", 1)
        assert saved(process.stderr.read().decode()).endswith("2,12")


def test_a_batch_that_a_create_passes_over_is_not_lost(local):
    script = "CREATE TABLE IF NOT EXISTS c AS FROM '-'"
    _, said = piped(local, "id\n1\n2\n", script, "--every", "1", code=1)
    assert saved(said) == "id\n2\n"


def test_a_stream_gets_each_warning_once_whichever_batch_is_first(local):
    data = lines({"ts_ms": 1}, *(event("c", {"p": "BNI="}) for _ in range(2)))
    for option, warning in [
        ("", "have no schema"),
        (", table => 'ts'", "no event is of the table"),
    ]:
        _, said = piped(local, data, f"SELECT _op FROM read_debezium('-'{option})", "--every", "1")
        assert said.count(warning) == 1
