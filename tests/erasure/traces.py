"""Looks for values in every byte of a folder, and in all that those decompress to.

No code of Inlay's takes part. Parquet pages are found by Zstandard's magic number and not through
the footer, so a page that nothing points to is read too.
"""

import gzip
import io
import struct
from contextlib import suppress
from urllib.parse import unquote

import duckdb
import fastavro
import pyarrow.parquet as pq
import zstandard

ZSTD = bytes.fromhex("28b52ffd")
P1, P2, P3 = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9
P4, P5, MASK = 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5, 2**64 - 1


def encoded(value):
    return struct.pack("<q", value) if isinstance(value, int) else value.encode()


def xxh64(data):
    """For fewer than 32 bytes, with the seed 0."""

    def turned(value, bits):
        value &= MASK
        return (value << bits | value >> (64 - bits)) & MASK

    assert len(data) < 32
    state = P5 + len(data)
    while len(data) >= 8:
        lane = turned(int.from_bytes(data[:8], "little") * P2, 31) * P1 & MASK
        state, data = (turned(state ^ lane, 27) * P1 + P4) & MASK, data[8:]
    if len(data) >= 4:
        lane = int.from_bytes(data[:4], "little") * P1 & MASK
        state, data = (turned(state ^ lane, 23) * P2 + P3) & MASK, data[4:]
    for byte in data:
        state = turned(state ^ byte * P5 & MASK, 11) * P1 & MASK
    state = (state ^ state >> 33) * P2 & MASK
    state = (state ^ state >> 29) * P3 & MASK
    return state ^ state >> 32


def frames(data):
    start = data.find(ZSTD)
    while start >= 0:
        with suppress(zstandard.ZstdError):
            yield zstandard.ZstdDecompressor().decompressobj().decompress(data[start:])
        start = data.find(ZSTD, start + 1)


def contents(file):
    """Each part of a file, with the kind of place that it is."""
    data = file.read_bytes()
    yield "path", unquote(str(file)).encode()
    if data.startswith(b"PAR1"):
        yield "footer", data
        yield from (("page", page) for page in frames(data))
    elif data.startswith(b"Obj\x01"):
        kind = "manifest list" if file.name.startswith("snap-") else "manifest"
        yield kind, data
        for block in fastavro.block_reader(io.BytesIO(data)):
            yield kind, block.bytes_.getvalue()
    else:
        yield "other", gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


def hashed(file, values, duck):
    """The places of a Parquet file in which a hash of a value is."""
    footer = pq.read_metadata(file)
    for number in range(footer.num_row_groups):
        for leaf in range(footer.num_columns):
            codec = footer.row_group(number).column(leaf).compression
            assert codec in ("ZSTD", "UNCOMPRESSED"), f"{file} has pages in {codec}"
    if file.parent.name == "_inlay":
        hashes = set(pq.read_table(file)["hash"].to_pylist())
        yield from (("index", value) for value in values if xxh64(encoded(value)) >> 24 in hashes)
        return
    filtered = "SELECT DISTINCT path_in_schema, type FROM parquet_metadata(?) "
    filtered += "WHERE bloom_filter_offset IS NOT NULL"
    for column, of_type in duck.execute(filtered, [str(file)]).fetchall():
        for value in values:
            probe = "SELECT bool_and(bloom_filter_excludes) FROM parquet_bloom_probe(?, ?, ?)"
            is_comparable = of_type == ("INT64" if isinstance(value, int) else "BYTE_ARRAY")
            if is_comparable and not duck.execute(probe, [str(file), column, value]).fetchone()[0]:
                yield "bloom filter", value


def traces(folder, *values):
    """The places, values and files of all traces of these strings and 64-bit numbers."""
    found = set()
    with duckdb.connect() as duck:
        for file in (path for path in folder.rglob("*") if path.is_file()):
            for place, data in contents(file):
                found |= {(place, value, file) for value in values if encoded(value) in data}
            if file.read_bytes().startswith(b"PAR1"):
                found |= {(place, value, file) for place, value in hashed(file, values, duck)}
    for path in (path for path in folder.rglob("*") if path.is_dir()):
        name = unquote(path.name).encode()
        found |= {("path", value, path) for value in values if encoded(value) in name}
    return found


def places(folder, *values):
    return {place for place, _, _ in traces(folder, *values)}
