"""Sets a run up, measures it, and prints the report."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import machine, report
from .engines.engine import InlaySettings
from .errors import BenchmarkError
from .measure import measure, progress
from .options import REPOSITORY, Options, parse
from .suites import SUITES


def run(options: Options) -> str:
    binary = options.inlay
    if binary is None:
        binary = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "inlay"
        if any(engine.needs_inlay for engine in options.engines):
            _build()
    inlay = InlaySettings(binary, options.table_properties)

    suite = SUITES[options.suite]
    data = options.work / "data" / f"{options.suite}-{options.scale:g}"
    data.mkdir(parents=True, exist_ok=True)
    progress(f"Preparing the data in {data}")
    table = suite.table(data, options.scale)

    tables = Path(tempfile.mkdtemp(prefix="tables-", dir=options.work))
    engines = [engine(tables / engine.name, inlay) for engine in options.engines]
    results = measure(table, options.workloads, engines, options.runs)
    # A run that fails leaves its tables behind as evidence.
    shutil.rmtree(tables)

    properties = ", ".join(f"`{key}={value}`" for key, value in inlay.table_properties.items())
    sections = [
        f"{suite.title} at scale {options.scale:g}: {results.table_rows:,} rows in one file. "
        f"Best of {options.runs}, in ms. The rows of every run were checked.",
        report.times(results, options.workloads, engines),
        report.speedups(results, options.workloads),
        "Inlay's times are those of its whole process, with fsync. "
        "The peers' times start with the table open.",
        properties and f"Inlay's table properties: {properties}.",
        f"Versions: {report.versions(engines)}.",
        f"Machine: {machine.describe(options.work)}.",
    ]
    return "\n\n".join(section for section in sections if section)


def _build() -> None:
    command = ["cargo", "build", "--release", "--workspace", "--locked"]
    if subprocess.run(command, cwd=REPOSITORY).returncode != 0:
        raise BenchmarkError("the release build failed")


if __name__ == "__main__":
    try:
        print(run(parse()))
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
