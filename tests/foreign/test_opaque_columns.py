"""Tables with a variant or a geometry column, whose pages Inlay copies and never reads."""

import json
import re

import pyarrow.parquet as pq
import pytest

from handmade import DATA, Handmade, column

# The Iceberg type, and a value for DuckDB to write.
KINDS = {
    "variant": (
        "variant",
        "CASE id % 3 WHEN 0 THEN id::VARIANT ELSE {'k': 'v' || id}::VARIANT END",
    ),
    "geometry": ("geometry", "('POINT (' || id || ' 2)')::GEOMETRY"),
}
ROWS = "SELECT id, n, odd::VARCHAR FROM {} ORDER BY id"


@pytest.fixture(params=KINDS)
def table(request, inlay, duck, tmp_path):
    """Registered as `t`, with files in one partition."""
    of_type, value = KINDS[request.param]
    columns = [column(1, "id", "long"), column(2, "odd", of_type)]
    columns += [column(3, "n", "int"), column(4, "p", "int")]
    table = Handmade(tmp_path / "t", columns, version=3, partition="p")
    table.properties = {"write.parquet.page-row-limit": "10"}
    for first in range(0, 200, 40):
        file = table.new_path("parquet")
        duck.execute(
            f"""COPY (SELECT id, CASE WHEN id % 5 > 0 THEN {value} END AS odd, 0 AS n, 1 AS p
                      FROM range({first}, {first + 40}) r(id))
                TO '{file}' (FIELD_IDS {{id: 1, odd: 2, n: 3, p: 4}}, GEOPARQUET_VERSION 'V2')"""
        )
        table.commit(table.entry(file, 40, 1, DATA))
    inlay.register(table.save())
    return table


def newest_metadata(table):
    return max(table.folder.glob("metadata/0*.metadata.json"))


def type_of_odd(file):
    """As the file's schema prints it, with its annotation and its fields."""
    return re.search(r"field_id=2 odd.*field_id=3", str(pq.read_metadata(file).schema), re.DOTALL)[
        0
    ]


@pytest.mark.parametrize("rewrite", ["pages", "auto"])
def test_the_values_survive_an_update_and_a_delete(inlay, duck, table, rewrite):
    rows = duck.sql(ROWS.format(f"'{table.folder}/*.parquet'")).fetchall()
    inlay.run(
        f"""ALTER TABLE t SET TBLPROPERTIES ('inlay.rewrite' = '{rewrite}',
            'inlay.defer-from-bytes' = '0', 'inlay.fold-at-share' = '0.5')""",
        "UPDATE t SET n = 1 WHERE id IN (1, 50)",
        "DELETE FROM t WHERE id IN (0, 2, 99)",
    )
    rows = [(id, int(id in (1, 50)), odd) for id, _, odd in rows if id not in (0, 2, 99)]
    assert duck.sql(ROWS.format(f"iceberg_scan('{newest_metadata(table)}')")).fetchall() == rows

    [schema] = json.loads(newest_metadata(table).read_text())["schemas"]
    assert schema["fields"] == table.columns
    files = [file.removeprefix("file://") for file in inlay.column("SELECT file_path FROM t.files")]
    assert set(map(type_of_odd, files)) == set(map(type_of_odd, table.folder.glob("*.parquet")))
    assert inlay.run("CALL system.verify_table('t')")[0]["rows"] == len(rows)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE t SET p = 2 WHERE id = 1",
        "OPTIMIZE t",
    ],
)
def test_moving_rows_to_another_file_is_refused_by_name(inlay, table, statement):
    before = set(table.folder.rglob("*.*"))
    assert f"has the {table.columns[1]['type']} column odd" in inlay.refusal(statement)
    assert set(table.folder.rglob("*.*")) == before
