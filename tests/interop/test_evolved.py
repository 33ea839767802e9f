"""All three readers agree on evolved and republished tables, filtered or not."""

from contextlib import ExitStack
from dataclasses import replace

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog

from evolved import SCHEMAS, SOURCES, SPECS
from published import PUBLISHED
from scenario import written_by_inlay

EVERY = [*SCHEMAS, *SPECS, *SOURCES, *PUBLISHED]


def on(scenarios):
    return pytest.mark.parametrize("scenario", scenarios, ids=lambda s: s.name)


@pytest.fixture(scope="module")
def warehouses(inlay_binary, tmp_path_factory):
    """Writes each scenario once, for all the tests that only read it."""
    with ExitStack() as stack:
        written = {}

        def warehouse(scenario):
            if scenario.name not in written:
                folder = tmp_path_factory.mktemp(scenario.name)
                opened = written_by_inlay(inlay_binary, folder, scenario.statements)
                written[scenario.name] = stack.enter_context(opened)
            return written[scenario.name]

        yield warehouse


@pytest.fixture
def warehouse(scenario, warehouses):
    return warehouses(scenario)


@on(EVERY)
def test_inlay(scenario, warehouse):
    for expected in scenario.expected:
        assert warehouse.read_with_inlay(expected) == expected.answer()


@on(EVERY)
def test_pyiceberg(scenario, warehouse):
    for expected in scenario.expected:
        # The last test of this file shows why.
        able = replace(expected, filters=[]) if expected.has_old_schema else expected
        assert warehouse.read_with_pyiceberg(able) == able.answer()


@on(EVERY)
def test_duckdb(scenario, warehouse, duck):
    for expected in scenario.expected:
        assert warehouse.read_with_duckdb(expected, duck) == expected.answer()


@on(SCHEMAS)
def test_a_file_of_the_old_schema_was_spliced_and_another_remains(scenario, warehouse):
    table = warehouse.catalog.load_table("default.t")
    _, load, update, *_ = sorted(table.snapshots(), key=lambda snapshot: snapshot.sequence_number)
    assert update.schema_id != load.schema_id
    assert int(update.summary["inlay.pages-copied"]) > 0
    assert load.snapshot_id in {
        entry.snapshot_id
        for manifest in table.current_snapshot().manifests(table.io)
        for entry in manifest.fetch_manifest_entry(table.io)
    }


@on(SPECS)
def test_files_of_two_specs_are_live(scenario, warehouse):
    table = warehouse.catalog.load_table("default.t")
    assert {task.file.spec_id for task in table.scan().plan_files()} == {0, table.spec().spec_id}
    assert table.spec().spec_id != 0


def test_pyiceberg_filters_a_past_snapshot_of_its_own_table_by_the_current_names(tmp_path):
    rows = pa.table({"a": [1]})
    with SqlCatalog("own", uri="sqlite:///:memory:", warehouse=f"file://{tmp_path}") as catalog:
        catalog.create_namespace("default")
        table = catalog.create_table("default.t", rows.schema)
        table.append(rows)
        table.update_schema().rename_column("a", "b").commit()
    past = table.scan(snapshot_id=table.current_snapshot().snapshot_id)
    assert past.to_arrow().to_pylist() == [{"a": 1}]
    with pytest.raises(ValueError, match="Could not find field with name a"):
        past.filter("a = 1").to_arrow()
