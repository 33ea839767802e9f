"""The types of the grammar, with what it must know to keep a statement from failing."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    BOOLEAN = "BOOLEAN"
    INTEGER = "INTEGER"
    DECIMAL = "DECIMAL"
    WIDE = "DECIMAL(38, 0)"
    DOUBLE = "DOUBLE"
    STRING = "STRING"
    DATE = "DATE"
    TIME = "TIME"
    TIMESTAMP = "TIMESTAMP"
    INSTANT = "TIMESTAMPTZ"
    INTERVAL = "INTERVAL"
    LIST = "ARRAY<INT>"
    PAIR = "STRUCT<a INT, b STRING>"
    NEST = "STRUCT<a INT, p STRUCT<a INT, b STRING>>"
    TOKEN = "TOKEN"
    """A random number. Only whether two are equal can be compared between engines."""
    QUERY = "QUERY"
    RELATION = "RELATION"


FLAT = (
    Kind.BOOLEAN,
    Kind.INTEGER,
    Kind.DECIMAL,
    Kind.WIDE,
    Kind.DOUBLE,
    Kind.STRING,
    Kind.DATE,
    Kind.TIME,
    Kind.TIMESTAMP,
    Kind.INSTANT,
)
"""The kinds that both engines sort, group and compare alike."""

NESTED = (Kind.LIST, Kind.PAIR, Kind.NEST)

DECIMAL_DIGITS = 22
"""The most digits before the point. With `MOST_SCALE`, any two decimals have a common type."""
MOST_SCALE = 8

DUCK_NAMES = {
    Kind.LIST: "INT[]",
    Kind.PAIR: "STRUCT(a INT, b STRING)",
    Kind.NEST: "STRUCT(a INT, p STRUCT(a INT, b STRING))",
}


@dataclass(frozen=True, slots=True)
class Type:
    kind: Kind
    bound: int = 0
    """No value is larger in magnitude. For dates and times, 1 if the year may be 0001 or 9999."""
    scale: int = 0
    """For a DOUBLE, 1 if it may have been rounded, so that its sum depends on the order of rows."""
    bits: int = 32

    @property
    def limit(self) -> int:
        """The largest bound that cannot overflow."""
        if self.kind is Kind.INTEGER:
            return (1 << (self.bits - 1)) - 1
        return int(10 ** (38 if self.kind is Kind.WIDE else DECIMAL_DIGITS)) - 1

    @property
    def sql(self) -> str:
        if self.kind is Kind.INTEGER:
            return "INT" if self.bits == 32 else "BIGINT"
        if self.kind is Kind.DECIMAL:
            return f"DECIMAL({DECIMAL_DIGITS + self.scale}, {self.scale})"
        return self.kind.value

    @property
    def duck(self) -> str:
        return DUCK_NAMES.get(self.kind) or self.sql

    def __or__(self, other: "Type") -> "Type":
        """The type of a value that is of this type or of the other."""
        return Type(
            self.kind,
            max(self.bound, other.bound),
            max(self.scale, other.scale),
            max(self.bits, other.bits),
        )


BOOLEAN = Type(Kind.BOOLEAN)
STRING = Type(Kind.STRING)
ROUNDED = Type(Kind.DOUBLE, scale=1)
INTERVAL = Type(Kind.INTERVAL)


def bigint(bound: int) -> Type:
    return Type(Kind.INTEGER, bound, bits=64)
