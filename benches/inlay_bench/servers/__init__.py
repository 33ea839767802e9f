"""Real servers on loopback, for the benchmark and the tests. `scripts/servers` installs them."""

from .postgres import Postgres, postgres
from .process import installed
from .proxy import Exchange, Proxy, Reply, proxy
from .s3 import S3, minio, moto, seaweed
from .worker import Worker, worker

__all__ = [
    "S3",
    "Exchange",
    "Postgres",
    "Proxy",
    "Reply",
    "Worker",
    "installed",
    "minio",
    "moto",
    "postgres",
    "proxy",
    "seaweed",
    "worker",
]
