"""Tables of other engines read right, and stay right for them after our changes."""

import re

import pyarrow as pa
import pytest

from changes import changes
from corpus import REFUSED, WRITABLE, expected, working_copy
from shell import bag

# No column of these tables is encoded whole for the way that its pages were written.
EVOLVED = {"the old file lacks it or a field of it", "the old file stores it in another type"}


def rows_like(model, found):
    """Engines differ in the Arrow types that they pick for strings and for UTC."""
    columns = [found[each.name].cast(each.type) for each in model.schema]
    return bag(pa.table(columns, model.schema).to_pylist())


def test_no_table_of_the_corpus_is_left_out(corpus):
    names = [folder.name for folder in (corpus / "iceberg").iterdir()]
    assert sorted(names) == sorted(WRITABLE + REFUSED)


@pytest.mark.parametrize("name", WRITABLE)
def test_reads_as_expected(corpus, inlay, tmp_path, name):
    metadata, model = working_copy(corpus, name, tmp_path), expected(corpus, name)
    inlay.register(metadata)
    for source in ("t", f"iceberg_scan('{tmp_path}/table')"):
        assert rows_like(model, inlay.arrow(f"SELECT * FROM {source}")) == bag(model.to_pylist())
    counts = ", ".join(f'count("{each}") AS "{each}"' for each in model.column_names)
    assert inlay.column("SELECT count(*) FROM t", f"SELECT {counts} FROM t") == [
        len(model),
        *(len(each) - each.null_count for each in model.columns),
    ]
    assert inlay.run("CALL system.verify_table('t')")[0]["rows"] == len(model)


@pytest.mark.parametrize("name", WRITABLE)
def test_is_right_after_each_change(corpus, inlay, duck, tmp_path, name):
    inlay.register(working_copy(corpus, name, tmp_path))
    model, version = expected(corpus, name), inlay.table().format_version
    for statement, rows in changes(model.to_pylist()):
        plan = str(inlay.run(f"EXPLAIN ANALYZE {statement}"))
        assert rows_like(model, inlay.arrow("SELECT * FROM t")) == bag(rows), statement
        assert set(re.findall(r"encoded_whole=\[.*?: (.*?)\]", plan)) <= EVOLVED
    assert inlay.run("CALL system.verify_table('t')")[0]["rows"] == len(rows)

    table = inlay.table()
    assert table.format_version == version
    # PyIceberg reads no equality deletes, and DuckDB refuses the old manifests of format 1.
    # PyIceberg also misses a deletion vector whose footer names the file as it was before the copy.
    if "equality" in name or name == "v3_deletion_vectors":
        found = duck.execute(f"FROM iceberg_scan('{table.metadata_location}')").to_arrow_table()
    else:
        found = table.scan().to_arrow()
    assert rows_like(model, found) == bag(rows)


def test_orc_is_refused_by_name(corpus, inlay, tmp_path):
    inlay.register(working_copy(corpus, "orc_data_files", tmp_path))
    for statement in ("SELECT * FROM t", "UPDATE t SET i = 1", "INSERT INTO t VALUES (1, 'a')"):
        assert "ORC" in inlay.refusal(statement)
    assert inlay.column("SELECT file_format FROM t.files") == ["ORC"]
