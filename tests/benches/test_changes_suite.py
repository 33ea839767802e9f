"""The changes suite runs at a tiny scale, and notices a wrong row."""

from collections.abc import Callable

import pytest

from inlay_bench import sql
from inlay_bench.changes import debezium
from inlay_bench.errors import BenchmarkError
from inlay_bench.workload import Change, Update

Benchmark = Callable[..., str]
FEED = "--suite changes --scale 0.01 --workloads feed --engines"


def test_the_feed_is_timed_for_a_splice_and_for_a_deferred_change(benchmark: Benchmark) -> None:
    report = benchmark(f"{FEED} inlay-pages inlay-v3")
    assert "| Inlay, pages | " in report
    assert "| Inlay, auto, format 3 | " in report


def test_a_wrong_image_stops_the_suite(
    benchmark: Benchmark, monkeypatch: pytest.MonkeyPatch
) -> None:
    statement = sql.statement

    def off_by_one(table: str, change: Change) -> str:
        assert isinstance(change, Update)
        values = {name: value + 1 for name, value in change.values.items()}
        return statement(table, Update(change.where, values))

    monkeypatch.setattr(sql, "statement", off_by_one)
    with pytest.raises(BenchmarkError, match="gives wrong changes"):
        benchmark(f"{FEED} inlay-pages")


@pytest.mark.parametrize(
    ("engine", "title"), [("ducklake", "DuckLake"), ("inlay-v2", "Inlay, auto, format 2")]
)
def test_events_end_in_the_right_rows(
    benchmark: Benchmark, monkeypatch: pytest.MonkeyPatch, engine: str, title: str
) -> None:
    monkeypatch.setattr(debezium, "BATCHES", 3)
    monkeypatch.setattr(debezium, "ROWS", 20_000)
    report = benchmark(f"--suite changes --scale 0.01 --workloads debezium --engines {engine}")
    assert "3 batches of 100 Debezium events" in report
    assert f"| {title}" in report
