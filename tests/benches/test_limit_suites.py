"""The suites on memory, growth and shared blocks run at a tiny scale."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pytest

from inlay_bench import growth, memory, sql
from inlay_bench.errors import BenchmarkError

Benchmark = Callable[..., str]


def test_each_statement_has_its_peak(benchmark: Benchmark, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(memory, "PARTITIONS", 5)
    report = benchmark("--suite memory --scale 0.01")
    assert report.count(" MB | at most 320 MB |") == len(memory.WORKLOADS)


def replace_statement(monkeypatch: pytest.MonkeyPatch, statement: str) -> None:
    widen = memory.WORKLOADS["widen"]
    monkeypatch.setitem(
        memory.WORKLOADS, "widen", lambda *given: replace(widen(*given), statement=statement)
    )


def test_a_failure_misses_the_target(benchmark: Benchmark, monkeypatch: pytest.MonkeyPatch) -> None:
    replace_statement(monkeypatch, "UPDATE t SET absent = 1")
    report = benchmark("--suite memory --scale 0.01 --workloads widen")
    assert "| failed | at most 320 MB | **missed** |" in report
    assert "absent" in report


def test_wrong_rows_stop_the_memory_suite(
    benchmark: Benchmark, monkeypatch: pytest.MonkeyPatch
) -> None:
    replace_statement(monkeypatch, "UPDATE t SET doc = 'b'")
    with pytest.raises(BenchmarkError, match="wrong rows"):
        benchmark("--suite memory --scale 0.01 --workloads widen")


def test_each_growth_has_its_ratio(benchmark: Benchmark, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(growth, "UPDATES", 2)
    report = benchmark("--suite growth --scale 0.01")
    assert report.count("| at most 12x |") == 3
    assert report.count("| at most 1.2x |") == 1


def test_a_lost_merge_stops_the_growth_suite(
    benchmark: Benchmark, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(sql, "upsert", lambda *_: "DELETE FROM t WHERE false")
    with pytest.raises(BenchmarkError, match="wrong rows"):
        benchmark("--suite growth --scale 0.01 --workloads files")


def test_sharing_in_a_named_folder(benchmark: Benchmark, tmp_path: Path) -> None:
    report = benchmark("--suite sharing --scale 0.01 --xfs", tmp_path)
    assert "| at most 2% |" in report
    assert "| at most 33.3% |" in report
    assert not list(tmp_path.iterdir())


def test_sharing_says_why_it_is_skipped(
    benchmark: Benchmark, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("PATH", "")
    assert "skipped: `mkfs.xfs` is not installed" in benchmark("--suite sharing --scale 0.01")
