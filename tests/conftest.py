"""The binary under test, DuckDB, and the servers, which start when a test first needs them."""

import os
import tempfile
from pathlib import Path

import duckdb
import duckdb_extensions
import pytest

pytest.register_assert_rewrite("processes")

from inlay_bench import servers  # noqa: E402
from java_peer import java_peer  # noqa: E402
from processes import Warehouse  # noqa: E402

# No client may find the credentials of whoever runs the tests, or go looking for others.
for variable in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
    del os.environ[variable]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["AWS_CONFIG_FILE"] = os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull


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


@pytest.fixture(scope="session")
def installed() -> Path:
    if "INLAY_SERVERS" not in os.environ:
        pytest.skip("INLAY_SERVERS is not set")
    return Path(os.environ["INLAY_SERVERS"])


@pytest.fixture(scope="session")
def minio(installed):
    with (
        tempfile.TemporaryDirectory(prefix="inlay-minio-") as folder,
        servers.minio(installed, Path(folder)) as store,
    ):
        yield store


@pytest.fixture(scope="session")
def postgres(installed):
    with servers.postgres(installed) as server:
        yield server


@pytest.fixture(scope="session")
def java(postgres):
    if "INLAY_JARS" not in os.environ:
        pytest.skip("INLAY_JARS is not set")
    with java_peer(os.environ["INLAY_JARS"], postgres) as peer:
        yield peer


@pytest.fixture
def rest(inlay_binary, java, tmp_path):
    """A fresh warehouse in a folder, with its catalog behind Java's REST handlers."""
    return Warehouse(inlay_binary, tmp_path / "warehouse", java.new_catalog())


@pytest.fixture
def local(inlay_binary, tmp_path):
    """A fresh warehouse in a folder."""
    return Warehouse(inlay_binary, tmp_path / "warehouse")


@pytest.fixture
def shared(inlay_binary, minio, postgres):
    """A fresh warehouse in MinIO, with its catalog in PostgreSQL."""
    return Warehouse(inlay_binary, minio.new_folder(), postgres.new_database(), minio)


@pytest.fixture(scope="session")
def workers(inlay_binary):
    """The addresses of two workers for the local disk."""
    with Warehouse(inlay_binary, "").workers() as workers:
        yield [worker.address for worker in workers]


@pytest.fixture(params=["local", "shared"])
def warehouse(request):
    return request.getfixturevalue(request.param)
