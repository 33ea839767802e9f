"""Makes a failing case small: first its statement, then its tables."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from . import values
from .datatypes import Kind, Type
from .tables import KEY, Table
from .tree import NOTHING, Dialect, Node, Statement


@dataclass(frozen=True)
class Case:
    tables: tuple[Table, ...]
    statement: Statement


def shrink(case: Case, still_fails: Callable[[Case], bool], seconds: float) -> Case:
    """Takes any smaller case that still fails, until there is none or the time is up.

    A candidate need not be valid SQL: both engines then refuse it, and it is not taken.
    """
    deadline = time.monotonic() + seconds
    tried: set[str] = set()
    previous = None
    while previous is not case:
        previous = case
        for candidates in (_queries, _omissions, _replacements, _smaller_tables):
            # After a success, the pass goes on at the same place among the new candidates.
            place, edits = 0, list(candidates(case))
            while place < len(edits):
                if time.monotonic() > deadline:
                    return _without_unused(case)
                candidate = edits[place]()
                text = _text(candidate) if candidate else ""
                if candidate and text not in tried and still_fails(candidate):
                    case, edits = candidate, list(candidates(candidate))
                else:
                    place += 1
                tried.add(text)
    return _without_unused(case)


Edit = Callable[[], Case | None]


def _text(case: Case) -> str:
    script = [line for table in case.tables for line in table.script(Dialect.INLAY)]
    return ";".join([*script, case.statement.root.sql()])


def _without_unused(case: Case) -> Case:
    words = set(re.findall(r"\w+", case.statement.root.sql()))
    return replace(case, tables=tuple(table for table in case.tables if table.name in words))


def _edited(case: Case, edit: Callable[[Node], Node | None]) -> Case | None:
    """`edit` gives a node's replacement, or None to look inside it. A list must keep a member."""

    def rebuild(node: Node) -> Node:
        if (new := edit(node)) is not None:
            return new
        children = tuple(map(rebuild, node.children))
        if children == node.children:
            return node
        if node not in rebuilt:
            if node.is_list and not (children := tuple(c for c in children if c is not NOTHING)):
                emptied.append(node)
            rebuilt[node] = replace(node, children=children)
        return rebuilt[node]

    rebuilt: dict[Node, Node] = {}
    emptied: list[Node] = []
    root = rebuild(case.statement.root)
    return None if emptied else replace(case, statement=replace(case.statement, root=root))


def _queries(case: Case) -> Iterator[Edit]:
    """Each query inside the statement, by itself."""
    for node in list(case.statement.root.walk())[1:]:
        if node.result and node.kind is Kind.QUERY:
            yield partial(replace, case, statement=Statement(node, order=case.statement.order))


def _omissions(case: Case) -> Iterator[Edit]:
    def omit(tag: object) -> Case | None:
        omitted = (node.sql() for node in case.statement.root.walk() if node.tag is tag)
        aliases = tuple(f"{alias}." for alias in re.findall(r" AS (x\d+)", " ".join(omitted)))

        def edit(node: Node) -> Node | None:
            if node.tag is tag:
                return NOTHING
            is_orphan = node.result and not node.children and node.text.startswith(aliases)
            return _constant(node.type) if is_orphan else None

        return _edited(case, edit)

    tags = dict.fromkeys(node.tag for node in case.statement.root.walk() if node.tag)
    for tag in tags:
        yield partial(omit, tag)


def _replacements(case: Case) -> Iterator[Edit]:
    def swap(old: Node, new: Node) -> Case | None:
        return _edited(case, lambda node: new if node is old else None)

    nodes = dict.fromkeys(case.statement.root.walk())
    keys = {node.children[0] for node in nodes if node.holds_key}
    for node in nodes:
        if node.result:
            for simpler in _simpler(node, node in keys):
                yield partial(swap, node, simpler)


def _simpler(node: Node, is_key: bool) -> Iterator[Node]:
    """Stand-ins of the same type, on which DuckDB's spelling of the parent may rest."""
    of = node.type
    if of.kind is Kind.QUERY:
        yield from (child for child in node.children if node.needs)
        return
    alike = [
        part
        for part in list(node.walk())[1:]
        if part.result and (part.kind, part.type.scale) == (of.kind, of.scale)
        if part.type.bits == of.bits or of.kind is not Kind.INTEGER or not node.lenient
    ]
    # A bare number would be a position in ORDER BY.
    yield from [part for part in alike if not re.fullmatch(r"[-+\d_.eE]+", part.text)][:4]
    # A constant reads no better than a column.
    if is_key or not node.children or of.kind in (Kind.RELATION, Kind.TOKEN, Kind.INTERVAL):
        return
    yield from values.ORDINARY[of.kind] if of.kind is Kind.BOOLEAN else [_constant(of)]


def _constant(of: Type) -> Node:
    if of.kind in (Kind.INTEGER, Kind.DECIMAL):
        return Node(f"CAST(1 AS {of.sql})", result=of)
    return values.ORDINARY[of.kind][0] if of.kind in values.ORDINARY else values.null(of)


def _smaller_tables(case: Case) -> Iterator[Edit]:
    case = _without_unused(case)
    words = set(re.findall(r"\w+", case.statement.root.sql()))

    def swap(old: Table, new: Table) -> Case:
        return replace(case, tables=tuple(new if table is old else table for table in case.tables))

    for table in case.tables:
        for smaller in _smaller(table, words):
            yield partial(swap, table, smaller)


def _smaller(table: Table, words: set[str]) -> Iterator[Table]:
    for clause in table.layout:
        yield replace(table, layout=tuple(other for other in table.layout if other != clause))
    for pair in table.properties:
        yield replace(table, properties=tuple(other for other in table.properties if other != pair))
    unnamed = [column for column in table.columns if column.name not in words]
    groups = [unnamed, *([column] for column in unnamed)] if len(unnamed) > 1 else [unnamed]
    for group in groups:
        kept = tuple(column for column in table.columns if column not in group)
        if group and kept:
            yield replace(table, columns=kept)
    keys = [row[KEY] for rows in table.inserts for row in rows]
    if len(table.inserts) > 1:
        yield replace(table, inserts=(sum(table.inserts, ()),))
    halves = [keys, keys[: len(keys) // 2], keys[len(keys) // 2 :]] if len(keys) > 3 else []
    for gone in (*halves, *([key] for key in keys)):
        inserts = (tuple(row for row in rows if row[KEY] not in gone) for rows in table.inserts)
        yield replace(table, inserts=tuple(rows for rows in inserts if rows))
