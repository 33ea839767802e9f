"""The small tables of a seed."""

from dataclasses import dataclass, replace
from itertools import pairwise
from random import Random

from . import values
from .datatypes import Kind, Type
from .tree import Dialect, Node

NAMES = {
    "id": Kind.INTEGER,
    "k": Kind.INTEGER,
    "n": Kind.INTEGER,
    "m": Kind.DECIMAL,
    "w": Kind.WIDE,
    "f": Kind.DOUBLE,
    "s": Kind.STRING,
    "u": Kind.STRING,
    "ok": Kind.BOOLEAN,
    "d": Kind.DATE,
    "ts": Kind.TIMESTAMP,
    "tz": Kind.INSTANT,
    "l": Kind.LIST,
    "p": Kind.PAIR,
    "r": Kind.NEST,
}
"""A name has one kind in all tables, so that any two can be joined by it."""

KEY = "id"
"""No two rows have the same value in this column. Every table has it, unless it is `Tracked`."""

SPREAD, SPREAD_VALUES = "v", 48
"""A `Tracked` table has this column, of many values, so that a write can choose few rows."""

TOUCHES = "touches"

TRANSFORMS = {
    Kind.INTEGER: ("{}", "bucket(2, {})", "truncate(4, {})"),
    Kind.DECIMAL: ("{}", "bucket(2, {})"),
    Kind.STRING: ("{}", "bucket(2, {})", "truncate(1, {})"),
    Kind.BOOLEAN: ("{}",),
    Kind.DATE: ("{}", "years({})", "months({})"),
    Kind.TIMESTAMP: ("years({})", "days({})", "hours({})"),
    Kind.INSTANT: ("months({})", "days({})"),
}

PROPERTIES = (
    "'write.parquet.page-row-limit' = '2'",
    "'write.parquet.row-group-limit' = '2'",
    "'write.parquet.bloom-filter-enabled.column.k' = 'true'",
    "'write.metadata.metrics.default' = 'counts'",
)

Row = dict[str, Node]
"""A column that is missing is NULL."""


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    is_required: bool = False

    @property
    def capacity(self) -> int:
        """The largest bound of a number that it can store."""
        return 10**7 if self.type.kind is Kind.DECIMAL else self.type.limit

    def declaration(self, dialect: Dialect) -> str:
        name = self.type.sql if dialect is Dialect.INLAY else self.type.duck
        if self.type.kind is Kind.DECIMAL:
            name = f"DECIMAL({7 + self.type.scale}, {self.type.scale})"
        return f"{self.name} {name}{' NOT NULL' * self.is_required}"


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[Column, ...]
    inserts: tuple[tuple[Row, ...], ...]
    """Each makes one file, or one in each partition."""
    layout: tuple[str, ...] = ()
    """The clauses after the columns, which only Inlay gets."""
    properties: tuple[str, ...] = ()
    """Each is `'key' = 'value'`."""

    @property
    def duck_name(self) -> str:
        """The name by which DuckDB writes it."""
        return self.name

    def script(self, dialect: Dialect) -> list[str]:
        name = self.name if dialect is Dialect.INLAY else self.duck_name
        clauses = [f"CREATE TABLE {name} ({self._declarations(dialect)})"]
        if dialect is Dialect.INLAY:
            clauses += self.layout
            if self.properties:
                clauses.append(f"TBLPROPERTIES ({', '.join(self.properties)})")
        else:
            name += f" ({', '.join(column.name for column in self.columns)})"
        script = [" ".join(clauses)]
        for rows in self.inserts:
            tuples = ", ".join(self._tuple(row, dialect) for row in rows)
            script.append(f"INSERT INTO {name} VALUES {tuples}")
        return script

    def duck_removal(self) -> str:
        return f"DROP TABLE IF EXISTS {self.name}"

    def _declarations(self, dialect: Dialect) -> str:
        return ", ".join(column.declaration(dialect) for column in self.columns)

    def _tuple(self, row: Row, dialect: Dialect) -> str:
        cells = (row[c.name].sql(dialect) if c.name in row else "NULL" for c in self.columns)
        return f"({', '.join(cells)})"


