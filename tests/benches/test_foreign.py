"""The suite on PyIceberg's file runs at a tiny scale."""

import re


def test_most_of_the_file_is_copied(benchmark):
    report = benchmark("--suite foreign --scale 0.02")
    assert "Speed, against PyIceberg" in report
    assert 90 < float(re.search(r"are copied +\| +([\d.]+)%", report)[1]) < 100
