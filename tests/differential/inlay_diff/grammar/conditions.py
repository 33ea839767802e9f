"""Comparisons and logic."""

from ..datatypes import BOOLEAN, FLAT, NESTED, Kind
from ..tree import Level, Node, infix, listed, optional
from .numbers import converts_exactly
from .scope import Scope, rule

OPERATORS = ("=", "=", "<>", "<", "<=", ">", ">=")

COMPARABLE = {
    Kind.INTEGER: (Kind.DECIMAL, Kind.DOUBLE, Kind.WIDE),
    Kind.DECIMAL: (Kind.INTEGER, Kind.DOUBLE),
    Kind.DOUBLE: (Kind.INTEGER, Kind.DECIMAL),
    Kind.WIDE: (Kind.INTEGER,),
    Kind.DATE: (Kind.TIMESTAMP,),
    Kind.TIMESTAMP: (Kind.DATE, Kind.INSTANT),
    Kind.INSTANT: (Kind.TIMESTAMP, Kind.DATE),
}


def compare(left: Node, operator: str, right: Node) -> Node:
    level = Level.IS if operator.startswith("IS") else Level.COMPARISON
    return infix(left, operator, right, level, BOOLEAN)


def both(left: Node, right: Node) -> Node:
    return infix(left, "AND", right, Level.AND, BOOLEAN)


def _counterpart(scope: Scope, left: Node) -> Node:
    if left.kind in COMPARABLE and scope.chance(0.2):
        right = scope.operand(scope.pick(*COMPARABLE[left.kind]))
        if Kind.DOUBLE not in (left.kind, right.kind) or all(map(converts_exactly, (left, right))):
            return right
    return scope.operand(left.kind)


@rule(12, Kind.BOOLEAN)
def comparison(scope: Scope, _: Kind) -> Node:
    left = scope.expression(scope.some_kind())
    right = _counterpart(scope, left)
    if scope.chance(0.2):
        left, right = right, left
    if scope.chance(0.15):
        return compare(left, scope.pick("IS DISTINCT FROM", "IS NOT DISTINCT FROM"), right)
    return compare(left, scope.pick(*OPERATORS), right)


@rule(2, Kind.BOOLEAN)
def related_comparisons(scope: Scope, _: Kind) -> Node:
    """Two tests of one value, which an optimiser will try to merge."""
    value = scope.expression(scope.some_kind())
    constant = scope.literal(value.kind)

    def test() -> Node:
        sides = [value, constant if scope.chance(0.6) else scope.literal(value.kind)]
        scope.context.rng.shuffle(sides)
        return compare(sides[0], scope.pick(*OPERATORS), sides[1])

    level = scope.pick(Level.AND, Level.AND, Level.OR)
    return infix(test(), level.name, test(), level, BOOLEAN)


@rule(7, Kind.BOOLEAN)
def connective(scope: Scope, _: Kind) -> Node:
    level = scope.pick(Level.AND, Level.OR)
    return infix(scope.condition(), level.name, scope.condition(), level, BOOLEAN)


@rule(2, Kind.BOOLEAN)
def negation(scope: Scope, _: Kind) -> Node:
    return Node("NOT {}", (scope.condition(),), BOOLEAN, Level.NOT, (Level.NOT,))


@rule(3, Kind.BOOLEAN)
def is_test(scope: Scope, _: Kind) -> Node:
    if scope.chance(0.3):
        value, what = scope.condition(), scope.pick("TRUE", "FALSE", "UNKNOWN")
    else:
        value, what = scope.expression(scope.some_kind((*FLAT, *NESTED))), "NULL"
    text = f"{{}} IS {scope.pick('', 'NOT ')}{what}"
    return Node(text, (value,), BOOLEAN, Level.IS, (Level.COMPARISON,))


@rule(2, Kind.BOOLEAN)
def between(scope: Scope, _: Kind) -> Node:
    value = scope.expression(scope.some_kind())
    parts = value, scope.operand(value.kind), scope.operand(value.kind)
    text = f"{{}} {scope.pick('', '', 'NOT ')}BETWEEN {{}} AND {{}}"
    return Node(text, parts, BOOLEAN, Level.BETWEEN, (Level.OTHER,) * 3)


@rule(3, Kind.BOOLEAN)
def in_list(scope: Scope, _: Kind) -> Node:
    value = scope.expression(scope.some_kind())
    make = scope.literal if scope.chance(0.75) else scope.operand
    items = [optional("{}", make(value.kind)) for _ in range(scope.pick(1, 2, 3, 5))]
    if scope.chance(0.15):
        items.append(optional("NULL"))
    text = f"{{}} {scope.pick('', 'NOT ')}IN ({{}})"
    return Node(text, (value, listed(items)), BOOLEAN, Level.BETWEEN, (Level.OTHER,))


@rule(3, Kind.BOOLEAN)
def same_token(scope: Scope, _: Kind) -> Node | None:
    left, right = scope.column(Kind.TOKEN), scope.column(Kind.TOKEN)
    return compare(left, scope.pick("=", "<>"), right) if left and right else None
