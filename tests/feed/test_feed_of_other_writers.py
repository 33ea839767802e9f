"""The change feed of commits that have no record of their rows."""

import random
from collections import Counter
from itertools import pairwise

import pyarrow as pa
import pytest

from changes_of import between, changes, pairs
from handmade import Handmade, column, field

COLUMNS = [column(1, "id", "long", required=True), column(2, "v", "int")]
SCHEMA = pa.schema([field(1, "id", pa.int64(), nullable=False), field(2, "v", pa.int32())])
MODES = ("update", "delete", "merge")


def register(local, table, has_key=False):
    metadata = table.metadata()
    metadata["schemas"][0]["identifier-field-ids"] = [1] if has_key else []
    local.run(f"CALL system.register_table('t', '{table.save(metadata)}')")


def rows_of(rows):
    return pa.Table.from_pylist([{"id": id, "v": v} for id, v in rows], SCHEMA)


@pytest.mark.parametrize(("seed", "has_key"), [(0, True), (1, False)])
def test_upserts_by_equality_and_position_deletes(local, tmp_path, seed, has_key):
    rng, table = random.Random(seed), Handmade(tmp_path / "t", COLUMNS)
    live, places, states = {}, {}, [[]]
    for _ in range(8):
        upserted = {id: rng.choice([None, 1, 2]) for id in rng.sample(range(30), 10)}
        deleted = [id for id in live if id not in upserted and rng.random() < 0.2]
        gone = [id for id in live if id in upserted or id in deleted]
        by_value, by_position = gone[::2], [places[id] for id in gone[1::2]]
        files = [table.parquet(rows_of(upserted.items()))]
        if by_value:
            files.append(table.equality_deletes(pa.table([by_value], pa.schema([SCHEMA[0]])), [1]))
        if by_position:
            files.append(table.position_deletes(by_position))
        table.commit(*files)
        places |= {id: (files[0]["file_path"], at) for at, id in enumerate(upserted)}
        live = {id: v for id, v in live.items() if id not in deleted} | upserted
        states.append(list(live.items()))
    register(local, table, has_key)

    assert changes(local, "NULL") == Counter(
        (snapshot, *pair)
        for snapshot, ends in enumerate(pairwise(states), start=1)
        for pair in between(*ends, has_key)
    )
    assert pairs(changes(local, 2, 7, net=True)) == between(states[2], states[7], has_key)
    assert pairs(changes(local, 8, 3)) == between(states[8], states[3], has_key)


def test_a_file_that_is_added_again_has_its_rows_twice(local, tmp_path):
    table = Handmade(tmp_path / "t", COLUMNS)
    file = table.parquet(rows_of([(1, 1)]))
    table.commit(file)
    table.commit(file)
    register(local, table)

    assert changes(local, 1) == {(2, None, (1, 1)): 1}


def test_a_column_that_cannot_be_read_is_refused_by_name(local, tmp_path):
    table = Handmade(tmp_path / "t", [*COLUMNS, column(3, "odd", "variant")], version=3)
    table.commit(table.parquet(rows_of([(1, 1)])))
    register(local, table)

    refusal = local.refusal("FROM table_changes('t', NULL)")
    assert "the column odd of default.t has the type variant" in refusal
    assert local.run("SELECT id, _change_type FROM table_changes('t', NULL)") == [(1, "insert")]


def test_a_shuffled_overwrite_is_compared_in_passes_under_a_memory_limit(local):
    rows = "SELECT value AS id, {} AS v FROM range(30000) ORDER BY {}"
    local.run(
        f"CREATE TABLE t AS {rows.format(0, 'id')}",
        "ALTER TABLE t CREATE TAG loaded",
        f"INSERT OVERWRITE t {rows.format('CAST(value % 1000 = 0 AS BIGINT)', 'id DESC')}",
    )
    ids = range(0, 30000, 1000)

    # A tenth of this limit holds the digests of some 20,000 rows.
    found = changes(local.given("--memory-limit", "32MB"), "'loaded'")
    assert pairs(found) == between([(id, 0) for id in ids], [(id, 1) for id in ids], False)


