"""`inlay worker` processes."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..errors import BenchmarkError
from ..machine import pinned
from .process import HOST, PATIENCE


@dataclass(frozen=True)
class Worker:
    address: str
    process: "subprocess.Popen[bytes]"

    def cpu_seconds(self) -> float:
        """Since its start, on Linux."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def worker(
    binary: Path,
    variables: Mapping[str, str],
    flags: Sequence[str] = (),
    cores: Sequence[int] = (),
    listen: str = f"{HOST}:0",
) -> Iterator[Worker]:
    """It gets no variables but these."""
    command = [*pinned(cores), str(binary), "worker", "--listen", listen, *flags]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stderr=log, env=variables, cwd="/") as process,
    ):
        try:
            deadline, said = time.monotonic() + PATIENCE, Path(log.name).read_text
            while not (found := re.search(r"Listening on (\S+)\n", said())):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BenchmarkError(f"a worker did not start:\n{said()}")
                time.sleep(0.02)
            yield Worker(found[1], process)
        finally:
            process.kill()
