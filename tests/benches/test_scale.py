"""The scale suite runs at a tiny scale, notices wrong rows, and leaves nothing behind."""

from collections.abc import Callable
from pathlib import Path

import pytest

from inlay_bench import scale
from inlay_bench.errors import BenchmarkError
from inlay_bench.scale import billion, many_files, orders
from inlay_bench.scale.generated import Generated
from inlay_bench.shell import InlaySettings, Shell

Benchmark = Callable[..., str]


@pytest.mark.parametrize(
    ("words", "sizes", "targets"),
    [
        ("billion --billion --scale 0.00001", "300 orders take", ["at most 1.5x"]),
        ("uuid-key --scale 0.001", "One row of 100,000", ["at least 10x", "at most 2x"]),
        ("many-files --scale 0.01", "50 files and 10 snapshots", ["at most 3x"] * 2),
        ("bounded-merge --scale 0.0001", "2,000 shuffled rows into 20,000", ["at most 1.5 GB"]),
    ],
    ids=["billion", "uuid-key", "many-files", "bounded-merge"],
)
def test_workload(
    benchmark: Benchmark,
    monkeypatch: pytest.MonkeyPatch,
    words: str,
    sizes: str,
    targets: list[str],
) -> None:
    # These two counts do not shrink with the scale.
    monkeypatch.setattr(billion, "TIMES_LARGER", 3)
    monkeypatch.setattr(many_files, "FILES_PER_SNAPSHOT", 5)
    report = benchmark(f"--suite scale --workloads {words}")
    assert sizes in report
    judged = [line for line in report.splitlines() if line.endswith((" met |", " **missed** |"))]
    assert [line.split(" | ")[-2] for line in judged] == targets


@pytest.fixture
def table(inlay_binary: Path, tmp_path: Path) -> Generated:
    table = Generated(Shell(InlaySettings(inlay_binary, {}), tmp_path), "t", orders.COLUMNS)
    table.create(commits=2, rows_each=50)
    return table


@pytest.mark.parametrize("ids", [None, range(50, 100)])
def test_an_update_of_another_row_is_noticed(table: Generated, ids: range | None) -> None:
    table.update_one(60, "address", "'here'")
    table.check(ids)
    table.update_one(70, "address", "'there'", where="id = 71")
    with pytest.raises(BenchmarkError, match="t has wrong rows"):
        table.check(ids)


def test_an_update_of_no_row_is_not_timed(table: Generated) -> None:
    with pytest.raises(BenchmarkError, match="did not change one row"):
        table.update_one(100, "address", "'nowhere'")


def test_a_workload_that_fails_removes_its_tables(inlay_binary: Path, tmp_path: Path) -> None:
    inlay = InlaySettings(inlay_binary, {"write.parquet.compression-codec": "unheard-of"})
    with pytest.raises(BenchmarkError, match="unheard-of"):
        scale.run(scale.Setup(inlay, tmp_path, scale=0.01, runs=1), ["many-files"])
    assert list(tmp_path.iterdir()) == []
