"""The package `inlaydb`, which `scripts/test` installs from a wheel of this checkout."""

import pytest

import inlaydb


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "warehouse"


@pytest.fixture
def db(folder):
    with inlaydb.connect(folder) as db:
        yield db
