"""Spark, Iceberg for Java and its REST catalog, in the one process of `java/Peer.java`."""

import json
import os
import shutil
import struct
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote, urlsplit

import requests

from inlay_bench.servers.process import HOST, free_ports, running

OPENED = ["java.lang", "java.lang.invoke", "java.net", "java.nio", "java.util", "sun.nio.ch"]
OPENED += ["sun.util.calendar"]


class JavaError(Exception):
    pass


@dataclass(frozen=True)
class Java:
    url: str
    folder: Path
    """Where its REST catalogs place tables."""

    def new_catalog(self):
        """The URI of an empty REST catalog."""
        return f"{self.url}/rest/c{uuid.uuid4().hex}"

    def read(self, metadata_file):
        """The rows of a table as `plain` has them, and the faults of each data file."""
        reply = self._ask("read", metadata_file)
        return reply["rows"], reply["faults"]

    def defaults(self, metadata_file):
        """The initial default and the write default of each column, by its name."""
        return self._ask("defaults", metadata_file)

    def blobs(self, puffin_file):
        """What the footer of a Puffin file says of each blob."""
        return self._ask("puffin", puffin_file)

    def spark(self, *statements):
        """The rows of the last statement, as tuples."""
        rows = [self._ask("spark", statement) for statement in statements][-1]
        return [tuple(json.loads(row).values()) for row in rows]

    def spark_in(self, warehouse):
        """Like `spark`, in the default schema of a warehouse whose catalog is REST."""
        name = f"c{uuid.uuid4().hex}"
        settings = {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "rest"}
        settings |= {".uri": warehouse.catalog, ".cache-enabled": "false"}
        settings |= {".io-impl": "org.apache.iceberg.hadoop.HadoopFileIO"}
        self.spark(*(f"SET `spark.sql.catalog.{name}{k}`={v}" for k, v in settings.items()))
        return lambda *statements: self.spark(f"USE {name}.default", *statements)

    def _ask(self, route, body):
        reply = requests.post(f"{self.url}/{route}", body.encode(), timeout=600)
        if not reply.ok:
            raise JavaError(f"{body}\n{reply.content.decode()}")
        return reply.json()


@contextmanager
def java_peer(jars, postgres):
    with tempfile.TemporaryDirectory(prefix="inlay-java-") as folder:
        path = os.pathsep.join([folder, f"{jars}/*"])
        sources = Path(__file__).with_name("java").glob("*.java")
        subprocess.run(["javac", "-proc:none", "-cp", path, "-d", folder, *sources], check=True)
        port, database = free_ports(1)[0], urlsplit(postgres.new_database()).path
        login = f"user=inlay&password={quote(postgres.password, safe='')}"
        jdbc = f"jdbc:postgresql://{HOST}:{postgres.port}{database}?{login}"
        options = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED]
        options += ["-Xmx2g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.timezone=UTC"]
        options += ["-Dsun.net.httpserver.nodelay=true", f"-Djava.io.tmpdir={folder}"]
        options += [f"-Dspark.sql.warehouse.dir={folder}/spark"]
        java = Java(f"http://{HOST}:{port}", Path(folder, "tables"))
        command = [shutil.which("java"), *options, "-cp", path, "Peer", str(port), jdbc]
        with running(
            [*command, f"file://{java.folder}"],
            lambda: requests.get(f"{java.url}/rest/first/v1/config").ok,
            {"SPARK_LOCAL_IP": HOST, "PATH": os.defpath, "LC_ALL": "C.UTF-8"},
        ):
            yield java


def plain(value):
    """A value of Arrow's, as `Tables.plain` has it."""
    match value:
        case dict():
            return plain(list(value.values()))
        case list() | tuple():
            return [plain(item) for item in value]
        case float():
            return struct.unpack("q", struct.pack("d", value))[0]
        case Decimal():
            return f"{value:f}"
        case bytes():
            return value.hex()
        case uuid.UUID():
            return str(value)
        case datetime():
            since = value.replace(tzinfo=value.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
            return since // timedelta(microseconds=1)
        case time():
            return plain(datetime.combine(datetime(1970, 1, 1), value))
        case None | int():
            return value
    return str(value)
