"""Conditions that few rows meet. A write is deferred only if it leaves most of a file alone."""

from ..datatypes import BOOLEAN
from ..tables import SPREAD, SPREAD_VALUES, Table, Tracked
from ..tree import Level, Node
from .scope import Context
from .sources import Source, name_of

HOT_VALUES = 8
"""These are chosen more often, so that rows are changed again while they are carried."""


def few_rows(
    context: Context, table: Table, target: Source, is_joined: bool = False
) -> Node | None:
    """None for a table that is not tracked, and now and then. A join leaves out rows already."""
    if not isinstance(table, Tracked) or context.chance(0.3 if is_joined else 0.06):
        return None
    (column,) = (column.text for column in target.columns if name_of(column) == SPREAD)

    def value() -> int:
        return context.rng.randrange(HOT_VALUES if context.chance(0.3) else SPREAD_VALUES)

    divisor, low = context.pick(2, 3) if is_joined else context.pick(7, 11, 17), value()
    remainder = f"% {divisor} = {low % divisor}"
    others = f"= {low}", f"BETWEEN {low} AND {low + 2}", f"IN ({low}, {value()}, {value()})"
    test = remainder if is_joined else context.pick(remainder, *others)
    return Node(f"{column} {test}", result=BOOLEAN, level=Level.COMPARISON)
