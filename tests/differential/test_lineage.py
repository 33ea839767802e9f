"""The check of row ids and sequence numbers, on made-up rows. These tests run no engine."""

import pytest

from inlay_diff.history.lineage import Commit, Lineage, LineageError, commit_of
from inlay_diff.history.rows import DuckRow, InlayRow


def duck(**rows):
    """`a=(1, 0)` is the row of the value "a", the identity 1, and no assignment so far."""
    return {key: DuckRow((value,), key, touches) for value, (key, touches) in rows.items()}


def inlay(**rows):
    """`a=(0, 1)` is the row of the value "a", the id 0 and the sequence number 1."""
    return [InlayRow((value,), "file", *lineage) for value, lineage in rows.items()]


BEFORE = duck(kept=(1, 0), old=(2, 0), same=(3, 0), deleted=(4, 0))
AFTER = duck(kept=(1, 0), updated=(2, 1), same=(3, 1), inserted=(5, 0))
RIGHT = {"kept": (0, 1), "updated": (1, 2), "same": (2, 1), "inserted": (9, 2)}


def symptom(wrong, is_blind=False):
    lineage = Lineage()
    first = inlay(kept=(0, 1), old=(1, 1), same=(2, 1), deleted=(3, 1))
    lineage.advance(BEFORE, first, Commit(1, BEFORE.keys()))
    try:
        lineage.advance(AFTER, inlay(**RIGHT | wrong), commit_of(2, [BEFORE, AFTER], [is_blind]))
    except LineageError as error:
        return error.symptom
    return None


@pytest.mark.parametrize(
    ("wrong", "expected"),
    [
        ({}, None),
        ({"inserted": (None, 2)}, "a row has no lineage"),
        ({"kept": (0, None)}, "a row has no lineage"),
        ({"inserted": (0, 2)}, "two rows have one id"),
        ({"inserted": (3, 2)}, "a new row has an old id"),
        ({"updated": (8, 2)}, "a row loses its id"),
        ({"kept": (2, 1), "same": (0, 1)}, "a row loses its id"),
        ({"kept": (0, 2)}, "an unchanged row has the wrong sequence number"),
        ({"same": (2, 2)}, "an unchanged row has the wrong sequence number"),
        ({"updated": (1, 1)}, "a changed row has the wrong sequence number"),
        ({"inserted": (9, 3)}, "a changed row has the wrong sequence number"),
    ],
)
def test_each_broken_promise_has_its_symptom(wrong, expected):
    assert symptom(wrong) == expected


def test_a_blind_update_excuses_only_the_rows_that_it_assigns():
    assert symptom({"same": (2, 2)}, is_blind=True) is None
    assert symptom({"kept": (0, 2)}, is_blind=True) is not None


def test_a_row_that_a_transaction_changes_back_may_have_either_number():
    states = [duck(a=(1, 0)), duck(b=(1, 1)), duck(a=(1, 2))]

    assert commit_of(2, states, [False, False]) == Commit(2, changed=set(), doubtful={1})
