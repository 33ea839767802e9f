"""A REST catalog that is busy, slow or broken."""

import threading
import time
from dataclasses import replace

import pytest

from inlay_bench.servers import Reply
from processes import UNKNOWN
from scripted import INCREMENT, TWO_TABLES, configured, once, refusal


def looking(times, wait_ms):
    limits = {"num-retries": times, "min-wait-ms": wait_ms, "max-wait-ms": wait_ms}
    pairs = (f"'commit.status-check.{key}' = '{value}'" for key, value in limits.items())
    return f"ALTER TABLE a SET TBLPROPERTIES ({', '.join(pairs)})"


@pytest.mark.parametrize("reply", [Reply(500), Reply(502), Reply(503), Reply(504), None])
def test_a_commit_that_is_in_doubt_is_never_sent_again(proxied, front, reply):
    proxied.run(*TWO_TABLES, looking(2, 10))
    front.answer = once(lambda ours: ours.forward() and reply)
    proxied.run(INCREMENT)
    assert proxied.value("SELECT n FROM a") == 1

    late = []
    front.answer = once(lambda ours: late.append(replace(ours)) or reply)
    process = proxied.attempt(INCREMENT)
    assert process.returncode == UNKNOWN, process.stderr
    assert proxied.value("SELECT n FROM a") == 1
    # The request arrives after all, and its files have to be there.
    assert late[0].forward().status == 200
    assert proxied.value("SELECT n FROM a") == 2


def test_a_commit_that_lands_after_its_reply_was_lost_is_found(proxied, front):
    proxied.run(*TWO_TABLES, looking(200, 100))
    front.answer = once(lambda ours: threading.Timer(1, replace(ours).forward).start())
    assert proxied.value(INCREMENT, "SELECT n FROM a") == 1


@pytest.mark.parametrize("arrives", [False, True])
def test_a_commit_is_repeated_under_one_key_where_the_server_takes_keys(proxied, front, arrives):
    proxied.run(*TWO_TABLES)
    offering, replies = configured(idempotency_key_lifetime="PT30M"), {}

    def remembering(one):
        key = one.headers.get("idempotency-key")
        if key and key not in replies:
            replies[key] = one.forward()
        return replies[key] if key else offering(one)

    front.answer = once(lambda ours: (arrives and remembering(ours) and None) or None, remembering)
    front.take()
    assert proxied.value(INCREMENT, INCREMENT, "SELECT n FROM a") == 2
    keys = [one.headers["idempotency-key"] for one in front.take() if one.method == "POST"]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_waited_for(proxied, front, status):
    proxied.run(*TWO_TABLES)
    commits = []

    def busy(one):
        if one.method == "POST":
            commits.append(time.monotonic())
            if commits[-1] < commits[0] + 2:
                return refusal(status, "SlowDown", retry_after="2")
        return one.forward()

    front.answer = busy
    assert proxied.value(INCREMENT, "SELECT n FROM a") == 1
    assert len(commits) == 2


def test_a_wait_of_an_hour_is_a_refusal(proxied, front):
    front.answer = lambda _: refusal(429, "SlowDown", retry_after="3600")
    assert "it asks to wait 3600 s" in proxied.refusal("FROM a")


def test_a_busy_server_is_asked_again_and_a_refusal_leaves_no_file(proxied, front):
    proxied.run(*TWO_TABLES)
    replies = [Reply(503), None, Reply(429)]
    front.answer = lambda one: replies.pop() if replies else one.forward()
    assert proxied.value("SELECT n FROM a") == 0
    front.answer = once(lambda _: Reply(429))
    assert proxied.value(INCREMENT, "SELECT n FROM a") == 1

    before = proxied.files()
    front.answer = once(lambda _: refusal(403, "ForbiddenException", "not for you"))
    assert "not for you" in proxied.refusal(INCREMENT)
    assert proxied.files() == before


@pytest.mark.parametrize(
    "body", [b"", b"<html>", b"[]", b'{"metadata-location": "x", "metadata": 3}']
)
@pytest.mark.parametrize("ending", ["config", "tables/a"])
def test_a_reply_that_makes_no_sense_is_an_error(proxied, front, ending, body):
    proxied.run(TWO_TABLES[0])
    front.answer = lambda one: Reply(200, body) if one.path.endswith(ending) else one.forward()
    proxied.refusal("FROM a")


def test_a_conflict_with_an_earlier_try_that_is_still_on_its_way_deletes_nothing(proxied, front):
    proxied.run(*TWO_TABLES, looking(2, 10))
    offering, held = configured(idempotency_key_lifetime="PT30M"), []

    def answer(one):
        if one.method != "POST":
            return offering(one)
        held.append(replace(one))
        return Reply(504) if len(held) == 1 else refusal(409, "CommitFailedException")

    front.answer = answer
    assert proxied.attempt(INCREMENT).returncode == UNKNOWN
    assert held[0].forward().status == 200
    assert proxied.value("SELECT n FROM a") == 1


@pytest.mark.parametrize("reply", [Reply(504), refusal(503, "Busy", retry_after="0")])
@pytest.mark.parametrize(
    "statement",
    ["ALTER TABLE a ADD COLUMN c INT", "ALTER TABLE a CREATE TAG x", "CREATE VIEW v AS FROM a"],
)
def test_a_commit_without_a_snapshot_is_found_by_its_effect(proxied, front, statement, reply):
    proxied.run(*TWO_TABLES, looking(2, 10))
    front.answer = once(lambda _: Reply(504))
    assert proxied.attempt(statement).returncode == UNKNOWN
    front.answer = once(lambda ours: ours.forward() and reply)
    proxied.run(statement)
