"""The functions of `docs/functions.md` that DuckDB has too, or can spell in a few words."""

from functools import partial

from .. import values
from ..datatypes import BOOLEAN, FLAT, STRING, Kind, Type, bigint
from ..tree import Node, fixed, form
from ..values import common_type
from .nested import element
from .scope import FUNCTIONS, Scope, rule
from .strings import REGEXES
from .times import DATE_UNITS, MOMENTS, TIME_UNITS

function = partial(rule, among=FUNCTIONS)

PARTS = (
    "year quarter month week day dayofmonth dayofweek dayofyear isodow isoyear hour minute second"
)

LOCAL = "CAST({} AS TIMESTAMP)"

CALLS = (
    ("base64({})", "base64(encode({}))"),
    ("base64_decode_string(base64({}))", "({})"),
    ("hex({})", None),
    ("sha1({})", None),
    ("sha2({}, 256)", "sha256({})"),
    ("ucase({})", None),
    ("split({}, 'b')[1]", None),
    ("string_split({}, '')[-1]", None),
    ("array_to_string(split({}, 'a'), '|')", None),
    ("regexp_extract({}, '([a-z])(.)', 2)", None),
    ("regexp_extract_all({}, '[ab]')[2]", None),
    ("regexp_split_to_array({}, '[a ]+')[2]", None),
    ("regexp_substr({}, '[ab1]+')", "nullif(regexp_extract({}, '[ab1]+'), '')"),
    ("printf('<%s>', coalesce({}, '?'))", None),
    ("format('{{}}!', coalesce({}, '?'))", None),
    ("to_json({})", "CAST(to_json({}) AS STRING)"),
)

DOCUMENTS = (
    '{"a": 1, "b": {"a": "x", "c": [true, null, "\\u00e9\\n"]}}',
    '[1, [2, 3], {"a": "y z"}]',
    '{"a": null, "b": [], "a b": -7}',
    '"text"',
    "null",
)
PATHS = (
    *("'a'", "'b'", "'a b'", "0", "(-1)", "'/b/a'", "'/1/0'"),
    *("'$'", "'$.a'", "'$.b.c[2]'", "'$.b.c[#-1]'", "'$[2].a'", "'$.\"a b\"'", "'$.b[1]'"),
)


def _moment(scope: Scope) -> Node | None:
    """Not at the ends of time, where DuckDB's calendar for instants is another."""
    if scope.column(*MOMENTS) is None and scope.chance(0.85):
        return None
    value = scope.expression(scope.some_kind(MOMENTS))
    return None if value.type.bound and value.kind is Kind.INSTANT else value


def _count(scope: Scope) -> Node:
    return form("CAST(({}) % 50 AS INT)", scope.expression(Kind.INTEGER))


@function(1, *FLAT)
def choice(scope: Scope, kind: Kind) -> Node:
    results = scope.expression(kind), scope.operand(kind)
    result = common_type(results)
    if scope.chance(0.7):
        text = scope.pick("if", "iff") + "({}, {}, {})"
        return form(text, scope.condition(), *results, result=result, duck="if({}, {}, {})")
    value = scope.expression(scope.pick(Kind.INTEGER, Kind.STRING))
    duck = "if(({}) IS NOT DISTINCT FROM ({}), {}, {})"
    arguments = value, scope.operand(value.kind), *results
    return form("decode({}, {}, {}, {})", *arguments, result=result, duck=duck)


@function(1, Kind.INTEGER, Kind.DECIMAL)
def zero_or_null(scope: Scope, kind: Kind) -> Node:
    value = scope.expression(kind)
    text, duck = scope.pick(("zeroifnull", "coalesce"), ("nullifzero", "nullif"))
    return form(text + "({})", value, result=value.type, duck=duck + "({}, 0)")


@function(1, Kind.INTEGER)
def attempt(scope: Scope, _: Kind) -> Node:
    if scope.chance(0.5):
        text = "try(CAST(regexp_extract({}, '^[0-9a-z]*$') AS BIGINT))"
        duck = "TRY_CAST(regexp_extract({}, '^[0-9]+$') AS BIGINT)"
        return form(text, scope.expression(Kind.STRING), result=bigint(2**63), duck=duck)
    numbers = scope.expression(Kind.INTEGER), scope.operand(Kind.INTEGER)
    text = "try_multiply(CAST({} AS BIGINT), CAST({} AS BIGINT))"
    duck = "TRY_CAST(CAST({} AS HUGEINT) * CAST({} AS HUGEINT) AS BIGINT)"
    return form(text, *numbers, result=bigint(2**63), duck=duck)


@function(2, Kind.INTEGER)
def part(scope: Scope, kind: Kind) -> Node | None:
    if not (value := _moment(scope)):
        return None
    text = scope.pick(*PARTS.split()) + "({})"
    return form(text, value, result=Type(kind, 11_000), duck=f"CAST({text} AS INT)")


