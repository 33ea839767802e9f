"""A warehouse that commit 84e403a wrote stays readable and writable. `84e403a.sql` made it."""

import re
import shutil
from pathlib import Path

import pytest

from archives import unpacked
from processes import Warehouse

ARCHIVE = Path(__file__).with_name("84e403a.zip")

LOCATION = Path("/tmp/inlay-84e403a")
"""Where it was written. Its locations are absolute, so it is unpacked there, byte for byte."""

TOTALS = "SELECT region, count(*), sum(amount) FROM {} GROUP BY region ORDER BY region"
LOADED = [("north", 200, 24875.00), ("south", 200, 74875.00)]
AFTER_DELETE = [("north", 198, 24866.25), ("south", 200, 74875.00)]
ON_BRANCH = [("north", 198, 24866.25), ("south", 200, 74562.50)]
CURRENT = [("north", 197, 25549.99), ("south", 200, 74875.00)]


@pytest.fixture
def released(inlay_binary):
    """A fresh copy of the stored warehouse."""
    with unpacked(ARCHIVE, LOCATION):
        yield Warehouse(inlay_binary, LOCATION)


def indexed_scan(warehouse, statement):
    """Runs the statement. Returns the index that it used, and the rows that the scan read by it."""
    process = warehouse.attempt(f"EXPLAIN ANALYZE {statement}")
    assert process.returncode == 0, process.stderr
    # An index that cannot be read only costs a warning.
    assert "warning" not in process.stderr.lower()
    scan = re.search(r"IcebergScanExec: [^\\]*?index=(\w+)[^\\]*?output_rows=(\d+)", process.stdout)
    assert scan, process.stdout
    return scan[1], int(scan[2])


def verified(warehouse, table):
    """The data files, rows and indexes of a table in which `verify_table` finds no fault."""
    [(files, _, rows, pages, with_checksum, indexes)] = warehouse.run(
        f"CALL system.verify_table('{table}')"
    )
    assert with_checksum == pages
    return files, rows, indexes


def test_current_rows(released):
    assert released.run(TOTALS.format("shop.orders")) == CURRENT
    columns = "id, code, placed, amount, address"
    assert released.run(
        f"SELECT {columns} FROM shop.orders WHERE id IN (3, 9, 50, 103, 150) ORDER BY id"
    ) == [
        (9, "c1138", "2024-03-01T09:30:00", 11.25, None),
        (50, "c1200x", "2024-03-01T09:30:00", 62.50, {"city": "Oslo", "zip": 10050}),
        (150, "c1300x", "2024-03-02T18:00:00", 999.99, {"city": "city 3", "zip": 10150}),
    ]
    assert released.run("SELECT items, notes FROM shop.orders WHERE id = 104") == [
        ([{"sku": "a", "quantity": 2}, {"sku": "b", "quantity": 1}], {"priority": 4})
    ]


def test_partitions(released):
    assert released.run(
        "SELECT partition, record_count FROM shop.orders.partitions "
        "ORDER BY partition['region'], partition['placed_day']"
    ) == [
        ({"region": "north", "placed_day": "2024-03-01"}, 98),
        ({"region": "north", "placed_day": "2024-03-02"}, 99),
        ({"region": "south", "placed_day": "2024-03-01"}, 100),
        ({"region": "south", "placed_day": "2024-03-02"}, 100),
    ]
    assert released.run(
        "SELECT min(id), max(id) FROM shop.orders "
        "WHERE region = 'south' AND placed >= TIMESTAMP '2024-03-02 00:00:00'"
    ) == [(300, 399)]


@pytest.mark.parametrize(
    ("version", "totals"),
    [
        ("VERSION AS OF 'loaded'", LOADED),
        ("VERSION AS OF 'audit'", ON_BRANCH),
        ("VERSION AS OF 1105368140953403468", LOADED),
        ("TIMESTAMP AS OF '2026-12-29 04:54:20.950'", AFTER_DELETE),
    ],
)
def test_history(released, version, totals):
    assert released.run(TOTALS.format(f"shop.orders {version}")) == totals


def test_view(released):
    assert released.run("SELECT region, orders, amount FROM shop.totals ORDER BY region") == CURRENT


