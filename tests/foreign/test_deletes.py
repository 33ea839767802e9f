"""Position deletes, equality deletes and deletion vectors, against a model of the rules."""

import random

import pyarrow as pa
import pytest

from handmade import Handmade, column, field, with_column
from shell import bag

COLUMNS = [column(1, "id", "long"), column(2, "k", "int"), column(3, "p", "int")]
SCHEMA = pa.schema(
    [field(1, "id", pa.int64()), field(2, "k", pa.int32()), field(3, "p", pa.int32())]
)
KEYS = [None, 1, 2, 3, 4, 5]


def rows_of(ids, k=None, p=None):
    return pa.Table.from_pylist([{"id": id, "k": k or id, "p": p} for id in ids], SCHEMA)


def random_table(folder, rng, version):
    """Returns the table and its live rows. Each commit may add rows and both kinds of deletes."""
    table, live, ids = Handmade(folder, COLUMNS, version, "p"), {}, iter(range(10_000))
    for _ in range(6):
        files, p = [], rng.choice([None, 1])
        if rng.random() < 0.5:
            keys = rng.sample(KEYS, 2)
            files.append(table.equality_deletes(pa.table([keys], pa.schema([SCHEMA[1]])), [2], p))
            live = {at: row for at, row in live.items() if row["p"] != p or row["k"] not in keys}
        rows = [{"id": next(ids), "k": rng.choice(KEYS), "p": p} for _ in range(rng.randint(1, 20))]
        # A file that has no live row is never rewritten, and keeps its delete files.
        rows[0]["k"] = 9
        files.append(table.parquet(pa.Table.from_pylist(rows, SCHEMA), p))
        live |= {(files[-1]["file_path"], at): row for at, row in enumerate(rows)}
        candidates = [at for at, row in live.items() if row["p"] == p and row["k"] != 9]
        if gone := [at for at in candidates if rng.random() < 0.15]:
            files.append(table.position_deletes(gone, p))
            live = {at: row for at, row in live.items() if at not in gone}
        table.commit(*files)
    return table, list(live.values())


@pytest.mark.parametrize("seed", range(8))
def test_changes_fold_deletes_in_and_drop_those_that_are_spent(inlay, tmp_path, seed):
    rng = random.Random(seed)
    table, rows = random_table(tmp_path / "t", rng, 2)
    inlay.register(table.save())
    if seed % 2:
        inlay.run("CREATE INDEX ON t (id)")
    for _ in range(3):
        a, b, c = (row["id"] for row in rng.sample(rows, 3))
        rows = [row | {"k": 1} if row["id"] == a else row for row in rows if row["id"] != b]
        rows = [row | {"p": 7} if row["id"] == c else row for row in rows]
        found = inlay.run(
            f"UPDATE t SET k = 1 WHERE id = {a}",
            "BEGIN",
            f"DELETE FROM t WHERE id = {b}",
            f"UPDATE t SET p = 7 WHERE id = {c}",
            "COMMIT",
            "SELECT * FROM t",
        )
        assert bag(found) == bag(rows)
    assert inlay.column(
        "SELECT count(*) FROM t WHERE p IS NULL",
        "SELECT count(*) FROM (SELECT id FROM t LIMIT 5)",
    ) == [sum(row["p"] is None for row in rows), 5]
    assert inlay.run("CALL system.verify_table('t')")[0]["rows"] == len(rows)

    inlay.run("UPDATE t SET id = id + 1")
    assert inlay.column("SELECT DISTINCT content FROM t.files") == [0]
    assert bag(inlay.table().scan().to_arrow().to_pylist()) == bag(
        row | {"id": row["id"] + 1} for row in rows
    )


@pytest.mark.parametrize("seed", range(4))
def test_compaction_applies_deletes_and_expiry_removes_their_files(inlay, tmp_path, seed):
    table, rows = random_table(tmp_path / "t", random.Random(seed), 2)
    inlay.register(table.save())
    inlay.run("CREATE INDEX ON t (id)", "OPTIMIZE t", "CALL system.expire_snapshots('t', now())")
    assert inlay.column("SELECT DISTINCT content FROM t.files") == [0]
    assert bag(inlay.table().scan().to_arrow().to_pylist()) == bag(rows)
    assert inlay.run("CALL system.verify_table('t')")[0]["rows"] == len(rows)
    assert not inlay.run("CALL system.remove_orphan_files('t', now(), true)")


