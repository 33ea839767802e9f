"""The ageing suite runs at a tiny scale, and notices a change that is lost."""

from collections.abc import Callable
from pathlib import Path

import pytest

from inlay_bench import sql
from inlay_bench.ageing import scans
from inlay_bench.engines.inlay import Inlay
from inlay_bench.errors import BenchmarkError
from inlay_bench.shell import InlaySettings
from inlay_bench.workload import Change, Update

Benchmark = Callable[..., str]


@pytest.fixture(autouse=True)
def _one_scan(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(scans, "SCANS_PER_RUN", 1)


def test_merges_show_ducklake_beside_inlay(benchmark: Benchmark) -> None:
    report = benchmark("--suite ageing --scale 0.01 --workloads merges")
    inlay, ducklake = (line for line in report.splitlines() if "against the clean" in line)
    assert inlay.startswith("| Inlay: ")
    assert "at most 1.05x" in inlay
    assert ducklake.startswith("| DuckLake")
    assert "at most" not in ducklake


def test_each_row_change_is_a_commit(benchmark: Benchmark) -> None:
    report = benchmark("--suite ageing --scale 0.01 --workloads row-changes")
    assert "After 10 commits" in report
    assert report.count("at most 1.1x") == 2


def test_a_wrong_value_stops_the_suite(
    benchmark: Benchmark, monkeypatch: pytest.MonkeyPatch
) -> None:
    statement = sql.statement

    def off_by_one(table: str, change: Change) -> str:
        if isinstance(change, Update):
            change = Update(change.where, {name: n + 1 for name, n in change.values.items()})
        return statement(table, change)

    monkeypatch.setattr(sql, "statement", off_by_one)
    with pytest.raises(BenchmarkError, match=r"wrong rows in .*inlay-aged"):
        benchmark("--suite ageing --scale 0.01 --workloads row-changes")


def test_only_the_live_file_stays_on_disk(inlay_binary: Path, tmp_path: Path) -> None:
    engine = Inlay(tmp_path, InlaySettings(inlay_binary, {}))
    engine.shell.execute("CREATE TABLE bench AS SELECT 1 AS n", "UPDATE bench SET n = 2")
    assert len(list(tmp_path.rglob("*.parquet"))) == 2
    engine.unlink_superseded_files()
    assert len(list(tmp_path.rglob("*.parquet"))) == 1
    assert engine.shell.execute("SELECT n FROM bench WHERE n > 0").rows == [{"n": 2}]
