"""Dates, timestamps, intervals and time zones."""

from .. import values
from ..datatypes import INTERVAL, STRING, Kind, Type, bigint
from ..tree import Level, Node, fixed, form, infix
from .conditions import OPERATORS, compare
from .numbers import cast
from .scope import Scope, rule

ZONES = ("UTC", "Asia/Tokyo", "America/Denver", "Europe/Oslo", "Asia/Kolkata")
MOMENTS = (Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT)

DATE_UNITS = ("year", "quarter", "month", "week", "day")
TIME_UNITS = ("hour", "minute")

PATTERNS = (
    ("to_char({}, 'YYYY-MM-DD')", "%Y-%m-%d"),
    ("to_char({}, 'Mon DD, HH24:MI')", "%b %d, %H:%M"),
    ("to_char({}, '%Y/%m')", "%Y/%m"),
    ("date_format({}, 'yyyy-MM-dd HH:mm')", "%Y-%m-%d %H:%M"),
)


def _seldom_without_column(scope: Scope) -> bool:
    return scope.column(*MOMENTS) is None and scope.chance(0.85)


def _shift(scope: Scope, moment: Node, by: Node, kind: Kind) -> Node:
    operator = scope.pick("+", "-")
    duck = f"CAST({{}} {operator} {{}} AS {kind})"
    if operator == "+" and scope.chance(0.15):
        return infix(by, operator, moment, Level.SUM, Type(kind, moment.type.bound), duck)
    return infix(moment, operator, by, Level.SUM, Type(kind, moment.type.bound), duck)


@rule(4, *MOMENTS)
def plus_interval(scope: Scope, kind: Kind) -> Node:
    if kind is Kind.DATE:
        return _shift(scope, scope.expression(kind), fixed(scope.pick(*values.WHOLE_DAYS)), kind)
    if kind is Kind.TIMESTAMP and scope.chance(0.35):
        by = fixed(scope.pick(*values.WITH_TIME))
        return _shift(scope, scope.expression(Kind.DATE), by, kind)
    return _shift(scope, scope.expression(kind), scope.literal(Kind.INTERVAL), kind)


@rule(1, Kind.DATE)
def plus_days(scope: Scope, kind: Kind) -> Node:
    date, days = scope.expression(kind), Node(scope.pick("1", "7", "365"))
    return infix(date, scope.pick("+", "-"), days, Level.SUM, date.type)


@rule(3, *MOMENTS, Kind.TIME)
def conversion(scope: Scope, kind: Kind) -> Node:
    sources = (Kind.TIMESTAMP, Kind.INSTANT) if kind is Kind.TIME else MOMENTS
    value = scope.expression(scope.some_kind([other for other in sources if other is not kind]))
    node = cast(scope, value, Type(kind, value.type.bound))
    if kind is Kind.TIME:
        node.duck = "CAST(CAST({} AS TIMESTAMP) AS TIME)"
    return node


@rule(2, Kind.TIMESTAMP, Kind.INSTANT)
def at_time_zone(scope: Scope, kind: Kind) -> Node:
    value = scope.expression(Kind.INSTANT if kind is Kind.TIMESTAMP else Kind.TIMESTAMP)
    zone = Node(f"'{scope.pick(*ZONES)}'")
    return infix(value, "AT TIME ZONE", zone, Level.ZONE, Type(kind, value.type.bound))


@rule(2, *MOMENTS)
def truncation(scope: Scope, kind: Kind) -> Node:
    value = scope.expression(kind)
    if kind is Kind.DATE:
        text = f"CAST(date_trunc('{scope.pick(*DATE_UNITS)}', {{}}) AS DATE)"
    else:
        text = f"date_trunc('{scope.pick(*DATE_UNITS, *TIME_UNITS)}', {{}})"
    return form(text, value, result=value.type)


def _difference(scope: Scope) -> Node:
    kind = scope.some_kind((Kind.TIMESTAMP, Kind.INSTANT))
    # Between instants DuckDB counts the days of the calendar, and PostgreSQL 24 hours.
    duck = "make_timestamp(epoch_us({})) - make_timestamp(epoch_us({}))"
    return infix(scope.expression(kind), "-", scope.operand(kind), Level.SUM, INTERVAL, duck)


@rule(3, Kind.INTEGER)
def part(scope: Scope, kind: Kind) -> Node | None:
    if _seldom_without_column(scope):
        return None
    if scope.chance(0.15):
        dates = scope.expression(Kind.DATE), scope.operand(Kind.DATE)
        return infix(dates[0], "-", dates[1], Level.SUM, bigint(4 * 10**6))
    if scope.chance(0.2):
        value, unit = _difference(scope), scope.pick("day", *TIME_UNITS)
    else:
        value = scope.expression(scope.some_kind(MOMENTS))
        unit = scope.pick(
            *DATE_UNITS, "dow", "doy", *(() if value.kind is Kind.DATE else TIME_UNITS)
        )
    text = scope.pick(f"extract({unit} FROM {{}})", f"date_part('{unit}', {{}})")
    bound = 4 * 10**6 if value.kind is Kind.INTERVAL else 11_000
    return form(text, value, result=Type(kind, bound), duck=f"CAST({text} AS INT)")


@rule(2, Kind.BOOLEAN)
def compare_lengths(scope: Scope, _: Kind) -> Node | None:
    if _seldom_without_column(scope):
        return None
    left = _difference(scope) if scope.chance(0.85) else scope.literal(Kind.INTERVAL)
    right = _difference(scope) if scope.chance(0.15) else scope.literal(Kind.INTERVAL)
    # DuckDB compares months, days and the rest one by one, so a mixed sign misleads it.
    operator = scope.pick(*OPERATORS)
    node = compare(left, operator, right)
    node.duck = f"length_of({{}}) {operator} length_of({{}})"
    return node


@rule(1, Kind.STRING)
def formatted(scope: Scope, _: Kind) -> Node | None:
    value = scope.expression(scope.some_kind(MOMENTS))
    if value.type.bound or _seldom_without_column(scope):
        return None
    text, pattern = scope.pick(*PATTERNS)
    return form(text, value, result=STRING, duck=f"strftime({{}}, '{pattern}')")
