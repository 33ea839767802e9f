"""The suite in `sql-tests/`, with every statement that scans a table sent to two workers."""

from pathlib import Path

import pytest

FILES = sorted((Path(__file__).parents[2] / "sql-tests").glob("*.slt"))
assert FILES


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_the_file_passes(local, workers, file):
    local.on(*workers).slt(file)
