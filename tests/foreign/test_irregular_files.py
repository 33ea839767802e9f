"""Files as Spark, pandas and Debezium leave them: several layouts in a folder, and odd footers."""

import json
from datetime import date, datetime, time, timedelta
from functools import partial
from math import nan

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def write_avro(path, of_type, values):
    schema = {"type": "record", "name": "event", "fields": [{"name": "v", "type": of_type}]}
    with path.open("wb") as file:
        fastavro.writer(file, schema, [{"v": value} for value in values])


def write(path, rows):
    """In the format of its ending."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        path.write_text(
            "\n".join(",".join(map(str, row)) for row in [rows[0], *(r.values() for r in rows)])
        )
    elif path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    else:
        with path.open("wb") as file:
            fastavro.writer(file, avro_type(rows[0], "event"), rows)


def avro_type(value, name):
    if not isinstance(value, dict):
        return {int: "long", str: "string"}[type(value)]
    fields = [{"name": key, "type": avro_type(inner, key)} for key, inner in value.items()]
    return {"type": "record", "name": name, "fields": fields}


@pytest.mark.parametrize("ending", ["avro", "parquet", "jsonl"])
def test_a_struct_that_gained_a_field(inlay, tmp_path, ending):
    write(tmp_path / f"e1.{ending}", [{"after": {"id": 1}}])
    write(tmp_path / f"e2.{ending}", [{"after": {"zip": "x", "id": 2}}])
    inlay.run(
        f"CREATE TABLE t AS FROM '{tmp_path}/e*.{ending}'", f"COPY t FROM '{tmp_path}/e1.{ending}'"
    )
    old = {"id": 1, "zip": None}
    assert inlay.column("FROM t ORDER BY after.id") == [old, old, {"id": 2, "zip": "x"}]


@pytest.mark.parametrize("ending", ["avro", "parquet", "jsonl", "csv"])
def test_one_name_in_two_letter_cases_is_one_column(inlay, tmp_path, ending):
    write(tmp_path / "raw" / f"1.{ending}", [{"id": 1}])
    write(tmp_path / "raw" / f"2.{ending}", [{"ID": 2}])
    rows = inlay.run(f"CREATE TABLE t AS FROM '{tmp_path}/raw'", "FROM t ORDER BY 1")
    assert rows == [{"id": 1}, {"id": 2}]


@pytest.mark.parametrize("ending", ["avro", "parquet", "jsonl", "csv"])
def test_the_folders_of_hive_fill_columns_in_a_copy(inlay, tmp_path, ending):
    root = tmp_path / "city=above"
    write(root / "day=2026-01-01" / "city=S%C3%A3o" / f"a.{ending}", [{"id": 1}])
    write(root / "day=__HIVE_DEFAULT_PARTITION__" / f"b.{ending}", [{"id": 2}])
    inlay.run("CREATE TABLE t (id BIGINT, day DATE, city STRING)", f"COPY t FROM '{root}'")
    assert inlay.column("FROM t ORDER BY id") == [1, "2026-01-01", "São", 2, None, None]
    write(root / "day=soon" / f"c.{ending}", [{"id": 3}])
    assert "soon" in inlay.refusal(f"COPY t FROM '{root}'")


@pytest.mark.parametrize(
    ("branches", "values", "loaded"),
    [
        (["null", "int", "long"], [1, 2**40, None], [1, 2**40, None]),
        (["int", "double"], [1, 2.5], [1.0, 2.5]),
        (["long", "string", "boolean"], [1, "a", True], ["1", "a", "true"]),
        (
            ["null", "long", {"type": "array", "items": "long"}],
            [1, [2], None],
            [{"member0": 1, "member1": None}, {"member0": None, "member1": [2]}, None],
        ),
    ],
)
def test_an_avro_union_keeps_every_branch(inlay, tmp_path, branches, values, loaded):
    write_avro(tmp_path / "u.avro", branches, values)
    assert inlay.column(f"CREATE TABLE t AS FROM '{tmp_path}/u.avro'", "FROM t") == loaded


def test_a_cast_of_an_avro_union_makes_no_null(inlay, tmp_path):
    write_avro(tmp_path / "u.avro", ["long", "string"], [1, "2"])
    assert inlay.column(f"SELECT v::BIGINT FROM '{tmp_path}/u.avro'") == [1, 2]
    write_avro(tmp_path / "u.avro", ["long", "string"], [1, "two"])
    assert "two" in inlay.refusal(f"SELECT v::BIGINT FROM '{tmp_path}/u.avro'")


def test_parts_of_text_that_may_lack_a_header(inlay, tmp_path):
    (tmp_path / "part-0.csv").write_text("ann,oslo\nbob,graz\n")
    (tmp_path / "part-1.csv").write_text("cy,lyon\ndi,bern\n")
    parts = f"'{tmp_path}/*.csv'"
    assert "add the option header false" in inlay.refusal(f"CREATE TABLE t AS FROM {parts}")
    assert inlay.column(f"SELECT count(*) FROM read_csv({parts}, header => false)") == [4]
    (tmp_path / "part-1.csv").write_text("cy,7\ndi,8\n")
    assert "add the option header false" in inlay.refusal(f"FROM {parts}")
    (tmp_path / "part-1.csv").write_text("cy,oslo\ndi,bern\n")
    assert "its first line differs" in inlay.attempt(f"FROM {parts}").stderr


@pytest.mark.parametrize(
    "text", ['{"id": 1}\nnull\n{"id": 2}\nnull', '[null, {"id": 1}, {"id": 2}]']
)
def test_a_row_that_is_only_null_is_left_out_with_a_warning(inlay, tmp_path, text):
    (tmp_path / "e.json").write_text(text)
    assert inlay.column(f"FROM '{tmp_path}/e.json'") == [1, 2]
    assert inlay.attempt(f"FROM '{tmp_path}/e.json'").stderr.count("only null") == 1


def test_a_bare_nan_is_null_unless_it_is_among_numbers(inlay, tmp_path):
    rows = [{"s": "Ann", "d": "2026-01-01", "b": True, "x": 1.5}, dict.fromkeys("sdbx", nan)]
    write(tmp_path / "n.jsonl", [*rows, {"s": "NaN"}])
    query = "SELECT count(s), count(d), count(b), count(x) FILTER (WHERE isnan(x)) FROM t"
    inlay.run(f"CREATE TABLE t AS FROM '{tmp_path}/n.jsonl'", f"COPY t FROM '{tmp_path}/n.jsonl'")
    assert inlay.column(query) == [4, 2, 2, 2]


def test_a_sample_does_not_settle_a_comma_that_it_never_saw(inlay, tmp_path):
    (tmp_path / "a.csv").write_text("id,n\n" + "1,5\n" * 50_000 + '2,"1,250"\n')
    query = f"SELECT max(n) FROM read_csv('{tmp_path}/a.csv', sample_rows => 10{{}})"
    assert "decimal" in inlay.refusal(query.format(""))
    assert inlay.column(query.format(", decimal => '.'")) == [1250]


def test_columns_that_pandas_never_filled(inlay, tmp_path):
    write(tmp_path / "a.parquet", [{"id": 1, "note": None, "tags": [], "s": {"x": None}}])
    file = f"'{tmp_path}/a.parquet'"
    inlay.run(f"CREATE TABLE t AS FROM {file}", f"COPY t FROM {file}")
    assert inlay.column("FROM t") == [1, None, [], {"x": None}] * 2
    assert inlay.column("DESCRIBE t")[4::3] == ["STRING", "ARRAY<STRING>", "STRUCT<x STRING>"]


@pytest.mark.parametrize("of_times", ["INT96", "TIMESTAMP_MICROS"])
def test_the_legacy_calendar_of_spark_is_rebased(inlay, java, tmp_path, of_times):
    java.spark(
        *(f"SET spark.sql.parquet.{of}RebaseModeInWrite=LEGACY" for of in ("datetime", "int96")),
        f"SET spark.sql.parquet.outputTimestampType={of_times}",
        f"""INSERT OVERWRITE DIRECTORY '{tmp_path}/raw' USING parquet
        SELECT d, CAST(d AS TIMESTAMP_NTZ) AS clock, array(timestamp(d)) AS times
        FROM VALUES (DATE '0001-01-01'), (DATE '1582-10-04'), (DATE '2026-01-01') v(d)""",
    )
    days = [date(1, 1, 1), date(1582, 10, 4), date(2026, 1, 1)]
    rows = inlay.arrow(
        f"SELECT d, clock, times[1]::TIMESTAMP AS t FROM '{tmp_path}/raw' ORDER BY d"
    )
    assert rows.to_pylist() == [
        {"d": d} | dict.fromkeys(["clock", "t"], datetime.combine(d, time())) for d in days
    ]
    assert inlay.column(f"SELECT count(*) FROM '{tmp_path}/raw' WHERE d = DATE '0001-01-01'") == [1]


def test_a_footer_that_counts_no_rows(inlay, tmp_path):
    file = tmp_path / "a.parquet"
    write(file, [{"id": id} for id in range(3)])
    # The count of rows is the field before the list of row groups.
    before, count, after = file.read_bytes().rpartition(b"\x16\x06\x19\x1c\x19\x1c")
    file.write_bytes(before + count.replace(b"\x06", b"\0") + after)
    assert pq.read_metadata(file).num_rows == 0
    assert inlay.column(f"SELECT count(*) FROM '{file}'", f"FROM '{file}'") == [3, 0, 1, 2]
    inlay.run("CREATE TABLE t (id BIGINT)", f"CALL system.add_files('t', '{file}')")
    assert inlay.column("DELETE FROM t WHERE id = 1", "FROM t") == [0, 2]


def test_a_dictionary_at_offset_zero(inlay, corpus):
    file = corpus / "parquet" / "dict-page-offset-zero.parquet"
    assert inlay.run(f"FROM '{file}'") == pq.read_table(file).to_pylist()


def test_a_partitioned_export_is_not_doubled_by_a_second_run(inlay, tmp_path):
    export = (
        f"COPY (SELECT 1 AS id, {{}} AS p) TO '{tmp_path}/out' STORED AS PARQUET PARTITIONED BY (p)"
    )
    inlay.run(export.format(1), export.format(2))
    before = set((tmp_path / "out").rglob("*"))
    assert "p=1 already holds files" in inlay.refusal(export.format(1))
    assert set((tmp_path / "out").rglob("*")) == before
    assert pq.read_table(tmp_path / "out").to_pydict() == {"id": [1, 1], "p": [1, 2]}


@pytest.mark.parametrize(
    "again",
    ["{} PARTITIONED BY (id)", "{}", "EXPLAIN ANALYZE {} PARTITIONED BY (p)"],
)
def test_no_other_form_of_the_export_doubles_it(inlay, tmp_path, again):
    export = f"COPY (SELECT 1 AS id, 2 AS p) TO '{tmp_path}/out/' STORED AS PARQUET"
    inlay.run(f"{export} PARTITIONED BY (p)")
    assert "already holds files" in inlay.refusal(again.format(export))
    assert len(pq.read_table(tmp_path / "out")) == 1


def test_an_export_does_not_turn_a_null_key_into_zero(inlay, tmp_path):
    export = f"COPY (SELECT 1 AS id, {{}}::INT AS p) TO '{tmp_path}/out.parquet' PARTITIONED BY (p)"
    inlay.run(export.format(1), export.format(2))
    assert "the partition key p has a NULL" in inlay.refusal(export.format("NULL"))
    assert pq.read_table(tmp_path / "out.parquet")["p"].to_pylist() == [1, 2]


def test_a_folder_has_no_decimal_comma(inlay, tmp_path):
    (tmp_path / "raw" / "price=1.234").mkdir(parents=True)
    (tmp_path / "raw" / "price=1.234" / "a.csv").write_text("id;x\n1;1,5\n")
    inlay.run("CREATE TABLE t (id INT, x DOUBLE, price DOUBLE)", f"COPY t FROM '{tmp_path}/raw'")
    assert inlay.column("FROM t") == [1, 1.5, 1.234]


def test_a_file_has_the_same_types_in_a_folder(inlay, tmp_path):
    write(tmp_path / "raw" / "k=1" / "a.parquet", [{"took": timedelta(seconds=5)}])
    inlay.run("CREATE TABLE t (took STRING, k INT)", f"COPY t FROM '{tmp_path}/raw'")
    assert inlay.column("SELECT took FROM t") == ["PT5S"]


@pytest.mark.parametrize(
    ("of_type", "wrap"),
    [(pa.large_list, lambda s: [s]), (partial(pa.map_, pa.string()), lambda s: [("k", s)])],
)
def test_a_struct_that_gained_a_field_within_a_list_or_a_map(inlay, tmp_path, of_type, wrap):
    for n, value in enumerate([{"a": 1}, {"a": 2, "b": 3}]):
        column = pa.array([wrap(value)], of_type(pa.scalar(value).type))
        pq.write_table(pa.table({"n": [n], "c": column}), tmp_path / f"e{n}.parquet")
    inlay.run(
        f"CREATE TABLE t AS FROM '{tmp_path}/e*.parquet'", f"COPY t FROM '{tmp_path}/e0.parquet'"
    )
    old, new = wrap({"a": 1, "b": None}), wrap({"a": 2, "b": 3})
    assert inlay.arrow("FROM t ORDER BY n")["c"].to_pylist() == [old, old, new]


def test_a_union_that_would_lose_a_value_is_refused(inlay, tmp_path):
    write_avro(tmp_path / "wide.avro", ["long", "double"], [2**53 + 1, 0.5])
    assert "more digits than a float keeps" in inlay.refusal(f"FROM '{tmp_path}/wide.avro'")
    a, b = avro_type({"x": 1}, "A"), avro_type({"y": 1}, "B")
    write_avro(tmp_path / "e1.avro", ["null", a], [{"x": 1}])
    write_avro(tmp_path / "e2.avro", ["null", a, b], [{"y": 2}])
    assert "e2.avro" in inlay.refusal(f"FROM '{tmp_path}/e*.avro'")


def test_a_bare_nan_within_json_that_is_kept_as_text(inlay, tmp_path):
    write(tmp_path / "n.jsonl", [{"a": {"k": nan}}])
    inlay.run("CREATE TABLE t (a STRING)", f"COPY t FROM '{tmp_path}/n.jsonl'")
    assert inlay.column("FROM t") == ['{"k": "NaN"}']
