"""The data files, as Arrow C++ sees them."""

import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.schema import index_by_id


def open_verified(content):
    return pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)


def chunks(file):
    for group in range(file.num_row_groups):
        for column in range(file.metadata.num_columns):
            yield group, file.metadata.row_group(group).column(column)


def test_files_have_field_ids_a_page_index_and_the_chosen_codec(written):
    rows = 0
    for data_file in written.data_files():
        file = open_verified(written.read(data_file))
        rows += file.metadata.num_rows
        # The printed schema is the only place that shows the ids in the file itself, rather than
        # those of an embedded Arrow schema.
        ids = {int(found) for found in re.findall(r"field_id=(\d+)", str(file.schema))}
        assert ids == set(index_by_id(written.table.schema()))
        for _, chunk in chunks(file):
            assert chunk.compression == written.codec.upper()
            assert chunk.has_offset_index, chunk.path_in_schema
            # A page of nothing but NaN has no bounds, and then its chunk has no column index.
            if chunk.physical_type not in ("FLOAT", "DOUBLE"):
                assert chunk.has_column_index, chunk.path_in_schema
    assert rows == len(written.case.rows)


def test_pages_have_true_checksums(written):
    rows = 0
    for data_file in written.data_files():
        content = written.read(data_file)
        file = open_verified(content)
        rows += file.read().num_rows
        # A page without a checksum passes too, so each chunk must also fail when it is damaged.
        for group, chunk in chunks(file):
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            damaged = bytearray(content)
            damaged[start + chunk.total_compressed_size - 1] ^= 1
            column = chunk.path_in_schema.partition(".")[0]
            with pytest.raises(OSError, match="checksum"):
                open_verified(damaged).read_row_group(group, [column])
    assert rows == len(written.case.rows)
