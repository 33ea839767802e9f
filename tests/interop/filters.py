"""Filters that readers answer with the help of bounds and null counts."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from pyiceberg import expressions as iceberg

from cases import EXTREMES


@dataclass(frozen=True)
class Filter:
    sql: str
    expression: iceberg.BooleanExpression
    keeps: Callable[[dict], bool]

    def ids(self, rows):
        return sorted(row["id"] for row in rows if self.keeps(row))


def above(column, value, literal):
    return Filter(
        f"{column} > {literal}",
        iceberg.GreaterThan(column, value),
        lambda row: row[column] is not None and row[column] > value,
    )


def below(column, value, literal):
    return Filter(
        f"{column} < {literal}",
        iceberg.LessThan(column, value),
        lambda row: row[column] is not None and row[column] < value,
    )


def equal(column, value, literal):
    return Filter(
        f"{column} = {literal}", iceberg.EqualTo(column, value), lambda row: row[column] == value
    )


FILTERS = [
    above("id", 590, "590"),
    above("qty", 100, "100"),
    below("price", Decimal("-200.00"), "-200.00"),
    above("ts", datetime(2100, 1, 1), "TIMESTAMP '2100-01-01 00:00:00'"),
    # Longer than a truncated bound, so that an upper bound must have been rounded up.
    above("note", "y" * 100, f"'{'y' * 100}'"),
    equal("city", EXTREMES["city"], f"'{EXTREMES['city']}'"),
    equal("weight", 0.5, "0.5"),
    Filter("qty IS NULL", iceberg.IsNull("qty"), lambda row: row["qty"] is None),
    Filter("city IS NOT NULL", iceberg.NotNull("city"), lambda row: row["city"] is not None),
    Filter("isnan(ratio)", iceberg.IsNaN("ratio"), lambda row: row["ratio"] != row["ratio"]),
]
