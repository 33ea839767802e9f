"""Spark with Iceberg, on every core. Its JVM ends after each call, as an idle one takes CPU."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

from .. import duck, oracle, sql
from ..errors import BenchmarkError
from ..servers.process import HOST
from ..timing import Run
from ..workload import Change, Delete, Merge, Table, Update
from .engine import ONE_FILE_BYTES, Apply, Engine

TABLE = "lake.default.bench"
WARM_UP = "lake.default.warm_up"
OPENED = ("java.lang", "java.lang.invoke", "java.net", "java.nio", "java.util", "sun.nio.ch")


class Spark(Engine):
    is_peer = True
    is_slow = True
    mode: ClassVar[str]

    def version(self) -> str:
        spark, iceberg = (
            next(_jars().glob(f"{name}*.jar")).stem.rpartition("-")[2]
            for name in ("spark-core_", "iceberg-spark-runtime-")
        )
        return f"Spark {spark} with Iceberg {iceberg}"

    def supports(self, change: Change) -> bool:
        return isinstance(change, Update | Delete | Merge)

    def load(self, table: Table) -> None:
        properties = {
            **{f"write.{verb}.mode": self.mode for verb in ("update", "delete", "merge")},
            "write.target-file-size-bytes": str(ONE_FILE_BYTES),
        }
        self.execute(
            f"CREATE TABLE {TABLE} USING iceberg {sql.table_properties(properties)} AS SELECT "
            f"/*+ COALESCE(1) */ * FROM parquet.`{table.rows}` SORT BY {', '.join(table.key)}"
        )

    @contextmanager
    def open(self) -> Iterator[Apply]:
        """The JVM warms up on a small table, with a change of the same kind."""

        def apply(change: Change) -> Run:
            return self.execute(
                f"CREATE TABLE {WARM_UP} USING iceberg AS SELECT * FROM {TABLE} LIMIT 10000",
                _statement(WARM_UP, change, "LIMIT 10000"),
                f"DROP TABLE {WARM_UP}",
                _statement(TABLE, change),
            )[-1]

        yield apply

    def apply_all(self, changes: Sequence[Change]) -> list[Run]:
        """The first change finds the JVM cold."""
        return self.execute(*(_statement(TABLE, change) for change in changes))

    def fingerprint(self) -> oracle.Fingerprint:
        table = sql.literal(self.folder / "default" / "bench")
        with duck.connect("avro", "iceberg") as connection:
            return oracle.fingerprint(connection, f"iceberg_scan({table})")

    def snapshot_id(self) -> int:
        table = sql.literal(self.folder / "default" / "bench")
        newest = f"SELECT arg_max(snapshot_id, sequence_number) FROM iceberg_snapshots({table})"
        with duck.connect("avro", "iceberg") as connection:
            return int(duck.one_row(connection, newest)[0])

    def execute(self, *statements: str) -> list[Run]:
        """Times each statement, all in one JVM."""
        with tempfile.TemporaryDirectory(prefix="inlay-spark-") as scratch:
            settings = {
                "java.io.tmpdir": scratch,
                "spark.master": "local[*]",
                "spark.driver.host": HOST,
                "spark.ui.enabled": "false",
                "spark.sql.shuffle.partitions": os.cpu_count(),
                # It refuses the padding of DuckDB's source files. Iceberg has a reader of its own.
                "spark.sql.parquet.enableVectorizedReader": "false",
                "spark.sql.extensions": (
                    "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
                ),
                "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
                "spark.sql.catalog.lake.type": "hadoop",
                "spark.sql.catalog.lake.warehouse": self.folder,
            }
            command = ["java", "-Xmx6g", "-XX:+UseParallelGC", "-cp", f"{_jars()}/*"]
            command += [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED]
            command += [f"-D{name}={value}" for name, value in settings.items()]
            process = subprocess.run(
                [*command, Path(__file__).with_name("SparkShell.java")],
                input="\n".join(statements),
                capture_output=True,
                encoding="utf-8",
                cwd=scratch,
                env={"PATH": os.environ["PATH"], "SPARK_LOCAL_IP": HOST, "LC_ALL": "C.UTF-8"},
            )
        if process.returncode != 0:
            raise BenchmarkError(f"{self.title} failed:\n{process.stderr[-8000:]}")
        return [Run(float(seconds)) for seconds in process.stdout.split()]


class SparkCopyOnWrite(Spark):
    name = "spark-cow"
    title = "Spark, copy-on-write"
    mode = "copy-on-write"


class SparkMergeOnRead(Spark):
    name = "spark-mor"
    title = "Spark, merge-on-read"
    mode = "merge-on-read"


def _statement(table: str, change: Change, limit: str = "") -> str:
    match change:
        case Merge(source, key):
            return sql.upsert(table, f"(SELECT * FROM parquet.`{source}` {limit}) AS s", key)
        case Update() | Delete():
            return sql.statement(table, change)
        case _:
            raise BenchmarkError(f"Spark cannot apply {change}")


def _jars() -> Path:
    """Their folder, after fetching them if need be."""
    script = Path(__file__).parents[3] / "scripts" / "jars"
    found = subprocess.run([script], stdout=subprocess.PIPE, encoding="utf-8")
    if found.returncode != 0:
        raise BenchmarkError("Spark could not be installed")
    return Path(found.stdout.strip())
