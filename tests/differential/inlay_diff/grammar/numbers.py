"""Arithmetic and numeric casts. Bounds tell which operations can overflow."""

from dataclasses import replace

from .. import values
from ..datatypes import DECIMAL_DIGITS, MOST_SCALE, ROUNDED, Kind, Type, bigint
from ..tree import Level, Node, form, infix
from .scope import Scope, rule


def converts_exactly(number: Node) -> bool:
    """Whether it becomes the same DOUBLE however an engine goes about it."""
    of = number.type
    return of.kind is not Kind.DECIMAL or bool(of.bound * 10**of.scale < 2**53)


def checked(scope: Scope, node: Node, exact: str) -> Node | None:
    """Has DuckDB compute `exact`, which cannot overflow, and cast that to the type in Inlay."""
    of = node.type
    node.duck = f"CAST({exact} AS {of.duck})"
    if of.bound <= of.limit:
        return node
    # How many digits a computed decimal has room for differs between engines, below 38.
    if not scope.context.may_fail or of.kind is Kind.DECIMAL:
        return None
    return replace(node, result=replace(of, bound=of.limit + 1), lenient=f"TRY_{node.duck}")


def quotient(dividend: str, of: Type, divisor: str, by: Type) -> tuple[str, Type]:
    """DuckDB's spelling of a decimal quotient as Inlay defines it, and its type."""
    result = Type(Kind.DECIMAL, of.bound * 10**by.scale + 1, of.scale + 4)
    whole = "CAST(CAST({} AS {}) * {} AS HUGEINT)".format
    top = whole(dividend, replace(of, kind=Kind.DECIMAL).duck, 10 ** (result.scale + by.scale))
    bottom = whole(divisor, replace(by, kind=Kind.DECIMAL).duck, 10**by.scale)
    unit = "0." + "1".rjust(result.scale, "0")
    return f"CAST(rounded_quotient({top}, {bottom}) AS DECIMAL(30, 0)) * {unit}", result


def _divisor(scope: Scope, kind: Kind) -> Node:
    if scope.chance(0.5):
        return values.integer(scope.pick(2, 3, 7))
    value = scope.expression(kind)
    if scope.context.may_fail:
        return form("({})", value, result=value.type, duck="not_zero({})", lenient="nullif({}, 0)")
    text = "CASE WHEN {0} <> 0 THEN {0} END"
    return Node(text, (value,), value.type, needs=(Level.BETWEEN,))


@rule(6, Kind.INTEGER, Kind.DECIMAL)
@rule(2, Kind.WIDE)
def arithmetic(scope: Scope, kind: Kind) -> Node | None:
    left = scope.expression(kind)
    right = scope.operand(scope.pick(kind, kind, Kind.INTEGER))
    operator = scope.pick("+", "-") if kind is Kind.WIDE else scope.pick("+", "-", "*")
    a, b = left.type, right.type
    if operator == "*":
        level, result = (
            Level.PRODUCT,
            replace(a | b, bound=a.bound * b.bound, scale=a.scale + b.scale),
        )
    else:
        level, result = Level.SUM, replace(a | b, bound=a.bound + b.bound)
    if result.scale > MOST_SCALE:
        return None
    exact = {
        Kind.INTEGER: f"CAST({{0}} AS HUGEINT) {operator} {{1}}",
        Kind.DECIMAL: f"CAST({{0}} AS {a.duck}) {operator} {{1}}",
        Kind.WIDE: f"CAST(unbounded({{0}}) {operator} unbounded({{1}}) AS STRING)",
    }[kind]
    return checked(scope, infix(left, operator, right, level, result), exact)


@rule(3, Kind.INTEGER)
def integer_division(scope: Scope, kind: Kind) -> Node | None:
    left, right = scope.expression(kind), _divisor(scope, kind)
    result = replace(left.type | right.type, bound=left.type.bound)
    operator, duck = scope.pick(("/", "//"), ("%", "%"))
    node = infix(left, operator, right, Level.PRODUCT, result)
    return checked(scope, node, f"CAST({{0}} AS HUGEINT) {duck} {{1}}")


@rule(3, Kind.DECIMAL)
def decimal_division(scope: Scope, kind: Kind) -> Node | None:
    left, right = scope.expression(kind), _divisor(scope, scope.pick(kind, Kind.INTEGER))
    if left.type.scale + 4 > MOST_SCALE or left.type.bound > 10**10 or right.type.scale > 4:
        return None
    # A dividend of literals alone would make the quotient a DOUBLE.
    is_column = left.level == Level.NAME
    declared = Node("{}" if is_column else f"CAST({{}} AS {left.type.sql})", (left,))
    exact, result = quotient("{0}", left.type, "{1}", right.type)
    return checked(scope, infix(declared, "/", right, Level.PRODUCT, result), exact)


