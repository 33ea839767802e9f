"""Starts a server, waits until it answers, and stops it."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from signal import SIGKILL, Signals

from ..errors import BenchmarkError

HOST = "127.0.0.1"
PATIENCE = 120


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in sockets]


@contextmanager
def running(
    command: Sequence[str | Path],
    is_ready: Callable[[], bool],
    variables: Mapping[str, str],
    user: str | None = None,
    stop: Signals = SIGKILL,
) -> Iterator[None]:
    """The server gets no variables but these, and so none of the user's credentials."""
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            command, stdout=log, stderr=log, env=variables, user=user, cwd="/"
        ) as process,
    ):
        try:
            deadline = time.monotonic() + PATIENCE
            while not _holds(is_ready):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise BenchmarkError(f"{command[0]} did not start:\n{log.read()[-4000:]}")
                time.sleep(0.1)
            yield
        finally:
            process.send_signal(stop)


def _holds(is_ready: Callable[[], bool]) -> bool:
    with suppress(OSError, subprocess.CalledProcessError):
        return is_ready()
    return False


def installed() -> Path:
    """The folder of the servers, after installing them if need be."""
    script = Path(__file__).parents[3] / "scripts" / "servers"
    found = subprocess.run([script], stdout=subprocess.PIPE, encoding="utf-8")
    if found.returncode != 0:
        raise BenchmarkError("the servers could not be installed")
    return Path(found.stdout.strip())
