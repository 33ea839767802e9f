"""A statement as a tree, which prints in each engine's dialect and which the shrinker edits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto

from .datatypes import Kind, Type


class Dialect(Enum):
    INLAY = auto()
    """With only the parentheses that PostgreSQL's precedence needs."""
    DUCK = auto()
    """With every parenthesis, and with Inlay's documented semantics spelled out."""
    LENIENT = auto()
    """As `DUCK`, but an operation that would fail gives NULL."""


class Level(IntEnum):
    """How tightly an operator binds."""

    ORDERED = 0
    UNION = auto()
    INTERSECT = auto()
    OR = auto()
    AND = auto()
    NOT = auto()
    IS = auto()
    COMPARISON = auto()
    BETWEEN = auto()
    OTHER = auto()
    SUM = auto()
    PRODUCT = auto()
    ZONE = auto()
    SIGN = auto()
    CAST = auto()
    ATOM = auto()
    NAME = auto()


@dataclass(eq=False, slots=True)
class Node:
    text: str
    """A format string for the children, a separator if `is_list`, or plain text in a leaf."""
    children: tuple["Node", ...] = ()
    result: Type | None = None
    """The shrinker replaces only nodes that have one."""
    level: int = Level.ATOM
    needs: tuple[int, ...] = ()
    """For the first children, the lowest level that needs no parentheses."""
    duck: str | None = None
    lenient: str | None = None
    """Set on exactly the nodes that can fail on some row."""
    tag: object = None
    """The nodes that share a tag may be left out, all together."""
    is_list: bool = False
    holds_key: bool = False
    """Whether its child is sorted or grouped by, and so should not become a constant."""

    @property
    def type(self) -> Type:
        assert self.result is not None
        return self.result

    @property
    def kind(self) -> Kind:
        return self.type.kind

    def sql(self, dialect: Dialect = Dialect.INLAY) -> str:
        is_inlay = dialect is Dialect.INLAY
        text = self.text
        if not is_inlay:
            text = (dialect is Dialect.LENIENT and self.lenient) or self.duck or text
        if not self.children:
            return text
        parts = [child.sql(dialect) for child in self.children]
        for place, need in enumerate(self.needs):
            if self.children[place].level < (need if is_inlay or not need else Level.NAME):
                parts[place] = f"({parts[place]})"
        return text.join(parts) if self.is_list else text.format(*parts)

    def walk(self) -> Iterator["Node"]:
        """Itself and its descendants, each before its children."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))


NOTHING = Node("")


def form(
    text: str,
    *children: Node,
    result: Type | None = None,
    duck: str | None = None,
    lenient: str | None = None,
) -> Node:
    """Syntax that encloses its children, such as a call."""
    return Node(text, children, result, duck=duck, lenient=lenient)


def infix(
    left: Node,
    operator: str,
    right: Node,
    level: Level,
    result: Type,
    duck: str | None = None,
    lenient: str | None = None,
) -> Node:
    associates = level not in (Level.IS, Level.COMPARISON, Level.BETWEEN, Level.OTHER)
    needs = (level if associates else level + 1, level + 1)
    return Node(f"{{0}} {operator} {{1}}", (left, right), result, level, needs, duck, lenient)


def listed(nodes: Iterable[Node], separator: str = ", ") -> Node:
    children = tuple(nodes)
    return Node(separator, children, is_list=True) if children else NOTHING


def optional(text: str, *children: Node, tag: object = None) -> Node:
    """A part that the shrinker may leave out."""
    return Node(text, children, tag=tag or object())


def fixed(node: Node) -> Node:
    """A node that the shrinker must not replace, since the statement's meaning rests on it."""
    return replace(node, result=None)


@dataclass(frozen=True)
class Statement:
    root: Node
    target: str | None = None
    """The table that it writes, whose rows are then its answer."""
    order: object = None
    """The tag of the ORDER BY that puts its answer in a total order."""

    @property
    def is_ordered(self) -> bool:
        return self.order is not None and any(node.tag is self.order for node in self.root.walk())

    @property
    def can_fail(self) -> bool:
        return any(node.lenient for node in self.root.walk())
