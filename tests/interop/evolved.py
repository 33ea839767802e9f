"""Tables whose schema or partitioning changed, and whose old files were edited afterwards."""

from datetime import date, datetime
from decimal import Decimal

from conditions import among, compare, is_null, not_null
from scenario import Expected, Scenario, table_of

ROWS = 40
BIG = 6_000_000_000

# Two files of several pages. The edits below splice the first, and leave the second as it was.
LOAD = [
    """CREATE TABLE t (id INT, a INT, b INT, f FLOAT, m DECIMAL(9, 2))
        TBLPROPERTIES ('write.parquet.page-row-limit' = '5')""",
    *(
        f"""INSERT INTO t SELECT value, value - 10, value + 100, value * 0.5, value * -1.25
            FROM range({first}, {first + ROWS // 2}) ORDER BY value"""
        for first in (0, ROWS // 2)
    ),
]
LOADED = table_of(
    "id a b f m", *((n, n - 10, n + 100, n / 2, n * Decimal("-1.25")) for n in range(ROWS))
)


def columns(name, alterations, shape, assignments, new_values, filters):
    """`shape` turns a loaded row into the new schema. Then row 3 is updated and row 12 deleted."""
    rows = [shape(**row) | (new_values if row["id"] == 3 else {}) for row in LOADED]
    old_filters = [compare("a", "<", 0), compare("b", "=", 103)]
    return Scenario(
        name,
        [
            *LOAD,
            *(f"ALTER TABLE t {alteration}" for alteration in alterations),
            f"UPDATE t SET {assignments} WHERE id = 3",
            "DELETE FROM t WHERE id = 12",
        ],
        [
            Expected([row for row in rows if row["id"] != 12], filters),
            Expected(LOADED, old_filters, version=1, has_old_schema=True),
        ],
    )


def nested_row(key):
    return {
        "id": key,
        "s": {"y": "set" if key == 3 else None, "x": key + 100},
        "l": [{"q": key * 2, "r": key}],
        "m": [("k", {"v": key, "w": None})],
    }


SCHEMAS = [
    columns(
        "add",
        ["ADD COLUMN note STRING FIRST", "ADD COLUMN z INT"],
        lambda **row: {"note": None, **row, "z": None},
        "note = 'new'",
        {"note": "new"},
        [compare("note", "=", "new"), is_null("note"), not_null("note"), is_null("z")],
    ),
    columns(
        "drop",
        ["DROP COLUMN a", "DROP COLUMN m"],
        lambda id, a, b, f, m: {"id": id, "b": b, "f": f},
        "b = -1",
        {"b": -1},
        [compare("b", "<", 102), compare("f", ">", 18.0)],
    ),
    columns(
        "re-add",
        ["DROP COLUMN a", "ADD COLUMN a INT"],
        lambda a, **row: {**row, "a": None},
        "a = 15",
        {"a": 15},
        [compare("a", "=", 15), compare("a", "<", 0), is_null("a"), not_null("a")],
    ),
    columns(
        "rename-column",
        ["RENAME COLUMN a TO c"],
        lambda id, a, **row: {"id": id, "c": a, **row},
        "c = 25",
        {"c": 25},
        [compare("c", "=", 25), compare("c", "<", 0), is_null("c")],
    ),
    columns(
        "swap-names",
        ["RENAME COLUMN a TO spare", "RENAME COLUMN b TO a", "RENAME COLUMN spare TO b"],
        lambda id, a, b, **row: {"id": id, "b": a, "a": b, **row},
        "a = 130",
        {"a": 130},
        [compare("a", "=", 130), compare("a", "<", 100), compare("b", ">", 25)],
    ),
    columns(
        "reorder",
        ["ALTER COLUMN m FIRST", "ALTER COLUMN a AFTER f"],
        lambda id, a, b, f, m: {"m": m, "id": id, "b": b, "f": f, "a": a},
        "a = 25",
        {"a": 25},
        [compare("a", "=", 25), compare("b", ">", 135), compare("m", ">", Decimal("-5.00"))],
    ),
    columns(
        "widen",
        [
            "ALTER COLUMN a TYPE BIGINT",
            "ALTER COLUMN f TYPE DOUBLE",
            "ALTER COLUMN m TYPE DECIMAL(20, 2)",
        ],
        lambda **row: row,
        f"a = {BIG}, f = 0.1, m = 123456789012.50",
        {"a": BIG, "f": 0.1, "m": Decimal("123456789012.50")},
        [
            *(compare("a", symbol, value) for symbol, value in [("=", BIG), (">", 25), ("<", 0)]),
            compare("f", "=", 0.1),
            compare("f", ">", 18.0),
            compare("m", "<", Decimal("-45.00")),
            compare("m", ">", Decimal("10000000.00")),
        ],
    ),
    Scenario(
        "nested",
        [
            """CREATE TABLE t (id INT, s STRUCT<x INT, y INT>, l ARRAY<STRUCT<p INT, q INT>>,
                m MAP<STRING, STRUCT<v INT>>)""",
            *(
                "INSERT INTO t VALUES "
                + ", ".join(
                    f"({n}, {{x: {n}, y: {n + 100}}}, [{{p: {n}, q: {n * 2}}}], "
                    f"MAP {{'k': {{v: {n}}}}})"
                    for n in keys
                )
                for keys in (range(5), range(5, 10))
            ),
            "ALTER TABLE t DROP COLUMN s.x",
            "ALTER TABLE t RENAME COLUMN s.y TO x",
            "ALTER TABLE t ADD COLUMN s.y STRING FIRST",
            "ALTER TABLE t RENAME COLUMN l.element.p TO r",
            "ALTER TABLE t ALTER COLUMN l.element.q TYPE BIGINT",
            "ALTER TABLE t ALTER COLUMN l.element.q FIRST",
            "ALTER TABLE t ADD COLUMN m.value.w INT",
            "UPDATE t SET s.y = 'set' WHERE id = 3",
        ],
        [
            Expected(
                [nested_row(key) for key in range(10)],
                [compare("s.x", ">", 103), compare("s.x", "<", 100), compare("s.y", "=", "set")],
            )
        ],
    ),
]


def widened_source(transform):
    return Scenario(
        f"widened-source-of-{transform.partition('(')[0] if '(' in transform else 'identity'}",
        [
            f"CREATE TABLE t (id INT, k INT, n INT) PARTITIONED BY ({transform})",
            "INSERT INTO t VALUES (1, -1, 0), (2, -1, 0), (3, 34, 0), (4, 34, 0), (5, NULL, 0)",
            "INSERT INTO t VALUES (6, 7, 0)",
            "ALTER TABLE t ALTER COLUMN k TYPE BIGINT",
            f"INSERT INTO t VALUES (7, -1, 0), (8, {BIG}, 0)",
            "UPDATE t SET n = 1 WHERE id = 1",
            f"UPDATE t SET k = -{BIG} WHERE id = 3",
        ],
        [
            Expected(
                table_of(
                    "id k n",
                    *[(1, -1, 1), (2, -1, 0), (3, -BIG, 0), (4, 34, 0)],
                    *[(5, None, 0), (6, 7, 0), (7, -1, 0), (8, BIG, 0)],
                ),
                [
                    *(compare("k", "=", value) for value in (-1, 7, 34, BIG, -BIG)),
                    compare("k", ">", 0),
                    is_null("k"),
                ],
            )
        ],
    )


def respecified(name, first_spec, alterations):
    """Rows 1 to 4 are written under the first spec, and the others under the last."""
    old, january, february = datetime(2025, 12, 31, 23), datetime(2026, 1, 20), datetime(2026, 2, 4)
    return Scenario(
        name,
        [
            f"CREATE TABLE t (id INT, ts TIMESTAMP, city STRING, n INT) {first_spec}",
            f"""INSERT INTO t VALUES (1, '{old}', 'Oslo', 0), (2, '{january}', 'Rome', 0),
                (3, '{january}', 'Rome', 0), (4, NULL, NULL, 0)""",
            *(f"ALTER TABLE t {alteration}" for alteration in alterations),
            f"INSERT INTO t VALUES (5, '{old}', 'Rome', 0), (6, '{february}', NULL, 0)",
            "UPDATE t SET n = 1 WHERE id IN (1, 5)",
            f"UPDATE t SET ts = '{february}', city = 'Bern' WHERE id = 3",
        ],
        [
            Expected(
                table_of(
                    "id ts city n",
                    *[(1, old, "Oslo", 1), (2, january, "Rome", 0), (3, february, "Bern", 0)],
                    *[(4, None, None, 0), (5, old, "Rome", 1), (6, february, None, 0)],
                ),
                [
                    *(compare("ts", "=", moment) for moment in (old, january, february)),
                    compare("ts", ">", datetime(2026, 1, 10)),
                    is_null("ts"),
                    compare("city", "=", "Rome"),
                    among("city", "Oslo", "Bern"),
                    is_null("city"),
                ],
            )
        ],
    )


BY_MONTH_AND_CITY = "PARTITIONED BY (month(ts), city)"
SPECS = [
    respecified("first-field", "", ["ADD PARTITION FIELD day(ts)"]),
    respecified(
        "added-field", "PARTITIONED BY (year(ts))", ["ADD PARTITION FIELD bucket(4, city)"]
    ),
    respecified("dropped-field", BY_MONTH_AND_CITY, ["DROP PARTITION FIELD city"]),
    respecified("no-field-left", "PARTITIONED BY (city)", ["DROP PARTITION FIELD city"]),
    respecified(
        "replaced-field", BY_MONTH_AND_CITY, ["REPLACE PARTITION FIELD month(ts) WITH hour(ts)"]
    ),
]

SOURCES = [
    *map(widened_source, ["k", "bucket(5, k)", "truncate(10, k)"]),
    Scenario(
        "renamed-sources",
        [
            'CREATE TABLE t (id INT, d DATE, "a b" STRING) PARTITIONED BY (month(d), "a b")',
            "INSERT INTO t VALUES (1, '1969-12-01', 'x'), (2, '1969-12-31', 'x'), (3, NULL, 'y')",
            "ALTER TABLE t RENAME COLUMN d TO born",
            'ALTER TABLE t RENAME COLUMN "a b" TO kind',
            "UPDATE t SET kind = 'z' WHERE id = 2",
        ],
        [
            Expected(
                table_of(
                    "id born kind",
                    *[(1, date(1969, 12, 1), "x"), (2, date(1969, 12, 31), "z"), (3, None, "y")],
                ),
                [compare("born", ">", date(1969, 12, 1)), compare("kind", "=", "x")],
            )
        ],
    ),
    Scenario(
        "nested-source",
        [
            "CREATE TABLE t (id INT, s STRUCT<k STRING, n INT>) PARTITIONED BY (s.k)",
            "INSERT INTO t VALUES (1, {k: 'a', n: 1}), (2, {k: 'a', n: 2}), (3, {k: NULL, n: 3})",
            "UPDATE t SET s.k = 'b' WHERE id = 2",
        ],
        [
            Expected(
                [{"id": n, "s": {"k": k, "n": n}} for n, k in [(1, "a"), (2, "b"), (3, None)]],
                [compare("s.k", "=", "a"), compare("s.k", ">", "a"), is_null("s.k")],
            )
        ],
    ),
]
