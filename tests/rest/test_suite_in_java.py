"""The suite in `sql-tests/` passes on Java's REST catalog, and Java reads its tables."""

from pathlib import Path

import pyarrow as pa
import pytest

from java_peer import plain
from shell import bag

FILES = sorted((Path(__file__).parents[2] / "sql-tests").glob("*.slt"))
assert FILES


def quoted(*parts):
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def in_microseconds(table):
    """Java's side gives no finer times. `interop/test_defaults.py` checks the nanoseconds."""
    fields = [
        field.with_type(pa.timestamp("us", field.type.tz))
        if pa.types.is_timestamp(field.type)
        else field
        for field in table.schema
    ]
    return table.cast(pa.schema(fields), safe=False)


def check_tables(warehouse, java):
    with warehouse.pyiceberg() as catalog:
        names = [
            name for (home,) in warehouse.run("SHOW SCHEMAS") for name in catalog.list_tables(home)
        ]
        files = {name: catalog.load_table(name).metadata_location for name in names}
    for (*home, name), file in files.items():
        rows, faults = java.read(file)
        assert not any(faults.values()), name
        own = warehouse.arrow(f"FROM {quoted('.'.join(home), name)}")
        assert bag(rows) == bag(plain(in_microseconds(own).to_pylist())), name


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_with_the_metadata_of_java(rest, java, file):
    rest.slt(file)
    check_tables(rest, java)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_with_the_metadata_of_inlay(local, java, file):
    local.slt(file)
    check_tables(local, java)
