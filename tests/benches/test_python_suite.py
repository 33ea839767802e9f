"""The suite of the Python package runs at a tiny scale."""


def test_every_engine_upserts_and_every_ratio_is_reported(benchmark):
    report = benchmark("--suite python --scale 0.01")
    assert "Upsert 1,000 rows" in report
    for peer in ("delta-rs", "PyIceberg", "the shell", "DuckDB"):
        assert f"against {peer}" in report
