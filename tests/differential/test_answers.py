"""Which rows count as the same."""

import pytest

from inlay_diff.answers import Answer


def column(*values):
    return Answer(tuple(f'{{"c":{value}}}' for value in values))


@pytest.mark.parametrize(
    ("inlay", "duck"),
    [
        ("1.50", "1.5"),
        ("-0.0", "0.0"),
        ('"NaN"', "NaN"),
        ('"-Infinity"', "-Infinity"),
        ('"12:30:15.500"', '"12:30:15.5"'),
        ('"2026-01-01T00:00:00.250"', '"2026-01-01 00:00:00.25"'),
        ('"2025-12-31T18:30:00Z"', '"2026-01-01 00:00:00+05:30"'),
        ('"+10000-01-01"', '"10000-01-01"'),
        ('"0000-12-31"', '"0001-12-31 (BC)"'),
        ('{"a":[1.0,null]}', '{"a":[1,null]}'),
    ],
)
def test_spellings_of_one_value_are_the_same(inlay, duck):
    assert column(inlay).same_rows(column(duck), in_order=True)


@pytest.mark.parametrize(
    ("inlay", "duck"),
    [
        ("9223372036854775807", "9223372036854775806"),
        ("0.30000000000000004", "0.3"),
        ("true", "1"),
        ('""', "null"),
        ('"1"', "1"),
        ('{"a":null}', "null"),
        ('"2026-01-01"', '"2026-01-01 00:00:00"'),
        ('"2026-01-01T00:00:00Z"', '"2026-01-01 00:00:00"'),
    ],
)
def test_near_values_differ(inlay, duck):
    assert not column(inlay).same_rows(column(duck), in_order=False)


def test_order_counts_only_when_asked_and_repeats_always():
    assert column(1, 2).same_rows(column(2, 1), in_order=False)
    assert not column(1, 2).same_rows(column(2, 1), in_order=True)
    assert not column(1, 1, 2).same_rows(column(1, 2, 2), in_order=False)
