"""Events are applied in a SQL catalog, with one commit, and in a REST catalog, with two."""

import pytest


@pytest.fixture(params=["local", "rest"])
def warehouse(request):
    return request.getfixturevalue(request.param)
