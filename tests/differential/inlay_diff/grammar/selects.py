"""One SELECT: plain, grouped, with windows or with unnest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..datatypes import BOOLEAN, FLAT, NESTED, Kind, Type, bigint
from ..tables import NAMES
from ..tree import NOTHING, Level, Node, form, infix, listed, optional
from .aggregates import aggregate
from .conditions import both
from .ordering import Output, Query, ordered, query_node
from .scope import Context, Scope
from .sources import Source, name_of
from .windows import window


@dataclass(frozen=True)
class Wanted:
    """What the place of a query asks of it."""

    kinds: Sequence[Kind] = ()
    """Of its columns. Any, if there are none."""
    tags: Sequence[object] = ()
    allowed: Sequence[Kind] = (*FLAT, *NESTED)
    order: float = 0.3
    """The chance of an ORDER BY."""
    cut: float = 0.85
    """The chance that an ORDER BY has a LIMIT or an OFFSET."""
    by_name: bool = False
    """Whether its columns are found by name, so that their order does not matter."""


def row_scope(context: Context, source: Source) -> Scope:
    columns = source.columns + source.merged * 3
    if source.relations == 1 and context.chance(0.3):
        columns = [replace(column, text=name_of(column), duck=column.text) for column in columns]
    return Scope(
        context, columns, 1 if context.is_plain else context.pick(1, 2, 2, 3), outer=source.columns
    )


def where(scope: Scope, chance: float, required: Node | None = None) -> Node:
    if not scope.chance(chance):
        return form(" WHERE {}", required) if required else NOTHING
    condition = scope.condition()
    # Most random conditions hold for few rows, and a query without rows tests little.
    if scope.chance(0.3):
        condition = infix(condition, "OR", scope.at(1).condition(), Level.OR, BOOLEAN)
    elif scope.chance(0.2):
        condition = Node("{} IS NOT TRUE", (condition,), BOOLEAN, Level.IS, (Level.COMPARISON,))
    return optional(" WHERE {}", both(required, condition) if required else condition)


def select(context: Context, source: Source, wanted: Wanted, link: Node | None = None) -> Query:
    """`link` is a condition on an outer query's row, above which Inlay refuses much."""
    scope = row_scope(context, source)
    tail = [form(" FROM {}", source.node), where(scope, 0.4, link)]
    scope = scope.at(min(scope.depth, 2))
    sortable, identity = Scope(context, source.columns), source.identity
    special: list[Node] = []
    is_grouped = context.chance(0.27) and link is None
    # Engines differ on whether a bare name in HAVING is a column's or an alias.
    may_hide = not is_grouped or all("." in column.text for column in scope.columns)
    if is_grouped:
        scope, clause = _grouped(scope, wanted)
        tail.append(clause)
        sortable, identity = Scope(context, ()), []
    if link is None and context.chance(0.15):
        inputs = Scope(context, scope.columns, 1)
        special = [window(inputs, identity) for _ in range(context.pick(1, 1, 2))]
        # Engines differ on whether a bare name in QUALIFY is a column's or an alias.
        is_qualified = not is_grouped and all("." in column.text for column in scope.columns)
        if context.chance(0.2) and is_qualified and special[0].kind in FLAT:
            test = Scope(context, special[:1], 1).condition()
            tail.append(optional(" QUALIFY {0} IS NULL OR {1}", special[0], test))
    elif link is None and context.chance(0.4 if scope.column(Kind.LIST) else 0.02):
        items = Scope(context, scope.columns, 1).expression(Kind.LIST)
        special = [form("unnest({})", items, result=Type(Kind.INTEGER, items.type.bound))]
        may_hide = not is_grouped
        sortable, identity = Scope(context, ()), []
    elif Kind.TOKEN in wanted.allowed and len(identity) == 1 and context.chance(0.15):
        duck = f"'{context.fresh('token')}' || {identity[0].text}"
        special = [Node("random()", result=Type(Kind.TOKEN), duck=duck)]

    star = None if special or is_grouped else _star(scope, source, wanted)
    items, outputs = star or _items(scope, wanted, special, may_hide)
    is_flat = all(output.type.kind in FLAT for output in outputs)
    distinct = NOTHING
    if is_flat and context.chance(0.1):
        distinct, sortable, identity = optional("DISTINCT "), Scope(context, ()), []
    parts = distinct, items, listed(tail, "")
    query = Query(query_node("SELECT {}{}{}", *parts, outputs=outputs, level=Level.NAME), outputs)
    if link is None and context.chance(wanted.order) and not (star and source.relations > 1):
        # Engines differ on whether a bare name within a key is a column's or an alias.
        aliases = {item.text.partition(" AS ")[2] for item in items.children} | {
            items.text.partition(" AS ")[2].rstrip(")")
        }
        aliases |= {column.text for column in source.merged}
        sortable.columns = [c for c in sortable.columns if c.text not in aliases]
        return ordered(query, sortable, identity, wanted.cut)
    return query


