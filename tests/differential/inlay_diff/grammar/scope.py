"""What an expression can see, and the choice of a rule for it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

from .. import values
from ..datatypes import FLAT, Kind, Type
from ..tables import Table
from ..tree import Level, Node

T = TypeVar("T")

Rule = Callable[["Scope", Kind], Node | None]
"""Makes an expression of the kind, or declines."""

RULES: dict[Kind, list[Rule]] = defaultdict(list)
FUNCTIONS: dict[Kind, list[Rule]] = defaultdict(list)
"""The rules for calls of Inlay's own functions. A history leaves them out."""


def rule(
    weight: int, *kinds: Kind, among: dict[Kind, list[Rule]] = RULES
) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        for kind in kinds:
            among[kind] += [function] * weight
        return function

    return register


@dataclass
class Context:
    """The state of one statement."""

    rng: Random
    tables: Sequence[Table]
    may_fail: bool
    """Whether it may hold operations that overflow or divide by zero on some row."""
    queries: int
    """How many more queries may be nested in it."""
    is_plain: bool
    """Whether its expressions are mostly bare columns, which leaves the optimiser most to do."""
    has_functions: bool = False
    """Whether it may use the rules of `FUNCTIONS`, and Inlay's own aggregates."""
    ctes: dict[str, dict[str, Type]] = field(default_factory=dict)
    names: int = 0

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *options: T) -> T:
        return options[int(self.rng.random() * len(options))]

    def fresh(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def take_query(self) -> bool:
        self.queries -= 1
        return self.queries >= 0


@dataclass(slots=True)
class Scope:
    context: Context
    columns: Sequence[Node]
    """After grouping, the keys and the aggregates."""
    depth: int = 2
    outer: Sequence[Node] | None = None
    """What a subquery here may refer to. None where there may be no subquery."""

    def chance(self, probability: float) -> bool:
        return self.context.rng.random() < probability

    def pick(self, *options: T) -> T:
        return self.context.pick(*options)

    def at(self, depth: int) -> "Scope":
        return Scope(self.context, self.columns, depth, self.outer)

    def expression(self, kind: Kind) -> Node:
        compound = 0.08 if self.context.is_plain else 0.55
        if self.depth > 0 and self.chance(0.9 if kind is Kind.BOOLEAN else compound):
            inner = self.at(self.depth - 1)
            for _ in range(3):
                is_call = self.context.has_functions and kind in FUNCTIONS and self.chance(0.25)
                rules = FUNCTIONS[kind] if is_call else RULES[kind]
                if node := self.context.rng.choice(rules)(inner, kind):
                    return node
        return (self.chance(0.9) and self.column(kind)) or self.literal(kind)

    def condition(self) -> Node:
        return self.at(max(self.depth, 1)).expression(Kind.BOOLEAN)

    def operand(self, kind: Kind) -> Node:
        """The second argument of an operation, which in real queries is often a constant."""
        return self.literal(kind) if self.chance(0.45) else self.expression(kind)

    def column(self, *kinds: Kind) -> Node | None:
        found = [column for column in self.columns if column.kind in kinds]
        if not found:
            return None
        node = self.context.rng.choice(found)
        # The shrinker replaces a node wherever it occurs, which a key of GROUP BY needs.
        return node if node.children else copy(node)

    def literal(self, kind: Kind) -> Node:
        if kind is not Kind.INTERVAL and self.chance(0.03):
            return values.null(Type(kind))
        if kind is Kind.INTEGER and self.chance(0.02):
            return self.pick(*values.SPELLED, *values.LONG_EDGES)
        return values.literal(self.context.rng, kind, edges=0.12)

    def some_kind(self, among: Sequence[Kind] = FLAT) -> Kind:
        """Mostly one that a column has, so that few expressions are constant."""
        present = [column.kind for column in self.columns if column.kind in among]
        if Kind.STRING in among and self.column(Kind.PAIR, Kind.NEST):
            present.append(Kind.STRING)
        return self.context.rng.choice(present if present and self.chance(0.9) else among)

    def key(self) -> Node | None:
        """Something to sort or group by. Never a constant, which could be taken for a position."""
        if self.chance(0.3):
            node = Scope(self.context, self.columns, 1).expression(self.some_kind())
            names = {column.text for column in self.columns if not column.children}
            # DuckDB does not find the key `a OR b` in `a OR b OR c`.
            is_connective = node.level in (Level.AND, Level.OR)
            if not is_connective and any(part.text in names for part in node.walk()):
                return node
        return self.column(*FLAT)
