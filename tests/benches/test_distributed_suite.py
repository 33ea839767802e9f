"""The suite on workers runs at a tiny scale."""

import re


def test_each_worker_has_a_share(benchmark):
    report = benchmark("--suite distributed --scale 0.01")
    files = [int(count) for count in re.findall(r"^\| [12] \| [\d.]+ \| (\d+) \|$", report, re.M)]
    assert len(files) == 2
    assert min(files) > 1
    assert "Two workers, against one" in report
    assert "at least 85%" in report
