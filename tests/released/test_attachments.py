"""Version 1 of the records of rows, as `deferred.sql` stored them and as this build writes them."""

import json
import struct
import zlib
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pyroaring import BitMap64

from archives import unpacked
from processes import Warehouse

LOCATION = Path("/tmp/inlay-deferred")


@pytest.fixture(params=["stored", "new"])
def warehouse(request, inlay_binary, tmp_path):
    if request.param == "stored":
        with unpacked(Path(__file__).with_name("deferred.zip"), LOCATION):
            yield Warehouse(inlay_binary, LOCATION)
    else:
        new = Warehouse(inlay_binary, tmp_path)
        new.run("\n" + Path(__file__).with_name("deferred.sql").read_text())
        yield new


def attachment(file, name):
    """The header and the sets of positions, read by the description of the format alone."""
    start, end = map(int, pq.read_metadata(file).metadata[b"inlay.attached." + name].split(b"-"))
    whole = file.read_bytes()[start:end]
    assert struct.unpack("<I", whole[-4:]) == (zlib.crc32(whole[:-4]),)
    version, length = struct.unpack_from("<II", whole)
    assert version == 1
    header, rest, sets = json.loads(whole[8 : 8 + length]), whole[8 + length : -4], []
    while rest:
        rows = BitMap64.deserialize(rest)
        sets.append(list(rows))
        rest = rest[len(rows.serialize()) :]
    return header, sets


def test_the_records_name_the_files_before_and_their_rows(warehouse):
    loaded, spliced, carrier = sorted(warehouse.folder.glob("*/*/data/*.parquet"))
    assert attachment(spliced, b"row-changes") == (
        {"from": f"data/{loaded.name}", "columns": [2]},
        [[1], [4], [3]],
    )
    assert attachment(carrier, b"stands-in-for") == ([f"data/{spliced.name}"], [[1, 7]])


def test_the_carried_rows_return_to_their_places(warehouse):
    warehouse.run("CALL system.verify_table('t')", "OPTIMIZE t")
    rows = warehouse.run("SELECT id, v, _row_id FROM t ORDER BY _file, _pos")
    assert rows == [(id, {2: 7, 4: 1, 8: 7}.get(id, 0), id) for id in range(10) if id != 1]
