"""The rows of the written table in each engine, and which of Inlay's is which of DuckDB's."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

from ..answers import Answer, cells

LINEAGE = "_row_id, _last_updated_sequence_number"


@dataclass(frozen=True)
class DuckRow:
    values: tuple[object, ...]
    identity: int
    touches: int
    line: str = field(default="", compare=False)


@dataclass(frozen=True)
class InlayRow:
    values: tuple[object, ...]
    file: str
    row_id: int | None
    sequence: int | None


State = Mapping[int, DuckRow]
"""The rows of the table, by their identities."""


def duck_rows(answer: Answer) -> State:
    rows = {}
    for line in answer.lines:
        *values, identity, touches = cells(line)
        row = DuckRow(tuple(values), cast(int, identity), cast(int, touches), line)
        rows[row.identity] = row
    return rows


def inlay_query(table: str, has_lineage: bool) -> str:
    return f"SELECT *, _file, {LINEAGE if has_lineage else 'NULL AS a1, NULL AS a2'} FROM {table}"


def inlay_rows(answer: Answer) -> list[InlayRow]:
    """From the answer to `inlay_query`."""
    return [
        InlayRow(row[:-3], *cast(tuple[str, int | None, int | None], row[-3:]))
        for row in map(cells, answer.lines)
    ]


def paired_by_values(
    expected: Sequence[DuckRow], actual: Sequence[InlayRow]
) -> Mapping[int, InlayRow]:
    """Inlay's row for each identity. Rows with equal values are paired in the order given.

    No later statement can tell such rows apart, so that choice cannot make a check fail.
    """
    alike = defaultdict(list)
    for row in reversed(actual):
        alike[row.values].append(row)
    return {row.identity: alike[row.values].pop() for row in expected}
