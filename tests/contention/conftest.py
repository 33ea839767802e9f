"""Writers compete in each kind of catalog."""

import pytest


@pytest.fixture(params=["local", "shared", "rest"])
def warehouse(request):
    return request.getfixturevalue(request.param)
