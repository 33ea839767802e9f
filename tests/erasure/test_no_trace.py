"""After `erase`, no byte of the warehouse has the person, and every other row is as it was."""

import json
import shutil
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from handmade import Handmade, column, field
from people import ADA, BOB, OTHERS, apply, crowd, erase, event, populate
from processes import together
from traces import places, traces, xxh64

VERIFY = "CALL system.verify_table('t')"
EXPIRE = "CALL system.expire_snapshots('t', now())"
EVERYWHERE = {"page", "footer", "bloom filter", "index", "manifest", "manifest list"}


def test_the_hash_is_that_of_the_reference():
    assert (xxh64(b""), xxh64(b"abc")) == (0xEF46DB3751D8E999, 0x44BC2CF5AD770999)


@pytest.mark.parametrize("mode", ["pages", "files", "auto"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_in_each_format_and_mode(local, version, mode):
    populate(local, version, mode)
    query = OTHERS.replace(
        "*", "*, _row_id, _last_updated_sequence_number" if version == 3 else "*"
    )
    others = local.run(query)
    assert places(local.folder, *BOB.values()) == EVERYWHERE

    local.run(f"DELETE FROM t WHERE id = {ADA.id}")
    left = traces(local.folder, *ADA.values())
    assert {place for place, _, _ in left} == EVERYWHERE
    assert {value for _, value, _ in left} == set(ADA.values())

    target, sequences = local.run(erase(f"{ADA.condition()} OR {BOB.condition()}"))
    assert (target[:2], sequences[1]) == (("default.t", 1), 2)
    assert traces(local.folder, *ADA.values(), *BOB.values()) == set()
    assert local.run(query) == others
    local.run(VERIFY, f"CALL system.verify_table('{sequences[0]}')")
    [(*_, keys, _, covered, files)] = local.run("SHOW INDEXES FROM t")
    assert (keys, covered) == (200, files)
    # The other keys are still remembered, so their old events change nothing.
    assert local.run(apply(crowd(1)), query) == others


@pytest.mark.parametrize("mode", ["pages", "auto"])
def test_rows_that_were_deleted_and_expired_long_before(local, mode):
    populate(local, mode=mode)
    local.run(apply(event(ADA, "", "", "", 9, "d")), EXPIRE)
    local.run("CALL system.remove_orphan_files('t', now(), allow_recent => true)")
    assert {"page", "bloom filter", "index"} <= places(local.folder, *ADA.values())
    both = erase(f"id = {ADA.id} AND {ADA.condition()}", dry_run=True)
    # A hidden row still tells whose the key is.
    assert ("keeps 1 of the keys that where names" in local.warnings(both)) == (mode == "pages")
    assert local.warnings(erase(f"id = {BOB.id} AND {ADA.condition()}", dry_run=True)) == ""
    assert [row[1] for row in local.run(erase(f"id = {ADA.id} OR {ADA.condition()}"))] == [0, 1]
    assert traces(local.folder, *ADA.values()) == set()
    assert local.run(f"SELECT email FROM t WHERE id = {BOB.id}") == [(BOB.email,)]


def test_an_old_value_goes_and_its_row_stays_remembered(local):
    populate(local)
    assert [row[1] for row in local.run(erase(f"email = '{ADA.old_email}'"))] == [0, 0]
    assert traces(local.folder, ADA.old_email, ADA.old_phone, ADA.hamlet) == set()
    late = apply(event(ADA, "late", "late", "c0", 2))
    assert local.run(late, f"SELECT email FROM t WHERE id = {ADA.id}") == [(ADA.email,)]


def test_all_versions_in_type_2(local):
    versions = [event(ADA, ADA.old_email, ADA.old_phone, ADA.hamlet, 1), crowd(1), crowd(2)]
    kind = "STORED AS SCD TYPE 2"
    local.run(apply(" UNION ALL ".join(reversed(versions)), kind))
    local.run(apply(event(ADA, ADA.email, ADA.phone, "c0", 5), kind))
    others = local.run(OTHERS)
    for dry_run in (True, False):
        assert [row[1] for row in local.run(erase(ADA.condition(), dry_run=dry_run))] == [2, 2]
    assert traces(local.folder, *ADA.values()) == set()
    assert local.run(apply(crowd(2), kind), OTHERS) == others


def test_a_handover(local, tmp_path):
    def events(name, *rows):
        lines = [
            {"op": op, "before": row if op == "d" else None, "after": None if op == "d" else row}
            | {"source": {"connector": "postgresql", "table": "t", "lsn": lsn}}
            for lsn, op, row in rows
        ]
        (tmp_path / name).write_text("\n".join(map(json.dumps, lines)))
        source = f"read_debezium('{tmp_path / name}', types => 'id BIGINT, email STRING')"
        return f"APPLY CHANGES INTO t FROM {source} KEYS (id)"

    rows = [{"id": 1, "email": "other"}, {"id": 2, "email": ADA.email}]
    local.run(events("a.jsonl", (1, "c", rows[0]), (2, "c", rows[1])))
    local.run(events("b.jsonl", (3, "d", {"id": 2})), EXPIRE)
    assert any("__sequences_" in str(file) for *_, file in traces(local.folder, ADA.email))
    local.run(erase(ADA.condition()))
    assert traces(local.folder, ADA.email) == set()
    assert local.run("FROM t") == [(1, "other")]


@pytest.mark.parametrize(
    "forget",
    [
        "TRUNCATE t",
        "CREATE OR REPLACE TABLE t (email STRING, other INT NOT NULL)",
        "ALTER TABLE t UNSET TBLPROPERTIES ('inlay.sequence-table')",
    ],
)
def test_a_sequence_table_that_is_no_longer_used(local, forget):
    populate(local)
    local.run(forget, erase(ADA.condition()))
    assert traces(local.folder, *ADA.values()) == set()


def test_a_rollback_takes_the_remembered_keys_back(local):
    populate(local)
    head = local.value("SELECT snapshot_id FROM t.refs")
    local.run(apply(crowd(7)), f"CALL system.rollback_to_snapshot('t', {head})")
    local.run(erase(ADA.condition()))
    assert traces(local.folder, *ADA.values()) == set()
    assert local.value(apply(crowd(7)), "SELECT count(*) FROM t WHERE n = 7") == 200


def test_delete_files_of_another_engine(local):
    schema = pa.schema([field(1, "id", pa.int64()), field(2, "email", pa.string())])
    table = Handmade(local.folder / "t", [column(1, "id", "long"), column(2, "email", "string")])
    table.parquet = lambda rows, *more, **entry: zstd_file(table, rows, *more, **entry)

    def by_email(email):
        return table.equality_deletes(pa.table([[email]], pa.schema([schema[1]])), [2])

    # This one is older than every row, so it applies to no file.
    table.commit(by_email(ADA.old_email))
    rows = table.parquet(pa.table([[1, 2, 3], ["a", ADA.email, BOB.email]], schema))
    table.commit(rows)
    table.commit(by_email(ADA.email), table.position_deletes([(rows["file_path"], 2)]))
    local.run(f"CALL system.register_table('t', '{table.save()}')")
    values = ADA.old_email, ADA.email, BOB.email
    assert {value for _, value, _ in traces(local.folder, *values)} == set(values)
    assert local.run(erase(ADA.condition()))[0][1] == 0
    assert traces(local.folder, *values) == set()
    assert local.run("FROM t", "FROM t.delete_files") == [(1, "a")]


def zstd_file(table, rows, partition=None, content=0, **entry):
    path = table.new_path("parquet")
    pq.write_table(rows, path, compression="zstd", store_schema=False)
    return table.entry(path, len(rows), partition, content, **entry)


def test_partition_folders_and_summaries_of_another_engine(local):
    local.run(
        """CREATE TABLE t (id BIGINT, email STRING) PARTITIONED BY (email)
        TBLPROPERTIES ('write.summary.partition-limit' = '10')"""
    )
    with local.pyiceberg() as catalog:
        rows = pa.table({"id": [1, 2], "email": ["a", "zy-ada"]})
        catalog.load_table("default.t").append(rows)
    assert {"path", "other", "manifest", "manifest list"} <= places(local.folder, "zy-ada")
    local.run(erase("id = 2"))
    assert traces(local.folder, "zy-ada") == set()
    with local.pyiceberg() as catalog:
        table = catalog.load_table("default.t")
        table.append(pa.table({"id": [3], "email": ["b"]}))
        assert sorted(table.scan().to_arrow()["id"].to_pylist()) == [1, 3]


def test_a_second_call_ends_what_a_killed_one_began(local, tmp_path):
    populate(local, mode="auto")
    others, saved = local.run(OTHERS), shutil.copytree(local.folder, tmp_path / "saved")

    def commits():
        return set(local.folder.glob("*/*/metadata/*.metadata.json"))

    # An erasure with a sequence table has about ten commits.
    killed = 0
    for count in range(1, 11, 2):
        before, seen = commits(), set()
        with local.start(erase(ADA.condition())) as process:
            while len(seen) < count and process.poll() is None:
                seen |= commits() - before
            killed += process.poll() is None
        assert local.run(OTHERS, erase(ADA.condition()))[:-2] == others
        # A file that was cut short cannot be parsed, and must be gone too.
        assert traces(local.folder, *ADA.values()) == set(), count
        assert local.run(VERIFY, OTHERS)[1:] == others
        shutil.rmtree(local.folder)
        shutil.copytree(saved, local.folder)
    assert killed


@pytest.mark.parametrize("mode", ["pages", "auto"])
def test_beside_writers(local, mode):
    populate(local, mode=mode)
    local.run("ALTER TABLE t SET TBLPROPERTIES ('commit.retry.max-wait-ms' = '100')")
    total, done = local.value("SELECT sum(n) FROM t WHERE id < 200"), threading.Event()

    def erase_one():
        try:
            local.run(erase(ADA.condition()))
        finally:
            done.set()

    def repeat(statement):
        count = 0
        while not done.is_set() or count < 2:
            count += 1
            local.run(statement(count))
        return count

    _, updates, batches = together(
        erase_one,
        lambda: repeat(lambda count: f"UPDATE t SET n = n + 1 WHERE id = {count * 2 % 200}"),
        lambda: repeat(lambda count: apply(f"SELECT {-count}, 'e', 'p', 'c0', 0, 'u', 1")),
    )
    assert traces(local.folder, *ADA.values()) == set()
    rows = local.run(VERIFY, "SELECT count(*), sum(n) FROM t WHERE id < 200")
    assert rows[1] == (200 + batches, total + updates)
    assert "inlay.erasing-until" not in dict(local.run("SHOW TBLPROPERTIES t"))


@pytest.mark.parametrize(("until_ms", "helps"), [(2**62, True), (1, False)])
def test_writers_encode_whole_files_while_an_erasure_asks(local, until_ms, helps):
    local.run(
        """CREATE TABLE t TBLPROPERTIES ('inlay.rewrite' = 'auto', 'inlay.defer-from-bytes' = '0')
        AS SELECT value AS id, 0 AS n FROM range(200)"""
    )
    with local.pyiceberg() as catalog, catalog.load_table("default.t").transaction() as change:
        change.set_properties({"inlay.erasing-until": str(until_ms)})
    local.run("UPDATE t SET n = 1 WHERE id = 1")
    copied = "SELECT max(summary['inlay.bytes-copied']) FROM t.snapshots"
    assert local.run(copied, "SELECT count(*) FROM t.files") == [("0",), (1 if helps else 3,)]
    local.run(erase("id = 2"))
    assert "inlay.erasing-until" not in dict(local.run("SHOW TBLPROPERTIES t"))


def test_an_open_transaction_cannot_bring_the_person_back(local):
    populate(local)
    with local.paused(["BEGIN", "UPDATE t SET n = -1 WHERE id = 2"], ["COMMIT"]) as resume:
        local.run(erase(ADA.condition()))
        assert traces(local.folder, *ADA.values()) == set()
        assert "commit conflict" in resume().stderr
    assert traces(local.folder, *ADA.values()) == set()
    local.run(VERIFY)


def test_in_a_rest_catalog_with_rows_of_spark(rest, java):
    populate(rest, mode="auto")
    spark = java.spark_in(rest)
    spark(f"INSERT INTO t VALUES (1000000, '{ADA.email}', 'p', '{ADA.hamlet}', 0)")
    others = rest.run(OTHERS)
    assert "path" in places(rest.folder, ADA.hamlet)
    assert rest.run(erase(ADA.condition()))[0][1] == 2
    assert traces(rest.folder, *ADA.values()) == set()
    assert rest.run(apply(crowd(1)), OTHERS) == others
    assert spark("REFRESH TABLE t", OTHERS) == others
    spark("DELETE FROM t WHERE id = 1", "CALL system.expire_snapshots('t')")
