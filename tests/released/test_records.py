"""The first version of each record that guards a table still does. `records.sql` made them."""

import json
import shutil
from pathlib import Path

import pytest

from archives import unpacked
from processes import Warehouse

LOCATION = Path("/tmp/inlay-records")


@pytest.fixture
def stored(inlay_binary):
    with unpacked(Path(__file__).with_name("records.zip"), LOCATION):
        yield Warehouse(inlay_binary, LOCATION)


def add(folder):
    return f"CALL system.add_files('t', '{folder}/raw.parquet')"


def test_the_path_of_the_catalog(stored, tmp_path):
    assert stored.warnings("UPDATE t SET id = 0 WHERE id = 9") == ""
    # Without the tables beside it, only the record tells that this is a copy.
    shutil.copy(LOCATION / "catalog.db", tmp_path)
    assert f"copied from {LOCATION}" in Warehouse(stored.binary, tmp_path).refusal("DELETE FROM t")


def test_the_added_files_also_after_a_move(stored, tmp_path):
    assert "was added to default.t before" in stored.refusal(add(LOCATION))
    copy = Warehouse(stored.binary, shutil.copytree(LOCATION, tmp_path / "copy"))
    assert "was added to default.t before" in copy.refusal(
        "CALL system.relocate()", add(copy.folder)
    )
    assert copy.run("FROM t ORDER BY id") == [(1,), (2,), (3,), (9,)]


def test_the_cut_off_is_carried_on(stored):
    def cutoff():
        return json.loads(dict(stored.run("SHOW TBLPROPERTIES t"))["inlay.orphans-removed"])

    before = cutoff()
    (next(LOCATION.glob("*/*/data")) / "orphan.parquet").touch()
    stored.run("CALL system.remove_orphan_files('t', now(), allow_recent => true)")
    assert (before["removals"], cutoff()["removals"]) == (1, 2)
