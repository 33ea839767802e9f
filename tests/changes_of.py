"""The rows of `table_changes`, in a form that compares."""

from collections import Counter


def changes(warehouse, start, end="'main'", net=False, table="t"):
    """Counts each change as its commit's snapshot, the old row and the new one."""
    query = f"FROM table_changes('{table}', {start}, {end}, net => {net})"
    found, rows = Counter(), iter(warehouse.run(query))
    for *row, kind, _, _, snapshot in rows:
        old, new = (tuple(row), None) if kind == "delete" else (None, tuple(row))
        if kind not in ("delete", "insert"):
            *after, next_kind, _, _, _ = next(rows)
            assert (kind, next_kind) == ("update_preimage", "update_postimage")
            old, new = tuple(row), tuple(after)
        found[snapshot, old, new] += 1
    return found


def pairs(found):
    return Counter((old, new) for _, old, new in found.elements())


def between(before, after, is_paired):
    """What `pairs` must be for two lists of rows, whose first column is unique."""
    old, new = ({row[0]: row for row in rows} for rows in (before, after))
    differing = [(old.get(id), new.get(id)) for id in old | new if old.get(id) != new.get(id)]
    if is_paired:
        return Counter(differing)
    halves = [half for old, new in differing for half in ((old, None), (None, new))]
    return Counter(half for half in halves if any(half))