def test_pages_of_the_last_splice(released):
    # Row 103 left the first page of each column, and row 150 changed in the third of two.
    assert released.run(
        "SELECT column_name, first_row, row_count FROM shop.orders.pages "
        "WHERE is_rewritten AND first_row > 0 ORDER BY column_name"
    ) == [("amount", 39, 20), ("code", 39, 20)]
    assert released.run(
        "SELECT count(*), count(*) FILTER (WHERE is_rewritten) FROM shop.orders.pages"
    ) == [(55, 13)]


@pytest.mark.parametrize(
    ("version", "code", "ids"),
    [
        pytest.param("main", "c1103", [399], id="untouched"),
        pytest.param("main", "c1344", [5], id="shifted in a merged layer"),
        pytest.param("main", "c1200x", [50], id="updated in a merged layer"),
        pytest.param("main", "c1258", [104], id="shifted in the top layer"),
        pytest.param("main", "c1300x", [150], id="updated in the top layer"),
        pytest.param("main", "c1295", [], id="former key"),
        pytest.param("main", "c1109", [], id="deleted"),
        ("loaded", "c1046", [3]),
        ("audit", "c1358", [250]),
    ],
)
def test_lookup_by_index(released, version, code, ids):
    query = f"SELECT id FROM shop.orders VERSION AS OF '{version}' WHERE code = '{code}'"
    assert released.run(query) == [(found,) for found in ids]
    assert indexed_scan(released, query) == ("by_code", len(ids))


def test_every_type(released):
    def column(expression):
        return [
            value for (value,) in released.run(f"SELECT {expression} FROM every_type ORDER BY id")
        ]

    expected = {
        "flag": [False, True, None],
        "big": [-9000000000, 9000000000, None],
        "single": [-1.5, 1.5, None],
        "wide": [-2.25, 2.25, None],
        "CAST(price AS STRING)": ["-12345678901234567.891", "0.001", None],
        "day": ["1969-12-31", "2024-02-29", None],
        "clock": ["00:00:01", "12:34:56.789012", None],
        "moment": ["1969-12-31T23:59:59.999999", "2024-02-29T12:34:56.789012", None],
        "instant": ["1969-12-31T23:00:00Z", "2024-02-29T10:00:00Z", None],
        "label": ["", "Zürich", None],
        "token": [
            "00000000-0000-4000-8000-000000000001",
            "f79c3e09-677c-4bbd-a479-3f349cb785e7",
            None,
        ],
        "bytes": ["00", "cafe00", None],
        "pair": ["0001", "beef", None],
    }
    assert {expression: column(expression) for expression in expected} == expected


@pytest.mark.parametrize(
    ("index", "condition"),
    [
        ("id_flag_idx", "id = 2 AND flag = true"),
        ("big_idx", "big = 9000000000"),
        ("price_idx", "price = 0.001"),
        ("day_clock_idx", "day = DATE '2024-02-29' AND clock = '12:34:56.789012'"),
        (
            "moment_instant_idx",
            "moment = '2024-02-29 12:34:56.789012' AND instant = '2024-02-29 10:00:00+00:00'",
        ),
        ("token_label_idx", "token = 'f79c3e09-677c-4bbd-a479-3f349cb785e7' AND label = 'Zürich'"),
        ("bytes_pair_idx", "bytes = X'cafe00' AND pair = X'beef'"),
    ],
)
def test_each_type_of_key_keeps_its_hash(released, index, condition):
    query = f"SELECT id FROM every_type WHERE {condition}"
    assert released.run(query) == [(2,)]
    assert indexed_scan(released, query) == (index, 1)


def test_verify_table(released):
    assert verified(released, "shop.orders") == (4, 397, 1)
    assert verified(released, "every_type") == (2, 3, 7)
    assert verified(released, "evolved") == (2, 3, 0)


def test_evolved_table_of_format_1(released):
    rows = "SELECT * FROM evolved ORDER BY id"
    assert released.run(rows) == [(1, "one", None), (2, "two", None), (3, "three", 0.5)]
    released.run("UPDATE evolved SET score = 2.5 WHERE label = 'two'")
    assert released.run(rows) == [(1, "one", None), (2, "two", 2.5), (3, "three", 0.5)]