@function(2, Kind.INTEGER)
def units_between(scope: Scope, _: Kind) -> Node | None:
    if not (start := _moment(scope)):
        return None
    end, unit = scope.operand(start.kind), scope.pick(*DATE_UNITS, *TIME_UNITS, "second")
    if end.type.bound and end.kind is Kind.INSTANT:
        return None
    name = scope.pick("date_diff", "date_diff", "date_sub")
    text = f"{name}({scope.pick(unit, repr(unit))}, {{}}, {{}})"
    # Days and more are counted on the local calendar, also between instants.
    side = LOCAL if unit in DATE_UNITS else "{}"
    if name == "date_diff":
        side = f"date_trunc('{'day' if unit == 'week' else unit}', {side})"
    duck = f"date_sub('{unit}', {side}, {side})"
    if name == "date_diff" and start.kind is not Kind.INSTANT and unit != "week":
        duck = f"date_diff('{unit}', {{}}, {{}})"
    return form(text, start, end, result=bigint(10**12), duck=duck)


@function(2, *MOMENTS)
def plus_units(scope: Scope, kind: Kind) -> Node:
    value, count = scope.expression(kind), _count(scope)
    unit = scope.pick("month", "week", "day", *(() if kind is Kind.DATE else TIME_UNITS))
    text = scope.pick(
        f"dateadd({unit}, {{1}}, {{0}})",
        f"date_add('{unit}', {{1}}, {{0}})",
        f"CAST(({{0}}) + {{1}} * INTERVAL '1 {unit}' AS {kind})",
        f"CAST(({{0}}) + INTERVAL ({{1}}) {unit} AS {kind})",
    )
    duck = f"CAST(({{0}}) + to_{unit}s({{1}}) AS {kind})"
    return form(text, value, count, result=value.type, duck=duck)


@function(1, Kind.DATE)
def of_date(scope: Scope, kind: Kind) -> Node | None:
    if not (value := _moment(scope)):
        return None
    text, duck = scope.pick(("date({})", "CAST({} AS DATE)"), ("last_day({})", None))
    return form(text, value, result=Type(kind, value.type.bound), duck=duck)


@function(1, Kind.STRING)
def named_time(scope: Scope, _: Kind) -> Node | None:
    if not (value := _moment(scope)) or value.type.bound:
        return None
    text = scope.pick("dayname({})", "monthname({})", "strftime({}, '%d/%m/%y %H:%M:%S.%f %j')")
    return form(text, value, result=STRING)


@function(3, Kind.STRING)
def of_text(scope: Scope, kind: Kind) -> Node:
    text, duck = scope.pick(*CALLS)
    return form(text, scope.expression(kind), result=STRING, duck=duck)


@function(1, Kind.INTEGER)
def length(scope: Scope, _: Kind) -> Node:
    if scope.column(Kind.LIST) and scope.chance(0.5):
        name, duck = scope.pick(("size", "len"), ("list_count",) * 2, ("list_unique",) * 2)
        items, duck = scope.expression(Kind.LIST), f"CAST({duck}({{}}) AS BIGINT)"
        return form(name + "({})", items, result=bigint(10**6), duck=duck)
    text, duck = scope.pick(("len({})", "len({})"), ("locate('b', {})", "strpos({}, 'b')"))
    return form(text, scope.expression(Kind.STRING), result=bigint(10**4), duck=duck)


@function(1, Kind.LIST)
def of_list(scope: Scope, kind: Kind) -> Node:
    text, duck = scope.pick(
        ("sort_array({})", "list_sort({}, 'ASC', 'NULLS FIRST')"),
        ("slice({}, 2, 2)", "list_slice({}, 2, 3)"),
        ("filter({}, x -> x > 1 OR x IS NULL)", "list_filter({}, lambda x: x > 1 OR x IS NULL)"),
        ("from_json(to_json({}), 'ARRAY<INT>')", "({})"),
    )
    items = scope.expression(kind)
    return form(text, items, result=items.type, duck=duck)


@function(1, Kind.BOOLEAN)
def matches(scope: Scope, _: Kind) -> Node | None:
    if not scope.column(Kind.STRING):
        return None
    text, duck = scope.pick(
        ("regexp_matches({}, {})", None),
        ("regexp_full_match({}, {})", None),
        ("(({}) NOT RLIKE {})", "(NOT regexp_matches({}, {}))"),
    )
    regex = fixed(values.string(scope.pick(*REGEXES)))
    return form(text, scope.expression(Kind.STRING), regex, result=BOOLEAN, duck=duck)


def _document(scope: Scope) -> Node:
    if scope.chance(0.5):
        texts = (fixed(values.string(scope.pick(*DOCUMENTS))) for _ in range(2))
        return form("CASE WHEN {} THEN {} ELSE {} END", scope.condition(), *texts)
    number, text = element(scope.expression(Kind.INTEGER)), scope.expression(Kind.STRING)
    built = scope.pick("json_object('a', {1}, 'b', json_array({0}, {1}))", "json_array({}, {})")
    return form(built, number, text)


@function(2, Kind.STRING)
def from_document(scope: Scope, _: Kind) -> Node:
    path = scope.pick(*PATHS)
    text = scope.pick(
        f"(({{}}) ->> {path})",
        f"(({{}}) -> {path})",
        f"json_extract({{}}, {path})",
        f"json_extract_string({{}}, {path})",
        f"json_type(json_extract({{}}, {path}))",
    )
    return form(text, _document(scope), result=STRING, duck=f"CAST({text} AS STRING)")
