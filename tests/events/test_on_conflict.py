"""Upserts: random ones beside DuckDB, and their use of the index."""

from pathlib import Path
from random import Random

import duckdb
import pytest

TABLE = "CREATE TABLE t (a INT, b VARCHAR, n INT, m INT, PRIMARY KEY (a, b))"
FORMS = [
    "INSERT OR REPLACE INTO t {rows}",
    "INSERT OR IGNORE INTO t {rows}",
    "INSERT INTO t {rows} ON CONFLICT DO NOTHING",
    "INSERT INTO t {rows} ON CONFLICT (a, b) DO UPDATE SET n = n + excluded.n",
    "INSERT INTO t {rows} ON CONFLICT DO UPDATE SET m = excluded.m, n = m WHERE excluded.n > t.n",
]


def upsert(random):
    keys = random.sample([(a, b) for a in range(8) for b in "xyz"], 5)
    columns = random.choice([["n", "m"], ["n"], ["m"]])
    values = [
        f"({a}, '{b}', {', '.join(random.choice(['NULL', '1', '2', '3']) for _ in columns)})"
        for a, b in keys
    ]
    return random.choice(FORMS).format(
        rows=f"(a, b, {', '.join(columns)}) VALUES {', '.join(values)}"
    )


@pytest.mark.parametrize("seed", range(2))
def test_random_upserts(local, seed):
    random = Random(seed)
    statements = [TABLE, *(upsert(random) for _ in range(25))]
    process = local.attempt(*statements)
    with duckdb.connect() as duck:
        counts = [duck.execute(one).fetchall() for one in statements][1:]
        assert local.run("FROM t ORDER BY a, b") == duck.sql("FROM t ORDER BY a, b").fetchall()
    reported = [
        line.split()[1] for line in process.stderr.splitlines() if line.startswith("INSERT")
    ]
    assert [[(int(count),)] for count in reported] == counts


def test_an_upsert_opens_only_the_file_that_the_index_names(local):
    parts = [f"INSERT INTO t SELECT value * 4 + {first}, 0 FROM range(100)" for first in range(4)]
    local.run("CREATE TABLE t (id BIGINT PRIMARY KEY, n INT)", *parts, "CREATE INDEX ON t (id)")
    [(kept,)] = local.run("SELECT _file FROM t WHERE id = 201")
    for (file,) in local.run(f"SELECT file_path FROM t.files WHERE file_path <> '{kept}'"):
        Path(file.removeprefix("file://")).unlink()
    upserts = [
        "INSERT OR REPLACE INTO t VALUES (201, 1)",
        "APPLY CHANGES INTO t FROM (SELECT 205 AS id, 2 AS n) SEQUENCE BY n",
    ]
    assert local.run(*upserts, "FROM t WHERE id IN (201, 205) ORDER BY id") == [(201, 1), (205, 2)]
