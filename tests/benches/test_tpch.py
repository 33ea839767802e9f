"""The TPC-H suite runs at a tiny scale, and Inlay's answers are DuckDB's."""

import json
import shutil
import subprocess
from datetime import date
from decimal import Decimal

import pytest

from inlay_bench import duck, report, tpch
from inlay_bench.errors import BenchmarkError
from inlay_bench.shell import InlaySettings, Shell

SCALE = 0.02
QUERIES = [f"q{number:02}" for number in range(1, 23)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tpch")
    tpch.generate(folder, SCALE)
    return folder


@pytest.fixture(scope="module")
def warehouse(inlay_binary, data):
    tpch.load(InlaySettings(inlay_binary, {}), data, data / "warehouse")
    return data / "warehouse"


@pytest.fixture(scope="module")
def oracle(data):
    with duck.connect() as connection:
        for table in tpch.TABLES:
            connection.execute(f"CREATE VIEW {table} AS FROM '{data / table}.parquet'")
        yield connection


def as_expected(value):
    if isinstance(value, float):
        # DuckDB divides in floating point, and DataFusion in decimals of six places or more.
        return pytest.approx(Decimal(value), abs=Decimal("1e-6"))
    return value.isoformat() if isinstance(value, date) else value


@pytest.mark.parametrize("query", QUERIES)
def test_inlay_agrees_with_duckdb(query, inlay_binary, data, warehouse, oracle):
    file = data / f"{query}.sql"
    command = [inlay_binary, warehouse, "--format", "json", "-f", file]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
    assert process.returncode == 0, process.stderr
    found = [list(row.values()) for row in json.loads(process.stdout, parse_float=Decimal)]
    expected = oracle.execute(file.read_text()).fetchall()
    assert expected not in ([], [(None,)]), "the scale is too small to test this query"
    assert found == [[as_expected(value) for value in row] for row in expected]


@pytest.mark.parametrize("peer", tpch.TARGETS)
def test_the_suite_reports_every_query_and_the_total(benchmark, peer):
    lines = benchmark(f"--suite tpch --scale 0.001 --workloads {peer}").splitlines()
    names = [line.split()[1] for line in lines if line.startswith("|")]
    assert names[2:] == [*map(str.upper, QUERIES), "Total"]


def test_rows_that_are_not_duckdbs_stop_the_suite(inlay_binary, warehouse, tmp_path):
    (tmp_path / "q.sql").write_text("SELECT version()")
    with pytest.raises(BenchmarkError, match="q: Inlay's rows are not DuckDB's"):
        tpch.beside_duckdb(Shell(InlaySettings(inlay_binary, {}), warehouse), tmp_path, runs=1)


def test_different_rows_stop_the_suite(inlay_binary, warehouse, tmp_path, capfd):
    (tmp_path / "q.sql").write_text("SELECT count(*) FROM region")
    # Only an engine that lists the folder sees a file that no manifest names.
    (file,) = warehouse.glob("**/region*/data/*.parquet")
    stray = shutil.copy(file, file.with_name("stray.parquet"))
    try:
        with pytest.raises(BenchmarkError, match="exited with 1"):
            tpch.measure(tpch.find_runner(inlay_binary), warehouse, tmp_path, runs=1)
    finally:
        stray.unlink()
    assert 'q: DataFusion differs from the first run: ["10"] for ["5"]' in capfd.readouterr().err


@pytest.mark.parametrize(
    ("seconds", "total"),
    [
        (0.3, "| Total |  | 1,300 | 1,200 | 1.08x | at most 1.1x | met |"),
        (0.4, "| Total |  | 1,400 | 1,200 | 1.17x | at most 1.1x | **missed** |"),
    ],
)
def test_the_target_is_for_the_total(seconds, total):
    timings = [tpch.Timing("q01", 4, 1.0, 1.0), tpch.Timing("q02", 100, seconds, 0.2)]
    assert report.queries(timings, "DataFusion", 1.1).splitlines()[-1] == total
