"""read_debezium. Python's own libraries encode the values, and fastavro writes the Avro files."""

import base64
import io
import json
import random
from decimal import Decimal

import fastavro
import pytest
from piping import event, lines, piped

PLACEHOLDER = "__debezium_unavailable_value"
UUID = "0e37df36-f698-11e6-8dd4-cb9ced3df976"


def b64(data):
    return base64.b64encode(data).decode()


def signed(digits):
    return digits.to_bytes(digits.bit_length() // 8 + 1, "big", signed=True)


def read(local, data, options="", select="* EXCEPT (_op, _sequence, _source)", code=0):
    rows, said = piped(local, data, f"SELECT {select} FROM read_debezium('-'{options})", code=code)
    return said if code else rows


def types_of(local, data, options=""):
    rows, _ = piped(
        local, data, f"CREATE OR REPLACE TABLE x AS FROM read_debezium('-'{options}); DESCRIBE x"
    )
    return {name: of for name, of, *_ in rows}


def with_schema(fields, payload):
    fields = [{"field": name, "optional": True} | of for name, of in fields.items()]
    rows = [{"type": "struct", "field": side, "fields": fields} for side in ("before", "after")]
    return {"schema": {"type": "struct", "fields": rows}, "payload": payload}


def named(plain, name):
    return {"type": plain, "name": f"io.debezium.{name}"}


def decimal(precision, scale):
    parameters = {"scale": str(scale), "connect.decimal.precision": str(precision)}
    return {
        "type": "bytes",
        "name": "org.apache.kafka.connect.data.Decimal",
        "parameters": parameters,
    }


# Each column's schema, a value as it is sent, its type, and that value as the shell prints it.
KINDS = {
    "id": ({"type": "int16"}, 7, "INT", 7),
    "ok": ({"type": "boolean"}, True, "BOOLEAN", True),
    "real": ({"type": "double"}, "-Infinity", "DOUBLE", "-Infinity"),
    "note": ({"type": "string"}, 'é "2026-03-01"\n', "STRING", 'é "2026-03-01"\n'),
    "raw": ({"type": "bytes"}, b64(b"\x00\xff"), "BINARY", "00ff"),
    "price": (decimal(9, 2), b64(signed(-1234)), "DECIMAL(9, 2)", "-12.34"),
    "ratio": (
        named("struct", "data.VariableScaleDecimal"),
        {"scale": 1, "value": b64(signed(15))},
        "DECIMAL(38, 18)",
        "1.500000000000000000",
    ),
    "day": (named("int32", "time.Date"), -1, "DATE", "1969-12-31"),
    "t3": (named("int32", "time.Time"), 1500, "TIME(3)", "00:00:01.500"),
    "t6": (named("int64", "time.MicroTime"), 1500, "TIME(6)", "00:00:00.001500"),
    "ts3": (named("int64", "time.Timestamp"), -1, "TIMESTAMP(3)", "1969-12-31T23:59:59.999"),
    "ts6": (named("int64", "time.MicroTimestamp"), 1, "TIMESTAMP(6)", "1970-01-01T00:00:00.000001"),
    "tz": (
        named("string", "time.ZonedTimestamp"),
        "2026-03-01T10:00:00+02:00",
        "TIMESTAMPTZ",
        "2026-03-01T08:00:00Z",
    ),
    "key": (named("string", "data.Uuid"), UUID, "UUID", UUID),
    "days": (
        {"type": "array", "items": named("int32", "time.Date")},
        [1, None],
        "DATE[]",
        ["1970-01-02", None],
    ),
    "tags": (
        {"type": "map", "keys": {"type": "string"}, "values": {"type": "string"}},
        {"a": "b"},
        "MAP<STRING, STRING>",
        {"a": "b"},
    ),
    "point": (
        {"type": "struct", "fields": [{"field": "x", "type": "int32"}]},
        {"x": 1},
        "STRUCT<x INT>",
        {"x": 1},
    ),
}
SCHEMAS, SENT, TYPES, SHOWN = ({name: kind[i] for name, kind in KINDS.items()} for i in range(4))


def test_each_type_is_read_by_its_schema_or_by_the_option(local):
    events = [event("c", SENT), event("u", dict.fromkeys(SENT))]
    expected = [tuple(SHOWN.values()), (None,) * len(SENT)]
    given = ", types => '" + ", ".join(f"{name} {of}" for name, of in TYPES.items()) + "'"
    enveloped = lines(*(with_schema(SCHEMAS, one) for one in events))

    assert read(local, enveloped) == expected
    assert read(local, lines(*events), given) == expected
    assert types_of(local, enveloped) == types_of(local, lines(*events), given)


def test_random_decimals_are_those_that_python_encoded(local):
    rng = random.Random(17)
    numbers = [rng.randrange(-(10**n) + 1, 10**n) for n in range(1, 39) for _ in range(20)]
    data = lines(*(event("c", {"n": b64(signed(number))}) for number in numbers))
    rows = read(local, data, ", types => 'n DECIMAL(38, 7)'")
    assert [Decimal(text) for (text,) in rows] == [Decimal(f"{number}e-7") for number in numbers]


def test_only_changes_are_rows(local):
    data = lines(
        {"ts_ms": 5},
        {"status": "BEGIN", "id": "7:8", "event_count": None, "data_collections": None},
        event("r", {"id": 1, "v": "a"}, 8),
        {"source": {"table": "other"}, "ddl": "DROP TABLE other", "tableChanges": []},
        event("u", {"id": 1, "v": "b"}, 16) | {"before": {"id": 1, "v": "a"}},
        {"op": "m", "source": {}, "message": {"prefix": "p", "content": "YQ=="}},
        event("d", {"id": 1, "v": ""}, 24),
        None,
        {"schema": None, "payload": None},
        {"schema": {"type": "struct"}, "payload": {"ts_ms": 6}},
        event("t", None, 32),
    )
    expected = [(1, "a", "r", 8), (1, "b", "u", 16), (1, "", "d", 24), (None, None, "t", 32)]
    indented = "\n".join(json.dumps(json.loads(line), indent=2) for line in data.splitlines())
    for text in (data, "\ufeff\n" + data.replace("\n", "\r\n").rstrip(), indented):
        assert read(local, text, select="* EXCEPT (_source)") == expected


def test_schemas_may_change_from_line_to_line(local):
    old = {"id": {"type": "int32"}, "p": decimal(5, 1), "at": named("int64", "time.Timestamp")}
    new = {
        "id": {"type": "int64"},
        "at": named("int64", "time.MicroTimestamp"),
        "p": decimal(5, 3),
        "v": {"type": "string"},
    }
    row = {"id": 1, "p": b64(signed(15)), "at": 1000}
    first, second = (
        with_schema(old, event("c", row)),
        with_schema(new, event("c", row | {"v": "x"})),
    )
    before, after = (
        (1, "1.500", "1970-01-01T00:00:01", None),
        (1, "0.015", "1970-01-01T00:00:00.001", "x"),
    )
    assert read(local, lines(first, first, second, first)) == [before, before, after, before]

    text = with_schema({"id": {"type": "string"}}, event("c", {"id": "a"}))
    assert "line 2, column id: it is STRING here, but INT" in read(
        local, lines(first, text), code=1
    )
    assert read(local, lines(first, text), ", types => 'id STRING'", "id") == [("1",), ("a",)]


def test_the_target_says_how_to_read_but_not_what_a_timestamp_counts(local):
    local.run("CREATE TABLE t (id INT, price DECIMAL(9, 2), day DATE, at TIMESTAMP)")
    insert = "INSERT INTO t SELECT id, price, day, at FROM read_debezium('-'{}); FROM t"
    data = lines(event("c", {"id": 1, "price": "BNI=", "day": 1, "at": 1000}))

    for options in ("", ", types => 'at TIMESTAMP'"):
        _, said = piped(local, data, insert.format(options), code=1)
        assert "line 1, column at: 1000 could count milliseconds or microseconds" in said
    for no_rows in ("", "null\n"):
        assert piped(local, no_rows, insert.format(""))[0] == []
    rows, _ = piped(local, data, insert.format(", types => 'at TIMESTAMP(3)'"))
    assert rows == [(1, "12.34", "1970-01-02", "1970-01-01T00:00:01")]

    merge = """MERGE INTO t USING read_debezium('-') e ON t.id = e.id
               WHEN MATCHED THEN UPDATE SET price = e.price"""
    data = lines(event("u", {"id": 1, "price": "+w=="}))
    assert piped(local, data, f"{merge}; SELECT price FROM t")[0] == [("-0.05",)]


def test_without_any_type_text_stays_text_and_null_has_none(local):
    data = lines(event("c", {"n": 1, "day": "2026-03-01", "zip": "0150", "none": None}))
    select = (
        "SELECT arrow_typeof(n), arrow_typeof(day), zip, arrow_typeof(none) FROM read_debezium('-')"
    )
    rows, said = piped(local, data, select)
    assert rows == [("Int64", "Utf8", "0150", "Null")]
    assert "plain numbers and text: n, day, zip" in said


def test_decimals_as_text_need_the_option_and_only_a_given_type_rounds(local):
    data, given = (
        lines(event("c", {"p": "12.345"}), event("c", {"p": "1234"})),
        ", types => 'p DECIMAL(9, 2)'",
    )
    assert "decimals => 'string'" in read(local, data, given, code=1)
    assert read(local, data, given + ", decimals => 'string'") == [("12.35",), ("1234.00",)]
    third = lines(event("c", {"p": {"scale": 20, "value": b64(signed(10**20 // 3))}}))
    assert "0.33333333333333333333 has more decimal places" in read(local, third, code=1)


def test_the_placeholder_stays_or_is_refused(local):
    encoded = b64(PLACEHOLDER.encode())
    row = {
        "text": PLACEHOLDER,
        "raw": encoded,
        "untyped": encoded,
        "numbers": list(PLACEHOLDER.encode()),
    }
    rows = read(local, lines(event("u", row)), ", types => 'raw BINARY, numbers STRING'")
    assert rows == [(PLACEHOLDER, PLACEHOLDER.encode().hex(), PLACEHOLDER, PLACEHOLDER)]

    for value, of in [
        (row["numbers"], "INT[]"),
        ([PLACEHOLDER], "STRING[]"),
        (encoded, "DECIMAL(38, 0)"),
    ]:
        given = f", types => 'v {of}'"
        assert "cannot hold its placeholder" in read(
            local, lines(event("u", {"v": value})), given, code=1
        )
    assert read(
        local, lines(event("d", {"v": "", "w": PLACEHOLDER})), ", types => 'v UUID, w INT'"
    ) == [(None, None)]


def binlog(file, pos, row=0):
    return {"file": f"mysql-bin.{file:06}", "pos": pos, "row": row}


def change_table(commit, change=None, serial=None):
    spelled = [lsn and f"00000027:{lsn:08x}:0003" for lsn in (commit, change)]
    return {"commit_lsn": spelled[0], "change_lsn": spelled[1], "event_serial_no": serial}


def redo(commit, scn, rs_id=None, ssn=0):
    return {"commit_scn": commit and str(commit), "scn": str(scn), "rs_id": rs_id, "ssn": ssn}


# The places of the events of one key, from the first to the last. The first is a snapshot's read.
HISTORIES = {
    "postgresql": [{"lsn": 96, "snapshot": "last"}, {"lsn": 96}, {"lsn": 104}, {"lsn": 2**40}],
    "mysql": [
        binlog(9, 99),
        binlog(9, 99),
        binlog(9, 99, 9),
        binlog(9, 99, 10),
        binlog(9, 100),
        binlog(999999, 4),
        binlog(1000000, 4),
    ],
    "mariadb": [binlog(1, 4), binlog(1, 4), binlog(2, 4)],
    "sqlserver": [
        change_table(9),
        change_table(10, 8, 1),
        change_table(10, 8, 2),
        change_table(10, 9, 1),
        change_table(256, 2, 1),
    ],
    "db2": [change_table(9), change_table(10, 8), change_table(10, 9)],
    "oracle": [
        redo(None, 99),
        redo(100, 98, "0x000009.0000000a.0010"),
        redo(100, 98, "0x000009.0000000a.0010", 1),
        redo(100, 98, "0x000009.00000010.0010"),
        redo(1000, 101, "0x000001.00000001.0010"),
    ],
}


@pytest.mark.parametrize("connector", HISTORIES)
def test_the_sequence_orders_the_events_of_one_key(local, connector):
    places = HISTORIES[connector]
    events = [
        event("u" if n else "r", {"n": n}, **place, connector=connector)
        for n, place in enumerate(places)
    ]
    script = """CREATE TABLE t AS FROM read_debezium('-');
                SELECT n, rank() OVER (ORDER BY _sequence) - 1 FROM t ORDER BY n"""
    assert piped(local, lines(*reversed(events)), script)[0] == [(n, n) for n in range(len(places))]


def test_sequences_keep_the_form_in_which_tables_have_stored_them(local):
    expected = {
        "mysql": "0000000009:00000000000000000099:0000000001",
        "sqlserver": f"{0x270000000A0003:032x}:{0x27000000080003:032x}:0000000002",
        "oracle": f"{100:020}:{98:020}:{0x90000000A0010:020x}:0000000000:0000000000:",
    }
    for connector, text in expected.items():
        data = lines(event("u", {"n": 1}, **HISTORIES[connector][1], connector=connector))
        assert read(local, data, select="_sequence") == [(text,)]


def test_the_snapshots_of_postgresql(local):
    data = lines(
        event("r", {"n": 1}, 800, snapshot="true"),
        event("r", {"n": 2}, None, snapshot="incremental", sequence='["880","896"]'),
    )
    assert read(local, data, select="_sequence") == [(799,), (895,)]
    assert read(local, data, ", snapshot_first => true", "_sequence") == [(800 - 2**63,), (895,)]


def test_an_unknown_connector_needs_the_option(local):
    data = lines(*(event("u", {"n": n}, "0/16", connector="new", at=n) for n in (10, 9)))
    assert "the connector new is not known" in read(local, data, code=1)
    assert piped(
        local, data, "SELECT n FROM read_debezium('-', sequence => 'at') ORDER BY _sequence"
    )[0] == [(9,), (10,)]
    assert (
        read(local, data, ", sequence => ''", "_sequence, _source.connector") == [(None, "new")] * 2
    )


def test_two_tables_are_not_mixed_unasked(local):
    data = lines(
        event("c", {"a": 1}), event("c", {"b": 2}, table="u"), event("c", {"a": 3}, schema="old")
    )
    assert "line 2: this event is of the table public.u" in read(local, data, code=1)
    assert "line 3: this event is of the table old.t" in read(local, data, ", table => 't'", code=1)
    assert read(local, data, ", table => 'public.t'") == [(1,)]
    assert read(local, data, ", table => '*.t'") == [(1,), (3,)]
    _, said = piped(local, data, "FROM read_debezium('-')", "--every", "1", code=1)
    assert "line 2: this event is of the table public.u" in said


def test_a_bad_event_names_its_line_and_nothing_is_committed(local):
    local.run("CREATE TABLE t (id INT)")
    good = lines(event("c", {"id": 1}), None).encode()
    bad = {
        b'{"op":"c","after":{"id":1': "the line ends inside its event",
        b"17": "must be a JSON object",
        b'{"id":1,"ts_ms":2}': "has no op",
        b'{"op":"x","after":{}}': 'its op is "x"',
        b'{"op":"d","before":null}': "no row in before",
        b'{"op":"u","after":null}': "no row in after",
        b'{"op":"c","after":{"id":1,"id":2}}': "twice",
        b'{"op":"c","after":{"id":3000000000}}': "not a value of type INT",
        b'{"op":"c","after":{"id":1.5}}': "not a value of type INT",
        b'{"op":"c","after":{"id":"\xff"}}': "not UTF-8",
        b'{"op":"c","after":{"id":1},"source":{"connector":"mysql"}}': "no valid place",
        b'{"op":"c","after":"{}","source":{"connector":"mongodb"}}': "MongoDB",
    }
    for line, cause in bad.items():
        _, said = piped(
            local,
            good + line + b"\n" + good,
            "INSERT INTO t SELECT id FROM read_debezium('-')",
            code=1,
        )
        assert "standard input, line 3" in said
        assert cause in said
    assert local.value("SELECT count(*) FROM t") == 0


def test_a_file_that_is_too_large_to_keep_is_parsed_again(local, tmp_path):
    rows = ({"id": n, "pad": "x" * 1000} | ({"late": n} if n == 9000 else {}) for n in range(9001))
    (tmp_path / "a.jsonl").write_text(lines(event("c", {"id": -5})))
    (tmp_path / "b.jsonl").write_text(lines(*(event("c", row) for row in rows)))
    query = f"SELECT count(*), sum(id), sum(late) FROM read_debezium('{tmp_path}/*.jsonl')"
    assert local.given("--memory-limit", "32MB").run(query) == [(9002, sum(range(9001)) - 5, 9000)]


def test_avro_files(local):
    def noted(plain, name):
        return {"type": plain, "connect.name": f"io.debezium.{name}"}

    def record(name, **fields):
        fields = [{"name": name, "type": ["null", of]} for name, of in fields.items()]
        return {"type": "record", "name": name, "fields": fields}

    value = record(
        "Value",
        id="int",
        raw="bytes",
        price={"type": "bytes", "logicalType": "decimal", "precision": 64, "scale": 2},
        ratio=record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes"),
        day=noted("int", "time.Date"),
        ts3=noted("long", "time.Timestamp"),
        tz=noted("string", "time.ZonedTimestamp"),
        key=noted("string", "data.Uuid"),
        days={"type": "array", "items": ["null", noted("int", "time.Date")]},
    )
    source = record("Source", connector="string", table="string", lsn="long")
    schema = record("Envelope", before=value, after="Value", source=source, op="string")
    row = {field["name"]: SENT[field["name"]] for field in value["fields"]}
    row |= {
        "raw": b"\x00\xff",
        "price": Decimal("-12.34"),
        "ratio": {"scale": 1, "value": signed(15)},
    }

    def avro(*events):
        fastavro.writer(file := io.BytesIO(), schema, events, codec="deflate")
        return file.getvalue()

    shown = tuple(SHOWN[name] for name in row)
    data = avro(event("c", row, 8), event("d", row, 16))
    assert read(local, data, select="* EXCEPT (_source)") == [(*shown, "c", 8), (*shown, "d", 16)]
    unchanged = avro(event("u", row | {"raw": PLACEHOLDER.encode()}))
    assert read(local, unchanged, select="raw") == [(PLACEHOLDER.encode().hex(),)]
    assert "record 2: this event has no row" in read(
        local, avro(event("c", row), event("c", None)), code=1
    )


@pytest.mark.parametrize(("sent", "wanted"), [("Date", "TIMESTAMP(3)"), ("Time", "DATE")])
def test_a_count_of_one_kind_is_not_read_as_another(local, sent, wanted):
    data = lines(with_schema({"x": named("int32", f"time.{sent}")}, event("c", {"x": 3600})))
    assert f"its schema says {sent.upper()}" in read(
        local, data, f", types => 'x {wanted}'", code=1
    )
