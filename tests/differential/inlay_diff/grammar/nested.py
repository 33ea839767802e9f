"""Structs and lists."""

from ..datatypes import BOOLEAN, STRING, Kind, Type, bigint
from ..tree import Level, Node, form, listed, optional
from .numbers import remainder
from .scope import Scope, rule

FIELDS = {
    Kind.INTEGER: ((Kind.PAIR, "a"), (Kind.NEST, "a")),
    Kind.STRING: ((Kind.PAIR, "b"),),
    Kind.PAIR: ((Kind.NEST, "p"),),
}


def element(number: Node) -> Node:
    """The integer as an INT, which lists and structs hold."""
    if number.type.bound >= 2**31:
        number = remainder(number)
    return form("CAST({} AS INT)", number, result=Type(Kind.INTEGER, number.type.bound))


@rule(8, *FIELDS)
def field(scope: Scope, kind: Kind) -> Node | None:
    if not scope.column(Kind.PAIR, Kind.NEST) and scope.chance(0.92):
        return None
    parent, name = scope.pick(*FIELDS[kind])
    if parent is Kind.PAIR and scope.column(Kind.NEST) and not scope.column(parent):
        struct = field(scope, parent)
        assert struct is not None
    else:
        struct = scope.at(max(scope.depth, 1)).expression(parent)
    result = STRING if kind is Kind.STRING else Type(kind, struct.type.bound)
    text = f"{{}}.{name}" if struct.level == Level.NAME and scope.chance(0.6) else f"{{}}['{name}']"
    duck = f"struct_extract({{}}, '{name}')"
    return Node(text, (struct,), result, Level.NAME, (Level.NAME,), duck)


@rule(3, Kind.PAIR, Kind.NEST)
def struct(scope: Scope, kind: Kind) -> Node:
    name, second = ("b", Kind.STRING) if kind is Kind.PAIR else ("p", Kind.PAIR)
    parts = element(scope.expression(Kind.INTEGER)), scope.expression(second)
    duck = "{{a: {}, " + name + ": {}}}"
    text = scope.pick(duck, f"named_struct('a', {{}}, '{name}', {{}})")
    return form(text, *parts, result=Type(kind, max(p.type.bound for p in parts)), duck=duck)


@rule(3, Kind.LIST)
def array(scope: Scope, kind: Kind) -> Node:
    parts = [element(scope.expression(Kind.INTEGER)) for _ in range(scope.pick(1, 2, 3))]
    result = Type(kind, max(part.type.bound for part in parts))
    return form("[{}]", listed(optional("{}", part) for part in parts), result=result)


@rule(3, Kind.INTEGER)
@rule(1, Kind.BOOLEAN)
def of_list(scope: Scope, kind: Kind) -> Node | None:
    if not scope.column(Kind.LIST) and scope.chance(0.95):
        return None
    items = scope.expression(Kind.LIST)
    if kind is Kind.BOOLEAN:
        return form("array_has({}, {})", items, scope.operand(Kind.INTEGER), result=BOOLEAN)
    if scope.chance(0.3):
        return form("CAST(array_length({}) AS BIGINT)", items, result=bigint(10**6))
    text = f"{{}}[{scope.pick(1, 1, 2, -1, 4)}]"
    return Node(text, (items,), Type(kind, items.type.bound), needs=(Level.NAME,))
