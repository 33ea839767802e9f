"""What DuckDB says that a query may return, and whether Inlay's rows are among that."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal

FLOAT_ERROR = Decimal("1e-13")
"""Relative. Sums of floats depend on their order."""

FINAL_LIMIT = re.compile(r"\s+LIMIT\s+(\d+)$", re.IGNORECASE)


@dataclass(frozen=True)
class Quotients:
    """The decimal quotients and averages of a query, which DuckDB gives as floats."""

    scale: int
    """Four more digits than the dividend has."""
    gains: dict[int, int] = field(default_factory=dict)
    """By the place of a column, from 1: how much the query magnifies a rounding, if it does."""

    def rounding(self, place, value):
        """How far a correctly rounded value can be from the true one."""
        if value.as_tuple().exponent != -self.scale:
            return 0
        return self.gains.get(place, 1) * Decimal("0.5").scaleb(-self.scale)


@dataclass(frozen=True)
class Answer:
    ties: list[list[tuple]]
    """All rows before the LIMIT, in order. Those of one list may come in any order."""
    limit: int | None

    @classmethod
    def of(cls, duck, query):
        query = query.strip().removesuffix(";").strip()
        limit = FINAL_LIMIT.search(query)
        query = FINAL_LIMIT.sub("", query)
        places = range(1, len(duck.sql(query).columns) + 1)
        joint = "," if is_ordered(duck, query) else "ORDER BY"

        def ties_broken(direction):
            keys = ", ".join(f"{place} {direction}" for place in places)
            return duck.execute(f"{query} {joint} {keys}").fetchall()

        ties = find_ties(ties_broken("ASC NULLS LAST"), ties_broken("DESC NULLS FIRST"))
        return cls(ties, limit and int(limit[1]))

    def difference(self, rows, quotients=None):
        """The first way in which the rows are not this answer, or None."""
        count = sum(map(len, self.ties))
        count = count if self.limit is None else min(count, self.limit)
        if len(rows) != count:
            return f"{len(rows)} rows instead of {count}"
        start = 0
        for tied in self.ties:
            left = list(tied)
            for number, row in enumerate(rows[start : start + len(tied)], start + 1):
                match = next((other for other in left if same_row(row, other, quotients)), None)
                if match is None:
                    return f"row {number} is {row}, instead of one of {left[:3]}"
                left.remove(match)
            start += len(tied)
        return None


def is_ordered(duck, query):
    modifiers = "json_serialize_sql(?) ->> '$.statements[0].node.modifiers[*].type'"
    return "ORDER_MODIFIER" in duck.execute(f"SELECT {modifiers}", [query]).fetchone()[0]


def find_ties(forwards, backwards):
    """Splits rows where their order is settled, given the two opposite ways to break its ties.

    Both have had the same rows exactly where a tie ends, or between rows that are all alike. So
    the keys need not be known, and many queries are ordered by keys that they do not return.
    """
    ties, tied, balance = [], [], Counter()
    for first, last in zip(forwards, backwards, strict=True):
        tied.append(first)
        for row, step in ((first, 1), (last, -1)):
            balance[row] += step
            if not balance[row]:
                del balance[row]
        if not balance:
            ties.append(tied)
            tied = []
    assert not tied, "DuckDB gave other rows the second time"
    return ties


def same_row(row, expected, quotients):
    def same(place, value, other):
        if isinstance(other, date):
            return value == other.isoformat()
        if not (isinstance(other, float) and isinstance(value, Decimal)):
            return value == other
        rounding = quotients.rounding(place, value) if quotients else 0
        return abs(value - Decimal(other)) <= rounding + abs(value) * FLOAT_ERROR

    return len(row) == len(expected) and all(map(same, itertools.count(1), row, expected))
