"""Committed writes agree with DuckDB in each format and mode, and reach what they are meant to."""

import subprocess
from random import Random

import pytest

from inlay_diff import engines
from inlay_diff.campaign import Campaign, run
from inlay_diff.datatypes import Kind, Type
from inlay_diff.history.events import Event
from inlay_diff.history.replay import replay
from inlay_diff.history.shrink import shrunk_failure
from inlay_diff.history.steps import History, Step, only_inlay
from inlay_diff.judge import Agreement
from inlay_diff.shell import Variant
from inlay_diff.storage import STORAGES, stored_as
from inlay_diff.tables import KEY, Column, Tracked
from inlay_diff.tree import Node, Statement
from inlay_diff.values import integer

CARRYING = {Event.DEFERRED, Event.CARRIED_AGAIN, Event.CARRIERS_MERGED, Event.FOLDED}
PLAIN = Variant("plain", 1)


@pytest.mark.parametrize(
    ("storage", "seed", "steps", "events"),
    [
        (("3", "auto"), 13, 40, {*CARRYING, Event.LINEAGE, Event.MOVED, Event.TRANSACTION}),
        (("2", "auto"), 9, 40, {*CARRYING, Event.LINEAGE, Event.UPGRADED, Event.SWITCHED}),
        (("3", "pages"), 3, 8, {Event.LINEAGE}),
        (("3", "files"), 5, 8, {Event.LINEAGE}),
        (("2", "pages"), 0, 8, {Event.CHANGED}),
        (("2", "files"), 4, 8, {Event.CHANGED}),
    ],
)
def test_a_history_has_no_difference(inlay_binary, storage, seed, steps, events):
    (report,) = run(Campaign(inlay_binary, steps=steps), [seed])

    assert STORAGES[seed % len(STORAGES)] == storage
    assert not report.findings, report.text()
    assert report.verdicts[Agreement.AGREED] >= 0.9 * report.statements
    assert {*events, Event.RANGE} <= report.events.keys(), report.text()


@pytest.fixture(scope="module")
def running(inlay_binary):
    with engines.start(inlay_binary, [PLAIN], zone=None) as running:
        yield running


def history(*steps):
    """In format 3, on a table of the values 0 to 3."""
    rows = tuple(dict.fromkeys((KEY, "v"), integer(value)) for value in range(4))
    table = Tracked("h", (Column("v", Type(Kind.INTEGER)),), (rows,))
    return History((stored_as(table, STORAGES.index(("3", "pages")), Random(0)),), steps)


def write(sql, duck=None):
    return Statement(Node(sql.format("h"), duck=(duck or sql).format("tracked_h")), "h")


DELETE, INSERT = "DELETE FROM {0} WHERE v = 1", "INSERT INTO {0} (v) VALUES (1)"
REINSERT = Step((write(DELETE), write(INSERT)), "COMMIT")
RENUMBER = Step((only_inlay("INSERT OVERWRITE h SELECT * FROM h"),))


@pytest.mark.parametrize(
    ("step", "symptom"),
    [
        (REINSERT, None),
        (RENUMBER, "a row loses its id"),
        (
            Step((write("UPDATE {} SET v = v", f"{DELETE}; {INSERT}"),)),
            "a new row has an old id",
        ),
        (Step((write(DELETE, "SELECT 1"),)), "wrong rows in a history"),
    ],
)
def test_a_step_that_does_something_else_in_inlay_is_noticed(running, step, symptom):
    _, failure = replay(running, history(step))

    assert (failure and failure.symptom) == symptom


def test_a_failing_history_is_shrunk_to_a_script(inlay_binary, running):
    _, failure = replay(running, history(REINSERT, Step((write(INSERT),)), RENUMBER, REINSERT))
    small = shrunk_failure(running, failure, seconds=120)

    assert small.history.steps == (RENUMBER,)
    script = small.finding("here", PLAIN, is_shrunk=True).script
    command = [inlay_binary, "--format", "jsonl"]
    shown = subprocess.run(command, input=script, capture_output=True, text=True, check=True)
    (row,) = shown.stdout.splitlines()
    assert '"_row_id":1,' in row
    assert script.endswith("had the id 0")
