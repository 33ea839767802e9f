"""Every transform on every type that takes it, with rows that an UPDATE moves."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

from conditions import among, compare, is_null, literal, not_null, starts_with
from scenario import Expected, Scenario

MOMENTS = [
    datetime(1901, 2, 3, 4, 5, 6),
    datetime(1969, 12, 31, 23),
    datetime(1969, 12, 31, 23, 59, 59, 999999),
    datetime(1970, 1, 1),
    datetime(2024, 2, 29, 12, 30),
    datetime(9999, 12, 31, 23, 59, 59),
]
WIDE = "9" * 27

# In ascending order, with neighbours on both sides of the edge of a partition.
VALUES = {
    "BOOLEAN": [False, True],
    "INT": [-2_000_000_001, -10, -1, 0, 9, 2**31 - 1],
    "BIGINT": [-(2**62), -11, -10, 0, 10, 2**63 - 1],
    "FLOAT": [-1024.5, -0.25, 0.0, 1.5, 2.0**100],
    "DOUBLE": [-1e300, -0.1, 0.0, 5e-324, 1e300],
    "DECIMAL(9, 2)": [*map(Decimal, ["-9999.99", "-1.28", "-0.01", "0.00", "1.28", "9999999.99"])],
    "DECIMAL(38, 2)": [*map(Decimal, [f"-{WIDE}.01", "-0.10", "-0.01", "1.28", f"{WIDE}.99"])],
    "DATE": [date(1, 1, 1), date(1969, 1, 1), *sorted({moment.date() for moment in MOMENTS[1:]})],
    "TIME": [time(0), time(0, 0, 0, 1), time(12), time(23, 59, 59, 999999)],
    "TIMESTAMP": MOMENTS,
    "TIMESTAMPTZ": [moment.replace(tzinfo=UTC) for moment in MOMENTS],
    "STRING": ["", " a=b/../%2F?#", "it's\n", "null", "é", "éa😀 long", "éa😀z"],
    "UUID": [UUID(int=number) for number in (0, 1, 2**127 - 1, 2**127, 2**128 - 1)],
    "BINARY(2)": [b"\x00\x00", b"\x00\x01", b"\x7f\xff", b"\x80\x00", b"\xff\xff"],
    "BINARY": [b"", b"\x00", b"\x00\x01\x02\x03", b"\x00\x01\x02\xff", b"\xff\xfe\xfd\xfc"],
}

INSTANTS = ["TIMESTAMP", "TIMESTAMPTZ"]
TYPES = {
    "v": [name for name in VALUES if name != "UUID"],
    "year(v)": ["DATE", *INSTANTS],
    "month(v)": ["DATE", *INSTANTS],
    "day(v)": ["DATE", *INSTANTS],
    "hour(v)": INSTANTS,
    "bucket(7, v)": [name for name in VALUES if name not in ("BOOLEAN", "FLOAT", "DOUBLE")],
    "truncate(10, v)": ["INT", "BIGINT", "DECIMAL(9, 2)", "DECIMAL(38, 2)"],
    "truncate(3, v)": ["STRING", "BINARY"],
}


def scenario(transform, sql_type):
    values = VALUES[sql_type]
    # Each value is there twice, so that a file both keeps a row and loses one.
    inserted = dict(enumerate([None, *values] * 2))
    moved = {0: values[0], 1: values[-1], 2: None, len(values): values[1]}
    tuples = ", ".join(f"({key}, {literal(value)})" for key, value in inserted.items())
    cases = " ".join(f"WHEN {key} THEN {literal(value)}" for key, value in moved.items())
    middle = values[len(values) // 2]
    filters = [
        *(compare("v", "=", value) for value in values),
        compare("v", "<", middle),
        compare("v", ">=", middle),
        compare("v", "<=", values[1]),
        compare("v", ">", values[1]),
        among("v", values[0], middle),
        is_null("v"),
        not_null("v"),
    ]
    if sql_type == "STRING":
        filters += [starts_with("v", "é"), starts_with("v", "éa😀 ")]
    return Scenario(
        f"{transform.partition('(')[0] if '(' in transform else 'identity'}-{sql_type}",
        [
            f"CREATE TABLE t (id INT, v {sql_type}) PARTITIONED BY ({transform})",
            f"INSERT INTO t VALUES {tuples}",
            f"UPDATE t SET v = CASE id {cases} END WHERE id IN {tuple(moved)}",
        ],
        [Expected([{"id": key, "v": value} for key, value in (inserted | moved).items()], filters)],
    )


PARTITIONED = [scenario(transform, name) for transform, names in TYPES.items() for name in names]