def create(spark, version, mode):
    modes = ", ".join(f"'write.{verb}.mode' = '{mode}'" for verb in MODES)
    spark(
        f"""CREATE TABLE t (id BIGINT NOT NULL, p BIGINT, v STRING) USING iceberg
            PARTITIONED BY (p) TBLPROPERTIES ('format-version' = '{version}', {modes},
                'inlay.defer-from-bytes' = '0', 'inlay.fold-at-share' = '0.2')""",
        "INSERT INTO t SELECT id, id % 2, 'first' FROM range(60)",
    )


def statement(number):
    """Updates, deletes, moves and merges by turns. Some assign the values that a row has."""
    some = f"id % 7 = {number * 3 % 7}"
    return [
        f"UPDATE t SET v = CASE WHEN id % 3 = 0 THEN v ELSE 'v{number}' END WHERE {some}",
        f"DELETE FROM t WHERE {some} AND id % 3 = 1",
        f"UPDATE t SET p = 1 - p WHERE {some}",
        f"""MERGE INTO t
            USING (SELECT * FROM (VALUES ({number}), ({number + 20}), ({number + 100})) v(id)) s
            ON t.id = s.id WHEN MATCHED AND s.id < 20 THEN DELETE
            WHEN MATCHED THEN UPDATE SET v = NULL
            WHEN NOT MATCHED THEN INSERT (id, p, v) VALUES (s.id, 0, 'new')""",
        "CALL system.rewrite_data_files(table => 't', options => map('rewrite-all', 'true'))",
    ][number % 5]


def test_it_agrees_with_the_changelog_of_spark(rest, java):
    spark = java.spark_in(rest)
    create(spark, 2, "copy-on-write")
    spark("ALTER TABLE t SET IDENTIFIER FIELDS id")
    for number in range(9):
        (spark if number < 4 else rest.run)(statement(number))
    view = "CALL system.create_changelog_view(table => 't', changelog_view => 'c', {} => true)"
    kinds = {"UPDATE_BEFORE": "update_preimage", "UPDATE_AFTER": "update_postimage"}
    # Spark's rows leave out what is NULL.
    columns = "id, p, coalesce(v, 'NULL') AS v, _change_type"

    def theirs(option, columns):
        rows = spark(view.format(option), f"SELECT {columns} FROM c")
        return Counter((*row[:3], kinds.get(row[3], row[3].lower()), *row[4:]) for row in rows)

    each = f"{columns}, _commit_snapshot_id"
    ours = Counter(rest.run(f"SELECT {each} FROM table_changes('t', NULL)"))
    assert ours == theirs("compute_updates", each)
    assert len({row[3] for row in ours}) == 4
    ours = Counter(rest.run(f"SELECT {columns} FROM table_changes('t', NULL, net => true)"))
    assert ours == theirs("net_changes", columns)


@pytest.mark.parametrize(
    ("version", "mode", "has_key"),
    [(2, "merge-on-read", True), (3, "merge-on-read", False), (3, "copy-on-write", False)],
)
def test_spark_and_inlay_change_rows_by_turns(rest, java, version, mode, has_key):
    spark = java.spark_in(rest)
    create(spark, version, mode)
    if has_key:
        spark("ALTER TABLE t SET IDENTIFIER FIELDS id")
    head = "SELECT snapshot_id FROM t.refs WHERE name = 'main'"

    def state():
        rows = spark("SELECT id, p, v FROM t")
        return rest.value(head), [(*row, None)[:3] for row in rows]

    states = [state()]
    for number, engine in enumerate([spark, rest.run, spark, spark, spark, rest.run, spark]):
        engine(statement(number))
        states.append(state())

    for (start, before), (end, after) in pairwise(states):
        assert pairs(changes(rest, start, end)) == between(before, after, is_paired=True)
    (start, before), (end, after) = states[0], states[-1]
    assert pairs(changes(rest, start, net=True)) == between(before, after, is_paired=True)

    # Iceberg for Java gives the first snapshot of a replaced table no parent.
    spark("REPLACE TABLE t USING iceberg AS SELECT * FROM t WHERE id <> 0")
    assert pairs(changes(rest, end)) == {((0, 0, "first"), None): 1}
