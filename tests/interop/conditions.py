"""Filters and SQL literals made from Python values of any type."""

import operator
import re
from datetime import date, datetime, time
from decimal import Decimal
from uuid import UUID

from pyiceberg import expressions as iceberg

from filters import Filter

COMPARISONS = {
    "=": (operator.eq, iceberg.EqualTo),
    "<": (operator.lt, iceberg.LessThan),
    "<=": (operator.le, iceberg.LessThanOrEqual),
    ">": (operator.gt, iceberg.GreaterThan),
    ">=": (operator.ge, iceberg.GreaterThanOrEqual),
}


def literal(value):
    match value:
        case None:
            return "NULL"
        case str():
            return "'" + value.replace("'", "''") + "'"
        case bytes():
            return f"X'{value.hex()}'"
        case Decimal():
            return f"{value:f}"
        case float():
            return f"CAST('{value}' AS DOUBLE)"
        case UUID():
            return f"CAST('{value}' AS UUID)"
        case datetime():
            return f"{'TIMESTAMPTZ' if value.tzinfo else 'TIMESTAMP'} '{value}'"
        case date():
            return f"DATE '{value}'"
        case time():
            return f"TIME '{value}'"
        case _:
            return str(value)


def for_duckdb(sql):
    """DuckDB reads X'..' as a string."""
    return re.sub(r"\bX('[0-9a-f]*')", r"from_hex(\1)", sql)


def value_at(row, column):
    for name in column.split("."):
        row = None if row is None else row[name]
    return row


def compare(column, symbol, value):
    holds, expression = COMPARISONS[symbol]
    return Filter(
        f"{column} {symbol} {literal(value)}",
        expression(column, value),
        lambda row: (found := value_at(row, column)) is not None and holds(found, value),
    )


def among(column, *values):
    return Filter(
        f"{column} IN ({', '.join(map(literal, values))})",
        iceberg.In(column, values),
        lambda row: value_at(row, column) in values,
    )


def starts_with(column, prefix):
    return Filter(
        f"{column} LIKE {literal(prefix + '%')}",
        iceberg.StartsWith(column, prefix),
        lambda row: (value_at(row, column) or "").startswith(prefix),
    )


def is_null(column):
    return Filter(
        f"{column} IS NULL", iceberg.IsNull(column), lambda row: value_at(row, column) is None
    )


def not_null(column):
    return Filter(
        f"{column} IS NOT NULL",
        iceberg.NotNull(column),
        lambda row: value_at(row, column) is not None,
    )
