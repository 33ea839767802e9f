"""A fresh warehouse for each test."""

import pytest

pytest.register_assert_rewrite("processes")

from processes import Warehouse  # noqa: E402


@pytest.fixture
def warehouse(inlay_binary, tmp_path):
    return Warehouse(inlay_binary, tmp_path / "warehouse")
