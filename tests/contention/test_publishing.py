"""A reader sees one whole load at a time, however it is published."""

from functools import partial

import pytest

from processes import watched

ROWS, LOADS = 400, 12
PARTS = 4


def load(number):
    return f"""SELECT value % {PARTS} AS part, value AS id, {number} AS load
        FROM range({ROWS})"""


def swap(number):
    return [
        "CREATE OR REPLACE TABLE next (part BIGINT, id BIGINT, load BIGINT) PARTITIONED BY (part)",
        # Two steps, so that the table being built is empty for a while, and then partial.
        f"INSERT INTO next {load(number)} WHERE value < {ROWS // 2}",
        f"INSERT INTO next {load(number)} WHERE value >= {ROWS // 2}",
        f"ASSERT (SELECT count(*) FROM next) = {ROWS} AS 'the load is incomplete'",
        "ALTER TABLE t SWAP WITH next",
    ]


def overwrite_written_partitions(number):
    return [f"INSERT OVERWRITE t {load(number)}"]


def overwrite_named_partitions(number):
    return [
        "BEGIN",
        *(
            f"""INSERT OVERWRITE t PARTITION (part = {part})
                SELECT id, load FROM ({load(number)}) WHERE part = {part}"""
            for part in range(PARTS)
        ),
        "COMMIT",
    ]


@pytest.mark.parametrize(
    "publish", [swap, overwrite_written_partitions, overwrite_named_partitions]
)
def test_a_reader_never_sees_an_empty_or_partial_table(warehouse, publish):
    if publish is swap and warehouse.is_rest():
        pytest.skip("the protocol has no swap")
    warehouse.run(f"CREATE TABLE t PARTITIONED BY (part) AS {load(0)}")
    # The sum makes the reader open the files, where a count could come from the manifests.
    query = "SELECT count(*), sum(id), min(load), max(load) FROM t"

    def publish_all():
        for number in range(1, LOADS + 1):
            warehouse.run(*publish(number))

    _, seen = watched(publish_all, partial(warehouse.run, *[query] * 10))

    loads = [first for _, _, first, _ in seen]
    assert seen == [(ROWS, sum(range(ROWS)), number, number) for number in loads]
    assert loads == sorted(loads)
    assert (loads[0], loads[-1]) == (0, LOADS)
    assert len(set(loads)) > 2, "no read fell between two loads"
