"""Working copies of the tables that Spark, Flink, Hive, Impala and DuckDB wrote."""

import subprocess
import sys
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

WRITABLE = [
    "equality_and_position_deletes",
    "equality_deletes_nulls",
    "equality_deletes_partitioned",
    "many_row_groups",
    "partition_column_not_in_files",
    "spark_v2_position_deletes",
    "uuid",
    "v1_hour_partitions",
    "v1_identity_partitions",
    "v1_name_mapping",
    "v3_default_values",
    "v3_deletion_vectors",
]
REFUSED = ["orc_data_files"]


def working_copy(corpus, name, folder):
    """Returns its metadata file."""
    command = [sys.executable, corpus / "relocate.py", corpus / "iceberg" / name / "table", folder]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def expected(corpus, name):
    rows = pq.read_table(corpus / "iceberg" / name / "expected.parquet")
    if name == "uuid":
        # DuckDB exported them as text.
        values = pa.array([UUID(text).bytes for text in rows["uuid"].to_pylist()], pa.binary(16))
        return pa.table({"uuid": values.cast(pa.uuid())})
    if name == "v1_identity_partitions":
        # PyIceberg read the value through a float. The manifest and the folder both have 2.222.
        at = rows.column_names.index("p_double")
        return rows.set_column(at, "p_double", pc.round(rows["p_double"], 3))
    return rows
