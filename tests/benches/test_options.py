"""What the command line chooses, and what it refuses."""

import pytest

from inlay_bench.options import parse


@pytest.mark.parametrize(
    ("words", "workloads"),
    [
        ("", ["uuid-key", "many-files", "bounded-merge"]),
        ("--billion", ["uuid-key", "many-files", "bounded-merge", "billion"]),
        ("--billion --workloads billion", ["billion"]),
    ],
)
def test_the_billion_rows_are_behind_their_flag(words: str, workloads: list[str]) -> None:
    assert parse(["--suite", "scale", *words.split()]).workloads == workloads


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--suite scale --workloads billion", "needs --billion"),
        ("--billion", "needs --suite scale"),
        ("--workloads merges", "store_sales has no workload merges"),
        ("--suite ageing --engines delta-rs", "it has inlay, ducklake"),
        ("--suite tpch --engines inlay", "it has no choice of them"),
        ("--suite scale --chart chart.svg", "scale has no chart"),
        ("--chart absent/chart.svg", "not a folder"),
        ("--xfs .", "needs --suite sharing"),
        ("--suite sharing --xfs absent", "not a folder"),
        ("--count merges=2", "needs --suite upserts"),
        ("--suite upserts --count merges=0", "expected a positive count of merges, pages-merges"),
    ],
)
def test_wrong_usage(words: str, message: str, capsys: pytest.CaptureFixture[str]) -> None:
    with pytest.raises(SystemExit, match="2"):
        parse(words.split())
    assert message in capsys.readouterr().err
