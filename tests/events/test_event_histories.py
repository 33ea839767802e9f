"""However events are ordered, cut, repeated or interrupted, they give one table.

`INLAY_EVENT_SEEDS` sets the number of histories for each test.
"""

import os
import time
from collections import Counter
from random import Random

import pytest

from event_model import batches, expected, history, statement
from processes import together

SEEDS = range(int(os.environ.get("INLAY_EVENT_SEEDS", "3")))
DEFERRING = "'inlay.rewrite' = 'auto', 'inlay.defer-from-bytes' = 0, 'inlay.fold-at-share' = 0.5"
TYPES = pytest.mark.parametrize("scd", [1, 2])


def created(table, seed):
    """Nothing, so that the first batch creates it, or a table that defers its changes."""
    properties = f"TBLPROPERTIES ({DEFERRING}, 'format-version' = {1 + seed % 3})"
    return [f"CREATE TABLE {table} (id BIGINT) {properties}"] if seed % 3 else []


def rows(warehouse, table):
    return Counter(warehouse.run(f"FROM {table}"))


@TYPES
def test_shuffled_cut_and_repeated(warehouse, scd):
    for seed in SEEDS:
        random, table = Random(seed), f"t{seed}"
        events = history(random)
        parts = batches(random, events)
        warehouse.run(*created(table, seed), *(statement(table, part, scd) for part in parts))
        assert rows(warehouse, table) == expected(events, scd), seed


@TYPES
def test_partial_events_in_batches_that_are_in_order(local, scd):
    for seed in SEEDS:
        random, table, ignores_nulls = Random(seed), f"t{seed}", seed % 2 == 1
        events, more = history(random, partial=True), "IGNORE NULL UPDATES" * ignores_nulls
        parts = batches(random, events, in_order=True)
        local.run(*created(table, seed), *(statement(table, part, scd, more) for part in parts))
        assert rows(local, table) == expected(events, scd, ignores_nulls), seed


@TYPES
def test_killed_at_random(warehouse, scd):
    for seed in SEEDS[::3]:
        random, table = Random(seed), f"t{seed}"
        first, *parts = batches(random, history(random))
        started = time.monotonic()
        warehouse.run(statement(table, first, scd))
        pace, done = time.monotonic() - started, first
        for part in parts:
            with warehouse.start(statement(table, part, scd)):
                time.sleep(random.uniform(0.3, 1.2) * pace)
            assert rows(warehouse, table) in [expected(done, scd), expected(done + part, scd)]
            # The batch has to count now unless it did, and then must not count twice.
            started = time.monotonic()
            warehouse.run(statement(table, part, scd))
            pace, done = time.monotonic() - started, done + part
        assert rows(warehouse, table) == expected(done, scd), seed


@TYPES
def test_three_processes_share_the_batches(warehouse, scd):
    random = Random(scd)
    events = history(random)
    parts = [statement("t", part, scd) for part in batches(random, events)]
    # Java's catalog answers a race to create a table with an error of its own.
    warehouse.run("CREATE TABLE t (id BIGINT)")
    together(*(lambda own=parts[i::3]: warehouse.run(*own) for i in range(3)))
    assert rows(warehouse, "t") == expected(events, scd)


@TYPES
def test_a_source_that_takes_several_parts(local, scd):
    source = (
        "(SELECT value % 5000 AS id, value AS seq, repeat('x', 100) || value AS body, "
        "value % 7 = 0 AS gone FROM range(20000) ORDER BY md5(value::STRING))"
    )
    local.given("--memory-limit", "32MB").run(
        f"APPLY CHANGES INTO t FROM {source} KEYS (id) APPLY AS DELETE WHEN gone "
        f"SEQUENCE BY seq STORED AS SCD TYPE {scd}"
    )
    kept = [seq for seq in range(15000 if scd == 1 else 0, 20000) if seq % 7]
    assert local.run("SELECT count(*), sum(seq) FROM t") == [(len(kept), sum(kept))]
    if scd == 2:
        ends = "__END_AT IS DISTINCT FROM CASE WHEN seq < 15000 THEN seq + 5000 END"
        assert local.value(f"SELECT count(*) FROM t WHERE {ends}") == 0
