"""The binary under test, and DuckDB."""

import os
from pathlib import Path

import duckdb
import duckdb_extensions
import pytest


@pytest.fixture(scope="session")
def inlay_binary() -> Path:
    default = Path(__file__).parents[1] / "target" / "debug" / "inlay"
    binary = Path(os.environ.get("INLAY_BIN", default)).resolve()
    if not binary.is_file():
        pytest.fail(f"{binary} does not exist: run scripts/test, or set INLAY_BIN", pytrace=False)
    return binary


@pytest.fixture(scope="session")
def duck():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        for extension in ("avro", "iceberg"):
            duckdb_extensions.import_extension(extension, con=connection)
            connection.load_extension(extension)
        yield connection
