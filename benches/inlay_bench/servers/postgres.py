"""PostgreSQL."""

import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from signal import SIGQUIT
from urllib.parse import quote

from .process import HOST, free_ports, running


@dataclass(frozen=True)
class Postgres:
    programs: Path
    port: int
    password: str = "pass/word of pg"

    def uri(self, database: str) -> str:
        return f"postgresql://inlay:{quote(self.password, safe='')}@{HOST}:{self.port}/{database}"

    def execute(self, uri: str, sql: str) -> str:
        command = [str(self.programs / "psql"), "-XAtq", uri, "-c", sql]
        return subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout

    def new_database(self) -> str:
        """Returns its URI."""
        name = f"d{uuid.uuid4().hex}"
        self.execute(self.uri("postgres"), f"CREATE DATABASE {name}")
        return self.uri(name)


@contextmanager
def postgres(installed: Path) -> Iterator[Postgres]:
    server = Postgres(installed / "bin", free_ports(1)[0])
    # It refuses to run as root, and its user needs a folder that it can reach.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="inlay-postgres-") as folder:
        Path(folder, "password").write_text(server.password, encoding="utf-8")
        if user:
            shutil.chown(folder, user)
        data = f"--pgdata={folder}/data"
        login = ["--username=inlay", "--auth=scram-sha-256", f"--pwfile={folder}/password"]
        create = [str(server.programs / "initdb"), data, *login, "--no-sync", "--encoding=UTF8"]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, user=user, cwd="/", env={})
        where = ["-h", HOST, "-p", str(server.port), "-k", ""]
        with running(
            [server.programs / "postgres", "-D", f"{folder}/data", *where],
            lambda: bool(server.execute(server.uri("postgres"), "SELECT 1")),
            variables={},
            user=user,
            stop=SIGQUIT,
        ):
            yield server