@dataclass(frozen=True)
class Tracked(Table):
    """A table whose writes are committed, and whose rows DuckDB tells apart.

    There it has two more columns: an identity from a counter, and how often the row was assigned.
    Statements read it through a view without them, so that they see what they see in Inlay.
    """

    @property
    def duck_name(self) -> str:
        return f"tracked_{self.name}"

    def script(self, dialect: Dialect) -> list[str]:
        script = super().script(dialect)
        if dialect is Dialect.INLAY:
            return script
        view = f"SELECT * EXCLUDE (identity, {TOUCHES}) FROM {self.duck_name}"
        counter = "CREATE SEQUENCE IF NOT EXISTS identities"
        return [counter, *script, f"CREATE VIEW {self.name} AS {view}"]

    def duck_removal(self) -> str:
        return f"DROP VIEW IF EXISTS {self.name}; DROP TABLE IF EXISTS {self.duck_name}"

    def _declarations(self, dialect: Dialect) -> str:
        hidden = f", identity BIGINT DEFAULT nextval('identities'), {TOUCHES} INT DEFAULT 0"
        return super()._declarations(dialect) + hidden * (dialect is not Dialect.INLAY)


def random_tables(rng: Random) -> tuple[Table, ...]:
    # With few names in a seed, its tables share most of them.
    names = rng.sample([name for name in NAMES if name not in (KEY, "k")], 7)
    return tuple(_table(rng, f"t{number}", names) for number in range(4))


def _table(rng: Random, name: str, names: list[str]) -> Table:
    count = rng.choice((0, 1, 2)) if rng.random() < 0.08 else rng.randint(4, 14)
    keys = rng.sample(range(count + 2), count)
    if rng.random() < 0.5:
        keys.sort()
    rows: list[Row] = [{KEY: values.integer(key)} for key in keys]
    columns = [Column(KEY, Type(Kind.INTEGER, count + 2), rng.random() < 0.5)]
    columns += [fill(rng, other, rows) for other in ("k", *rng.sample(names, rng.randint(2, 5)))]
    if rng.random() < 0.3:
        rng.shuffle(columns)
    cuts = sorted({0, count, *(rng.randint(0, count) for _ in range(rng.randrange(4)))})
    inserts = tuple(tuple(rows[start:end]) for start, end in pairwise(cuts))
    layout = partitioning(rng, columns) if rng.random() < 0.3 else ()
    properties = (rng.choice(PROPERTIES),) if rng.random() < 0.4 else ()
    return Table(name, tuple(columns), inserts, layout, properties)


def fill(rng: Random, name: str, rows: list[Row]) -> Column:
    """Adds a column to the rows."""
    kind = NAMES[name]
    of = Type(kind)
    if kind is Kind.INTEGER:
        of = Type(kind, bits=rng.choice((32, 32, 64)))
    elif kind is Kind.DECIMAL:
        of = Type(kind, scale=rng.choice((2, 2, 3)))
    is_required = rng.random() < 0.2
    nulls = 0 if is_required else rng.choice((0, 0.2, 0.2, 0.2, 0.5))
    edges = rng.choice((0, 0, 0, 0.3) if name == "k" else (0, 0.35))
    for row in rows:
        if rng.random() >= nulls:
            is_long = of.bits == 64 and rng.random() < edges / 2
            value = rng.choice(values.LONG_EDGES) if is_long else values.literal(rng, kind, edges)
            row[name] = value
            of = replace(of, bound=max(of.bound, value.type.bound))
    return Column(name, of, is_required)


def partitioning(rng: Random, columns: list[Column]) -> tuple[str, ...]:
    column = rng.choice([column for column in columns if column.type.kind in TRANSFORMS])
    transform = rng.choice(TRANSFORMS[column.type.kind])
    return (f"PARTITIONED BY ({transform.format(column.name)})",)
