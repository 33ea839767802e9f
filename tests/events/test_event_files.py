"""Batches of CSV and JSON give the same table, whatever types each would suggest by itself."""

import json

import pytest

CLAUSES = (
    "KEYS (id) APPLY AS DELETE WHEN op = 'd' APPLY AS TRUNCATE WHEN op = 't' "
    "SEQUENCE BY lsn COLUMNS * EXCEPT (op, lsn{})"
)


@pytest.fixture
def batch(tmp_path):
    def statement(*events, text=None, ending="jsonl", leaving=""):
        file = tmp_path / f"{len(list(tmp_path.iterdir()))}.{ending}"
        file.write_text("".join(json.dumps(one) + "\n" for one in events) if text is None else text)
        return f"APPLY CHANGES INTO t FROM '{file}' {CLAUSES.format(leaving)}"

    return statement


def event(lsn, key, op="u", **values):
    return {"op": op, "lsn": lsn, "id": key, **values}


def test_text_is_read_as_the_types_of_the_target(local, batch):
    time = "2024-01-01 10:00:00"
    assert local.run(
        "CREATE TABLE t (id STRING, s STRUCT<at STRING>)",
        batch(text="op,lsn,id\nu,1,1.10\nu,2,1.1\n", ending="csv"),
        batch(event(3, time, s={"at": time, "new": 1})),
        batch(event(4, "2024-01-02 10:00:00")),
        batch(event(5, "2024-01-02 10:00:00", "d"), event(5, "x", "d")),
        "FROM t ORDER BY id",
    ) == [("1.1", None), ("1.10", None), (time, {"at": time, "new": 1})]


def test_a_batch_without_rows_or_values_settles_nothing(local, batch):
    empty = [batch(), batch(text="[]", ending="json"), batch(text="op,lsn,id\n", ending="csv")]
    assert local.run(*empty, "SHOW TABLES") == []
    local.run(batch(event(1, 1, n=None)), batch(event(2, 2, n=7)), *empty)
    assert local.run("FROM t ORDER BY id") == [(1, None), (2, 7)]
    assert local.run(batch({"op": "t", "lsn": 2}), "FROM t") == [(2, 7)]


@pytest.mark.parametrize(
    ("first", "later"),
    [(1, 1.6), ({"x": 1}, {"x": 1.6}), ([1], [2.5]), ("2024-01-01", "2024-01-01T10:11:12")],
)
def test_a_later_value_is_not_rounded_to_the_type_of_the_first(local, batch, first, later):
    local.run(batch(event(1, 1, v=first)))
    direct = batch(event(2, 1, v=later))
    source = direct.split()[5]
    assert "column v" in local.refusal(direct)
    assert "would round" in local.refusal(direct.replace(source, f"(FROM {source})"))


def test_a_repeat_is_one_after_the_columns_have_changed(local, batch):
    first = event(1, 1, v="a", w="b")
    assert local.run(
        "CREATE TABLE t (id INT, d STRING DEFAULT 'x') TBLPROPERTIES ('format-version' = 3)",
        batch(first),
        "ALTER TABLE t DROP COLUMN w",
        "ALTER TABLE t ADD COLUMN z INT NOT NULL DEFAULT 3",
        batch(first, leaving=", w"),
        "FROM t",
    ) == [(1, None, "a", 3)]


def test_a_row_that_is_made_again_loses_the_columns_that_are_left_out(local, batch):
    assert local.run(
        "CREATE TABLE t AS SELECT value AS id, 'mine' AS note FROM range(2)",
        batch(event(1, 0), event(1, 1, "d"), event(2, 1), leaving=", note"),
        "FROM t ORDER BY id",
    ) == [(0, "mine"), (1, None)]


def test_two_spellings_of_a_column_are_refused(local, batch):
    local.run("CREATE TABLE t (id INT, v STRING)")
    assert "two columns named V" in local.refusal(batch(event(1, 1, v="a"), event(2, 2, V="b")))


def test_only_debezium_hands_a_deleted_row_over(local, batch):
    events = [event(1, 1, v="a"), event(2, 1, "d"), event(2, 7, v="__debezium_unavailable_value")]
    assert "no earlier row" in local.refusal(batch(*events))
