"""What the benchmark reads from a run of the binary."""

from pathlib import Path

import pytest

from inlay_bench.errors import BenchmarkError
from inlay_bench.shell import InlaySettings, Shell


@pytest.fixture
def shell(inlay_binary: Path, tmp_path: Path) -> Shell:
    return Shell(InlaySettings(inlay_binary, {}), tmp_path)


def test_the_peak_memory_leaves_out_the_benchmarks_own(shell: Shell) -> None:
    ballast = b"x" * 500_000_000
    outcome = shell.execute("SELECT 7 AS n")
    assert outcome.rows == [{"n": 7}]
    assert 10_000_000 < outcome.peak_bytes < len(ballast)


def test_a_failed_statement_gives_its_error(shell: Shell) -> None:
    with pytest.raises(BenchmarkError, match=r"(?s)after 1 of 2 statements.*absent"):
        shell.execute("SELECT 1", "SELECT * FROM absent")
