"""All three readers agree on partitioned tables, as far as each can read such a table at all."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.partitioning import partition_record_value

from partitioned import PARTITIONED
from scenario import written_by_inlay

# Where a peer answers some filters wrongly, whoever wrote the table. `check` proves each entry.
PYICEBERG_LIMITS = {
    "identity-FLOAT": "IN misses the rows that hold 0.0",
    "identity-DOUBLE": "reads the doubles of a manifest with the precision of a float",
}
DUCKDB_LIMITS = {
    **{
        f"{transform}-{sql_type}": "misses rows when a filter's time is before 1970"
        for transform in ("month", "day")
        for sql_type in ("TIMESTAMP", "TIMESTAMPTZ")
    },
    "bucket-UUID": "finds no row by its UUID",
    "truncate-DECIMAL(9, 2)": "fails on a filter's negative decimal",
    "truncate-DECIMAL(38, 2)": "finds no row by a decimal beyond 64 bits",
}


@pytest.fixture(scope="module", params=PARTITIONED, ids=lambda scenario: scenario.name)
def scenario(request):
    return request.param


@pytest.fixture(scope="module")
def warehouse(scenario, inlay_binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("partitioned")
    with written_by_inlay(inlay_binary, folder, scenario.statements) as warehouse:
        yield warehouse


def test_inlay(scenario, warehouse):
    (expected,) = scenario.expected
    assert warehouse.read_with_inlay(expected) == expected.answer()


def test_pyiceberg(scenario, warehouse):
    check(scenario, warehouse, warehouse.read_with_pyiceberg, PYICEBERG_LIMITS)


def test_duckdb(scenario, warehouse, duck):
    check(scenario, warehouse, lambda table: warehouse.read_with_duckdb(table, duck), DUCKDB_LIMITS)


def test_every_row_is_in_the_partition_that_pyiceberg_works_out(scenario, warehouse):
    table = warehouse.catalog.load_table("default.t")
    (field,) = table.spec().fields
    transform = field.transform.transform(table.schema().find_type("v"))
    rows = 0
    for task in table.scan().plan_files():
        with table.io.new_input(task.file.file_path).open() as stream:
            values = pq.read_table(stream)["v"].to_pylist()
        rows += len(values)
        stored = {transform(partition_record_value(field, v, table.schema())) for v in values}
        if scenario.name == "identity-DOUBLE":
            # See `PYICEBERG_LIMITS`. DuckDB's filters on this table check the exact values.
            stored = set(pa.array(stored, pa.float32()).to_pylist())
        assert stored == {task.file.partition[0]}, values
    assert rows == len(scenario.expected[0].rows)


def check(scenario, warehouse, read, limits):
    """A peer is excused only the wrong answers that it also gives on a table from PyIceberg."""
    (expected,) = scenario.expected
    answer = expected.answer()
    if scenario.name in limits:
        on_twin = read(replace(expected, table=write_twin(warehouse, expected.rows)))
        assert on_twin != answer, f"no longer true of the peer: {limits[scenario.name]}"
        answer |= {each.sql: on_twin[each.sql] for each in expected.filters}
    assert read(expected) == answer


def write_twin(warehouse, rows):
    """The same rows with the same partitioning, in files and manifests that Inlay never touched."""
    table, name = warehouse.catalog.load_table("default.t"), "default.twin"
    twin = warehouse.catalog.create_table(
        name, table.schema(), f"file://{warehouse.folder}/twin", table.spec()
    )
    twin.append(pa.Table.from_pylist(rows, twin.schema().as_arrow()))
    return name
