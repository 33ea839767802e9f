"""Field ids, deletes and the row index's positions reach the workers."""

import random

import pytest

from processes import ALWAYS
from shell import bag
from test_deletes import random_table


@pytest.mark.parametrize("seed", range(4))
def test_workers_apply_deletes_under_swapped_names(local, workers, tmp_path, seed):
    rng = random.Random(seed)
    table, rows = random_table(tmp_path / "t", rng, 2)
    rows = [tuple(row.values()) for row in rows]
    local.run(
        f"CALL system.register_table('t', '{table.save()}')",
        *(["CREATE INDEX ON t (id)"] if seed % 2 else []),
        "ALTER TABLE t RENAME COLUMN id TO other",
        "ALTER TABLE t RENAME COLUMN k TO id",
        "ALTER TABLE t RENAME COLUMN other TO k",
    )
    cluster = local.on(*workers)
    assert "WorkersExec" in str(cluster.run(ALWAYS, "EXPLAIN SELECT * FROM t"))
    assert bag(cluster.run(ALWAYS, "SELECT * FROM t")) == bag(rows)

    a, b, c = (k for k, _, _ in rng.sample(rows, 3))
    done = cluster.attempt(
        ALWAYS,
        f"UPDATE t SET id = 77 WHERE k = {a}",
        f"DELETE FROM t WHERE k = {b}",
        f"MERGE INTO t USING (VALUES ({c})) s(k) ON t.k = s.k WHEN MATCHED THEN UPDATE SET p = 7",
    )
    assert (done.returncode, "without the workers" in done.stderr) == (0, False), done.stderr
    rows = [(k, 77 if k == a else id, 7 if k == c else p) for k, id, p in rows if k != b]
    assert bag(local.run("SELECT * FROM t")) == bag(rows)

    rewrite = "CALL system.rewrite_data_files(table => 't', options => map('rewrite-all', 'true'))"
    cluster.run(ALWAYS, rewrite)
    assert bag(local.run("SELECT * FROM t")) == bag(rows)
