"""Literals. There are few of each kind, so that joins match and groups have several rows."""

from collections.abc import Iterable
from decimal import Decimal
from functools import reduce
from operator import or_
from random import Random

from .datatypes import INTERVAL, STRING, Kind, Type, bigint
from .tree import Level, Node


def integer(value: int, spelling: str | None = None) -> Node:
    level = Level.SIGN if value < 0 else Level.ATOM
    duck = f"CAST({value} AS BIGINT)"
    return Node(spelling or str(value), result=bigint(abs(value)), level=level, duck=duck)


def null(of: Type) -> Node:
    return Node(f"CAST(NULL AS {of.sql})", result=of, duck=f"CAST(NULL AS {of.duck})")


def string(text: str) -> Node:
    return Node("'" + text.replace("'", "''") + "'", result=STRING)


def _number(text: str, of: Type) -> Node:
    return Node(text, result=of, level=Level.SIGN if text[0] == "-" else Level.ATOM)


def _decimals(texts: str) -> list[Node]:
    return [
        _number(text, Type(Kind.DECIMAL, int(abs(Decimal(text))) + 1, len(text.split(".")[1])))
        for text in texts.split()
    ]


def _wide(values: Iterable[int]) -> list[Node]:
    return [
        Node(f"CAST('{value}' AS DECIMAL(38, 0))", result=Type(Kind.WIDE, abs(value)))
        for value in values
    ]


def _times(kind: Kind, *texts: str, bound: int = 0) -> list[Node]:
    return [Node(f"{kind} '{text}'", result=Type(kind, bound)) for text in texts]


_DOUBLE = Type(Kind.DOUBLE)
_CLOCKS = (
    "2025-12-31 23:59:59.999999",
    "2026-01-01 00:00:00",
    "2026-01-01 22:00:00",
    "2026-01-02 01:00:00",
    "2026-01-31 12:30:15.5",
    "2026-03-08 02:30:00",
    "2026-03-29 01:30:00",
    "2026-10-25 02:30:00",
    "2024-02-29 06:00:00",
    "1969-12-31 23:59:59.25",
)
_DAYS = sorted({clock[:10] for clock in _CLOCKS})

ORDINARY: dict[Kind, list[Node]] = {
    Kind.BOOLEAN: [Node(text, result=Type(Kind.BOOLEAN)) for text in ("true", "false")],
    Kind.INTEGER: [integer(value) for value in (1, 0, 1, 2, 2, 3, 3, 4, 5, 7, 8, 12, -1, -3, 100)],
    Kind.DECIMAL: _decimals("1.0 0.0 1.5 2.00 2.5 -2.5 0.05 .5 3.14 20.00 99.5 -0.45 1.005"),
    Kind.WIDE: _wide((1, 0, 2, -1, 10**19)),
    Kind.DOUBLE: [
        _number(text, _DOUBLE) for text in ("1e0", "0e0", "2e0", "1.5e0", "-2.5e0", "25E-2", "1e+2")
    ],
    Kind.STRING: [
        string(text) for text in ("a", "a", "b", "ab", "abc", "A", "", "1", "10", "9", "b a")
    ],
    Kind.DATE: _times(Kind.DATE, *_DAYS),
    Kind.TIME: _times(Kind.TIME, "00:00:00", "01:00:00", "12:30:15.5", "22:00:00"),
    Kind.TIMESTAMP: _times(Kind.TIMESTAMP, *_CLOCKS),
    Kind.INSTANT: _times(
        Kind.INSTANT, *(f"{clock}+00:00" for clock in _CLOCKS), "2026-01-01 09:00:00+09:00"
    ),
}

EDGES: dict[Kind, list[Node]] = {
    Kind.INTEGER: [integer(value) for value in (2**31 - 1, -(2**31), 2**31 - 2, 65536)],
    Kind.DECIMAL: _decimals("9999999.99 -9999999.99 0.01"),
    Kind.WIDE: _wide((10**38 - 1, 1 - 10**38, 9 * 10**37, 2**63)),
    Kind.DOUBLE: [
        Node(f"CAST('{text}' AS DOUBLE)", result=_DOUBLE)
        for text in ("-0.0", "-0.0", "NaN", "NaN", "Infinity", "-Infinity")
    ],
    Kind.STRING: [
        string(text)
        for text in (" ", "a ", "é", "日本", "a%", "a_c", "it's", "a" * 17, "a" * 16 + "b")
    ],
    Kind.DATE: _times(Kind.DATE, "9999-12-31", "0001-01-01", bound=1),
    Kind.TIME: _times(Kind.TIME, "23:59:59.999999"),
    Kind.TIMESTAMP: _times(Kind.TIMESTAMP, "9999-12-31 23:59:59", "0001-01-01 00:00:00", bound=1),
    Kind.INSTANT: _times(Kind.INSTANT, "9999-12-31 00:00:00+00:00", bound=1),
}

LONG_EDGES = [integer(value) for value in (2**63 - 1, -(2**63), 2**53 + 1, 2**31)]
"""For a BIGINT, beside those of an INT."""

SPELLED = [integer(1000, "1_000"), integer(12, "1_2"), integer(7, "007"), integer(3, "+3")]

WHOLE_DAYS = [
    Node(f"INTERVAL '{text}'", result=INTERVAL)
    for text in ("1 day", "2 days", "30 days", "-1 day", "1 month", "1 year", "1 month 1 day")
]
WITH_TIME = [
    Node(f"INTERVAL '{text}'", result=INTERVAL)
    for text in ("1 second", "90 minutes", "3 hours", "-6 hours", "25 hours", "1 day 2 hours")
]
ORDINARY[Kind.INTERVAL] = [*WHOLE_DAYS, *WITH_TIME, Node("INTERVAL '48 hours'", result=INTERVAL)]


def literal(rng: Random, kind: Kind, edges: float) -> Node:
    """A value that is not NULL. `edges` is the chance of an extreme one, at each depth."""
    if kind in ORDINARY:
        pool = EDGES[kind] if kind in EDGES and rng.random() < edges else ORDINARY[kind]
        return rng.choice(pool)

    def part(of: Kind) -> Node:
        node = null(Type(of)) if rng.random() < 0.2 else literal(rng, of, edges)
        is_long = of is Kind.INTEGER and node.type.bits == 64
        return Node(f"CAST({node.text} AS INT)", result=node.type) if is_long else node

    if kind is Kind.LIST:
        parts = [part(Kind.INTEGER) for _ in range(rng.randrange(4))]
        if not parts:
            return Node("CAST([] AS ARRAY<INT>)", result=Type(kind), duck="CAST([] AS INT[])")
        template = "[" + ", ".join("{}" for _ in parts) + "]"
    elif kind is Kind.PAIR:
        parts, template = [part(Kind.INTEGER), part(Kind.STRING)], "{{a: {}, b: {}}}"
    else:
        parts, template = [part(Kind.INTEGER), part(Kind.PAIR)], "{{a: {}, p: {}}}"
    return Node(
        template.format(*(node.text for node in parts)),
        result=Type(kind, max(node.type.bound for node in parts)),
        duck=template.format(*(node.duck or node.text for node in parts)),
    )


def common_type(nodes: Iterable[Node]) -> Type:
    return reduce(or_, (node.type for node in nodes))