def test_update_by_the_index_splices_a_spliced_file(released):
    update = "UPDATE shop.orders SET address.zip = 1 WHERE code = 'c1300x'"
    assert indexed_scan(released, update) == ("by_code", 1)
    assert released.run("SELECT id, address FROM shop.orders WHERE code = 'c1300x'") == [
        (150, {"city": "city 3", "zip": 1})
    ]
    assert released.run(
        "SELECT column_name, first_row FROM shop.orders.pages WHERE is_rewritten"
    ) == [("address.zip", 39)]
    assert released.run(TOTALS.format("shop.orders")) == CURRENT
    assert verified(released, "shop.orders") == (4, 397, 1)


def test_merge(released):
    released.run(
        """
        MERGE INTO shop.orders o
        USING (VALUES ('c1344', 'gone'), ('c1258', 'south'), ('c1250x', 'west')) AS s (code, region)
        ON o.code = s.code
        WHEN MATCHED AND s.region = 'gone' THEN DELETE
        WHEN MATCHED THEN UPDATE SET region = s.region
        WHEN NOT MATCHED THEN INSERT (id, code, region, amount) VALUES (400, s.code, s.region, 7)
        """
    )
    query = "SELECT id, region FROM shop.orders WHERE code IN ('c1344', 'c1258', 'c1250x')"
    assert sorted(released.run(query)) == [(104, "south"), (400, "west")]
    assert indexed_scan(released, query) == ("by_code", 2)
    assert released.run("FROM shop.totals ORDER BY region") == [
        ("north", 195, 25413.74),
        ("south", 201, 75005.00),
        ("west", 1, 7.00),
    ]
    assert verified(released, "shop.orders") == (6, 397, 1)


def test_write_to_the_branch(released):
    released.run("DELETE FROM shop.orders.branch_audit WHERE code = 'c1103'")
    assert released.run(TOTALS.format("shop.orders VERSION AS OF 'audit'")) == [
        ("north", 198, 24866.25),
        ("south", 199, 74063.75),
    ]
    assert released.run(TOTALS.format("shop.orders")) == CURRENT


def test_clean_up_keeps_what_main_the_tag_and_the_branch_need(released):
    before = released.data_files()
    released.run(
        "CALL system.expire_snapshots('shop.orders', older_than => TIMESTAMP '2026-12-29 04:55:00')"
    )
    # Only the file between the DELETE and the UPDATE belongs to none of them.
    assert len([file for file in before - released.data_files() if "/data/" in file]) == 1
    assert released.value("SELECT count(*) FROM shop.orders.snapshots") == 3
    orphans = "remove_orphan_files('shop.orders', older_than => now(), allow_recent => true)"
    assert released.run(f"CALL system.{orphans}") == []

    for version, totals in [("main", CURRENT), ("loaded", LOADED), ("audit", ON_BRANCH)]:
        table = f"shop.orders VERSION AS OF '{version}'"
        assert released.run(TOTALS.format(table)) == totals
        lookup = f"SELECT id FROM {table} WHERE code = 'c1344'"
        assert indexed_scan(released, lookup) == ("by_code", 1)
    assert verified(released, "shop.orders") == (4, 397, 1)


@pytest.mark.parametrize("keeps_original", [False, True])
def test_it_can_be_relocated(released, tmp_path, keeps_original):
    """Its catalog has no record of its folder."""
    (shutil.copytree if keeps_original else shutil.move)(LOCATION, tmp_path / "new")
    LOCATION.mkdir(exist_ok=True)
    before, new = released.files(), Warehouse(released.binary, tmp_path / "new")
    assert "CALL system.relocate()" in new.refusal("DELETE FROM shop.orders")
    new.run("CALL system.relocate()", "CALL system.expire_snapshots('shop.orders', now())")
    assert released.files() == before
    for version, totals in [("main", CURRENT), ("loaded", LOADED), ("audit", ON_BRANCH)]:
        table = f"shop.orders VERSION AS OF '{version}'"
        assert new.run(TOTALS.format(table)) == totals
        assert indexed_scan(new, f"SELECT id FROM {table} WHERE code = 'c1344'") == ("by_code", 1)
