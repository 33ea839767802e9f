"""The suite of long statements and text files runs at a tiny scale."""


def test_both_lengths_and_both_formats_are_reported(benchmark):
    report = benchmark("--suite loading --scale 0.02")
    for row in ("Rows of VALUES, 2,000 against 500", "Items of IN, 200 against 50", "JSONL"):
        assert f"| {row}" in report
