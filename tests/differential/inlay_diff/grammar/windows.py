"""Calls of window functions."""

from collections.abc import Sequence

from ..datatypes import FLAT, ROUNDED, Kind, bigint
from ..tree import NOTHING, Node, form, listed, optional
from .aggregates import MOST_ROWS, aggregate
from .ordering import sort_key
from .scope import Scope

FRAMES = (
    "UNBOUNDED PRECEDING AND CURRENT ROW",
    "UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
    "CURRENT ROW AND UNBOUNDED FOLLOWING",
    "CURRENT ROW AND CURRENT ROW",
)
COUNTED_FRAMES = (
    "1 PRECEDING AND CURRENT ROW",
    "1 PRECEDING AND 1 FOLLOWING",
    "2 PRECEDING AND 1 PRECEDING",
    "1 FOLLOWING AND 3 FOLLOWING",
    "UNBOUNDED PRECEDING AND 1 PRECEDING",
)


def window(scope: Scope, identity: Sequence[Node]) -> Node:
    """`identity` tells the rows apart. Without it, the function must treat ties alike."""
    partition = NOTHING
    if scope.chance(0.55) and (key := scope.key()):
        partition = optional("PARTITION BY {} ", key)
    keys = [key for _ in range(scope.pick(1, 1, 2)) if (key := scope.key())]
    order = [optional("{}", sort_key(scope, key)) for key in keys]

    def over(units: str | None = None, frames: Sequence[str] = ()) -> Node:
        if not order:
            return form(" OVER ({})", partition)
        frame = optional(f" {units} BETWEEN {scope.pick(*frames)}") if units else NOTHING
        return form(" OVER ({}ORDER BY {}{})", partition, listed(order), frame)

    kind = scope.some_kind(FLAT)
    if identity and scope.chance(0.55):
        order += [sort_key(scope, key) for key in identity]
        if scope.chance(0.35):
            return _rank(scope.pick("row_number()", "row_number()", "ntile(3)"), over())
        frame = over("ROWS", FRAMES + COUNTED_FRAMES)
        if scope.chance(0.4):
            return aggregate(scope, kind, frame)
        value = scope.expression(kind)
        if scope.chance(0.5):
            text = scope.pick("lag({})", "lead({})", "lag({}, 2)", "lead({}, 0)")
            return form(text + "{}", value, over(), result=value.type)
        text = scope.pick("first_value({}", "last_value({}", "nth_value({}, 2")
        return form(text + "){}", value, frame, result=value.type)
    if order and scope.chance(0.35):
        if scope.chance(0.2):
            return form(scope.pick("percent_rank(){}", "cume_dist(){}"), over(), result=ROUNDED)
        return _rank(scope.pick("rank()", "dense_rank()"), over())
    if scope.chance(0.3):
        order.clear()
    if len(keys) == 1 and keys[0].kind is Kind.INTEGER and keys[0].type.bound < 2**30:
        return aggregate(scope, kind, over("RANGE", FRAMES + COUNTED_FRAMES))
    if scope.chance(0.25):
        return aggregate(scope, kind, over("GROUPS", FRAMES + COUNTED_FRAMES))
    return aggregate(scope, kind, over(scope.pick(None, "RANGE"), FRAMES))


def _rank(call: str, over: Node) -> Node:
    # In Inlay a rank is unsigned.
    return form(f"CAST({call}{{}} AS BIGINT)", over, result=bigint(MOST_ROWS))
