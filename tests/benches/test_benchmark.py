"""The row changes run, at a tiny scale, and a wrong result is noticed."""

from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

import pytest

from inlay_bench.engines import ENGINES, delta_rs
from inlay_bench.errors import BenchmarkError
from inlay_bench.workload import Update

Benchmark = Callable[..., str]


def first_row(report: str, title: str) -> list[str]:
    line = next(line for line in report.splitlines() if line.startswith(f"| {title} |"))
    return [cell.strip() for cell in line.split("|")[2:-1]]


def test_every_engine_gives_the_expected_rows(benchmark: Benchmark) -> None:
    report = benchmark("--scale 0.01 --workloads update-one delete-one merge-5-scattered bulk-load")
    times = [int(cell.replace(",", "")) for cell in first_row(report, "UPDATE one row")]
    assert len(times) == sum(not engine.is_slow for engine in ENGINES.values())
    assert "UPDATE 1 · 1 file · 1 of " in report
    assert first_row(report, "DELETE one row: speed-up over delta-rs")[1] == "at least 25x"
    assert first_row(report, "DELETE one row: time against the file copy")[1] == "at most 1.25x"


def test_a_shuffled_source_is_judged_against_the_sorted_one(benchmark: Benchmark) -> None:
    chosen = "--workloads merge-50-scattered merge-50-scattered-shuffled --engines inlay ducklake"
    report, title = benchmark(f"--scale 0.01 {chosen}"), "MERGE 50% scattered"
    assert first_row(report, f"{title}: speed-up over DuckLake")[1] == "at least 1x"
    assert (
        first_row(report, f"{title}, shuffled: time against the sorted source")[1] == "at most 1.2x"
    )
    assert first_row(report, f"{title}, shuffled: peak resident size")[1] == "at most 600 MB"


def test_the_worst_case_leaves_no_page_to_copy(benchmark: Benchmark) -> None:
    report = benchmark("--scale 0.01 --workloads worst-case --engines inlay delta-rs ducklake")
    rewritten, _, total, *_ = report.partition(" · 1 file · ")[2].split()
    assert rewritten == total


def test_the_chart_shows_the_times_of_the_report(benchmark: Benchmark, tmp_path: Path) -> None:
    chart = tmp_path / "chart.svg"
    chosen = "--workloads merge-5-clustered --engines inlay delta-rs"
    report = benchmark(f"--scale 0.01 {chosen} --chart", chart)
    labels = [text.text for text in ElementTree.parse(chart).findall("{*}text")]
    inlay, delta = first_row(report, "MERGE 5% clustered")
    assert labels[2:] == ["MERGE 5% clustered", "Inlay", f"{inlay} ms", "delta-rs", f"{delta} ms"]


def test_one_wrong_value_stops_the_benchmark(
    benchmark: Benchmark, monkeypatch: pytest.MonkeyPatch
) -> None:
    apply = delta_rs._apply
    monkeypatch.setattr(
        delta_rs,
        "_apply",
        lambda table, change: apply(table, Update(change.where, dict.fromkeys(change.values, -1))),
    )
    with pytest.raises(BenchmarkError, match="wrong rows after UPDATE one row"):
        benchmark("--scale 0.01 --workloads update-one --engines delta-rs")
