"""Snapshots and manifests tell the truth about the data files."""

from datetime import date, datetime, time
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.conversions import from_bytes
from pyiceberg.expressions.literals import literal


def snapshots(written):
    return sorted(written.table.snapshots(), key=lambda snapshot: snapshot.sequence_number)


def number(snapshot, key):
    """Summaries may leave out a count that is zero."""
    return int(snapshot.summary.additional_properties.get(key, 0))


def test_snapshots_are_labelled_by_what_they_did(written):
    assert written.table.format_version == 2
    operations = [snapshot.summary.operation.value for snapshot in snapshots(written)]
    assert operations == written.case.operations


def test_summaries_add_up(written):
    totals = {"records": 0, "data-files": 0, "files-size": 0}
    for snapshot in snapshots(written):
        files = [
            task.file for task in written.table.scan(snapshot_id=snapshot.snapshot_id).plan_files()
        ]
        for name in totals:
            removed = "removed-files-size" if name == "files-size" else f"deleted-{name}"
            totals[name] += number(snapshot, f"added-{name}") - number(snapshot, removed)
        assert totals == {name: int(snapshot.summary[f"total-{name}"]) for name in totals}
        assert totals == {
            "records": sum(file.record_count for file in files),
            "data-files": len(files),
            "files-size": sum(file.file_size_in_bytes for file in files),
        }
        assert number(snapshot, "total-delete-files") == 0
    assert totals["records"] == len(written.case.rows)


def test_pages_are_copied_only_in_the_page_mode(written):
    copied = [number(snapshot, "inlay.pages-copied") for snapshot in snapshots(written)]
    if written.rewrite == "pages" and written.case.splices:
        assert copied[-1] > 0
    else:
        assert not any(copied)


def test_manifests_describe_their_files(written):
    rows = 0
    for data_file in written.data_files():
        content = written.read(data_file)
        table = pq.read_table(pa.BufferReader(content))
        rows += table.num_rows
        assert data_file.file_size_in_bytes == len(content)
        assert data_file.record_count == table.num_rows
        for field in written.table.schema().fields:
            if field.field_type.is_primitive:
                check_metrics(data_file, field, table[field.name].to_pylist())
    assert rows == len(written.case.rows)


def check_metrics(data_file, field, values):
    key = field.field_id
    present = [value for value in values if value is not None]
    ordered = [as_bound(value) for value in present if value == value]
    nans = len(present) - len(ordered)
    assert data_file.value_counts[key] == len(values), field.name
    assert data_file.null_value_counts[key] == len(values) - len(present), field.name
    assert (data_file.nan_value_counts or {}).get(key, nans) == nans, field.name
    if nans:
        # Readers disagree on whether a bound speaks for NaN, so such a column has none.
        assert key not in data_file.lower_bounds, field.name
        assert key not in data_file.upper_bounds, field.name
    if nans or not ordered:
        return
    assert from_bytes(field.field_type, data_file.lower_bounds[key]) <= min(ordered), field.name
    # Bytes that begin with a run of 0xff cannot be cut short and rounded up.
    if key in data_file.upper_bounds or not isinstance(ordered[0], bytes):
        upper = from_bytes(field.field_type, data_file.upper_bounds[key])
        assert upper >= max(ordered), field.name


def as_bound(value):
    """A value in the form that `from_bytes` gives."""
    if isinstance(value, date | datetime | time | UUID):
        return literal(value).value
    return value
