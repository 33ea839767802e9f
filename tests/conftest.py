"""The binary under test."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def inlay_binary() -> Path:
    default = Path(__file__).parents[1] / "target" / "debug" / "inlay"
    binary = Path(os.environ.get("INLAY_BIN", default)).resolve()
    if not binary.is_file():
        pytest.fail(f"{binary} does not exist: run scripts/test, or set INLAY_BIN", pytrace=False)
    return binary
