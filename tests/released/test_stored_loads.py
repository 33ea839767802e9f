"""Version 1 of the record of loaded files stays readable. `loads.sql` made it."""

from pathlib import Path

from archives import unpacked
from processes import Warehouse

ARCHIVE, LOCATION = Path(__file__).with_name("loads.zip"), Path("/tmp/inlay-loads")


def test_each_branch_knows_its_files(inlay_binary):
    """Unpacking gives the files other times, so they are known by their digests."""
    with unpacked(ARCHIVE, LOCATION):
        warehouse = Warehouse(inlay_binary, LOCATION)
        (LOCATION / "landing" / "4.csv").write_text("id\n4\n")
        for table in ("t", "t.branch_earlier"):
            load = f"COPY {table} FROM '{LOCATION}/landing/' (new_files_only true)"
            assert warehouse.warnings(load) == ""
            assert warehouse.run(f"FROM {table} ORDER BY id") == [(1,), (2,), (3,), (4,)]