@rule(5, Kind.DOUBLE)
def float_arithmetic(scope: Scope, kind: Kind) -> Node | None:
    left, operator = scope.expression(kind), scope.pick("+", "-", "*", "/")
    if operator == "/":
        right = values.integer(scope.pick(2, 3, -7))
    else:
        right = scope.operand(scope.pick(kind, kind, Kind.INTEGER, Kind.DECIMAL))
    level = Level.SUM if operator in "+-" else Level.PRODUCT
    return infix(left, operator, right, level, ROUNDED) if converts_exactly(right) else None


@rule(2, Kind.INTEGER, Kind.DECIMAL, Kind.DOUBLE, Kind.WIDE)
def sign(scope: Scope, kind: Kind) -> Node | None:
    value = scope.expression(kind)
    if scope.chance(0.5):
        node = Node("-{}", (value,), value.type, Level.SIGN, (Level.CAST,))
    else:
        node = form("abs({})", value, result=value.type)
    if kind is not Kind.INTEGER:
        return node
    return checked(scope, node, node.text.format("CAST({} AS HUGEINT)"))


@rule(1, Kind.INTEGER)
def bitwise(scope: Scope, kind: Kind) -> Node:
    left = scope.expression(kind)
    right = scope.operand(kind)
    result = left.type | right.type
    result = replace(result, bound=min(2 * result.bound + 1, result.limit + 1))
    return infix(left, scope.pick("&", "|"), right, Level.OTHER, result)


@rule(2, Kind.DECIMAL, Kind.DOUBLE)
def rounding(scope: Scope, kind: Kind) -> Node | None:
    value = scope.expression(kind)
    if kind is Kind.DOUBLE:
        return form(scope.pick("ceil({})", "floor({})", "round({})"), value, result=value.type)
    text, scale = scope.pick(
        ("ceil({})", 0), ("floor({})", 0), ("round({})", 0), ("round({}, 1)", 1)
    )
    # Engines differ in the scale that they keep, which a quotient would show.
    result = Type(kind, value.type.bound + 1, scale)
    node = form(f"CAST({text} AS {result.sql})", value, result=result)
    return checked(scope, node, text)


def cast(scope: Scope, value: Node, to: Type, name: str | None = None) -> Node:
    name = name or to.sql
    if scope.chance(0.25):
        return Node(f"{{}}::{name}", (value,), to, Level.CAST, (Level.CAST,))
    return form(f"CAST({{}} AS {name})", value, result=to)


@rule(3, Kind.INTEGER)
def to_integer(scope: Scope, kind: Kind) -> Node | None:
    value = scope.expression(scope.some_kind((kind, Kind.DECIMAL, Kind.DOUBLE, Kind.BOOLEAN)))
    to = Type(kind, max(value.type.bound, 1), bits=scope.pick(32, 64))
    exact = "trunc({})" if value.kind in (Kind.DECIMAL, Kind.DOUBLE) else "{}"
    if value.kind is Kind.DOUBLE or (to.bound > to.limit and scope.chance(0.5)):
        to = replace(to, bound=to.limit + 1)
        duck = f"TRY_CAST({exact} AS {to.duck})"
        return form(f"TRY_CAST({{}} AS {to.sql})", value, result=to, duck=duck)
    return checked(scope, cast(scope, value, to), exact)


@rule(3, Kind.DECIMAL)
def to_decimal(scope: Scope, kind: Kind) -> Node | None:
    value = scope.expression(scope.some_kind((kind, Kind.INTEGER)))
    to = Type(kind, value.type.bound + 1, scope.pick(0, 1, 2, 4))
    digits = len(str(to.bound))
    if digits > DECIMAL_DIGITS:
        return None
    return checked(scope, cast(scope, value, to, f"DECIMAL({digits + to.scale}, {to.scale})"), "{}")


@rule(2, Kind.DOUBLE)
@rule(1, Kind.WIDE)
def widen(scope: Scope, kind: Kind) -> Node | None:
    value = scope.expression(scope.some_kind((Kind.INTEGER, Kind.DECIMAL)))
    to = ROUNDED if kind is Kind.DOUBLE else Type(kind, value.type.bound + 1)
    return cast(scope, value, to) if converts_exactly(value) else None


def remainder(number: Node) -> Node:
    """The integer, made small enough for any column."""
    return infix(number, "%", values.integer(100), Level.PRODUCT, bigint(100))
