"""Whole queries: SELECTs, set operations and WITH."""

from dataclasses import replace

from ..datatypes import FLAT, NESTED, Kind
from ..tree import NOTHING, Level, Node, Statement, listed, optional
from .ordering import Output, Query, ordered, query_node
from .scope import Context, Scope
from .selects import Wanted, select
from .sources import from_clause

OPERATIONS = (
    ("UNION ALL", Level.UNION),
    ("UNION ALL", Level.UNION),
    ("UNION", Level.UNION),
    ("EXCEPT", Level.UNION),
    ("INTERSECT", Level.INTERSECT),
)


def query_statement(context: Context) -> Statement:
    ctes = with_clause(context)
    body = query(context, Wanted(order=0.4, cut=0.6), most=4)
    root = query_node("{}{}", ctes, body.node, outputs=body.outputs, level=Level.ORDERED)
    return Statement(root, order=body.order)


def with_clause(context: Context) -> Node:
    """Defines names that the rest of the statement may read."""
    definitions = []
    while context.chance(0.2) and context.take_query():
        body, name = derive(context), context.fresh("w")
        context.ctes[name] = {output.name: output.type for output in body.outputs}
        how = "MATERIALIZED " if context.chance(0.1) else ""
        definitions.append(optional(f"{name} AS {how}({{}})", body.node))
    return optional("WITH {} ", listed(definitions)) if definitions else NOTHING


def derive(context: Context) -> Query:
    return query(context, Wanted(allowed=(*FLAT, *NESTED, Kind.TOKEN), by_name=True))


def query(context: Context, wanted: Wanted, most: int = 2) -> Query:
    """`most` is the number of relations that it may join."""
    is_flat = all(kind in FLAT for kind in wanted.kinds)
    if is_flat and context.chance(0.14) and context.take_query():
        combined = _set_operation(context, wanted)
        if context.chance(wanted.order):
            return ordered(combined, Scope(context, ()), (), wanted.cut)
        return combined
    return select(context, from_clause(context, derive, most), wanted)


def _set_operation(context: Context, wanted: Wanted) -> Query:
    left = query(context, replace(wanted, allowed=FLAT, order=0.12, cut=1, by_name=False))
    kinds = [output.type.kind for output in left.outputs]
    tags = [output.tag for output in left.outputs]
    right = query(context, Wanted(kinds, tags, order=0.12, cut=1))
    outputs = [
        Output(a.name, a.type | b.type, a.tag)
        for a, b in zip(left.outputs, right.outputs, strict=True)
    ]
    operator, level = context.pick(*OPERATIONS)
    text = f"{{}} {operator} {{}}"
    node = query_node(text, left.node, right.node, outputs=outputs, level=level)
    node.needs = (level, level + 1)
    return Query(node, outputs)
