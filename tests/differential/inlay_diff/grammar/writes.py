"""INSERT, CREATE TABLE AS, UPDATE, DELETE and MERGE."""

from copy import copy

from .. import values
from ..datatypes import FLAT, Kind
from ..tables import TOUCHES, Column, Table, Tracked
from ..tree import NOTHING, Level, Node, Statement, fixed, form, listed, optional
from .conditions import both, compare
from .focus import few_rows
from .numbers import remainder
from .queries import derive, query, with_clause
from .scope import Context, Scope
from .selects import Wanted, row_scope, where
from .sources import Source, derived, link, name_of, named, relation, stored

CREATED = "made"


def write_statement(context: Context) -> Statement:
    if context.chance(0.12):
        ctes, body = with_clause(context), query(context, Wanted(by_name=False), most=3)
        return Statement(form(f"CREATE TABLE {CREATED} AS {{}}{{}}", ctes, body.node), CREATED)
    return row_change(context, context.pick(*context.tables))


def row_change(context: Context, table: Table) -> Statement:
    extra = (_update,) * 6 if isinstance(table, Tracked) else ()
    write = context.pick(
        *extra, _insert, _update, _update, _delete, _delete, _merge, _merge, _merge
    )
    return Statement(form("{}{}", with_clause(context), write(context, table)), table.name)


def _target(context: Context, table: Table) -> Source:
    target = stored(context, table)
    target.node.children[0].duck = table.duck_name
    return target


def _value(scope: Scope, column: Column) -> Node:
    """Something that the column can store."""
    kind = column.type.kind
    value = scope.expression(kind)
    if kind in (Kind.INTEGER, Kind.DECIMAL) and value.type.bound >= column.capacity:
        if scope.context.may_fail and kind is Kind.INTEGER:
            value = form(
                "{}", value, result=value.type, lenient=f"TRY_CAST({{}} AS {column.type.duck})"
            )
        else:
            value = remainder(value if kind is Kind.INTEGER else scope.expression(Kind.INTEGER))
    if column.is_required:
        return form("coalesce({}, {})", value, fixed(values.literal(scope.context.rng, kind, 0)))
    return value


def _new_row(scope: Scope, table: Table) -> tuple[Node, Node]:
    """A list of columns, and one of their values."""
    columns = [column for column in table.columns if column.is_required or scope.chance(0.7)]
    tags = {column: object() for column in columns or table.columns}
    return (
        listed(optional(column.name, tag=tag) for column, tag in tags.items()),
        listed(
            optional(f"{{}} AS {scope.context.fresh('c')}", _value(scope, column), tag=tag)
            for column, tag in tags.items()
        ),
    )


def _assignments(scope: Scope, table: Table) -> Node:
    columns = scope.context.rng.sample(table.columns, scope.pick(1, 1, 2, 3))
    is_tracked = isinstance(table, Tracked)
    if is_tracked and scope.chance(0.12):
        columns = list(table.columns)
    own = {name_of(column): column for column in reversed(scope.columns)}

    def assignment(column: Column) -> Node:
        is_kept = is_tracked and scope.chance(0.8 if len(columns) > 3 else 0.1)
        value = copy(own[column.name]) if is_kept else _value(scope, column)
        return optional(f"{column.name} = {{}}", value)

    duck = f"{{}}, {TOUCHES} = {TOUCHES} + 1" if is_tracked else None
    return form("{}", listed(map(assignment, columns)), duck=duck)


def _insert(context: Context, table: Table) -> Node:
    source = derived(context, derive(context))
    names, row = _new_row(Scope(context, source.columns, 1), table)
    text, name = "INSERT INTO {} ({}) SELECT {} FROM {}", Node(table.name, duck=table.duck_name)
    # Without a sort, one branch of DuckDB's union sees the rows that another has inserted.
    return form(text, name, names, row, source.node, duck=f"{text} ORDER BY random()")


def _update(context: Context, table: Table) -> Node:
    target = _target(context, table)
    if context.chance(0.7):
        scope, few = row_scope(context, target), few_rows(context, table, target)
        parts = _assignments(scope.at(2), table), where(scope, 0.25 if few else 0.85, few)
        return form("UPDATE {} SET {}{}", target.node, *parts)
    source, on = _matching_once(context, table, target)
    scope = Scope(context, target.columns + source.columns)
    parts = _assignments(scope, table), source.node
    return form("UPDATE {} SET {} FROM {} WHERE {}", target.node, *parts, on)


