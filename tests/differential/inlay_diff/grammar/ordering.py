"""ORDER BY, LIMIT and OFFSET. Rows are only ever cut from a total order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..datatypes import FLAT, Kind, Type
from ..tree import NOTHING, Level, Node, form, listed, optional
from .scope import Scope

DIRECTIONS = ("", "", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST")


@dataclass(frozen=True)
class Output:
    """A column of a query."""

    name: str
    type: Type
    tag: object
    """Shared by all that the shrinker must leave out with the column."""


@dataclass(frozen=True)
class Query:
    node: Node
    outputs: Sequence[Output]
    order: object = None
    """The tag of its ORDER BY, if it has one."""


def query_node(text: str, *children: Node, outputs: Sequence[Output], level: int) -> Node:
    """The shrinker may run a query alone, unless it shows random numbers."""
    is_comparable = all(output.type.kind is not Kind.TOKEN for output in outputs)
    return Node(text, children, Type(Kind.QUERY) if is_comparable else None, level)


def sort_key(scope: Scope, key: Node) -> Node:
    return Node("{}" + scope.pick(*DIRECTIONS), (key,), tag=key.tag, holds_key=True)


def ordered(query: Query, scope: Scope, identity: Sequence[Node], cut: float) -> Query:
    """Sorts by keys of `scope`, then by `identity` or all columns. `cut` is a LIMIT's chance."""
    keys = [
        optional("{}", sort_key(scope, key))
        for _ in range(scope.pick(0, 0, 1, 1, 2))
        if (key := scope.key())
    ]
    flat = [(n, out) for n, out in enumerate(query.outputs, 1) if out.type.kind in FLAT]
    scope.context.rng.shuffle(flat)
    by_position = scope.chance(0.15)
    columns = [
        sort_key(scope, Node(str(position) if by_position else output.name, tag=output.tag))
        for position, output in flat
    ]
    if identity and (len(flat) < len(query.outputs) or scope.chance(0.5)):
        keys += [sort_key(scope, key) for key in identity]
    elif len(flat) == len(query.outputs):
        keys += columns
    else:
        return query
    limit = offset = NOTHING
    if scope.chance(cut):
        if scope.chance(0.8):
            limit = optional(f" LIMIT {scope.pick(0, 1, 1, 1, 2, 2, 3, 3, 4, 5, 7, 100)}")
        if limit is NOTHING or scope.chance(0.35):
            offset = optional(f" OFFSET {scope.pick(0, 1, 1, 2, 3)}")
    clause = optional(" ORDER BY {}{}", listed(keys), form("{}{}", limit, offset))
    node = query_node("{}{}", query.node, clause, outputs=query.outputs, level=Level.ORDERED)
    return replace(query, node=node, order=clause.tag)
