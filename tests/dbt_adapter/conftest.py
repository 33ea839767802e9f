"""dbt's fixtures, for this folder alone, with a new warehouse for each class of tests."""

import os
from contextlib import chdir
from unittest import mock

import pytest

OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DBT_VERSION_CHECK": "false",
}

pytest.register_assert_rewrite("dbt.tests")

with mock.patch.dict(os.environ, OFFLINE):
    from dbt.tests.fixtures.project import *  # noqa: F403


def pytest_itemcollected(item):
    # dbt's classes define their fixtures in this way, and so must those that override them.
    item.add_marker(pytest.mark.filterwarnings("ignore:Class-scoped fixtures defined as instance"))


@pytest.fixture(scope="class", autouse=True)
def isolated():
    """Restores the variables and the working directory, which dbt and its fixtures change."""
    with mock.patch.dict(os.environ, OFFLINE), chdir("."):
        yield


@pytest.fixture(scope="class")
def dbt_profile_target(tmp_path_factory):
    return {"type": "inlay", "threads": 4, "warehouse": str(tmp_path_factory.mktemp("warehouse"))}


@pytest.fixture(scope="class")
def logs_dir(isolated, tmp_path_factory):
    """dbt's fixture would write them to the repository."""
    os.environ["DBT_LOG_PATH"] = str(tmp_path_factory.mktemp("logs"))
    return os.environ["DBT_LOG_PATH"]


@pytest.fixture(scope="class")
def profile_user():
    """Tables have no owner."""
