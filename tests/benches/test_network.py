"""The suite on MinIO runs at a tiny scale."""

import re


def test_bytes_are_counted_for_both_changes(installed, benchmark):
    report = benchmark("--suite s3 --scale 0.02")
    moved = [float(size) for size in re.findall(r"one row +\| +([\d.]+) MB", report)]
    assert len(moved) == 2
    assert min(moved) > 1
