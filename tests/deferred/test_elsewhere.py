"""Changes are deferred and folded in an object store, and on workers."""

import pytest

from processes import ALWAYS
from stages import LINEAGE, PARTITIONED, bump, create, rows_in_pyiceberg, walk


@pytest.mark.parametrize(("version", "layout"), [(2, PARTITIONED), (3, "")], ids=["2", "3"])
def test_in_an_object_store(shared, version, layout):
    for state in walk(shared, version, layout):
        assert rows_in_pyiceberg(state.table) == state.rows, state.stage


@pytest.mark.parametrize("version", [2, 3])
def test_on_workers(local, workers, version):
    for state in walk(local.on(*workers), version, PARTITIONED, [ALWAYS]):
        assert rows_in_pyiceberg(state.table) == state.rows, state.stage


def test_workers_really_defer_and_read_lineage(local, workers):
    local.run(create(3, PARTITIONED))
    cluster, lineage = local.on(*workers), LINEAGE.format("t")
    for statement in [bump("id < 8"), lineage, bump("id BETWEEN 100 AND 155"), lineage]:
        done = cluster.attempt(ALWAYS, f"EXPLAIN ANALYZE {statement}")
        assert done.returncode == 0, done.stderr
        assert "bytes_scanned=" in done.stdout
        assert "WorkersExec" in done.stdout
        assert "without the workers" not in done.stderr
        assert cluster.run(ALWAYS, lineage) == local.run(lineage)
