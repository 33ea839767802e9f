"""The first version of the note of a drop still lets its table be purged. `dropped.sql` made it."""

from pathlib import Path

from archives import unpacked
from processes import Warehouse

LOCATION = Path("/tmp/inlay-dropped")


def test_the_table_is_listed_by_its_name_and_purged(inlay_binary):
    with unpacked(Path(__file__).with_name("dropped.zip"), LOCATION):
        stored = Warehouse(inlay_binary, LOCATION)
        [(name, dropped_at, *_, kept_because)] = stored.run("CALL system.dropped_tables()")
        assert (name, dropped_at is None, kept_because) == ("default.t", False, None)
        stored.run("CALL system.purge_dropped_tables()")
        assert list(LOCATION.glob("default/*")) == []
