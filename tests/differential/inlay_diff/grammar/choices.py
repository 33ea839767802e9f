"""Expressions that give one of their arguments, of any kind."""

from ..datatypes import FLAT, NESTED, Kind
from ..tree import NOTHING, Node, form, listed, optional
from ..values import common_type
from .scope import Scope, rule

KINDS = [kind for kind in (*FLAT, *NESTED) if kind is not Kind.BOOLEAN]


@rule(1, Kind.BOOLEAN)
@rule(2, *KINDS)
def case(scope: Scope, kind: Kind) -> Node:
    subject = scope.expression(scope.some_kind()) if scope.chance(0.25) else None
    results = [scope.expression(kind) for _ in range(scope.pick(1, 1, 2))]
    arms = [
        optional(
            "WHEN {} THEN {}", scope.operand(subject.kind) if subject else scope.condition(), result
        )
        for result in results
    ]
    otherwise = NOTHING
    if scope.chance(0.6):
        results.append(scope.operand(kind))
        otherwise = optional(" ELSE {}", results[-1])
    start = form("CASE {}", subject) if subject else Node("CASE")
    return form("{} {}{} END", start, listed(arms, " "), otherwise, result=common_type(results))


@rule(1, Kind.BOOLEAN, *KINDS)
def coalesce(scope: Scope, kind: Kind) -> Node:
    arguments = scope.expression(kind), scope.operand(kind)
    return form("coalesce({}, {})", *arguments, result=common_type(arguments))


@rule(1, *FLAT, Kind.PAIR)
def nullif(scope: Scope, kind: Kind) -> Node:
    arguments = scope.expression(kind), scope.operand(kind)
    result = common_type(arguments)
    duck = f"CAST(nullif({{}}, {{}}) AS {result.duck})"
    return form("nullif({}, {})", *arguments, result=result, duck=duck)


@rule(1, Kind.INTEGER, Kind.DECIMAL, Kind.DOUBLE, Kind.STRING, Kind.DATE, Kind.TIMESTAMP)
def extreme(scope: Scope, kind: Kind) -> Node:
    arguments = scope.expression(kind), scope.operand(kind)
    name = scope.pick("least", "greatest")
    return form(name + "({}, {})", *arguments, result=common_type(arguments))
