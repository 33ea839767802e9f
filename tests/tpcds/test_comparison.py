"""The comparison accepts every right answer to a query, and no other."""

from decimal import Decimal

import pytest
from answers import Answer, Quotients

RANKED = "SELECT v FROM (VALUES (1, 'z'), (1, 'y'), (2, 'a'), (3, 'b'), (3, 'c'), (4, 'd')) t(k, v)"


@pytest.mark.parametrize(
    ("clauses", "values", "is_right"),
    [
        ("ORDER BY k LIMIT 4", "zyab", True),
        ("ORDER BY k LIMIT 4", "yzac", True),
        ("ORDER BY k LIMIT 4", "zayb", False),
        ("ORDER BY k LIMIT 4", "zyad", False),
        ("ORDER BY k LIMIT 4", "zzab", False),
        ("ORDER BY k LIMIT 4", "zya", False),
        ("ORDER BY k LIMIT 4", "zyabc", False),
        ("ORDER BY k, v", "yzabcd", True),
        ("ORDER BY k, v", "zyabcd", False),
        ("", "dzcyba", True),
        ("", "dzcybb", False),
    ],
)
def test_only_tied_rows_can_change_places(duck, clauses, values, is_right):
    difference = Answer.of(duck, f"{RANKED} {clauses}").difference([(v,) for v in values])
    assert (difference is None) == is_right


@pytest.mark.parametrize(
    ("expression", "value", "quotients", "is_right"),
    [
        ("20.00 / 3", "6.666667", Quotients(6), True),
        ("20.00 / 3", "6.666666", Quotients(6), False),
        ("20.00 / 3", "6.6667", Quotients(6), False),
        ("20.00 / 3", "6.666667", None, False),
        ("20.00 / 3", "6.666666666666666", None, True),
        ("20.00 / 3 * 100", "666.666700", Quotients(6), False),
        ("20.00 / 3 * 100", "666.666700", Quotients(6, {1: 100}), True),
        ("6.6666667", "6.666667", Quotients(6), False),
        ("NULL::DOUBLE", "0.000000", Quotients(6), False),
    ],
)
def test_only_a_quotient_can_be_rounded(duck, expression, value, quotients, is_right):
    difference = Answer.of(duck, f"SELECT {expression}").difference([(Decimal(value),)], quotients)
    assert (difference is None) == is_right
