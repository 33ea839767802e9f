"""The splices of commit 84e403a stored no record, so their changes are found by comparing rows."""

from pathlib import Path

from archives import unpacked
from processes import Warehouse


def test_its_commits_have_a_change_feed(inlay_binary):
    location = Path("/tmp/inlay-84e403a")
    with unpacked(Path(__file__).with_name("84e403a.zip"), location):
        changes = Warehouse(inlay_binary, location).run(
            """SELECT id, code, _change_type FROM table_changes('shop.orders', 'loaded')
               ORDER BY _commit_version, id, _change_type"""
        )

    assert changes == [
        (3, "c1046", "delete"),
        (4, "c1195", "delete"),
        (50, "c1232", "delete"),
        (50, "c1200x", "insert"),
        (103, "c1109", "delete"),
        (150, "c1295", "delete"),
        (150, "c1300x", "insert"),
    ]
