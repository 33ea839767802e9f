"""The suite of long statements and text files runs at a tiny scale."""


def test_both_lengths_and_both_formats_are_reported(benchmark):
    report = benchmark("--suite loading --scale 0.01")
    for row in ("Rows of VALUES, 1,000 against 250", "Items of IN, 100 against 25", "JSONL"):
        assert f"| {row}" in report
    assert "| 1,000 rows of VALUES |" in report
    assert report.count("| at most 1x |") == 3
