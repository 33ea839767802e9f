"""Inlay agrees with DuckDB on a few seeds, and the tester would notice if it did not."""

import subprocess

import pytest

from inlay_diff.campaign import Campaign, run
from inlay_diff.judge import WRONG_ROWS, Agreement

NULLS_FIRST = "SET datafusion.sql_parser.default_null_ordering = 'nulls_min'"


# These four have each variant, format and mode, and a time zone.
@pytest.mark.parametrize("seed", [1, 2, 3, 4])
def test_no_difference_is_unexplained(inlay_binary, seed):
    (report,) = run(Campaign(inlay_binary, range(50), shrinks=2), [seed])

    assert not report.findings, report.text()
    assert report.verdicts[Agreement.AGREED] >= 0.9 * report.statements


def test_a_planted_fault_is_found_and_shrunk_to_a_script(inlay_binary):
    campaign = Campaign(
        inlay_binary,
        range(60),
        shrinks=1,
        shrink_seconds=120,
        shrink_only=WRONG_ROWS,
        one_variant=True,
        settings=(NULLS_FIRST,),
    )
    (report,) = run(campaign, [0])

    (found,) = (found for found in report.findings if found.is_shrunk)
    assert "ORDER" in found.signature
    assert len(found.script) < 1000
    command = [inlay_binary, "--format", "jsonl", "--threads", "1"]
    replay = subprocess.run(command, input=found.script, capture_output=True, text=True, check=True)
    shown = found.script.partition("-- Inlay:")[2].splitlines()[1:]
    assert sorted(replay.stdout.splitlines()) == sorted(line.lstrip("- ") for line in shown)
