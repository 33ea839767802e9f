"""Writes Iceberg tables byte by byte, for what neither PyIceberg nor DuckDB can write here."""

import gzip
import json
import struct
import uuid
import zlib

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from pyroaring import BitMap

DATA, POSITIONS, EQUALITY = 0, 1, 2
PATH_ID, POS_ID = 2147483546, 2147483545


def field(field_id, name, arrow_type, nullable=True):
    return pa.field(name, arrow_type, nullable, {"PARQUET:field_id": str(field_id)})


def with_column(rows, field, values):
    return rows.append_column(field, pa.array(values, field.type))


def column(field_id, name, of_type, **more):
    return {"id": field_id, "name": name, "type": of_type, "required": False, **more}


def _record(name, *fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": name, "type": of, "field-id": id} for id, name, of in fields],
    }


class Handmade:
    """A table in which each commit adds files. `partition` is that of an identity on an int."""

    def __init__(self, folder, columns, version=2, partition=None):
        self.folder, self.columns, self.version = folder, columns, version
        self.spec = [
            {
                "name": each["name"],
                "transform": "identity",
                "source-id": each["id"],
                "field-id": 1000,
            }
            for each in columns
            if each["name"] == partition
        ]
        self.snapshots, self.manifests, self.properties = [], [], {}
        (folder / "metadata").mkdir(parents=True)

    def new_path(self, ending):
        return str(self.folder / f"{uuid.uuid4()}.{ending}")

    def parquet(self, rows, partition=None, content=DATA, **entry):
        path = self.new_path("parquet")
        pq.write_table(rows, path, row_group_size=7, store_schema=False)
        return self.entry(path, len(rows), partition, content, **entry)

    def position_deletes(self, pairs, partition=None):
        fields = [field(PATH_ID, "file_path", pa.string()), field(POS_ID, "pos", pa.int64())]
        rows = pa.table(list(zip(*sorted(pairs), strict=True)), pa.schema(fields))
        return self.parquet(rows, partition, POSITIONS)

    def equality_deletes(self, rows, ids, partition=None):
        return self.parquet(rows, partition, EQUALITY, equality_ids=ids)

    def deletion_vector(self, of, positions):
        body = bytes.fromhex("d1d33964") + struct.pack("<qi", 1, 0) + BitMap(positions).serialize()
        blob = struct.pack(">i", len(body)) + body + struct.pack(">I", zlib.crc32(body))
        path = self.new_path("puffin")
        (self.folder / path).write_bytes(b"PFA1" + blob + b"PFA1")
        return self.entry(path, len(positions), None, POSITIONS) | {
            "file_format": "PUFFIN",
            "partition": of["partition"],
            "referenced_data_file": of["file_path"],
            "content_offset": 4,
            "content_size_in_bytes": len(blob),
        }

    def entry(self, path, rows, partition, content, **more):
        return {
            "content": content,
            "file_path": path,
            "file_format": "PARQUET",
            "partition": {each["name"]: partition for each in self.spec},
            "record_count": rows,
            "file_size_in_bytes": (self.folder / path).stat().st_size,
            **more,
        }

    def commit(self, *files):
        number = len(self.snapshots) + 1
        for is_deletes in (False, True):
            if own := [file for file in files if bool(file["content"]) == is_deletes]:
                self.manifests.append(self._manifest(own, number, is_deletes))
        path = self.new_path("avro")
        self._avro(path, self._list_schema(), self.manifests, {})
        snapshot = {"snapshot-id": number, "timestamp-ms": 1_700_000_000_000 + number}
        snapshot |= {"parent-snapshot-id": number - 1} if number > 1 else {}
        snapshot |= {"sequence-number": number} if self.version > 1 else {}
        self.snapshots.append(
            snapshot | {"manifest-list": path, "summary": {"operation": "overwrite"}}
        )

    def metadata(self):
        schema = {"type": "struct", "schema-id": 0, "fields": self.columns}
        common = {
            "format-version": self.version,
            "location": str(self.folder),
            "last-updated-ms": 1_700_000_001_000,
            "last-column-id": 100,
            "properties": self.properties,
            "current-snapshot-id": len(self.snapshots),
            "snapshots": self.snapshots,
        }
        if self.version == 1:
            spec = [{key: each[key] for key in each if key != "field-id"} for each in self.spec]
            return common | {"schema": schema, "partition-spec": spec}
        return common | {
            "table-uuid": str(uuid.uuid4()),
            "last-sequence-number": len(self.snapshots),
            "schemas": [schema],
            "current-schema-id": 0,
            "partition-specs": [{"spec-id": 0, "fields": self.spec}],
            "default-spec-id": 0,
            "last-partition-id": 1000,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "default-sort-order-id": 0,
            "next-row-id": 0,
        }

    def save(self, metadata=None, zipped=False):
        text = json.dumps(metadata or self.metadata()).encode()
        path = self.folder / "metadata" / f"v1{'.gz' if zipped else ''}.metadata.json"
        path.write_bytes(gzip.compress(text) if zipped else text)
        return path

    def _manifest(self, files, number, is_deletes):
        partition = _record("r102", *((1000, each["name"], ["null", "int"]) for each in self.spec))
        later = [
            (134, "content", "int"),
            (135, "equality_ids", ["null", {"type": "array", "items": "int", "element-id": 136}]),
            (143, "referenced_data_file", ["null", "string"]),
            (144, "content_offset", ["null", "long"]),
            (145, "content_size_in_bytes", ["null", "long"]),
        ]
        file = _record(
            "r2",
            (100, "file_path", "string"),
            (101, "file_format", "string"),
            (102, "partition", partition),
            (103, "record_count", "long"),
            (104, "file_size_in_bytes", "long"),
            (131, "key_metadata", ["null", "bytes"]),
            *(later if self.version > 1 else []),
        )
        schema = _record(
            "manifest_entry",
            (0, "status", "int"),
            (1, "snapshot_id", ["null", "long"]),
            (2, "data_file", file),
        )
        path = self.new_path("avro")
        header = {"format-version": str(self.version)} if self.version > 1 else {}
        self._avro(path, schema, [{"status": 1, "data_file": file} for file in files], header)
        return {
            "manifest_path": path,
            "manifest_length": (self.folder / path).stat().st_size,
            "partition_spec_id": 0,
            "added_snapshot_id": number,
            "content": int(is_deletes),
            "sequence_number": number,
            "min_sequence_number": number,
            "added_files_count": len(files),
            "added_rows_count": sum(file["record_count"] for file in files),
        } | dict.fromkeys(COUNTS_OF_NONE, 0)

    def _list_schema(self):
        later = [
            (517, "content", "int"),
            (515, "sequence_number", "long"),
            (516, "min_sequence_number", "long"),
            (504, "added_files_count", "int"),
            (512, "added_rows_count", "long"),
            *((id, name, of) for name, (id, of) in COUNTS_OF_NONE.items()),
        ]
        return _record(
            "manifest_file",
            (500, "manifest_path", "string"),
            (501, "manifest_length", "long"),
            (502, "partition_spec_id", "int"),
            (503, "added_snapshot_id", "long"),
            *(later if self.version > 1 else []),
        )

    def _avro(self, path, schema, records, header):
        with (self.folder / path).open("wb") as file:
            fastavro.writer(file, schema, records, metadata=header)


COUNTS_OF_NONE = {
    "existing_files_count": (505, "int"),
    "deleted_files_count": (506, "int"),
    "existing_rows_count": (513, "long"),
    "deleted_rows_count": (514, "long"),
}
