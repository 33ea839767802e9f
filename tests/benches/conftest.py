"""The benchmark, run from its command line."""

from collections.abc import Callable
from pathlib import Path

import pytest

from inlay_bench.__main__ import run
from inlay_bench.options import parse


@pytest.fixture(scope="session")
def work(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Shared, so that the data is generated once."""
    return tmp_path_factory.mktemp("bench")


@pytest.fixture(scope="session")
def benchmark(inlay_binary: Path, work: Path) -> Callable[..., str]:
    def benchmark(words: str, *paths: Path) -> str:
        fixed = ["--inlay", str(inlay_binary), "--work", str(work), "--runs", "1"]
        return run(parse([*fixed, *words.split(), *map(str, paths)]))

    return benchmark
