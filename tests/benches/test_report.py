"""Verdicts and bars, from given times."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from inlay_bench import chart, report
from inlay_bench.engines import ENGINES
from inlay_bench.measure import Results
from inlay_bench.shell import InlaySettings
from inlay_bench.suites import SUITES
from inlay_bench.timing import Run, best

UPDATE = SUITES["store_sales"].workloads[:1]
ALL = [engine(Path(), InlaySettings(Path(), {})) for engine in ENGINES.values()]


def results(seconds: dict[str, float]) -> Results:
    runs = {("update-one", name): Run(each, process_seconds=99) for name, each in seconds.items()}
    return Results(table_rows=1, best=runs)


@pytest.mark.parametrize(
    ("inlay", "over_delta", "against_copy"),
    [
        (1.25, "40.00x | at least 25x | met", "1.25x | at most 1.25x | met"),
        (2.0, "25.00x | at least 25x | met", "2.00x | at most 1.25x | **missed**"),
        (5.0, "10.00x | at least 25x | **missed**", "5.00x | at most 1.25x | **missed**"),
    ],
)
def test_the_statement_is_judged(inlay: float, over_delta: str, against_copy: str) -> None:
    table = report.ratios(results({"inlay": inlay, "delta-rs": 50, "copy": 1}), UPDATE)
    assert table.splitlines()[2:] == [
        f"| UPDATE one row: speed-up over delta-rs | {over_delta} |",
        f"| UPDATE one row: time against the file copy | {against_copy} |",
    ]


@pytest.mark.parametrize(
    ("others", "last_line"),
    [
        ({"ducklake": 0.5}, "- UPDATE one row: DuckLake (merge-on-read), 4.00x as fast"),
        ({"delta-rs": 3, "copy": 1, "inlay-files": 1}, "No peer that ran wins a row."),
        ({"copy": 1}, ""),
    ],
)
def test_only_a_faster_peer_wins(others: dict[str, float], last_line: str) -> None:
    wins = report.peer_wins(results({"inlay": 2, **others}), UPDATE, ALL)
    assert wins.rpartition("\n")[2] == last_line


def test_the_best_statement_and_the_best_process_may_be_of_different_runs() -> None:
    assert best([Run(2, 3, "slow"), Run(1, 4, "quick")]) == Run(1, 3, "quick")


def test_bars_are_in_proportion() -> None:
    drawing = chart.draw("a < b", results({"inlay": 1, "delta-rs": 4}), UPDATE, ALL)
    _page, inlay, delta = ElementTree.fromstring(drawing).findall("{*}rect")
    assert float(delta.attrib["width"]) == 4 * float(inlay.attrib["width"]) > 0
