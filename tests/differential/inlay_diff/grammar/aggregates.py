"""Calls of aggregate functions, in a group or over a window."""

from dataclasses import replace

from ..datatypes import BOOLEAN, FLAT, MOST_SCALE, ROUNDED, STRING, Kind, Type, bigint
from ..tree import NOTHING, Level, Node, form, optional
from .nested import element
from .numbers import checked, quotient
from .scope import Scope

MOST_ROWS = 10**6
"""More than any join of the small tables gives."""


def aggregate(scope: Scope, kind: Kind, over: Node = NOTHING) -> Node:
    """In its templates `{0}` is the argument, `{1}` DISTINCT, `{2}` FILTER and `{3}` OVER."""
    argument = scope.expression(kind if kind in FLAT else Kind.INTEGER)
    is_grouped = over is NOTHING
    distinct = optional("DISTINCT ") if is_grouped and scope.chance(0.2) else NOTHING
    only = optional(" FILTER (WHERE {})", scope.at(1).condition()) if scope.chance(0.2) else NOTHING

    def call(name: str, result: Type, value: Node = argument, inner: str = "{0}") -> Node:
        return form(f"{name}({{1}}{inner}){{2}}{{3}}", value, distinct, only, over, result=result)

    of = argument.type
    if kind is Kind.LIST:
        value = element(scope.column(Kind.INTEGER) or scope.literal(Kind.INTEGER))
        inner = "{0} ORDER BY {0}" + scope.pick("", " DESC")
        return call("array_agg", Type(kind, value.type.bound), value, inner)
    if scope.context.has_functions and kind in FLAT and scope.chance(0.15):
        return _chosen(scope, argument, only, over)
    if kind is Kind.INTEGER and scope.chance(0.4):
        if scope.chance(0.5):
            return form("count(*){}{}", only, over, result=bigint(MOST_ROWS))
        counted = scope.column(Kind.TOKEN) or scope.expression(scope.some_kind())
        return call("count", bigint(MOST_ROWS), counted)
    if kind in (Kind.INTEGER, Kind.DECIMAL, Kind.WIDE) and scope.chance(0.5):
        node = call("sum", replace(of, bound=of.bound * MOST_ROWS, bits=64))
        exact = node.text
        if kind is Kind.WIDE:
            exact = "CAST(sum({1}unbounded({0})){2}{3} AS STRING)"
        elif kind is Kind.DECIMAL and of.scale + 4 <= MOST_SCALE and scope.chance(0.3):
            exact, result = quotient(exact, of, "count({1}{0}){2}{3}", bigint(MOST_ROWS))
            node = call("avg", result)
        if total := checked(scope, node, exact):
            return total
    if kind is Kind.DOUBLE and scope.chance(0.6):
        number = scope.expression(Kind.INTEGER)
        if number.type.bound <= 2**31 and scope.chance(0.4):
            return call("avg", ROUNDED, number)
        if not of.scale:
            return call(scope.pick("sum", "avg"), ROUNDED)
    if kind is Kind.BOOLEAN:
        return call(scope.pick("bool_and", "bool_or"), BOOLEAN)
    if kind is Kind.STRING and is_grouped and argument.level == Level.NAME and scope.chance(0.3):
        return call("string_agg", STRING, inner="{0}, ',' ORDER BY {0}")
    return call(scope.pick("min", "max"), of)


def _chosen(scope: Scope, value: Node, only: Node, over: Node) -> Node:
    """An aggregate that DataFusion lacks. The value breaks ties, so that one answer is right."""
    if value.kind is Kind.INTEGER and scope.chance(0.4):
        duck = "count(CASE WHEN {} THEN 1 END){}{}"
        arguments = scope.condition(), only, over
        return form("count_if({}){}{}", *arguments, result=bigint(MOST_ROWS), duck=duck)
    if over is NOTHING and value.level == Level.NAME and scope.chance(0.4):
        text = scope.pick("first", "last") + "({0} ORDER BY {0})"
        return form(text, value, result=value.type)
    if scope.chance(0.3):
        text = f"quantile_disc({{}}, {scope.pick(0, 0.25, 0.5, 1)}){{}}{{}}"
        return form(text, value, only, over, result=value.type)
    key = scope.column(Kind.INTEGER, Kind.STRING, Kind.DATE) or scope.literal(Kind.INTEGER)
    call = "({0}, CASE WHEN ({0}) IS NOT NULL AND ({1}) IS NOT NULL THEN {{k: {1}, v: {0}}} END)"
    name = scope.pick("max_by", "min_by", "arg_max", "arg_min")
    return form(name + call + "{2}{3}", value, key, only, over, result=value.type)
