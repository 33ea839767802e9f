"""Every kind of write, each with its result worked out in plain Python.

Statements run in a folder that holds the files of `FILES`. `{properties}` stands for the table
properties of the configuration under test.
"""

import math
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

from sample import COLUMNS, row

PAGE_ROWS = 50

BASE = [row(key) for key in range(600)]
MORE = [row(key) for key in range(1000, 1080)]
# New versions of rows in the first page, in a run across pages, and in the last page.
CHANGED = [row(key, version=1) for key in [0, 7, *range(240, 310), 599]]
FRESH = [row(key, version=1) for key in range(2000, 2020)]
FILES = {"base.parquet": BASE, "more.parquet": MORE, "batch.parquet": CHANGED + FRESH}

CHANGED_BY_ID = {row["id"]: row for row in CHANGED}

DECLARATIONS = ", ".join(f"{name} {sql_type}" for name, _, sql_type in COLUMNS)
CREATE = f"CREATE TABLE t ({DECLARATIONS}) {{properties}}"
LOAD = "CREATE TABLE t {properties} AS SELECT * FROM 'base.parquet' ORDER BY id"
INSERT_MORE = "INSERT INTO t SELECT * FROM 'more.parquet'"
MERGE = "MERGE INTO t USING 'batch.parquet' AS s ON t.id = s.id"
UPSERT = f"{MERGE} WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"

# Values beyond all of the sample's, which only true bounds let a filter find.
EXTREMES = {
    "qty": 1_000_000,
    "price": Decimal("-9999999.99"),
    "born": date(1, 1, 2),
    "ts": datetime(9999, 12, 31),
    "city": "Aachen",
    "note": "z" * 5000,
    "uid": UUID("ffffffff-ffff-4fff-bfff-ffffffffffff"),
}
SET_EXTREMES = f"""qty = 1000000, price = -9999999.99, born = DATE '0001-01-02',
    ts = TIMESTAMP '9999-12-31 00:00:00', city = 'Aachen', note = repeat('z', 5000),
    uid = '{EXTREMES["uid"]}'"""

NULLS = {name: None for name, _, _ in COLUMNS[1:]}


@dataclass(frozen=True)
class Case:
    name: str
    statements: list[str]
    rows: list[dict]
    operations: list[str]
    """The operation of each snapshot, oldest first."""
    splices: bool = False
    """Whether the last statement leaves some pages of a file that it edits as they were."""


def updated(rows, keys, values):
    return [{**row, **values} if row["id"] in keys else row for row in rows]


def without(rows, keys):
    return [row for row in rows if row["id"] not in keys]


def replaced(rows):
    return [CHANGED_BY_ID.get(row["id"], row) for row in rows]


def edit(name, statement, rows, splices=True, operation="overwrite"):
    """One statement that changes some rows of the loaded table."""
    return Case(name, [LOAD, statement], rows, ["append", operation], splices)


CASES = [
    Case("create", [CREATE], [], []),
    Case("create-as", [LOAD], BASE, ["append"]),
    Case(
        "insert",
        [CREATE, INSERT_MORE, "INSERT INTO t (id, qty, scores) VALUES (-1, 1000000, [1, NULL])"],
        [*MORE, {"id": -1, **NULLS, "qty": 1_000_000, "scores": [1, None]}],
        ["append", "append"],
    ),
    edit(
        "update-to-extremes",
        f"UPDATE t SET {SET_EXTREMES} WHERE id IN (123, 260)",
        updated(BASE, {123, 260}, EXTREMES),
    ),
    edit(
        "update-to-null",
        f"UPDATE t SET {', '.join(f'{name} = NULL' for name in NULLS)} WHERE id BETWEEN 90 AND 160",
        updated(BASE, range(90, 161), NULLS),
    ),
    edit(
        "update-to-nan",
        "UPDATE t SET ratio = CAST('NaN' AS DOUBLE), weight = 0.5 WHERE id < 120",
        updated(BASE, range(120), {"ratio": math.nan, "weight": 0.5}),
    ),
    edit(
        "update-nested",
        "UPDATE t SET point.x = -5, scores = [9, NULL, 8], attrs = map(['new'], [1]) WHERE id = 51",
        updated(
            BASE,
            {51},
            {
                "point": {**BASE[51]["point"], "x": -5},
                "scores": [9, None, 8],
                "attrs": [("new", 1)],
            },
        ),
    ),
    edit(
        "update-from",
        "UPDATE t SET note = s.note, trips = s.trips FROM 'batch.parquet' AS s WHERE t.id = s.id",
        [
            {**old, "note": new["note"], "trips": new["trips"]}
            for old, new in zip(BASE, replaced(BASE), strict=True)
        ],
    ),
    edit(
        "delete-rows",
        "DELETE FROM t WHERE id IN (0, 49, 50, 333, 599)",
        without(BASE, {0, 49, 50, 333, 599}),
    ),
    edit(
        "delete-from-every-page",
        "DELETE FROM t WHERE qty > 20",
        [row for row in BASE if row["qty"] is None or row["qty"] <= 20],
        splices=False,
    ),
    edit(
        "delete-pages",
        "DELETE FROM t WHERE id >= 100 AND id < 500",
        without(BASE, range(100, 500)),
    ),
    Case(
        "delete-file",
        [LOAD, INSERT_MORE, "DELETE FROM t WHERE id >= 1000"],
        BASE,
        ["append", "append", "delete"],
    ),
    Case("delete-all", [LOAD, "DELETE FROM t"], [], ["append", "delete"]),
    Case("change-nothing", [LOAD, "UPDATE t SET qty = 0 WHERE id = -1"], BASE, ["append"]),
    edit("merge-upsert", UPSERT, replaced(BASE) + FRESH),
    edit(
        "merge-insert",
        f"{MERGE} WHEN NOT MATCHED THEN INSERT (id, note) VALUES (s.id, s.note)",
        BASE + [{"id": row["id"], **NULLS, "note": row["note"]} for row in FRESH],
        splices=False,
        operation="append",
    ),
    edit(
        "merge-every-clause",
        f"""{MERGE}
        WHEN MATCHED AND s.id < 250 THEN DELETE
        WHEN MATCHED THEN UPDATE SET *
        WHEN NOT MATCHED AND s.id < 2010 THEN INSERT *
        WHEN NOT MATCHED BY SOURCE AND t.id = 400 THEN DELETE
        WHEN NOT MATCHED BY SOURCE AND t.id = 401 THEN UPDATE SET {SET_EXTREMES}""",
        updated(without(replaced(BASE), {0, 7, *range(240, 250), 400}), {401}, EXTREMES)
        + FRESH[:10],
    ),
    Case(
        "edit-spliced-files",
        [
            LOAD,
            INSERT_MORE,
            f"UPDATE t SET {SET_EXTREMES} WHERE id IN (20, 1005)",
            "DELETE FROM t WHERE id BETWEEN 15 AND 25 OR id = 1079",
            UPSERT,
        ],
        without(updated(replaced(BASE) + MORE, {1005}, EXTREMES), {*range(15, 26), 1079}) + FRESH,
        ["append", "append", "overwrite", "overwrite", "overwrite"],
        splices=True,
    ),
]
