"""Sets a run up, measures it, and prints the report."""

import os
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from . import (
    ageing,
    changes,
    chart,
    distributed,
    foreign,
    growth,
    loading,
    machine,
    memory,
    network,
    parts,
    python,
    report,
    scale,
    sharing,
    tpch,
    upserts,
)
from .engines import ENGINES
from .errors import BenchmarkError
from .measure import measure, progress
from .options import REPOSITORY, Options, parse
from .shell import HOW_TIMED, InlaySettings, Shell
from .suites import SUITES, store_sales


def run(options: Options) -> str:
    binary = options.inlay
    if binary is None:
        binary = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "inlay"
        if options.suite == tpch.NAME and tpch.DATAFUSION in options.workloads:
            _build("--bins", "--examples")
        elif not options.engines or any(engine.needs_inlay for engine in options.engines):
            _build()
        if options.suite == python.NAME:
            _install_package()
    inlay = InlaySettings(binary, options.table_properties)

    options.work.mkdir(parents=True, exist_ok=True)
    tables = Path(tempfile.mkdtemp(prefix="tables-", dir=options.work))
    others = {
        ageing.NAME: _ageing,
        changes.NAME: _feed_and_events,
        distributed.NAME: _distributed,
        foreign.NAME: _foreign,
        growth.NAME: _growth,
        loading.NAME: _loading,
        memory.NAME: _memory,
        network.NAME: _network,
        python.NAME: _python,
        scale.NAME: _scale,
        sharing.NAME: _sharing,
        tpch.NAME: _queries,
        upserts.NAME: _upserts,
    }
    results, versions = others.get(options.suite, _changes)(options, inlay, tables)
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


def _changes(options: Options, inlay: InlaySettings, tables: Path) -> tuple[list[str], str]:
    """Returns sections of the report, and the versions of what ran."""
    suite = SUITES[options.suite]
    table = suite.table(_data_folder(options, options.suite), options.scale)
    workloads = [workload for workload in suite.workloads if workload.name in options.workloads]
    engines = [engine(tables / engine.name, inlay) for engine in options.engines]
    results = measure(table, workloads, engines, options.runs)
    title = f"{suite.title} at scale {options.scale:g}: {results.table_rows:,} rows in one file"
    if options.chart:
        drawing = chart.draw(title.replace("`", ""), results, workloads, engines)
        options.chart.write_text(drawing, encoding="utf-8")
    sections = [
        f"{title}. Best of {options.runs}, in ms. The rows of every run were checked.",
        report.times(results, workloads, engines),
        report.ratios(results, workloads),
        report.peer_wins(results, workloads, engines),
        report.inlay_times(results, workloads),
        f"{HOW_TIMED} The peers' times start with the table open.",
        *(f"{e.title}, ran once, after a small change to warm up." for e in engines if e.is_slow),
    ]
    return sections, report.versions(engines)


def _ageing(options: Options, inlay: InlaySettings, tables: Path) -> tuple[list[str], str]:
    table = store_sales.SUITE.table(_data_folder(options, "store_sales"), options.scale)
    engines = [engine for engine in ageing.ENGINES if engine in options.engines]
    setup = ageing.Setup(table, engines, inlay, tables, options.scale, options.runs)
    sections = [
        f"{store_sales.SUITE.title} at scale {options.scale:g}, as it ages.",
        *ageing.run(setup, options.workloads),
        HOW_TIMED,
    ]
    return sections, report.versions([engine(tables, inlay) for engine in engines])


def _feed_and_events(options: Options, inlay: InlaySettings, tables: Path) -> tuple[list[str], str]:
    setup = parts.Setup(
        lambda: store_sales.SUITE.table(_data_folder(options, "store_sales"), options.scale),
        options.engines,
        inlay,
        tables,
        options.scale,
        options.runs,
    )
    return _in_parts("Changes out and in", setup, changes.WORKLOADS, options)


def _distributed(options: Options, inlay: InlaySettings, tables: Path) -> tuple[list[str], str]:
    table = store_sales.SUITE.table(_data_folder(options, "store_sales"), options.scale)
    return distributed.run(table, inlay, tables, options.scale, options.runs), inlay.version()


def _foreign(options: Options, inlay: InlaySettings, tables: Path) -> tuple[list[str], str]:
    table = store_sales.SUITE.table(_data_folder(options, "store_sales"), options.scale)
    versions = report.versions([ENGINES[name](tables, inlay) for name in ("inlay", "pyiceberg")])
    return [*foreign.run(table, inlay, tables, options.runs), HOW_TIMED], versions


def _loading(options: Options, inlay: InlaySettings, tables: Path) -> tuple[list[str], str]:
    table = store_sales.SUITE.table(_data_folder(options, "store_sales"), options.scale)
    versions = report.versions([ENGINES[name](tables, inlay) for name in ("inlay", "ducklake")])
    return loading.run(table, inlay, tables, options.scale, options.runs), versions