def _grouped(rows: Scope, wanted: Wanted) -> tuple[Scope, Node]:
    """What the clauses above GROUP BY can see, and that clause with its HAVING."""
    context = rows.context
    rows = Scope(context, rows.columns, 1)
    keys = [key for _ in range(context.pick(0, 1, 1, 1, 2, 2, 3)) if (key := rows.key())]
    # In a grouping set, Inlay refuses one column both with and without the name of its table.
    keys = list({key.sql() if key.children else name_of(key): key for key in keys}.values())
    kinds = [*wanted.kinds, *(rows.some_kind() for _ in range(context.pick(1, 2, 3)))]
    if context.chance(0.5 if wanted.by_name else 0.1):
        kinds.append(Kind.LIST)
    calls = [aggregate(rows, kind) for kind in kinds if kind in FLAT or kind is Kind.LIST]
    clause = NOTHING
    if keys:
        each = listed(Node("{}", (key,), tag=object(), holds_key=True) for key in keys)
        # In a grouping set, Inlay takes a leading parenthesis for the start of a list of keys.
        if context.chance(0.8) or any(key.sql().startswith("(") for key in keys):
            clause = form(" GROUP BY {}", each)
        else:
            text = context.pick(
                "ROLLUP ({0})",
                "CUBE ({0})",
                "GROUPING SETS (({0}), ({1}))",
                "GROUPING SETS (({0}), ())",
            )
            clause = form(f" GROUP BY {text}", each, keys[-1])
            calls.append(form("CAST(grouping({}) AS BIGINT)", keys[0], result=bigint(1)))
    scope = Scope(context, keys + calls, 1)
    having = optional(" HAVING {}", scope.condition()) if keys and context.chance(0.25) else NOTHING
    return scope, form("{}{}", clause, having)


def _star(scope: Scope, source: Source, wanted: Wanted) -> tuple[Node, list[Output]] | None:
    columns = {name: column for name, column in source.by_name.items() if column}
    if (
        wanted.kinds
        or len(columns) < len(source.by_name)
        or (source.relations > 1 and not wanted.by_name)
        or any(column.kind not in wanted.allowed for column in columns.values())
        or not scope.chance(0.6 if source.merged else 0.2)
    ):
        return None
    types = {name: column.type for name, column in columns.items()}
    node, name = Node("*"), scope.pick(*columns)
    if source.relations == 1 and types[name].kind is not Kind.TOKEN and scope.chance(0.3):
        value = scope.expression(types[name].kind)
        node, types[name] = form(f"* REPLACE ({{}} AS {name})", value), value.type
    return node, [Output(name, of, None) for name, of in types.items()]


def _items(
    scope: Scope, wanted: Wanted, special: list[Node], may_hide: bool
) -> tuple[Node, list[Output]]:
    """The select list, with as many of the `special` values as it has a place for."""

    def value(kind: Kind) -> Node:
        column = scope.column(kind)
        if column and (kind is Kind.TOKEN or scope.chance(0.5)):
            return column
        return scope.expression(Kind.INTEGER if kind is Kind.TOKEN else kind)

    if wanted.kinds:
        waiting: dict[Kind, Node | None] = {node.kind: node for node in special}
        nodes = [waiting.pop(kind, None) or value(kind) for kind in wanted.kinds]
    else:
        count = scope.pick(2, 3, 4, 5) if wanted.by_name else scope.pick(1, 2, 2, 3, 4)
        nodes = [value(scope.some_kind(wanted.allowed)) for _ in range(count)] + special
    items, outputs = [], list[Output]()
    has_unnest = any(node.text.startswith("unnest(") for node in special)
    for node, tag in zip(nodes, wanted.tags or [object() for _ in nodes], strict=True):
        taken = {output.name for output in outputs}
        own = name_of(node) if node.level == Level.NAME and not node.children else None
        if own and own not in taken and scope.chance(0.8):
            name, text = own, "{}"
        else:
            # A computed column often hides a stored one of the same name.
            free = [name for name, kind in NAMES.items() if kind is node.kind and name not in taken]
            # Inlay refuses a subquery that does so beside an unnest.
            is_refused = has_unnest and "SELECT" in node.sql()
            hides = may_hide and not is_refused and free and scope.chance(0.5)
            name = scope.pick(*free) if hides else scope.context.fresh("c")
            text = f"{{}} AS {name}"
        items.append(Node(text, (node,), duck=f"{{}} AS {name}", tag=tag))
        outputs.append(Output(name, node.type, tag))
    return listed(items), outputs