def test_a_delete_file_goes_with_the_last_file_that_it_names(inlay, tmp_path):
    table = Handmade(tmp_path / "t", COLUMNS)
    files = [table.parquet(rows_of(range(start, start + 3))) for start in (1, 11, 21)]
    table.commit(*files, table.position_deletes([(file["file_path"], 0) for file in files[:2]]))
    inlay.register(table.save())
    deletes = "SELECT count(*) FROM t.files WHERE content = 1"
    assert inlay.column("UPDATE t SET k = k", "SELECT count(*) FROM t.snapshots") == [1]
    assert inlay.column("UPDATE t SET k = 0 WHERE id = 2", deletes) == [1]
    assert "DELETE 2 " in inlay.attempt("DELETE FROM t WHERE id BETWEEN 10 AND 19").stderr
    assert inlay.column(deletes, "SELECT id FROM t ORDER BY id") == [0, 2, 3, 21, 22, 23]
    summary = inlay.table().current_snapshot().summary
    assert (summary["removed-delete-files"], summary["removed-position-deletes"]) == ("1", "2")


def test_a_dropped_file_counts_only_its_live_rows(inlay, tmp_path):
    table = Handmade(tmp_path / "t", COLUMNS, partition="p")
    file = table.parquet(rows_of(range(1, 6), p=1), 1)
    table.commit(file, table.position_deletes([(file["file_path"], 0)], 1))
    inlay.register(table.save())
    assert "DELETE 4 " in inlay.attempt("DELETE FROM t WHERE p = 1").stderr
    assert inlay.column("SELECT count(*) FROM t.files") == [0]


def test_equality_deletes_go_by_id_through_drops_promotions_and_structs(inlay, tmp_path):
    inner = {"type": "struct", "fields": [column(5, "a", "int"), column(6, "b", "string")]}
    table = Handmade(tmp_path / "t", [*COLUMNS, column(4, "s", inner)])
    a, b = field(5, "a", pa.int32()), field(6, "b", pa.string())
    structs = [{"a": 1, "b": "x"}, {"a": 2, "b": "x"}, None, {"a": 4, "b": "x"}, {"a": 5, "b": "x"}]
    rows = with_column(rows_of(range(1, 6)), field(4, "s", pa.struct([a, b])), structs)
    table.commit(table.parquet(rows))
    by_field = pa.table([[{"a": 2}, {"a": None}]], pa.schema([field(4, "s", pa.struct([a]))]))
    table.commit(
        table.equality_deletes(by_field, [5]),
        table.equality_deletes(rows_of([4]), [2]),
        table.equality_deletes(rows_of([1], k=9), [1, 2]),
    )
    inlay.register(table.save())
    ids = "SELECT id FROM t ORDER BY id"
    assert inlay.column(ids, "ALTER TABLE t ALTER COLUMN k TYPE BIGINT", ids) == [1, 5] * 2
    assert inlay.column("ALTER TABLE t DROP COLUMN k", "ALTER TABLE t ADD k INT", ids) == [1, 5]


def test_a_deletion_vector_takes_the_place_of_position_deletes(inlay, tmp_path):
    table = Handmade(tmp_path / "t", COLUMNS, version=3)
    one, other = table.parquet(rows_of(range(1, 5))), table.parquet(rows_of(range(11, 13)))
    table.commit(one, other, table.position_deletes([(f["file_path"], 0) for f in (one, other)]))
    vector = table.deletion_vector(one, [1, 3])
    table.commit(vector)
    scan = f"SELECT id FROM iceberg_scan('{table.save()}') ORDER BY id"
    assert inlay.column(scan) == [1, 3, 12]

    puffin = tmp_path / vector["file_path"]
    puffin.write_bytes(puffin.read_bytes().replace(b"\x03\x00", b"\x02\x00"))
    assert "a deletion vector is damaged" in inlay.refusal(scan)
