"""Real `inlay` processes that share one warehouse."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

FAILED, CONFLICT = 1, 3

# Far beyond any run, so that it only turns a hang into a failure.
TIMEOUT = 300


@dataclass(frozen=True)
class Warehouse:
    binary: Path
    folder: Path

    @contextmanager
    def start(self, *statements):
        """A running process, which does not outlive the block."""
        command = [self.binary, self.folder, "--format", "jsonl", "-c", ";\n".join(statements)]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"
        ) as process:
            watchdog = threading.Timer(TIMEOUT, process.kill)
            watchdog.start()
            try:
                yield process
            finally:
                watchdog.cancel()
                process.kill()

    def attempt(self, *statements):
        with self.start(*statements) as process:
            return finish(process)

    def run(self, *statements):
        """The rows of all the queries, as tuples. Every statement has to succeed."""
        process = self.attempt(*statements)
        assert process.returncode == 0, process.stderr
        return [tuple(json.loads(line).values()) for line in process.stdout.splitlines()]

    @contextmanager
    def paused(self, before, after):
        """Runs `before`, and holds the process until the block calls the function that it gets.

        The shell reads a whole script before it runs any, so its input cannot hold it. Its output
        can: a query in between prints more than a pipe takes, and waits for the reader.
        """
        filler = "SELECT repeat('x', 4096) AS filler FROM range(1024)"
        with self.start(*before, filler, *after) as process:
            assert process.stdout.readline().startswith('{"filler"'), finish(process).stderr
            yield lambda: finish(process)

    def data_files(self):
        return set(self.folder.rglob("*.parquet"))


def finish(process):
    stdout, stderr = process.communicate()
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def together(*tasks):
    """Starts the functions at the same moment, and returns their results."""
    barrier = threading.Barrier(len(tasks))

    def run(task):
        barrier.wait()
        return task()

    with ThreadPoolExecutor(len(tasks)) as pool:
        return list(pool.map(run, tasks))


def watched(work, read):
    """Calls `read` before `work`, all through it, and after it. Returns both results.

    `read` gives a list, and its lists are joined in the order of the calls.
    """
    seen = read()
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        while not working.done():
            seen += read()
        return working.result(), seen + read()
