"""Subqueries in expressions, with and without a reference to the outer row."""

from ..datatypes import BOOLEAN, FLAT, Kind
from ..tree import Level, Node, fixed, form
from .aggregates import aggregate
from .conditions import OPERATORS, both
from .ordering import Query
from .queries import derive, query
from .scope import Scope, rule
from .selects import Wanted, select, where
from .sources import from_clause, link


def _rows(scope: Scope, kind: Kind, correlated: float) -> Query:
    context, wanted = scope.context, Wanted([kind])
    if not scope.outer or not scope.chance(correlated):
        return query(context, wanted)
    source = from_clause(context, derive, 2)
    condition = link(context, list(scope.outer), source.columns)
    if condition and scope.chance(0.25):
        other = link(context, list(scope.outer), source.columns, scope.pick(*OPERATORS))
        condition = both(condition, other) if other else condition
    return select(context, source, wanted, condition)


@rule(6, Kind.BOOLEAN)
def exists(scope: Scope, _: Kind) -> Node | None:
    if scope.outer is None or not scope.context.take_query():
        return None
    rows = _rows(scope, Kind.INTEGER, correlated=0.85)
    if scope.chance(0.5):
        return Node("NOT EXISTS ({})", (rows.node,), BOOLEAN, Level.NOT)
    return form("EXISTS ({})", rows.node, result=BOOLEAN)


@rule(8, Kind.BOOLEAN)
def membership(scope: Scope, _: Kind) -> Node | None:
    if scope.outer is None or not scope.context.take_query():
        return None
    value = Scope(scope.context, scope.columns, 1).expression(scope.some_kind())
    rows = _rows(scope, value.kind, correlated=0.25)
    # Inlay's parser takes no second parenthesis after ANY or ALL.
    if scope.chance(0.2) and not rows.node.sql().startswith("("):
        operator = f"{scope.pick(*OPERATORS)} {scope.pick('ANY', 'ALL')}"
        level = Level.COMPARISON
    else:
        operator, level = scope.pick("IN", "NOT IN"), Level.BETWEEN
    return Node(f"{{}} {operator} ({{}})", (value, rows.node), BOOLEAN, level, (level + 1,))


@rule(2, *FLAT)
def scalar(scope: Scope, kind: Kind) -> Node | None:
    context = scope.context
    if scope.outer is None or not context.take_query():
        return None
    source = from_clause(context, derive, 2)
    inner = Scope(context, source.columns, 1)
    condition = link(context, list(scope.outer), source.columns) if scope.chance(0.6) else None
    call = aggregate(inner, kind)
    parts = fixed(call), source.node, where(inner, 0.3, condition)
    return form("(SELECT {} FROM {}{})", *parts, result=call.type)
