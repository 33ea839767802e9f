"""Every Iceberg type, through each library of frames and through Python's own values."""

import datetime as dt
from decimal import Decimal
from uuid import UUID

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import inlaydb

ID = UUID("12345678-9abc-4def-8123-456789abcdef")
EARLY, LATE = dt.datetime(1, 1, 2, 0, 0, 0, 1), dt.datetime(9999, 12, 30, 23, 59, 59, 999999)
IN_UTC = [time.replace(tzinfo=dt.UTC) for time in (EARLY, LATE)]
PLACE = pa.struct([("city", pa.string()), ("zips", pa.list_(pa.int64()))])

# The type in SQL and in Arrow, and two values.
TYPES = {
    "boolean": ("BOOLEAN", pa.bool_(), [True, False]),
    "int": ("INT", pa.int32(), [-(2**31), 2**31 - 1]),
    "long": ("BIGINT", pa.int64(), [-(2**63), 2**63 - 1]),
    "float": ("FLOAT", pa.float32(), [1.5, float("inf")]),
    "double": ("DOUBLE", pa.float64(), [0.1, -1e308]),
    "decimal": ("DECIMAL(38, 2)", pa.decimal128(38, 2), [Decimal("-0.01"), Decimal("9" * 36)]),
    "date": ("DATE", pa.date32(), [dt.date(1, 1, 1), dt.date(9999, 12, 31)]),
    "time": ("TIME", pa.time64("us"), [dt.time(0), dt.time(23, 59, 59, 999999)]),
    "timestamp": ("TIMESTAMP", pa.timestamp("us"), [EARLY, LATE]),
    "timestamptz": ("TIMESTAMPTZ", pa.timestamp("us", "UTC"), IN_UTC),
    "timestamp_ns": ("TIMESTAMP_NS", pa.timestamp("ns"), [-1, 2**62 + 1]),
    "timestamptz_ns": ("TIMESTAMPTZ_NS", pa.timestamp("ns", "UTC"), [-1, 2**62 + 1]),
    "string": ("STRING", pa.string(), ["", "naïve ☃ text that is too long to be inlined"]),
    "uuid": ("UUID", pa.uuid(), [ID, UUID(int=0)]),
    "fixed": ("BINARY(3)", pa.binary(3), [b"\0\0\0", b"\xff\xfe\xfd"]),
    "binary": ("BINARY", pa.binary(), [b"", b"\xff" * 40]),
    "struct": (
        "STRUCT<city STRING, zips ARRAY<BIGINT>>",
        PLACE,
        [{"city": "Oslo", "zips": [2**60 + 1, None]}, {"city": None, "zips": None}],
    ),
    "list": ("ARRAY<STRING>", pa.list_(pa.string()), [[], ["a", None]]),
    "map": ("MAP<STRING, INT>", pa.map_(pa.string(), pa.int32()), [{}, {"a": 1, "b": None}]),
}
ORIGINAL = pa.table(
    {"n": [0, 1, 2]} | {name: pa.array([*own, None], of) for name, (_, of, own) in TYPES.items()}
)
FORMAT_3 = {"format-version": 3}


def through_duckdb(rows):
    duck = duckdb.connect()
    duck.execute("SET arrow_lossless_conversion = true; SET TimeZone = 'UTC'")
    return duck.sql("FROM rows")


LIBRARIES = {
    "pyarrow": inlaydb.Result.to_arrow,
    "pyarrow without a copy": pa.table,
    "pyarrow's stream": inlaydb.Result.to_reader,
    "pandas": inlaydb.Result.to_pandas,
    "pandas with Arrow's types": lambda rows: rows.to_pandas(arrow_types=True),
    "polars": inlaydb.Result.to_polars,
    "duckdb": through_duckdb,
    "inlay": lambda rows: rows,
}


@pytest.fixture(scope="module")
def typed():
    with inlaydb.connect() as db:
        columns = ", ".join(f'"{name}" {sql}' for name, (sql, *_) in TYPES.items())
        for table in ("original", "copy"):
            db.sql(
                f"CREATE TABLE {table} (n BIGINT, {columns}) TBLPROPERTIES ('format-version' = '3')"
            )
        db.write("original", ORIGINAL)
        yield db


def unequal(found, expected):
    return [name for name in expected.column_names if not found[name].equals(expected[name])]


