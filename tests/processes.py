"""Real `inlay` processes that share one warehouse."""

import json
import os
import re
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow.parquet as pq
from pyiceberg.catalog import load_catalog

from inlay_bench.servers import S3, worker

FAILED, CONFLICT, UNKNOWN = 1, 3, 4
ALWAYS = "SET inlay.distribute = 'always'"

# Far beyond any run, so that it only turns a hang into a failure.
TIMEOUT = 900


@dataclass(frozen=True)
class Warehouse:
    binary: Path
    folder: Path | str
    """Or a URL in `store`."""
    catalog: str | None = None
    store: S3 | None = None
    options: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)

    def given(self, *options, **variables):
        """The same, with more options and variables."""
        return replace(self, options=self.options + options, variables=self.variables | variables)

    def through(self, proxy):
        return replace(self, store=replace(self.store, endpoint=proxy.url))

    def on(self, *addresses):
        """The same, with workers."""
        return self.given("--workers", ",".join(addresses))

    @contextmanager
    def workers(self, *flags, count=2, **variables):
        """Worker processes that reach its store."""
        variables = (self.store.variables() if self.store else {}) | variables
        with ExitStack() as stack:
            yield [stack.enter_context(worker(self.binary, variables, flags)) for _ in range(count)]

    def environment(self):
        return os.environ | (self.store.variables() if self.store else {}) | self.variables

    def is_rest(self):
        return str(self.catalog).startswith("http")

    def flags(self):
        return [*(["--catalog", self.catalog] if self.catalog else []), *self.options]

    def start(self, *statements):
        """A running process, which does not outlive the block."""
        command = [self.binary, self.folder, *self.flags(), "--format", "jsonl"]
        command += ["-c", ";\n".join(statements)]
        return supervised(command, encoding="utf-8", env=self.environment())

    def attempt(self, *statements):
        with self.start(*statements) as process:
            return finish(process)

    def run(self, *statements):
        """The rows of all the queries, as tuples. Every statement has to succeed."""
        process = self.attempt(*statements)
        assert process.returncode == 0, process.stderr
        return [tuple(json.loads(line).values()) for line in process.stdout.splitlines()]

    @contextmanager
    def paused(self, before, after, skip=0):
        """Runs `before`, and holds the process until the block calls the function that it gets.

        The shell reads a whole script before it runs any, so its input cannot hold it. Its output
        can: a query in between prints more than a pipe takes, and waits for the reader.
        `skip` is the number of rows that `before` prints.
        """
        filler = "SELECT repeat('x', 4096) AS filler FROM range(1024)"
        with self.start(*before, filler, *after) as process:
            for _ in range(skip):
                process.stdout.readline()
            assert process.stdout.readline().startswith('{"filler"'), finish(process).stderr
            yield lambda: finish(process)

    def value(self, *statements):
        [(value,)] = self.run(*statements)
        return value

    def refusal(self, *statements):
        process = self.attempt(*statements)
        assert process.returncode == FAILED, process.stderr
        assert "panicked" not in process.stderr
        return process.stderr

    def warnings(self, *statements):
        process = self.attempt(*statements)
        assert process.returncode == 0, process.stderr
        return "\n".join(re.findall("^warning: .*", process.stderr, re.MULTILINE))

    def arrow(self, query):
        with tempfile.TemporaryDirectory() as folder:
            self.run(f"COPY ({query}) TO '{folder}/rows.parquet'")
            return pq.read_table(f"{folder}/rows.parquet")

    def metadata_file(self, table):
        with self.pyiceberg() as catalog:
            return catalog.load_table(("default", table)).metadata_location

    def slt(self, *files):
        command = [self.binary, "test", *files, "--warehouse", self.folder, *self.flags()]
        process = subprocess.run(
            command, capture_output=True, encoding="utf-8", env=self.environment(), timeout=TIMEOUT
        )
        assert process.returncode == 0, process.stderr

    def files(self):
        """The locations of all files, with their sizes."""
        if self.store:
            return self.store.files(self.folder)
        found = (file for file in self.folder.rglob("*") if file.is_file())
        return {f"file://{file}": file.stat().st_size for file in found}

    def data_files(self):
        return {file for file in self.files() if file.endswith(".parquet")}

    @contextmanager
    def pyiceberg(self, **properties):
        """The same catalog, in PyIceberg."""
        uri = self.catalog or f"sqlite:///{self.folder}/catalog.db"
        uri = uri.replace("postgresql:", "postgresql+psycopg2:")
        properties = {"warehouse": str(self.folder), **properties}
        properties |= self.store.properties() if self.store else {}
        with load_catalog("inlay", uri=uri, **properties) as catalog:
            yield catalog


@contextmanager
def supervised(command, **options):
    """A process with its output in pipes. It is killed at the end of the block, or if it hangs."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, **options) as process:
        watchdog = threading.Timer(TIMEOUT, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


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