def _delete(context: Context, table: Table) -> Node:
    target = _target(context, table)
    if context.chance(0.75):
        scope, few = row_scope(context, target), few_rows(context, table, target)
        return form("DELETE FROM {}{}", target.node, where(scope, 0.4 if few else 1, few))
    source = relation(context, derive)
    scope = Scope(context, target.columns + source.columns)
    linked = link(context, target.columns, source.columns)
    if few := few_rows(context, table, target, is_joined=True):
        linked = both(linked, few) if linked else few
    condition = where(scope, 0.5, linked)
    return form("DELETE FROM {} USING {}{}", target.node, source.node, condition)


def _merge(context: Context, table: Table) -> Node:
    target = _target(context, table)
    source, on = _matching_once(context, table, target)

    def change(scope: Scope) -> Node:
        if context.chance(0.35):
            return Node("DELETE")
        return form("UPDATE SET {}", _assignments(scope, table))

    def insert(scope: Scope) -> Node:
        names, row = _new_row(scope, table)
        unnamed = listed(optional("{}", *item.children, tag=item.tag) for item in row.children)
        return form("INSERT ({}) VALUES ({})", names, unnamed)

    clauses = []
    for when, columns, action, count in (
        ("MATCHED", target.columns + source.columns, change, context.pick(0, 1, 1, 2)),
        ("NOT MATCHED", source.columns, insert, context.pick(0, 1, 1, 2)),
        ("NOT MATCHED BY SOURCE", target.columns, change, context.pick(0, 0, 1)),
    ):
        scope = Scope(context, columns, 1)
        for left in range(count, 0, -1):
            is_guarded = left > 1 or context.chance(0.35)
            guard = optional(" AND {}", scope.condition()) if is_guarded else NOTHING
            if columns is target.columns and (few := few_rows(context, table, target)):
                guard = optional(" AND {}", few)
            clauses.append(optional(f"WHEN {when}{{}} THEN {{}}", guard, action(scope)))
    actions = listed(clauses or [Node("WHEN MATCHED THEN DELETE")], " ")
    return form("MERGE INTO {} USING {} ON {} {}", target.node, source.node, on, actions)


def _matching_once(context: Context, table: Table, target: Source) -> tuple[Source, Node]:
    """A source, and a condition that at most one of its rows meets for any row of the target."""
    source = relation(context, derive)
    keys = [Node(key.text, level=Level.NAME) for key in source.identity]
    kinds = [Kind.INTEGER]
    if not keys or context.chance(0.4):
        source, kinds = _one_row_for_each_key(context, target, source)
        keys = [fixed(column) for column in source.columns[: len(kinds)]]
    scope = Scope(context, target.columns, 0)
    on = None
    for key, kind in zip(keys, kinds, strict=True):
        operator = context.pick("=", "=", "=", "IS NOT DISTINCT FROM")
        test = fixed(compare(scope.column(kind) or scope.literal(kind), operator, key))
        on = fixed(both(on, test)) if on else test
    assert on is not None
    if context.chance(0.25):
        on = both(on, Scope(context, target.columns + source.columns, 1).condition())
    if few := few_rows(context, table, target, is_joined=True):
        on = both(on, few)
    return source, on


def _one_row_for_each_key(
    context: Context, target: Source, rows: Source
) -> tuple[Source, list[Kind]]:
    """Groups the rows by some columns, which come first. Also returns the kinds of those."""
    flat = [column for column in rows.columns if column.kind in FLAT]
    present = {column.kind for column in target.columns}
    context.rng.shuffle(flat)
    flat.sort(key=lambda column: column.kind not in present)
    if not flat:
        return _one_row_for_each_key(context, target, stored(context, context.tables[0]))
    keys = flat[: context.pick(1, 1, 2)]
    items = [fixed(key) for key in keys] + [
        optional(f"{'bool_or' if c.kind is Kind.BOOLEAN else 'max'}({c.text}) AS {name_of(c)}")
        for c in flat[len(keys) :]
    ]
    node = form(
        "(SELECT {} FROM {} GROUP BY {})", listed(items), rows.node, listed(map(fixed, keys))
    )
    return named(context, node, {name_of(c): c.type for c in flat}), [key.kind for key in keys]
