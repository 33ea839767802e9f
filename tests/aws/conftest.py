"""moto, which imitates Glue, STS and S3, behind a proxy."""

import uuid

import boto3
import pytest

from inlay_bench import servers
from processes import Warehouse


@pytest.fixture(scope="session")
def moto():
    with servers.moto() as store:
        yield store


@pytest.fixture
def front(moto):
    with servers.proxy(moto.endpoint) as front:
        yield front


@pytest.fixture
def client(moto):
    keys = {"aws_access_key_id": moto.key, "aws_secret_access_key": moto.secret}
    return boto3.client("glue", "us-east-1", endpoint_url=moto.endpoint, **keys)


@pytest.fixture
def database(client):
    name = f"d{uuid.uuid4().hex}"
    client.create_database(DatabaseInput={"Name": name})
    return name


@pytest.fixture
def glue(inlay_binary, moto, front, database):
    """A warehouse whose statements use `database`. Only Glue is reached through `front`."""
    options = ("--property", f"glue.endpoint={front.url}", "-c", f"USE {database}")
    return Warehouse(inlay_binary, moto.new_folder(), "glue:", moto, options)