def test_a_table_of_pyarrow_comes_back_equal(db):
    db.write("t", ORIGINAL, properties=FORMAT_3)
    assert unequal(db.sql("FROM t ORDER BY n").to_arrow(), ORIGINAL) == []


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_type_comes_back_equal_through(typed, library):
    typed.write("copy", LIBRARIES[library](typed.sql("FROM original")), "overwrite")
    # DuckDB has no instant with nanoseconds, and cuts those off.
    lost = ["timestamptz_ns"] if library == "duckdb" else []
    assert unequal(typed.sql("FROM copy ORDER BY n").to_arrow(), ORIGINAL) == lost


@pytest.mark.parametrize("name", [name for name in TYPES if not name.endswith("_ns")])
def test_values_of_python(typed, name):
    values = TYPES[name][2]
    found = typed.sql(f'SELECT "{name}" FROM original ORDER BY n').fetchall()
    assert found == [(value,) for value in [*values, None]]
    assert type(found[0][0]) is type(values[0])
    if name not in ("map", "struct", "list"):
        query = f'SELECT n FROM original WHERE "{name}" = ?'
        assert [typed.sql(query, [value]).fetchall() for value in values] == [[(0,)], [(1,)]]


def test_a_datetime_has_no_nanoseconds_and_follows_the_zone(typed):
    query = "SELECT timestamp_ns FROM original WHERE n = 0"
    assert typed.sql(query).fetchone() == (dt.datetime(1969, 12, 31, 23, 59, 59, 999999),)
    with inlaydb.connect() as db:
        db.sql("SET TIME ZONE 'Asia/Kolkata'")
        [(noon,)] = db.sql("SELECT TIMESTAMPTZ '2026-01-01 12:00:00Z'")
        assert noon.isoformat() == "2026-01-01T17:30:00+05:30"
        assert db.sql("SELECT $1 = TIMESTAMPTZ '2026-01-01 12:00:00Z'", [noon]).fetchone() == (
            True,
        )


@pytest.mark.parametrize("value", ["DATE '9999-12-31' + 1", "INTERVAL '1 month'"])
def test_a_value_that_python_cannot_hold_is_named(db, value):
    with pytest.raises(inlaydb.DataError, match=r"column v: .* cast it to STRING"):
        db.sql(f"SELECT {value} AS v").fetchall()


def test_frames_as_their_libraries_make_them(db):
    days = [dt.datetime(2026, 1, day) for day in (1, 2, 3)]
    plain = {"n": [1, 2, 3], "kind": ["a", "b", "a"], "at": days}
    pandas = pd.DataFrame(plain).astype({"n": "uint8", "kind": "category", "at": "datetime64[ns]"})
    polars = pl.DataFrame(plain).cast(
        {"n": pl.Int8, "kind": pl.Categorical, "at": pl.Datetime("ms")}
    )
    for name, frame in {"pandas": pandas.iloc[[2, 0, 1]], "polars": polars}.items():
        db.write(name, frame)
        db.upsert(name, frame, on=["n", "kind"])
        assert db.sql(f"FROM {name} ORDER BY n").to_arrow().to_pydict() == plain


def test_pandas_keeps_large_integers_beside_a_null(db):
    frame = db.sql("SELECT * FROM (VALUES (9007199254740993, 1), (NULL, 2)) v(a, b)").to_pandas()
    assert (frame["a"][0], list(map(str, frame.dtypes))) == (2**53 + 1, ["Int64", "int64"])


def test_frames_pass_without_a_copy(db):
    given = pa.table({"n": range(1000), "text": pa.array(["x" * 20] * 1000, pa.string_view())})
    back = pa.table(db.sql("FROM given", tables={"given": given}))
    for name in given.column_names:
        assert back[name].chunk(0).buffers()[1].address == given[name].chunk(0).buffers()[1].address


def test_one_result_in_every_form(db):
    result = db.sql("SELECT value AS n FROM range(20000) ORDER BY n")
    numbers = list(range(20000))
    assert "The first 20 rows" in repr(result)
    assert [n for (n,) in result.fetchall()] == numbers
    assert result.fetchall() == []
    for frame in (result.to_arrow(), result.to_pandas(), result.to_polars(), pl.DataFrame(result)):
        assert pa.table(frame)["n"].to_pylist() == numbers


def test_a_result_streams(db):
    endless = db.sql("SELECT value, repeat('x', 1000) || value FROM range(9223372036854775807)")
    reader = endless.to_reader()
    assert sum(reader.read_next_batch().nbytes for _ in range(20)) > 100e6
    with pytest.raises(inlaydb.InterfaceError, match="first rows of this large result"):
        endless.to_arrow()


