"""The types and values of a seed."""

from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal


def number_type(numbers: Iterable[Decimal | int]) -> str:
    """`DOUBLE` if any number has digits after the point, and otherwise a type of whole numbers."""
    decimals = [Decimal(number) for number in numbers]
    if any(not number.is_finite() or int(number.as_tuple().exponent) < 0 for number in decimals):
        return "DOUBLE"
    largest = max((number.copy_abs() for number in decimals), default=0)
    return "BIGINT" if largest < 2**63 else "DECIMAL(38, 0)" if largest < 10**38 else "DOUBLE"


def timestamp_type(times: Iterable[datetime]) -> str:
    return "TIMESTAMPTZ" if any(time.tzinfo for time in times) else "TIMESTAMP"


def as_text(value: object) -> str | None:
    """A value as text that Inlay converts to the column's type."""
    if value is None:
        return None
    return f"{value:f}" if isinstance(value, Decimal) else str(value)
