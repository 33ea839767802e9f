"""Sets a run up, measures it, and prints the report."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import machine, report, tpch
from .engines.engine import InlaySettings
from .engines.inlay import Inlay
from .errors import BenchmarkError
from .measure import measure, progress
from .options import REPOSITORY, Options, parse
from .suites import SUITES


def run(options: Options) -> str:
    is_tpch = options.suite == tpch.NAME
    binary = options.inlay
    if binary is None:
        binary = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "inlay"
        if is_tpch:
            _build("--bins", "--examples")
        elif any(engine.needs_inlay for engine in options.engines):
            _build()
    inlay = InlaySettings(binary, options.table_properties)

    data = options.work / "data" / f"{options.suite}-{options.scale:g}"
    data.mkdir(parents=True, exist_ok=True)
    progress(f"Preparing the data in {data}")
    tables = Path(tempfile.mkdtemp(prefix="tables-", dir=options.work))
    results, versions = (_queries if is_tpch else _changes)(options, inlay, data, tables)
    # A run that fails leaves its tables behind as evidence.
    shutil.rmtree(tables)

    properties = ", ".join(f"`{key}={value}`" for key, value in inlay.table_properties.items())
    sections = [
        *results,
        properties and f"Inlay's table properties: {properties}.",
        f"Versions: {versions}.",
        f"Machine: {machine.describe(options.work)}.",
    ]
    return "\n\n".join(section for section in sections if section)


def _changes(
    options: Options, inlay: InlaySettings, data: Path, tables: Path
) -> tuple[list[str], str]:
    """Returns sections of the report, and the versions of what ran."""
    suite = SUITES[options.suite]
    table = suite.table(data, options.scale)
    engines = [engine(tables / engine.name, inlay) for engine in options.engines]
    results = measure(table, options.workloads, engines, options.runs)
    sections = [
        f"{suite.title} at scale {options.scale:g}: {results.table_rows:,} rows in one file. "
        f"Best of {options.runs}, in ms. The rows of every run were checked.",
        report.times(results, options.workloads, engines),
        report.speedups(results, options.workloads),
        "Inlay's times are those of its whole process, with fsync. "
        "The peers' times start with the table open.",
    ]
    return sections, report.versions(engines)


def _queries(
    options: Options, inlay: InlaySettings, data: Path, tables: Path
) -> tuple[list[str], str]:
    """Like `_changes`, for TPC-H."""
    runner = tpch.find_runner(inlay.binary)
    tpch.generate(data, options.scale)
    progress("Loading the tables into Inlay")
    tpch.load(inlay, data, tables)
    sections = [
        f"TPC-H at scale {options.scale:g}. Best of {options.runs} after a warm-up, in ms. "
        "Every run of a query gave the same rows in both engines.",
        report.queries(tpch.measure(runner, tables, data, options.runs)),
        "DataFusion reads the data files of Inlay's tables as folders of Parquet, in the same "
        "process. Both times include planning.",
    ]
    return sections, f"{Inlay(tables, inlay).version()}, and the DataFusion in its build"


def _build(*targets: str) -> None:
    command = ["cargo", "build", "--release", "--workspace", "--locked", *targets]
    if subprocess.run(command, cwd=REPOSITORY).returncode != 0:
        raise BenchmarkError("the release build failed")


if __name__ == "__main__":
    try:
        print(run(parse()))
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
