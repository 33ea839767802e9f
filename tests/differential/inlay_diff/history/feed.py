"""What `table_changes` promises: that it leads from one state to the other, by the right rows."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import cast

from ..answers import Answer, cells
from .rows import State

Values = tuple[object, ...]
Change = tuple[Values | None, Values | None]
"""A row before and after. A deleted or an inserted one lacks a side."""


class FeedError(Exception):
    def __init__(self, symptom: str, detail: str) -> None:
        super().__init__(symptom, detail)
        self.symptom, self.detail = symptom, detail


@dataclass(frozen=True)
class Mark:
    """A committed state."""

    snapshots: int
    """How many the table had then."""
    rows: State


def feed_query(table: str, start: Mark, end: Mark, is_net: bool) -> str:
    """It names snapshots by their order, which is the same when a script runs again."""
    find = f"(SELECT snapshot_id FROM {table}.snapshots ORDER BY committed_at LIMIT 1 OFFSET {{}})"
    ends = ", ".join(
        find.format(mark.snapshots - 1) if mark.snapshots else "NULL" for mark in (start, end)
    )
    return f"FROM table_changes('{table}', {ends}, net => {is_net})"


def commits_in(answer: Answer) -> list[list[Change]]:
    """The changes of each commit, oldest first."""
    commits: dict[int, list[Change]] = {}
    rows = ((row[:-4], row[-4], row[-3]) for row in map(cells, answer.lines))
    for values, kind, version in rows:
        change: Change = (values, None) if kind == "delete" else (None, values)
        if kind not in ("delete", "insert"):
            new, *label = next(rows, (values, None, None))
            if [kind, *label] != ["update_preimage", "update_postimage", version]:
                raise FeedError("an update lacks one of its rows", f"{kind} {values}")
            change = (values, new)
        commits.setdefault(cast(int, version), []).append(change)
    return [commits[version] for version in sorted(commits)]


def check_replay(start: Mark, end: Mark, commits: Sequence[Sequence[Change]]) -> None:
    rows = _values(start.rows)
    for changes in commits:
        removed, added = (Counter(each[side] for each in changes) for side in (0, 1))
        del removed[None], added[None]
        if absent := removed - rows:
            raise FeedError("the feed removes a row that is not there", f"{absent}")
        rows = rows - removed + added
    if rows != (expected := _values(end.rows)):
        detail = f"it lacks {expected - rows}, and has {rows - expected}"
        raise FeedError("the feed leads to other rows", detail)


def check_commit(
    start: Mark, end: Mark, changes: Sequence[Change], doubtful: Set[int], must_pair: bool
) -> None:
    """Checks which rows the changes are about, by DuckDB's identities.

    A `doubtful` row may count as changed although its values compare as equal. Unless the feed
    `must_pair`, it may give an update as a delete and an insert.
    """
    old, new = ({key: row.values for key, row in mark.rows.items()} for mark in (start, end))
    touched = {key for key in old.keys() | new.keys() if old.get(key) != new.get(key)}
    real = Counter((old.get(key), new.get(key)) for key in touched | doubtful)
    found = Counter(changes)
    unpaired = found - real
    for (before, after), count in (real - found).items():
        if not must_pair or before is None or after is None:
            unpaired -= Counter({(before, None): count}) + Counter({(None, after): count})
    if unpaired:
        raise FeedError("the feed has a change that no row had", f"{unpaired}")


def _values(rows: State) -> Counter[Values | None]:
    return Counter(row.values for row in rows.values())
