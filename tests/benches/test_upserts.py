"""The upserts suite runs at a tiny scale, defers, and notices wrong rows."""

import os
from importlib.util import find_spec

import pytest

from inlay_bench import sql
from inlay_bench.engines.inlay import Inlay, InlayAuto3
from inlay_bench.errors import BenchmarkError
from inlay_bench.shell import InlaySettings
from inlay_bench.upserts import endurance, indexed, on_the_way, optimized
from inlay_bench.workload import Table

SUITE = "--suite upserts --table-property inlay.defer-from-bytes=0 --count scans=1"
AUTO = ["Inlay, auto, format 2", "Inlay, auto, format 3"]


def rows(report, title):
    """The other cells of each row with this first cell."""
    lines = (line for line in report.splitlines() if line.startswith(f"| {title} |"))
    return [[cell.strip() for cell in line.split("|")[2:-1]] for line in lines]


def test_the_stream_folds_and_is_scanned_on_both_sides_of_the_fold(benchmark):
    report = benchmark(
        f"{SUITE} --scale 0.01 --parts stream --engines inlay-v2 inlay-v3 inlay-pages ducklake "
        "--count merges=4 --count pages-merges=2 --table-property inlay.fold-at-share=0.001"
    )
    for title, row_ids in zip(AUTO, ["", "yes"], strict=True):
        merges, after_optimize = rows(report, title)
        assert (merges[0], merges[-1]) == ("4", "3")
        assert int(after_optimize[1]) > 1
        assert after_optimize[2:] == ["1", "yes", row_ids, "met"]
    assert rows(report, "Inlay, pages")[0][0] == "2"
    [before_fold], [after_fold] = rows(report, "2"), rows(report, "3")
    assert [" 0.07% hidden" in cell for cell in before_fold] == [True, True, False]
    assert [" 0.00% hidden" in cell for cell in after_fold] == [True, True, False]
    assert [report.count(f" {t}x |") for t in ("most 1", "least 20", "most 1.15")] == [2, 2, 2]


@pytest.mark.parametrize(
    ("merges", "between_folds", "points"),
    [(200, 57, [28, 57, 58, 173, 200]), (10, 57, [10]), (3, 0, [1, 3])],
)
def test_the_points_of_the_scans(merges, between_folds, points):
    assert on_the_way.points(merges, between_folds) == points


def test_a_lost_merge_stops_the_stream(benchmark, monkeypatch):
    apply_all = Inlay.apply_all
    monkeypatch.setattr(Inlay, "apply_all", lambda self, all: apply_all(self, all[:1] * len(all)))
    with pytest.raises(BenchmarkError, match="Inlay, pages has wrong rows"):
        benchmark(f"{SUITE} --scale 0.01 --parts stream --engines inlay-pages --count merges=2")


@pytest.mark.skipif(find_spec("lance") is None, reason="benches/requirements.txt is not installed")
def test_lance(benchmark):
    report = benchmark(f"{SUITE} --scale 0.01 --parts stream --engines lance --count merges=2")
    assert rows(report, "Lance")[0][0] == "2"


@pytest.mark.skipif("INLAY_JARS" not in os.environ, reason="INLAY_JARS is not set")
def test_spark_is_timed_after_a_warm_up(benchmark):
    report = benchmark(f"{SUITE} --scale 0.01 --parts stream --engines spark-mor --count merges=2")
    assert rows(report, "Spark, merge-on-read")[0][0] == "1, after a warm-up"


def test_rows_that_were_written_anew_have_lost_their_order_and_ids(inlay_binary, tmp_path):
    engine = InlayAuto3(tmp_path, InlaySettings(inlay_binary, {}))
    table = Table(tmp_path / "rows.parquet", ["n"])
    engine.shell.execute(f"COPY (FROM (VALUES (1), (2)) AS v(n)) TO {sql.literal(table.rows)}")
    engine.load(table)
    loaded, ids = engine.fingerprint(), optimized.row_ids(engine, table)
    assert optimized.measure(engine, table, loaded, ids).is_as_loaded
    engine.shell.execute("TRUNCATE bench", "INSERT INTO bench VALUES (2), (1)")
    result = optimized.measure(engine, table, loaded, ids)
    assert (result.files, result.has_old_order, result.has_old_row_ids) == (1, False, False)


def test_one_row_is_judged_against_ducklake(benchmark):
    report = benchmark(f"{SUITE} --scale 0.01 --parts rows --engines inlay-v3 ducklake lance")
    for verb in ("UPDATE", "DELETE"):
        [figure] = rows(report, f"{verb} one row, {AUTO[1]}: time against DuckLake's")
        assert figure[1] == "at most 1x"


def test_the_indexed_tables_serve_both_formats(benchmark, monkeypatch):
    monkeypatch.setattr(indexed, "TIMES_LARGER", 2)
    report = benchmark(
        f"{SUITE} --scale 0.002 --parts indexed --table-property inlay.fold-at-share=1"
    )
    for title in AUTO:
        assert "2 files deferred" in rows(report, f"{title}: 20,000 rows")[0][-1]
        assert "4 files deferred" in rows(report, f"{title}: 40,000 rows")[0][-1]
    assert report.count("at most 2x") == 2


def test_a_deferred_update_uploads_less_than_a_splice(installed, benchmark):
    report = benchmark(f"{SUITE} --scale 0.01 --parts s3 --engines inlay-v3 inlay-pages")
    deferred, spliced = (
        float(rows(report, f"{title}: uploaded")[0][0].removesuffix(" MB"))
        for title in (AUTO[1], "Inlay, pages")
    )
    assert 0 < deferred < spliced / 10


def test_tiny_merges_expire_their_snapshots(benchmark):
    counts = "--count tiny-merges=20 --count snapshots=4"
    report = benchmark(f"{SUITE} --scale 0.01 --parts endurance {counts}")
    assert [4 <= int(last[3]) <= 5 for last in rows(report, "20")] == [True, True]
    assert report.count("at most 1.25x") == 6


def test_steady_growth_is_not_level():
    periods = [endurance.Period(n, [0.01], files=3, disk_bytes=n) for n in range(1, 11)]
    assert [figure.value for figure in endurance.growth("", periods)] == [1, 1, 2]


def test_a_part_without_engines_is_left_out(benchmark):
    assert "`endurance` was left out" in benchmark(f"{SUITE} --parts endurance --engines ducklake")
