"""Stores with S3's protocol. SeaweedFS also has an Iceberg REST catalog, and moto has Glue."""

import subprocess
import sys
import uuid
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyarrow.fs import FileSelector, S3FileSystem

from .process import HOST, free_ports, running

BUCKET = "lake"
REGION = "us-east-1"
KMS_KEY = "key-of-the-store"


@dataclass(frozen=True)
class S3:
    endpoint: str
    key: str = "dummy-key"
    secret: str = "dummy/secret+of-the-store"

    def variables(self) -> dict[str, str]:
        """For a client, which then looks for no other credentials."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def properties(self) -> dict[str, str]:
        """The same, by Iceberg's names."""
        return {
            "s3.endpoint": self.endpoint,
            "s3.access-key-id": self.key,
            "s3.secret-access-key": self.secret,
            "s3.region": REGION,
        }

    def file_system(self) -> Any:
        return S3FileSystem(
            access_key=self.key,
            secret_key=self.secret,
            endpoint_override=self.endpoint,
            region=REGION,
        )

    def new_folder(self) -> str:
        return f"s3://{BUCKET}/{uuid.uuid4().hex}"

    def files(self, folder: str) -> dict[str, int]:
        """The URLs of all objects below a folder, with their sizes."""
        below = FileSelector(folder.removeprefix("s3://"), recursive=True, allow_not_found=True)
        found = self.file_system().get_file_info(below)
        return {f"s3://{file.path}": file.size for file in found if file.is_file}

    def request(self, method: str, path: str, *options: str, service: str = "s3") -> str:
        """Sends a signed request, and returns the body of its reply."""
        signed = ["--aws-sigv4", f"aws:amz:{REGION}:{service}", "-u", f"{self.key}:{self.secret}"]
        command = ["curl", "-fsS", "-X", method, *signed, *options, f"{self.endpoint}/{path}"]
        return subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout

    def _make_bucket(self) -> bool:
        self.request("PUT", BUCKET, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD")
        return True


@contextmanager
def minio(installed: Path, folder: Path) -> Iterator[S3]:
    address = f"{HOST}:{free_ports(1)[0]}"
    store = S3(f"http://{address}")
    variables = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": store.key,
        "MINIO_ROOT_PASSWORD": store.secret,
        "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{b64encode(bytes(32)).decode()}",
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    command = [f"{installed}/bin/minio", "server", f"{folder}/data", "--address", address]
    with running(command, store._make_bucket, variables):
        yield store


@contextmanager
def moto() -> Iterator[S3]:
    """An imitation of AWS's services, all at the store's endpoint. It checks no signature."""
    [port] = free_ports(1)
    store = S3(f"http://{HOST}:{port}")
    command = [sys.executable, "-m", "moto.server", "-H", HOST, "-p", str(port)]
    with running(command, store._make_bucket, {"AWS_EC2_METADATA_DISABLED": "true"}):
        yield store


@contextmanager
def seaweed(installed: Path, folder: Path) -> Iterator[tuple[S3, str]]:
    """Gives the store, and the URI of its catalog, whose table bucket is `warehouse`."""
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip([*names, "s3.port.iceberg"], free_ports(len(names) + 1), strict=True))
    store = S3(f"http://{HOST}:{ports['s3.port']}")
    command = [
        f"{installed}/bin/weed",
        *("server", "-s3", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    variables = {"AWS_ACCESS_KEY_ID": store.key, "AWS_SECRET_ACCESS_KEY": store.secret}
    with running(command, store._make_bucket, {"HOME": str(folder), **variables}):
        target = ["-H", "X-Amz-Target: S3Tables.CreateTableBucket"]
        body = ["-H", "Content-Type: application/x-amz-json-1.1", "-d", '{"name":"warehouse"}']
        store.request("POST", "", *target, *body, service="s3tables")
        yield store, f"http://{HOST}:{ports['s3.port.iceberg']}"
