"""Functions of strings, and patterns."""

from .. import values
from ..datatypes import BOOLEAN, STRING, Kind, Type, bigint
from ..tree import Level, Node, form, infix
from .numbers import cast
from .scope import Scope, rule

PATTERNS = ("%", "a%", "%b", "%a%", "_", "a_", "a_c", "", "a", "A%", "%%", "_%", "a" * 16 + "%")
REGEXES = (".*", "^a", "b$", "^a$", "^(a|b)$", "a|1", "", "^$", "a.", "[0-9]+", "^a.*")

CALLS = (
    "upper({})",
    "lower({})",
    "trim({})",
    "reverse({})",
    "substr({}, 2)",
    "substr({}, 1, 1)",
    "left({}, 1)",
    "right({}, 2)",
    "replace({}, 'a', 'b')",
    "lpad({}, 3, 'x')",
    "split_part({}, 'b', 1)",
)


@rule(4, Kind.STRING)
def call(scope: Scope, kind: Kind) -> Node:
    return form(scope.pick(*CALLS), scope.expression(kind), result=STRING)


@rule(3, Kind.STRING)
def concatenation(scope: Scope, kind: Kind) -> Node:
    left = scope.expression(kind)
    right = scope.operand(scope.pick(kind, kind, Kind.INTEGER))
    if scope.chance(0.3):
        return form("concat({}, {})", left, right, result=STRING)
    return infix(left, "||", right, Level.OTHER, STRING)


@rule(1, Kind.STRING)
def to_string(scope: Scope, _: Kind) -> Node:
    value = scope.expression(scope.some_kind((Kind.INTEGER, Kind.BOOLEAN, Kind.WIDE)))
    return cast(scope, value, STRING)


@rule(1, Kind.INTEGER)
def of_string(scope: Scope, kind: Kind) -> Node:
    value = scope.expression(Kind.STRING)
    if scope.chance(0.3):
        duck = "TRY_CAST(regexp_extract({}, '^ *[+-]?[0-9]+ *$') AS BIGINT)"
        return form("TRY_CAST({} AS BIGINT)", value, result=bigint(2**63), duck=duck)
    text = scope.pick("length({})", "strpos({}, 'b')")
    return form(text, value, result=Type(kind, 10**4), duck=f"CAST({text} AS INT)")


@rule(2, Kind.BOOLEAN)
def matches(scope: Scope, _: Kind) -> Node | None:
    if not scope.column(Kind.STRING, Kind.PAIR, Kind.NEST):
        return None
    value = scope.expression(Kind.STRING)
    if scope.chance(0.1):
        return form("starts_with({}, {})", value, scope.operand(Kind.STRING), result=BOOLEAN)
    if scope.chance(0.3):
        operator, duck = scope.pick(("~", "regexp_matches"), ("!~", "NOT regexp_matches"))
        regex = values.string(scope.pick(*REGEXES))
        return infix(value, operator, regex, Level.OTHER, BOOLEAN, duck + "({}, {})")
    operator = scope.pick("LIKE", "LIKE", "NOT LIKE", "ILIKE")
    pattern = (
        values.string(scope.pick(*PATTERNS)) if scope.chance(0.8) else scope.operand(value.kind)
    )
    return infix(value, operator, pattern, Level.BETWEEN, BOOLEAN)
