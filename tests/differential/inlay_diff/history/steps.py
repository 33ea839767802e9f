"""The tables and the steps of a history."""

from dataclasses import dataclass, replace
from itertools import pairwise
from random import Random

from .. import values
from ..datatypes import Kind, Type
from ..grammar import random_change, random_query
from ..storage import FORMAT, MODES, mode_properties, pair, stored_as
from ..tables import (
    KEY,
    SPREAD,
    SPREAD_VALUES,
    Column,
    Row,
    Table,
    Tracked,
    fill,
    partitioning,
    random_tables,
)
from ..tree import Node, Statement, form, listed, optional

TARGET = "h"

PROPERTIES = (
    "'write.parquet.page-row-limit' = '4'",
    "'write.parquet.row-group-limit' = '10'",
    "'write.parquet.bloom-filter-enabled.column.k' = 'true'",
    "'write.metadata.metrics.default' = 'counts'",
)

REWRITE = f"rewrite_data_files(table => '{TARGET}', options => map('rewrite-all', 'true')"
UPKEEP = (
    f"OPTIMIZE {TARGET}",
    f"OPTIMIZE {TARGET}",
    f"OPTIMIZE {TARGET} WHERE {SPREAD} < 8",
    f"CALL system.{REWRITE})",
    f"CALL system.{REWRITE}, strategy => 'sort', sort_order => 'k DESC')",
    f"CALL system.rewrite_manifests('{TARGET}')",
    f"CREATE INDEX IF NOT EXISTS ON {TARGET} ({SPREAD})",
)
VERIFY = f"CALL system.verify_table('{TARGET}')"


@dataclass(frozen=True)
class Step:
    statements: tuple[Statement, ...]
    end: str | None = None
    """COMMIT or ROLLBACK, if it is a transaction. Otherwise it has one statement."""


@dataclass(frozen=True)
class History:
    tables: tuple[Table, ...]
    """The last is the one that is written."""
    steps: tuple[Step, ...]


def only_inlay(sql: str) -> Statement:
    """A statement that must leave the rows as they are."""
    return Statement(Node(sql, duck="SELECT 1"), TARGET)


def random_history(rng: Random, seed: int, count: int) -> History:
    """A shorter history of a seed is the start of a longer one, but for its last step."""
    sources = random_tables(rng)[:2]
    target = stored_as(_target(rng, sources), seed, rng)
    is_old = pair(FORMAT, "2") in target.properties
    upgrade = rng.randrange(8, 40) if is_old and rng.random() < 0.6 else None
    switches = rng.choice((0, 0.04))
    steps = []
    for number in range(count - 1):
        own = Random(f"{seed}/{number}")
        if number == upgrade:
            step = _altering(own, sources, target, (pair(FORMAT, "3"),))
        elif own.random() < switches:
            mode = own.choice((*MODES, "auto"))
            step = _altering(own, sources, target, mode_properties(mode, own))
        else:
            step = _step(own, sources, target)
        steps.append(step)
    return History((*sources, target), (*steps, Step((only_inlay(VERIFY),))))


def _target(rng: Random, sources: tuple[Table, ...]) -> Tracked:
    spread = list(range(SPREAD_VALUES))
    if rng.random() < 0.5:
        rng.shuffle(spread)
    rows: list[Row] = [dict.fromkeys((KEY, SPREAD), values.integer(value)) for value in spread]
    names = sorted({column.name for table in sources for column in table.columns} - {KEY, "k"})
    names = rng.sample(names, min(len(names), rng.randint(2, 4)))
    columns = [_widest(fill(rng, name, rows)) for name in ("k", *names)]
    layout: tuple[str, ...] = ()
    if rng.random() < 0.5:
        coarse = rng.choice((f"bucket(2, {SPREAD})", f"truncate(24, {SPREAD})", "bucket(2, k)"))
        layout = rng.choice((partitioning(rng, columns), (f"PARTITIONED BY ({coarse})",)))
    columns.insert(rng.randint(0, len(columns)), _widest(Column(SPREAD, Type(Kind.INTEGER))))
    cuts = sorted({0, len(rows), *(rng.randrange(len(rows)) for _ in range(rng.randrange(3)))})
    inserts = tuple(tuple(rows[start:end]) for start, end in pairwise(cuts))
    properties = tuple(each for each in PROPERTIES if rng.random() < 0.4)
    return Tracked(TARGET, tuple(columns), inserts, layout, properties)


def _widest(column: Column) -> Column:
    """A column that writes have changed may hold any value of its type."""
    of = column.type
    if of.kind is Kind.DOUBLE:
        return replace(column, type=replace(of, scale=1))
    if of.kind in (Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT):
        return replace(column, type=replace(of, bound=1))
    if of.kind is Kind.DECIMAL:
        return replace(column, type=replace(of, bound=column.capacity))
    if of.kind in (Kind.BOOLEAN, Kind.STRING):
        return column
    bound = {Kind.INTEGER: of.limit + 1, Kind.WIDE: of.limit}.get(of.kind, 2**31)
    return replace(column, type=replace(of, bound=bound))


def _step(rng: Random, sources: tuple[Table, ...], target: Tracked) -> Step:
    chance = rng.random()
    if chance < 0.04:
        return Step((only_inlay(rng.choice(UPKEEP)),))
    if chance < 0.08:
        return Step((only_inlay(VERIFY),))
    if chance < 0.2:
        statements = tuple(_statement(rng, sources, target) for _ in range(rng.randint(2, 5)))
        return Step(statements, "COMMIT" if rng.random() < 0.85 else "ROLLBACK")
    return Step((_statement(rng, sources, target),))


def _altering(
    rng: Random, sources: tuple[Table, ...], target: Tracked, properties: tuple[str, ...]
) -> Step:
    alter = only_inlay(f"ALTER TABLE {TARGET} SET TBLPROPERTIES ({', '.join(properties)})")
    if rng.random() < 0.7:
        return Step((alter,))
    statements = [alter, *(_statement(rng, sources, target) for _ in range(2))]
    rng.shuffle(statements)
    return Step(tuple(statements), "COMMIT")


def _statement(rng: Random, sources: tuple[Table, ...], target: Tracked) -> Statement:
    chance = rng.random()
    if chance < 0.08:
        return random_query(rng, (*sources, target, target, target))
    if chance < 0.2:
        return _new_rows(rng, target)
    return random_change(rng, (*sources, *sources, target), target)


def _new_rows(rng: Random, target: Tracked) -> Statement:
    """Makes up for the rows that are deleted."""
    tags = {column: object() for column in target.columns}

    def cell(column: Column) -> Node:
        if column.name == SPREAD:
            return values.integer(rng.randrange(SPREAD_VALUES))
        if not column.is_required and rng.random() < 0.2:
            return Node("NULL")
        return values.literal(rng, column.type.kind, edges=0.1)

    def row() -> Node:
        cells = (optional("{}", cell(column), tag=tag) for column, tag in tags.items())
        return optional("({})", listed(cells))

    names = listed(optional(column.name, tag=tag) for column, tag in tags.items())
    rows = listed(row() for _ in range(rng.choice((1, 2, 3, 12, 24))))
    name = Node(TARGET, duck=target.duck_name)
    return Statement(form("INSERT INTO {} ({}) VALUES {}", name, names, rows), TARGET)
