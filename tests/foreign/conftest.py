"""A warehouse for each test, and the corpus of other engines' tables."""

import os
from pathlib import Path

import pytest

from shell import Shell


@pytest.fixture
def inlay(inlay_binary, tmp_path):
    return Shell(inlay_binary, tmp_path / "warehouse")


@pytest.fixture(scope="session")
def corpus():
    if "INLAY_CORPUS" not in os.environ:
        pytest.skip("INLAY_CORPUS is not set")
    return Path(os.environ["INLAY_CORPUS"])
