"""The statements that Inlay spells out for DataFusion, on random rows with NULLs and repeats."""

from random import Random

import duckdb
import pytest

MAY_EQUAL = "SELECT (l.a = r.a AND l.b = r.b) AS equal FROM r"
ROW_IN = (
    f"CASE WHEN EXISTS (FROM ({MAY_EQUAL}) WHERE equal) THEN true "
    f"WHEN NOT EXISTS (FROM ({MAY_EQUAL}) WHERE equal IS NULL) THEN false END"
)
"""DuckDB's own IN takes a NULL in a row for a value, so it is given the standard's definition."""

QUERIES = [
    ("SELECT k, (a, b) IN (SELECT a, b FROM r) AS x FROM l", f"SELECT k, {ROW_IN} FROM l"),
    ("SELECT k FROM l WHERE (a, b) IN (SELECT a, b FROM r)", f"SELECT k FROM l WHERE {ROW_IN}"),
    (
        "SELECT k FROM l WHERE (a, b) NOT IN (SELECT DISTINCT a, b FROM r)",
        f"SELECT k FROM l WHERE NOT {ROW_IN}",
    ),
    (
        "SELECT k FROM l WHERE NOT (k > 5 AND (a, b) IN (SELECT * EXCLUDE (k) FROM r))",
        f"SELECT k FROM l WHERE NOT (k > 5 AND {ROW_IN})",
    ),
    (
        "SELECT k FROM l WHERE (a, b) IN (SELECT a, b FROM r WHERE r.k < l.k)",
        "SELECT k FROM l WHERE EXISTS (FROM r WHERE r.k < l.k AND r.a = l.a AND r.b = l.b)",
    ),
    (
        "SELECT k FROM l WHERE (b, a) IN (SELECT a, b FROM l AS r WHERE r.k < l.k)",
        "SELECT k FROM l WHERE EXISTS (FROM l AS r WHERE r.k < l.k AND r.a = l.b AND r.b = l.a)",
    ),
    "SELECT a, b FROM l EXCEPT ALL SELECT a, b FROM r",
    "SELECT a FROM l INTERSECT ALL SELECT b FROM r EXCEPT ALL SELECT 1",
    "SELECT k, x, n FROM l, UNNEST(range(a + b)) WITH ORDINALITY u(x, n) WHERE x <> k",
    "SELECT k, x FROM l LEFT JOIN UNNEST(range(a)) u(x) ON TRUE",
    "SELECT x, count(*) AS n FROM l JOIN r USING (a) CROSS JOIN UNNEST([l.b, r.b]) u(x) GROUP BY x",
    "SELECT b, a FROM l ORDER BY ALL OFFSET 2 ROWS FETCH FIRST 3 ROWS ONLY",
    "UPDATE l SET (a, b) = (b, a + 1) WHERE k % 3 = 0 RETURNING b, a, k",
    "DELETE FROM l USING r WHERE l.a = r.b AND l.k % 2 = 0 RETURNING l.k, l.b",
    "MERGE INTO l USING r USING (k) WHEN MATCHED AND l.a = r.a THEN DO NOTHING "
    "WHEN MATCHED AND r.b > 1 THEN DELETE WHEN MATCHED THEN UPDATE "
    "WHEN NOT MATCHED AND r.a > 0 THEN INSERT RETURNING merge_action, *",
    "FROM l",
]


def rows(random, count):
    values = ["NULL", "0", "1", "1", "2", "2"]
    return ", ".join(f"({k}, {', '.join(random.choices(values, k=2))})" for k in range(count))


@pytest.mark.parametrize("seed", range(3))
def test_the_same_rows_as_in_duckdb(local, seed):
    random = Random(seed)
    tables = [f"CREATE TABLE {name} (k INT, a INT, b INT)" for name in "lr"]
    tables += [f"INSERT INTO l VALUES {rows(random, 20)}"]
    tables += [f"INSERT INTO r VALUES {rows(random, 3 + 3 * seed)}"]
    local.run(*tables)
    with duckdb.connect() as duck:
        duck.execute(";".join(tables))
        for query in QUERIES:
            ours, theirs = (query, query) if isinstance(query, str) else query
            expected = duck.execute(theirs).fetchall()
            assert sorted(local.run(ours), key=repr) == sorted(expected, key=repr), ours
