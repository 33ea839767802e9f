"""PyIceberg shares Inlay's catalog, through renames and swaps and beside views."""

import pyarrow as pa
import pytest
from pyiceberg.exceptions import CommitFailedException, NoSuchTableError

from scenario import written_by_inlay


@pytest.fixture
def warehouse(inlay_binary, tmp_path):
    statements = [
        "CREATE TABLE t AS SELECT 1 AS id",
        "CREATE TABLE u AS SELECT 2 AS id",
        "CREATE VIEW v AS SELECT sum(id) AS total FROM t",
    ]
    with written_by_inlay(inlay_binary, tmp_path, statements) as warehouse:
        yield warehouse


def names(warehouse):
    return sorted(name for _, name in warehouse.catalog.list_tables("default"))


def test_a_view_is_not_taken_for_a_table(warehouse):
    assert names(warehouse) == ["t", "u"]
    with pytest.raises(NoSuchTableError):
        warehouse.catalog.load_table("default.v")


def test_a_view_sees_what_pyiceberg_appends(warehouse):
    warehouse.catalog.load_table("default.t").append(pa.table({"id": [10]}))
    assert warehouse.run(["SELECT * FROM v"]) == [{"total": 11}]


def test_a_renamed_table_has_only_its_new_name(warehouse):
    identity = warehouse.catalog.load_table("default.t").metadata.table_uuid
    warehouse.run(["ALTER TABLE t RENAME TO w"])
    assert names(warehouse) == ["u", "w"]
    renamed = warehouse.catalog.load_table("default.w")
    assert renamed.metadata.table_uuid == identity
    renamed.append(pa.table({"id": [10]}))
    assert warehouse.run(["SELECT id FROM w ORDER BY id"]) == [{"id": 1}, {"id": 10}]


def test_a_writer_from_before_a_swap_cannot_commit_to_the_other_table(warehouse):
    stale = warehouse.catalog.load_table("default.t")
    warehouse.run(["ALTER TABLE t SWAP WITH u"])
    with pytest.raises((CommitFailedException, ValueError), match=r"UUID|has changed"):
        stale.append(pa.table({"id": [10]}))
    warehouse.catalog.load_table("default.t").append(pa.table({"id": [20]}))
    assert warehouse.run(["SELECT * FROM v", "SELECT * FROM u"]) == [{"total": 22}, {"id": 1}]
