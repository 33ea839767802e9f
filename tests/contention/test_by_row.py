"""Processes that change different rows of one file all commit, beside upkeep and PyIceberg."""

import json
import os
import random
from functools import partial

import pyarrow as pa
import pytest

from processes import CONFLICT, together, watched
from stages import create

WRITERS, ROWS = 5, 1200
ROUNDS = 5 * int(os.environ.get("INLAY_HISTORIES", "1"))
UPKEEP = [
    "OPTIMIZE t",
    "CALL system.rewrite_data_files('t', 'sort', 'n DESC, id', map('rewrite-all', 'true'))",
    "CALL system.expire_snapshots('t', now(), 60)",
]


def plan(rng, writer, shared):
    """The number of each transaction, the row that it reads, and those that it adds that to."""
    own = range(writer, ROWS, WRITERS)[:20]
    for round in range(ROUNDS):
        read = rng.choice(range(WRITERS) if shared else own)
        yield writer * ROUNDS + round, read, {writer, *rng.sample(own, rng.choice([1, 2, 15]))}


def write(warehouse, transactions):
    """Tries each once. Returns the value that each read, if it committed."""
    seen = {}
    for number, read, changed in transactions:
        done = warehouse.attempt(
            "BEGIN",
            f"SELECT n FROM t WHERE id = {read}",
            f"""UPDATE t SET n = n + 1 + (SELECT max(n) % 7 FROM t WHERE id = {read})
                WHERE id IN ({", ".join(map(str, changed))})""",
            f"INSERT INTO log VALUES ({number})",
            "COMMIT",
        )
        assert done.returncode in (0, CONFLICT), done.stderr
        assert "warning" not in done.stderr
        if done.returncode == 0:
            seen[number] = json.loads(done.stdout)["n"]
    return seen


@pytest.mark.parametrize(("version", "rewrite", "shared"), [(3, "auto", False), (2, "pages", True)])
def test_five_writers_beside_upkeep(local, version, rewrite, shared):
    local.run(
        create(version),
        f"ALTER TABLE t SET TBLPROPERTIES ('inlay.rewrite' = '{rewrite}')",
        "CREATE TABLE log (number INT) TBLPROPERTIES ('format-version' = '3')",
    )
    rng = random.Random(version)
    plans = [list(plan(rng, writer, shared)) for writer in range(WRITERS)]

    writers = [partial(write, local, transactions) for transactions in plans]
    results, _ = watched(partial(together, *writers), partial(local.run, *UPKEEP))

    seen = {number: value for result in results for number, value in result.items()}
    order = local.run("SELECT number FROM log ORDER BY _last_updated_sequence_number")
    assert sorted(order) == [(number,) for number in sorted(seen)]
    planned = {number: rest for transactions in plans for number, *rest in transactions}
    values = [0] * ROWS
    for (number,) in order:
        read, changed = planned[number]
        assert seen[number] == values[read]
        for id in changed:
            values[id] += 1 + seen[number] % 7
    assert local.run("SELECT id, n FROM t ORDER BY id") == list(enumerate(values))
    local.run("CALL system.verify_table('t')")
    assert local.value("SELECT count(*) FROM t.snapshots WHERE operation = 'replace'") > 1
    print(f"{len(seen)} of {len(planned)} committed")
    assert len(seen) < len(planned) if shared else len(seen) >= 0.95 * len(planned)


STOCK = """CREATE TABLE stock (shop STRING NOT NULL, item BIGINT NOT NULL, units BIGINT);
    INSERT INTO stock VALUES ('Jo''s', 1, 5), ('Jo''s', 2, 5), ('Jo''s', 3, 5)"""
SALE = ["BEGIN", "UPDATE stock SET units = units - 1 WHERE item = 2"]


def test_different_rows_of_one_file_in_each_catalog(warehouse):
    warehouse.run(STOCK)
    with warehouse.paused(SALE, ["COMMIT"]) as resume:
        warehouse.run(
            "DELETE FROM stock WHERE item = 1", "UPDATE stock SET units = 9 WHERE item = 3"
        )
        process = resume()

    assert process.returncode == 0, process.stderr
    with warehouse.pyiceberg() as catalog:
        rows = catalog.load_table("default.stock").scan().to_arrow().to_pydict()
    assert (rows["item"], rows["units"]) == ([2, 3], [4, 9])


def test_a_conflict_names_the_primary_key(local):
    local.run(STOCK)
    with (
        local.pyiceberg() as catalog,
        catalog.load_table("default.stock").update_schema() as schema,
    ):
        schema.set_identifier_fields("shop", "item")
    with local.paused(SALE, ["COMMIT"]) as resume:
        local.run("DELETE FROM stock WHERE item > 1")
        process = resume()

    assert process.returncode == CONFLICT
    assert "deleted the row (shop = 'Jo''s', item = 2) in snapshot" in process.stderr


def append(table, *items):
    rows = [{"shop": "new", "item": item, "units": 0} for item in items]
    table.append(pa.Table.from_pylist(rows, schema=table.schema().as_arrow()))


@pytest.mark.parametrize(
    ("theirs", "code"),
    [
        (lambda table: append(table, 0, 4), 0),
        (lambda table: append(table, 2), CONFLICT),
        # It writes the file anew, and keeps no record of where the other rows went.
        (lambda table: table.delete("item = 1"), CONFLICT),
    ],
    ids=["other-keys", "same-key", "rewrite"],
)
def test_beside_pyiceberg(local, theirs, code):
    local.run(STOCK)
    with local.paused(SALE, ["COMMIT"]) as resume:
        with local.pyiceberg() as catalog:
            theirs(catalog.load_table("default.stock"))
        process = resume()

    assert process.returncode == code, process.stderr
    assert local.value("SELECT max(units) FROM stock WHERE item = 2") == (5 if code else 4)


def test_a_rebase_of_a_column_that_came_and_went_is_a_conflict(local):
    local.run("CREATE TABLE t AS SELECT value AS id, 0 AS v FROM range(4)")
    changes = ["ALTER TABLE t ADD z INT", "UPDATE t SET z = 1 WHERE id = 1", "ALTER TABLE t DROP z"]
    with local.paused(["BEGIN", *changes], ["COMMIT"]) as resume:
        local.run(
            "CALL system.rewrite_data_files('t', 'sort', 'id DESC', map('rewrite-all', 'true'))"
        )
        assert resume().returncode == CONFLICT
