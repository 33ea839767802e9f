"""What format 3 promises of `_row_id` and `_last_updated_sequence_number`."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import pairwise

from .rows import DuckRow, InlayRow, State, paired_by_values

AMBIGUOUS_FLOAT = re.compile(r'"f":(-?0\.0|NaN)[,}]')
"""Values that the comparison takes as equal, though their bits may differ."""


class LineageError(Exception):
    def __init__(self, symptom: str, detail: str) -> None:
        super().__init__(symptom, detail)
        self.symptom, self.detail = symptom, detail


@dataclass(frozen=True)
class Commit:
    """What a step did to the rows, by DuckDB's identities."""

    sequence: int
    changed: Set[int] = frozenset()
    """The rows that are new, or have other values now. They must have that sequence number."""
    doubtful: Set[int] = frozenset()
    """The rows that may have it, or keep their own."""


def commit_of(sequence: int, states: Sequence[State], blind: Sequence[bool]) -> Commit:
    """`states` has the table before the first statement, and after each.

    A statement is `blind` if it may write rows without a look at their old values.
    """
    doubtful = set()
    for (before, after), is_blind in zip(pairwise(states), blind, strict=True):
        for key, row in after.items():
            old = before.get(key, row)
            is_alike = old.values == row.values and not AMBIGUOUS_FLOAT.search(row.line)
            if old != row and (is_blind or not is_alike):
                doubtful.add(key)
    old_values = {key: row.values for key, row in states[0].items()}
    changed = {key for key, row in states[-1].items() if old_values.get(key) != row.values}
    return Commit(sequence, changed, doubtful)


@dataclass
class Lineage:
    rows: Mapping[int, InlayRow] = field(default_factory=dict)
    """Each row as it was last committed, by its identity."""
    seen: set[int | None] = field(default_factory=set)
    """Every id that a row has had."""

    def check_ids(self, expected: State, actual: Sequence[InlayRow]) -> None:
        """Each row that was there before has its id. This holds inside a transaction too."""
        present = {(row.row_id, row.values) for row in actual}
        for identity, old in self.rows.items():
            if (row := expected.get(identity)) and (old.row_id, row.values) not in present:
                raise LineageError("a row loses its id", f"{row.line} had the id {old.row_id}")

    def advance(self, expected: State, actual: Sequence[InlayRow], commit: Commit) -> None:
        """Checks the rows after a commit. The engines must agree on their values."""
        by_id: dict[int | None, InlayRow] = {}
        for row in actual:
            if row.row_id is None or row.sequence is None:
                raise LineageError("a row has no lineage", f"a row of {row.file} has NULL")
            if by_id.setdefault(row.row_id, row) is not row:
                raise LineageError("two rows have one id", f"the id {row.row_id} occurs twice")
        self.check_ids(expected, actual)
        rows = {key: by_id.pop(old.row_id) for key, old in self.rows.items() if key in expected}
        if reused := self.seen & by_id.keys():
            raise LineageError("a new row has an old id", f"these ids were used before: {reused}")
        # After an upgrade, rows that the commit left alone are new here too.
        new = [row for key, row in expected.items() if key not in rows]
        new.sort(key=lambda row: (row.identity in commit.changed, row.identity in commit.doubtful))
        rows |= paired_by_values(new, sorted(by_id.values(), key=lambda row: row.sequence or 0))
        for identity, row in rows.items():
            self._check_sequence(expected[identity], row, commit)
        self.rows = rows
        self.seen |= by_id.keys()

    def _check_sequence(self, expected: DuckRow, row: InlayRow, commit: Commit) -> None:
        old = self.rows.get(expected.identity)
        allowed: list[int | None]
        if expected.identity in commit.changed:
            which, allowed = "a changed", [commit.sequence]
        else:
            which = "an unchanged"
            allowed = [old.sequence] if old else [*range(1, commit.sequence)]
            allowed += [commit.sequence] * (expected.identity in commit.doubtful)
        if row.sequence not in allowed:
            detail = f"the row with the id {row.row_id} has {row.sequence}, not one of {allowed}"
            raise LineageError(f"{which} row has the wrong sequence number", detail)
