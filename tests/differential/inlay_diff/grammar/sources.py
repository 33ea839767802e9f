"""FROM clauses: tables, derived tables and their joins."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..datatypes import BOOLEAN, FLAT, Kind, Type
from ..tables import KEY, Table
from ..tree import Level, Node, form, infix, listed, optional
from .conditions import OPERATORS, both, compare
from .ordering import Query
from .scope import Context, Scope

Derive = Callable[[Context], Query]
"""Makes the query of a derived table."""

JOINS = ("JOIN", "JOIN", "JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")


@dataclass
class Source:
    node: Node
    columns: list[Node]
    """Each with the name of its table."""
    by_name: dict[str, Node | None]
    """What a name alone refers to, or None if it is ambiguous."""
    identity: list[Node] = field(default_factory=list)
    """Columns in which any two rows differ, if they are known."""
    merged: list[Node] = field(default_factory=list)
    """The columns that USING makes of two."""
    relations: int = 1


def name_of(column: Node) -> str:
    return column.text.rpartition(".")[2]


def named(context: Context, node: Node, types: dict[str, Type]) -> Source:
    alias = context.fresh("x")
    columns = [Node(f"{alias}.{name}", result=of, level=Level.NAME) for name, of in types.items()]
    return Source(form(f"{{}} AS {alias}", node), columns, {name_of(c): c for c in columns})


def stored(context: Context, table: Table) -> Source:
    types = {column.name: column.type for column in table.columns}
    source = named(context, Node(table.name, result=Type(Kind.RELATION)), types)
    source.identity = [Node(c.text) for c in source.columns if name_of(c) == KEY]
    return source


def derived(context: Context, query: Query) -> Source:
    node = form("({})", query.node, result=Type(Kind.RELATION))
    return named(context, node, {output.name: output.type for output in query.outputs})


def relation(context: Context, derive: Derive) -> Source:
    if context.ctes and context.chance(0.6):
        name = context.pick(*context.ctes)
        return named(context, Node(name, result=Type(Kind.RELATION)), context.ctes[name])
    if context.chance(0.5) and context.take_query():
        return derived(context, derive(context))
    return stored(context, context.pick(*context.tables))


def from_clause(context: Context, derive: Derive, most: int) -> Source:
    source = relation(context, derive)
    joins = (
        context.pick(0, 0, 1, 2, 2, 3) if context.is_plain else context.pick(0, 0, 0, 0, 1, 1, 2)
    )
    for _ in range(min(most - 1, joins)):
        source = _join(context, source, relation(context, derive))
    return source


def link(context: Context, left: list[Node], right: list[Node], operator: str = "=") -> Node | None:
    """Compares a column of each side, preferring those of one name."""
    kinds = (*FLAT, Kind.TOKEN) if operator == "=" else FLAT
    pairs = [(a, b) for a in left if a.kind in kinds for b in right if a.kind is b.kind]
    if context.chance(0.5):
        pairs = [(a, b) for a, b in pairs if name_of(a) == name_of(b)] or pairs
    if context.chance(0.4):
        pairs = [(a, b) for a, b in pairs if a.kind in (Kind.INTEGER, Kind.TOKEN)] or pairs
    if not pairs:
        return None
    sides = [Node(side.text, (), side.type, side.level) for side in context.pick(*pairs)]
    if sides[0].kind is not Kind.TOKEN and context.chance(0.12):
        sides[1] = Scope(context, right, 1).expression(sides[1].kind)
    context.rng.shuffle(sides)
    return compare(sides[0], operator, sides[1])


def _join(context: Context, left: Source, right: Source) -> Source:
    kind, tag = context.pick(*JOINS), object()
    shared = {name: left.by_name[name] for name in right.by_name if name in left.by_name}
    usable = {
        name: _shared_type(kind, column.type, other.type)
        for name, column in shared.items()
        if column and (other := right.by_name[name]) and column.kind is other.kind in FLAT
    }
    merged: list[Node] = []
    if usable and context.chance(0.2):
        names = [context.pick(*usable)] if context.chance(0.75) else list(usable)
        merged = [Node(name, result=usable[name], level=Level.NAME) for name in names]
        if len(names) == len(shared) and context.chance(0.4):
            clause = optional(f" NATURAL {kind} {{}}", right.node, tag=tag)
        else:
            keys = listed(optional(name) for name in names)
            clause = optional(f" {kind} {{}} USING ({{}})", right.node, keys, tag=tag)
    elif left.relations == 1 and context.chance(0.06):
        clause = optional(" CROSS JOIN {}", right.node, tag=tag)
    else:
        condition = _condition(context, left.columns, right.columns)
        clause = optional(f" {kind} {{}} ON {{}}", right.node, condition, tag=tag)
    by_name = left.by_name | right.by_name | dict.fromkeys(shared) | {c.text: c for c in merged}
    identity = []
    if left.identity and right.identity:
        identity = left.identity + [Node(key.text, tag=tag) for key in right.identity]
    return Source(
        form("{}{}", left.node, clause),
        left.columns + right.columns,
        by_name,
        identity,
        [column for column in left.merged + merged if by_name[column.text] is column],
        left.relations + 1,
    )


def _shared_type(join: str, left: Type, right: Type) -> Type:
    """The key of USING is one side's column, except in a full join."""
    both_sides = left | right
    own = {"FULL JOIN": both_sides, "RIGHT JOIN": right}.get(join, left)
    return replace(both_sides, bits=own.bits)


def _condition(context: Context, left: list[Node], right: list[Node]) -> Node:
    def test() -> Node:
        operator = context.pick(*["="] * 6, "IS NOT DISTINCT FROM", context.pick(*OPERATORS))
        return link(context, left, right, operator) or Scope(context, left + right).condition()

    condition = test()
    if context.chance(0.15):
        condition = both(condition, test())
    if context.chance(0.15):
        condition = both(
            condition, Scope(context, context.pick(left, right, left + right), 1).condition()
        )
    if context.chance(0.04):
        condition = infix(condition, "OR", test(), Level.OR, BOOLEAN)
    return condition
