"""Past versions of a table, and the ways to publish a new one."""

from conditions import compare, is_null
from scenario import Expected, Scenario, table_of


def counts(*rows, **where):
    filters = [compare("n", ">", 15), compare("n", "=", 10), compare("id", "=", 2)]
    return Expected(table_of("id n", *rows), filters, **where)


def create(table, *rows):
    return f"""CREATE TABLE {table} PARTITIONED BY (bucket(2, id))
        AS SELECT * FROM (VALUES {", ".join(map(str, rows))}) v(id, n)"""


FIRST = [(1, 10), (2, 20)]

PUBLISHED = [
    Scenario(
        "time-travel",
        [
            create("t", *FIRST),
            "UPDATE t SET n = 21 WHERE id = 2",
            "ALTER TABLE t CREATE TAG audited",
            "ALTER TABLE t CREATE BRANCH trial",
            "INSERT INTO t.branch_trial VALUES (3, 30)",
            "DELETE FROM t WHERE id = 1",
        ],
        [
            counts(*FIRST, version=0),
            counts((1, 10), (2, 21), version="audited"),
            counts((1, 10), (2, 21), (3, 30), version="trial"),
            counts((2, 21)),
        ],
    ),
    Scenario(
        "rollback",
        [
            create("t", *FIRST),
            "UPDATE t SET n = 0",
            """CALL system.rollback_to_snapshot(
                't', (SELECT snapshot_id FROM t.snapshots WHERE parent_id IS NULL))""",
        ],
        [counts(*FIRST), counts((1, 0), (2, 0), version=1)],
    ),
    Scenario(
        "replace",
        [
            create("t", *FIRST),
            "ALTER TABLE t CREATE TAG before",
            """CREATE OR REPLACE TABLE t PARTITIONED BY (truncate(1, n))
                AS SELECT 'n' || n AS n, id + 1 AS id, true AS fresh FROM t""",
            "UPDATE t SET fresh = NULL WHERE id = 3",
        ],
        [
            Expected(
                table_of("n id fresh", ("n10", 2, True), ("n20", 3, None)),
                [compare("n", "=", "n10"), compare("id", ">", 2), is_null("fresh")],
            ),
            counts(*FIRST, version="before", has_old_schema=True),
        ],
    ),
    Scenario(
        "transaction",
        [
            create("a", *FIRST),
            create("b", (1, 0)),
            "BEGIN",
            "UPDATE a SET n = n - 3 WHERE id = 1",
            "UPDATE a SET n = n - 4",
            "INSERT INTO b VALUES (2, 4)",
            "UPDATE b SET n = n + 7 WHERE id = 1",
            "CREATE SCHEMA audit",
            "CREATE TABLE audit.log AS SELECT * FROM a UNION ALL SELECT id + 2, n FROM b",
            "DELETE FROM audit.log WHERE id = 1",
            "COMMIT",
        ],
        [
            counts(*FIRST, table="default.a", version=0),
            # The second snapshot is the whole transaction, not its first statement.
            counts((1, 3), (2, 16), table="default.a", version=1),
            counts((1, 3), (2, 16), table="default.a"),
            counts((1, 7), (2, 4), table="default.b", version=1),
            counts((2, 16), (3, 7), (4, 4), table="audit.log"),
        ],
    ),
    Scenario(
        "rename",
        [
            create("t", *FIRST),
            "ALTER TABLE t RENAME TO u",
            "UPDATE u SET n = 21 WHERE id = 2",
            create("t", (3, 30)),
        ],
        [counts((1, 10), (2, 21), table="default.u"), counts((3, 30))],
    ),
    Scenario(
        "swap",
        [
            create("t", *FIRST),
            create("u", (2, 5), (3, 30)),
            "ALTER TABLE t SWAP WITH u",
            "UPDATE t SET n = 10 WHERE id = 2",
        ],
        [counts((2, 10), (3, 30)), counts(*FIRST, table="default.u")],
    ),
    Scenario(
        "beside-a-view",
        [create("t", *FIRST), "CREATE VIEW v AS SELECT * FROM t", "DELETE FROM t WHERE id = 1"],
        [counts((2, 20))],
    ),
]
