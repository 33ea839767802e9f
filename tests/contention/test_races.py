"""Statements that race are all applied, once each, with no retry by the caller."""

import random
from functools import partial

import pytest

from processes import together

WRITERS = 4


def test_no_increment_is_lost(warehouse):
    warehouse.run("CREATE TABLE counter AS SELECT 1 AS id, 0 AS n")
    increments = ["UPDATE counter SET n = n + 1 WHERE id = 1"] * 15

    writers = together(*[partial(warehouse.attempt, *increments)] * WRITERS)

    for writer in writers:
        assert writer.returncode == 0, writer.stderr
    assert [writer.stderr.count("UPDATE 1 ·") for writer in writers] == [15] * WRITERS
    assert warehouse.run("SELECT id, n FROM counter") == [(1, 60)]
    assert warehouse.run("SELECT count(*) FROM counter.snapshots") == [(61,)]
    # An attempt that loses a race removes its file, so each snapshot accounts for one.
    assert len(warehouse.data_files()) == 61


@pytest.mark.parametrize("layout", ["", "PARTITIONED BY (bucket(2, id))"], ids=["flat", "buckets"])
def test_upserts_of_the_same_new_keys_leave_no_duplicate(warehouse, layout):
    warehouse.run(f"CREATE TABLE t (id BIGINT, hits INT) {layout}")
    # In each round, every writer brings most of the same five new keys.
    rng = random.Random(1)
    batches = [
        [rng.sample(range(first, first + 5), 4) for first in range(0, 20, 5)]
        for _ in range(WRITERS)
    ]

    def upsert(keys):
        return f"""MERGE INTO t USING (VALUES {", ".join(f"({key})" for key in keys)}) s(id)
            ON t.id = s.id
            WHEN MATCHED THEN UPDATE SET hits = hits + 1
            WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1)"""

    together(*(partial(warehouse.run, *map(upsert, own)) for own in batches))

    sent = [key for own in batches for keys in own for key in keys]
    expected = [(key, sent.count(key)) for key in sorted(set(sent))]
    assert warehouse.run("SELECT id, hits FROM t ORDER BY id") == expected
