"""The benchmark runs, at a tiny scale, and notices a wrong result."""

from contextlib import contextmanager

import pytest

from inlay_bench.__main__ import run
from inlay_bench.engines import ENGINES
from inlay_bench.engines.delta_rs import DeltaRs
from inlay_bench.errors import BenchmarkError
from inlay_bench.options import Options
from inlay_bench.suites import SUITES
from inlay_bench.workload import Update


class UpdatesToAnotherValue(DeltaRs):
    @contextmanager
    def open(self):
        with super().open() as apply:
            yield lambda change: apply(Update(change.where, dict.fromkeys(change.values, -1)))


@pytest.fixture(scope="module")
def benchmark(inlay_binary, tmp_path_factory):
    work = tmp_path_factory.mktemp("bench")

    def benchmark(engines, names):
        options = Options(
            suite="store_sales",
            workloads=[each for each in SUITES["store_sales"].workloads if each.name in names],
            engines=engines,
            scale=0.01,
            runs=1,
            inlay=inlay_binary,
            table_properties={},
            work=work,
        )
        return run(options)

    return benchmark


def test_every_engine_gives_the_expected_rows(benchmark):
    report = benchmark(list(ENGINES.values()), ["update-one", "delete-one", "merge-5-scattered"])
    update = next(line for line in report.splitlines() if line.startswith("| UPDATE one row"))
    times = [int(cell.replace(",", "")) for cell in update.split("|")[2:-1]]
    assert len(times) == len(ENGINES)
    assert "UPDATE 1 · 1 file · 1 of " in report


def test_one_wrong_value_stops_the_benchmark(benchmark):
    with pytest.raises(BenchmarkError, match="wrong rows after UPDATE one row"):
        benchmark([UpdatesToAnotherValue], ["update-one"])
