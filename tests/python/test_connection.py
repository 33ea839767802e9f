"""Writes, parameters, transactions, errors and DB-API."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import inlaydb

ODD = 'x"; DROP TABLE t; --\\"\''


def frame(**columns):
    return pa.table(columns)


def rows(db, table="t"):
    return db.sql(f"FROM {table} ORDER BY ALL").fetchall()


def test_the_modes_of_a_write_keep_the_history(db):
    made = db.write(
        "t", frame(id=[1, 2], day=[1, 2]), partitioned_by=["day"], properties={"a": True}
    )
    assert (made.statement, made.table, made.rows, made.files) == (
        "CREATE TABLE",
        "default.t",
        2,
        2,
    )
    assert repr(db.write("t", frame(day=[1], id=[3]))) == "INSERT 1 · 1 file"
    assert rows(db) == [(1, 1), (2, 2), (3, 1)]
    assert ("a", "true") in db.sql("SHOW TBLPROPERTIES t").fetchall()
    db.write("t", frame(id=[4], day=[1]), mode="overwrite")
    assert rows(db) == [(4, 1)]
    with pytest.raises(inlaydb.ProgrammingError, match="more"):
        db.write("t", frame(id=[5], more=["x"]))
    db.write("t", frame(id=[5], more=["x"]), schema_evolution=True)
    assert rows(db) == [(4, 1, None), (5, None, "x")]
    db.write("t", frame(name=["n"]), mode="replace", partitioned_by=[("bucket", 4, "name")])
    assert rows(db) == [("n",)]
    assert rows(db, f"t VERSION AS OF {made.snapshot_id}") == [(1, 1), (2, 2)]
    with pytest.raises(inlaydb.ProgrammingError, match="mode must be"):
        db.write("t", frame(name=["n"]), mode="upsert")


def test_an_upsert(db):
    db.upsert("t", frame(id=[1, 2], a=["a", "b"], b=[1, 2]), on=["id"])
    result = db.upsert("t", frame(a=["B", "C"], id=[2, 3]), on="id")
    assert (result.rows, result.pages_rewritten) == (2, 1)
    assert rows(db) == [(1, "a", 1), (2, "B", 2), (3, "C", None)]
    for twice in ([1, 1], [9, 9]):
        with pytest.raises(inlaydb.DataError):
            db.upsert("t", frame(id=twice, a=["x", "y"]), on="id")
    with pytest.raises(inlaydb.ProgrammingError, match="has no column id"):
        db.upsert("t", frame(a=["x"]), on="id")
    db.sql("CREATE TABLE keyed (id INT PRIMARY KEY NOT ENFORCED, a STRING)")
    db.upsert("keyed", frame(id=[1], a=["x"]))
    db.upsert("keyed", frame(id=[1], b=[7]), schema_evolution=True)
    db.upsert("keyed", frame(id=[1], c=[8]), on="id", schema_evolution=True)
    assert rows(db, "keyed") == [(1, "x", 7, 8)]


def test_names_stay_names(db):
    db.sql("CREATE TABLE t AS SELECT 1 AS id; CREATE SCHEMA s")
    for name in (ODD, ("s", "a.b"), "s.select", "frame", "excluded"):
        db.write(
            name, pa.table({ODD: [1], "from": [1]}), partitioned_by=[ODD], properties={ODD: ODD}
        )
        assert db.upsert(name, pa.table({ODD: [1, 2], "from": [3, 4]}), on=ODD).rows == 2
    assert rows(db) == [(1,)]
    assert rows(db, 's."a.b"') == rows(db, "frame") == rows(db, "excluded") == [(1, 3), (2, 4)]
    quoted = '"' + ODD.replace('"', '""') + '"'
    assert (ODD, ODD) in db.sql(f"SHOW TBLPROPERTIES {quoted}").fetchall()
    for field in [("day); --", "id"), ("bucket", "4); --", "id")]:
        with pytest.raises((inlaydb.ProgrammingError, ValueError)):
            db.write("u", frame(id=[1]), partitioned_by=[field])


def test_a_plain_name_matches_in_any_case_and_may_be_a_keyword(db):
    words = ["as", "by", "day", "default", "end", "into", "on", "set", "values", "with"]
    for word in words:
        db.write(word, frame(**dict.fromkeys(words, (1,))), partitioned_by=[word])
        loud = frame(**{other.upper(): [1 if other == word else 2] for other in words})
        assert db.upsert(word.upper(), loud, on=word.title()).rows == 1
        assert sum(rows(db, f'"{word}"')[0]) == 2 * len(words) - 1
    assert len(db.sql("SHOW TABLES").fetchall()) == len(words)


def test_a_temporary_table_is_written_and_the_one_that_it_hides_is_not(db):
    db.sql("CREATE TABLE t AS SELECT 42 AS id; CREATE TEMP TABLE t (id INT)")
    db.sql("CREATE TEMP TABLE u (id INT)")
    for table in "tu":
        db.write(table, frame(id=[1]), "replace")
        db.write(table, frame(id=[2]))
        db.upsert(table, frame(id=[3]), on="id")
        assert rows(db, table) == [(1,), (2,), (3,)]
    assert (rows(db, "default.t"), len(db.sql("SHOW TABLES").fetchall())) == ([(42,)], 3)


def test_a_stream_may_use_its_connection_except_in_a_transaction(db):
    def stream():
        batches = (batch for _ in "a" for batch in db.sql("SELECT 1::BIGINT AS id").to_reader())
        own = (batch.cast(schema) for batch in batches)
        return pa.RecordBatchReader.from_batches(schema, own)

    schema = pa.schema({"id": pa.int64()})
    assert db.write("t", stream()).rows == 1
    with pytest.raises(inlaydb.Error, match="cannot use a connection"), db.transaction():
        db.write("t", stream())


def test_a_frame_hides_a_table_for_one_statement(db):
    db.sql("CREATE TABLE t AS SELECT value AS id FROM range(4); CREATE VIEW v AS FROM t")
    own = {"t": frame(id=[1]), "gone": frame(id=[0, 2])}
    assert db.sql("SELECT count(*) FROM v JOIN T USING (id)", tables=own).fetchall() == [(1,)]
    assert db.sql("SELECT count(*) FROM v", tables=own).fetchall() == [(4,)]
    assert db.sql("DELETE FROM t WHERE id IN (FROM gone)", tables=own).rows == 2
    assert rows(db) == [(1,), (3,)]
    with pytest.raises(inlaydb.ProgrammingError, match=r"no table default\.gone"):
        db.sql("FROM gone")


def test_parameters(db):
    values = [
        None,
        ODD,
        2**70,
        Decimal("-1E+3"),
        dt.timedelta(-1, 5),
        [1, None, 2.5],
        {"a": [b"x"]},
    ]
    assert db.sql(f"SELECT {', '.join('?' * len(values))}", values).fetchone() == tuple(values)
    assert db.sql("SELECT $2, $1", (np.int32(1), np.float32(0.5))).fetchone() == (0.5, 1)
    odd = [pd.NA, pd.NaT, np.uint64(2**63 + 1)]
    assert db.sql("SELECT ?, ?, ?", odd).fetchone() == (None, None, 2**63 + 1)
    assert db.sql("SELECT 1; SELECT $a, '?'", {"a": np.True_}).fetchone() == (True, "?")
    for sql, given, cause in [
        ("SELECT ?, $1", [1], "both"),
        ("SELECT ?, ?", [1], r"\$2"),
        ("SELECT ?, '?' -- ?", [1, 2], "takes 1, and the list has 2"),
        ("SELECT $2, $2", [1, 2, 3], "takes 2, and the list has 3"),
        ("SELECT ?; SELECT ?", [1, 2], "takes a dict"),
        ("SELECT ?", [object()], "cannot be this object"),
        ("SELECT ?", [Decimal("NaN")], "no decimal"),
        ("SELECT ?", [[1, "1"]], "different types"),
        ("-- nothing", [], "no statement"),
    ]:
        with pytest.raises(inlaydb.Error, match=cause):
            db.sql(sql, given)


def test_a_script_stops_at_a_query_that_fails(db):
    with pytest.raises(inlaydb.DataError):
        db.sql("SELECT 1 / value FROM range(2); CREATE TABLE t (id INT)")
    assert db.sql("SHOW TABLES").fetchall() == []


def test_a_transaction(db, folder):
    db.write("t", frame(id=[1]))

    def change(error=None):
        with db.transaction():
            db.write("t", frame(id=[2]))
            db.write("u", frame(id=[3]))
            assert rows(other) == [(1,)]
            if error:
                raise error

    with inlaydb.connect(folder) as other:
        with pytest.raises(KeyError):
            change(KeyError())
        change()
        assert (rows(other), rows(other, "u")) == ([(1,), (2,)], [(3,)])


def test_a_conflict_has_its_own_class(db, folder):
    db.write("t", frame(id=[1]))
    db.begin()
    db.sql("UPDATE t SET id = 2")
    inlaydb.connect(folder).sql("UPDATE t SET id = 3")
    with pytest.raises(inlaydb.ConflictError):
        db.commit()
    assert (db.in_transaction, rows(db)) == (False, [(3,)])


def test_an_unfinished_transaction_is_an_error_and_leaves_no_file(folder):
    unfinished = pytest.raises(inlaydb.ProgrammingError, match="rolled back")
    with unfinished, inlaydb.connect(folder) as db:
        db.sql("BEGIN; CREATE TABLE t AS SELECT 1 AS id")
    assert list(folder.rglob("*.parquet")) == []
    with pytest.raises(inlaydb.InterfaceError, match="closed"):
        db.sql("SELECT 1")


@pytest.mark.parametrize("read", [list, inlaydb.Result.to_arrow, pa.table])
def test_rows_that_went_with_their_connection_say_so(read):
    with inlaydb.connect(threads=1) as db:
        db.sql("CREATE TABLE t AS SELECT value AS n FROM range(300000)")
        late = db.sql("FROM t")
    with pytest.raises((inlaydb.OperationalError, pa.ArrowInvalid), match="connection is closed"):
        read(late)


def test_warnings_are_pythons_and_name_the_caller(db):
    with pytest.warns(inlaydb.Warning, match="does not check a primary key") as caught:
        db.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    assert [warning.filename for warning in caught] == [__file__]


def test_the_shells_flags_are_keywords(db, folder, tmp_path):
    db.write("t", frame(id=[1]))
    with inlaydb.connect(folder, read_only=True, threads=1, memory_limit="64MB") as reader:
        assert rows(reader) == [(1,)]
        with pytest.raises(inlaydb.ProgrammingError, match="read-only"):
            reader.write("t", frame(id=[2]))
    for keywords, cause in [
        ({"must_exist": True}, "does not exist"),
        ({"threads": 0}, "threads must be"),
        ({"memory_limit": "lots"}, "such as 512MB"),
        ({"properties": {"s3.endpont": "x"}}, "no property s3.endpont"),
        ({"catalog": ""}, "empty"),
    ]:
        with pytest.raises(inlaydb.Error, match=cause):
            inlaydb.connect(tmp_path / "absent", **keywords)


def test_a_result_outlasts_the_name_of_its_temporary_warehouse():
    reader = inlaydb.connect().sql("CREATE TABLE t AS FROM range(3); FROM t").to_reader()
    assert reader.read_all().num_rows == 3


def test_a_cursor(db):
    with db.cursor() as cursor:
        cursor.execute("CREATE TABLE t (id INT NOT NULL, price DECIMAL(9, 2), name STRING)")
        assert (cursor.description, cursor.rowcount) == (None, -1)
        with pytest.raises(inlaydb.ProgrammingError, match="gives no rows"):
            cursor.fetchone()
        insert = "INSERT INTO t (id, price) VALUES (?, ?)"
        assert cursor.executemany(insert, [(n, Decimal("1.5")) for n in range(4)]).rowcount == 4
        with pytest.raises(inlaydb.DataError):
            cursor.executemany(insert, [(8, 1), (None, 1)])
        id, price, name = cursor.execute("FROM t ORDER BY id").description
        assert price == ("price", "DECIMAL(9, 2)", None, None, 9, 2, True)
        assert id.type_code == inlaydb.NUMBER != name.type_code
        assert cursor.fetchone() == (0, Decimal("1.50"), None)
        assert [len(cursor.fetchmany()), len(cursor.fetchall()), cursor.fetchone()] == [1, 2, None]
    with pytest.raises(inlaydb.InterfaceError, match="closed"):
        cursor.fetchall()


def test_a_cursor_without_autocommit(db, folder):
    db.write("t", frame(id=[1]))
    with inlaydb.connect(folder, autocommit=False) as own:
        own.cursor().execute("DELETE FROM t")
        own.rollback()
        own.write("t", frame(id=[3]))
        own.rollback()
        own.cursor().execute("INSERT INTO t VALUES (2)")
        assert rows(db) == [(1,)]
        own.commit()
    assert rows(db) == [(1,), (2,)]