def _growth(options: Options, inlay: InlaySettings, tables: Path) -> tuple[list[str], str]:
    setup = scale.Setup(inlay, tables, options.scale, options.runs)
    return growth.run(setup, options.workloads), inlay.version()


def _memory(options: Options, inlay: InlaySettings, tables: Path) -> tuple[list[str], str]:
    table = store_sales.SUITE.table(_data_folder(options, "store_sales"), options.scale)
    return memory.run(table, inlay, tables, options.scale, options.workloads), inlay.version()


def _sharing(options: Options, inlay: InlaySettings, tables: Path) -> tuple[list[str], str]:
    table = store_sales.SUITE.table(_data_folder(options, "store_sales"), options.scale)
    return sharing.run(table, inlay, tables, options.xfs, options.runs), inlay.version()


def _network(options: Options, inlay: InlaySettings, tables: Path) -> tuple[list[str], str]:
    table = store_sales.SUITE.table(_data_folder(options, "store_sales"), options.scale)
    return network.run(table, inlay, tables), inlay.version()


def _python(options: Options, inlay: InlaySettings, tables: Path) -> tuple[list[str], str]:
    table = store_sales.SUITE.table(_data_folder(options, "store_sales"), options.scale)
    packages = ("inlaydb", "deltalake", "pyiceberg", "duckdb")
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    return python.run(table, inlay, tables, options.scale, options.runs), versions


def _scale(options: Options, inlay: InlaySettings, tables: Path) -> tuple[list[str], str]:
    sections = [
        f"Large tables at scale {options.scale:g}. Inlay generates the rows, and DuckDB checks "
        f"them. Times are in ms, and those of one-row changes are the best of {options.runs}.",
        *scale.run(scale.Setup(inlay, tables, options.scale, options.runs), options.workloads),
        HOW_TIMED,
    ]
    return sections, inlay.version()


def _upserts(options: Options, inlay: InlaySettings, tables: Path) -> tuple[list[str], str]:
    setup = upserts.Setup(
        lambda: store_sales.SUITE.table(_data_folder(options, "store_sales"), options.scale),
        options.engines,
        inlay,
        tables,
        options.scale,
        options.runs,
        options.counts,
    )
    return _in_parts("Small changes", setup, upserts.WORKLOADS, options)


def _in_parts(
    title: str, setup: parts.S, workloads: dict[str, parts.Part[parts.S]], options: Options
) -> tuple[list[str], str]:
    chosen = {name: workloads[name] for name in options.workloads}
    # A peer that is not installed fails here, before any work.
    used = parts.engines_of(setup, chosen)
    versions = report.versions([engine(setup.folder, setup.inlay) for engine in used])
    sections = [
        f"{title} at scale {options.scale:g}.",
        *parts.run(setup, chosen),
        "Inlay's statements are timed by the shell's clock, with every fsync. The peers' times "
        "start with the table open.",
    ]
    return sections, versions


def _queries(options: Options, inlay: InlaySettings, tables: Path) -> tuple[list[str], str]:
    runner = tpch.find_runner(inlay.binary) if tpch.DATAFUSION in options.workloads else None
    data = _data_folder(options, tpch.NAME)
    tpch.generate(data, options.scale)
    progress("Loading the tables into Inlay")
    tpch.load(inlay, data, tables)
    sections = [
        f"TPC-H at scale {options.scale:g}. Best of {options.runs} after a warm-up, in ms. "
        "Every run of a query gave the same rows in both engines, up to the rounding of quotients.",
    ]
    if tpch.DUCKDB in options.workloads:
        timings = tpch.beside_duckdb(Shell(inlay, tables), data, options.runs)
        sections += [
            report.queries(timings, "DuckDB", tpch.TARGETS[tpch.DUCKDB]),
            "DuckDB reads the data files of Inlay's tables. Both times include planning.",
        ]
    if runner:
        timings = tpch.measure(runner, tables, data, options.runs)
        sections += [
            report.queries(timings, "DataFusion", tpch.TARGETS[tpch.DATAFUSION]),
            "DataFusion reads the data files of Inlay's tables as folders of Parquet, in the same "
            "process. Both times include planning.",
        ]
    return sections, f"{inlay.version()}, the DataFusion in its build, duckdb {version('duckdb')}"


def _data_folder(options: Options, name: str) -> Path:
    data = options.work / "data" / f"{name}-{options.scale:g}"
    data.mkdir(parents=True, exist_ok=True)
    progress(f"Preparing the data in {data}")
    return data


def _build(*targets: str) -> None:
    command = ["cargo", "build", "--release", "--workspace", "--locked", *targets]
    if subprocess.run(command, cwd=REPOSITORY).returncode != 0:
        raise BenchmarkError("the release build failed")


def _install_package() -> None:
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--force-reinstall", "."]
    if subprocess.run(command, cwd=REPOSITORY).returncode != 0:
        raise BenchmarkError("the Python package could not be installed")


if __name__ == "__main__":
    try:
        print(run(parse()))
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
