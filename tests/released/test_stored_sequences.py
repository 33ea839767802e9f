"""Version 1 of a sequence table still knows its events. `events.sql` made it."""

from pathlib import Path

import pytest

from archives import unpacked
from processes import Warehouse

LOCATION = Path("/tmp/inlay-events")
ROWS = "SELECT id, body FROM t ORDER BY id"


@pytest.fixture
def stored(inlay_binary):
    with unpacked(Path(__file__).with_name("events.zip"), LOCATION):
        yield Warehouse(inlay_binary, LOCATION)


def changed(replacements, sequence):
    source = f"SELECT * REPLACE ({replacements}) FROM events WHERE _sequence = {sequence}"
    return f"APPLY CHANGES INTO t FROM ({source})"


def test_repeats_and_late_events_change_nothing(stored):
    before_the_truncate = changed("9 AS id, 0 AS _sequence", 2)
    again = "APPLY CHANGES INTO t FROM events"
    assert stored.run(again, before_the_truncate, ROWS) == [(1, "one")]
    assert "two different events" in stored.refusal(changed("'other' AS body", 2))


def test_the_handover_completes_a_change_of_key(stored):
    create = changed("'c' AS _op, 3 AS id, '__debezium_unavailable_value' AS body", 4)
    assert stored.run(create, ROWS) == [(1, "one"), (3, "two")]


def test_the_marks_follow_a_rollback(stored):
    early = "(SELECT snapshot_id FROM t.refs WHERE name = 'early')"
    stored.run(f"CALL system.rollback_to_snapshot('t', {early})")
    assert stored.run(changed("id AS id", 3), ROWS) == [(1, "one"), (2, "two")]