def test_an_error_among_the_rows_reaches_every_reader(db):
    result = db.sql("SELECT 1 / (20000 - value) AS n FROM range(30000)")
    for read in (result.fetchall, result.to_arrow, result.to_polars, lambda: list(result)):
        with pytest.raises(inlaydb.DataError, match="zero"):
            read()
    with pytest.raises(pa.ArrowException, match="zero"):
        pa.table(result)


def stream(*numbers):
    batches = (pa.record_batch({"n": [1 // n * 0 + n]}) for n in numbers)
    return pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches)


def test_a_stream_is_read_once_and_one_that_fails_changes_nothing(db):
    assert [db.write("t", stream(1, 2)).rows, db.write("t", stream(3)).rows] == [2, 1]
    assert db.upsert("t", stream(3, 4), on="n").rows == 1
    with pytest.raises(inlaydb.OperationalError, match="by zero"):
        db.write("t", stream(5, 0), "overwrite")
    with pytest.raises(inlaydb.Error, match="twice"):
        db.sql("FROM s UNION ALL FROM s", tables={"s": stream(1)}).fetchall()
    assert db.sql("FROM t ORDER BY n").fetchall() == [(1,), (2,), (3,), (4,)]


def test_what_is_no_frame(db):
    with pytest.raises(TypeError, match="a dict is no frame"):
        db.write("t", {"n": [1]})
    for column in (pd.Series([1]), pl.Series([{"n": 1}, None]), pa.chunked_array([[{"n": 1}]])):
        with pytest.raises(TypeError, match="is one column"):
            db.write("t", column)
    periods = pd.DataFrame({"p": pd.period_range("2026-01", periods=1, freq="M")})
    for frame in (periods, periods.astype("category"), periods.astype("category").set_index("p")):
        with pytest.raises(inlaydb.DataError, match="periods in column p"):
            db.write("t", frame)
    with pytest.raises(inlaydb.ProgrammingError, match="two columns named n"):
        db.write("t", pa.table([[1], [2]], names=["n", "n"]))


def test_a_notebook_shows_text_as_text(db):
    page = db.sql("""SELECT '<script>' AS "<b>", NULL AS nothing""")._repr_html_()
    assert "<td>&lt;script&gt;</td><td>NULL</td>" in page
    assert "<th>&lt;b&gt;<br><small>STRING</small>" in page


@pytest.mark.parametrize("ids", [[1, 2, 3], [1, 5, 3]])
def test_a_named_index_is_a_column(db, ids):
    frame = pd.DataFrame({"id": ids, "v": [4, 5, 6]})
    for own in (frame.set_index("id"), frame.set_index("id", drop=False)):
        db.write("t", own, "replace")
        assert db.sql("FROM t ORDER BY v").to_arrow().to_pydict() == frame.to_dict("list")


def test_an_index_is_not_lost_to_a_column_of_its_name(db):
    frame = pd.DataFrame({"id": [1, 2]}, index=pd.Index([7, 9], name="id"))
    with pytest.raises(inlaydb.ProgrammingError, match="index and its column id"):
        db.write("t", frame)


def test_slices_of_structs_within_lists_and_maps(db):
    structs = pa.array([{"a": {"b": n}} for n in range(6)])
    table = pa.table(
        {
            "l": pa.ListArray.from_arrays([0, 1, 2], structs[2:4]),
            "f": pa.FixedSizeListArray.from_arrays(structs, 2)[1:],
            "m": pa.MapArray.from_arrays([0, 1, 2], ["x", "y"], structs[3:5]),
        }
    )
    assert db.sql("FROM f", tables={"f": table}).to_arrow().to_pylist() == table.to_pylist()


def test_slices_of_structs_within_structs(db):
    rows = [{"s": {"x": {"y": n} if n % 2 else None} if n % 3 else None} for n in range(9)]
    table = pa.Table.from_pylist(rows)
    in_pandas = table.to_pandas(types_mapper=pd.ArrowDtype)[1:]
    for frame in (table[1:], table[1:].to_reader(2), in_pandas, pl.DataFrame(rows)[1:]):
        assert db.sql("FROM f", tables={"f": frame}).to_arrow().to_pylist() == rows[1:]


def test_columns_of_polars_without_a_type(db):
    db.sql("CREATE TABLE t (a INT, b DATE, c ARRAY<INT>)")
    db.write("t", pl.DataFrame({"a": [1], "c": [[]]}).with_columns(b=None))
    assert db.sql("FROM t").fetchall() == [(1, None, [])]
    fixed = pl.DataFrame({"c": pl.Series([[None]], dtype=pl.Array(pl.Null, 1))})
    assert db.sql("FROM f", tables={"f": fixed}).fetchall() == [([None],)]
