"""The command line."""

import argparse
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from . import (
    ageing,
    changes,
    distributed,
    foreign,
    growth,
    loading,
    memory,
    network,
    python,
    scale,
    sharing,
    tpch,
    upserts,
)
from .engines import ENGINES
from .engines.engine import Engine
from .suites import SUITES

REPOSITORY = Path(__file__).resolve().parents[2]

WORKLOADS: Mapping[str, Sequence[str]] = {
    **{name: [workload.name for workload in suite.workloads] for name, suite in SUITES.items()},
    ageing.NAME: list(ageing.WORKLOADS),
    changes.NAME: list(changes.WORKLOADS),
    distributed.NAME: [],
    foreign.NAME: [],
    growth.NAME: list(growth.WORKLOADS),
    loading.NAME: [],
    memory.NAME: list(memory.WORKLOADS),
    network.NAME: [],
    python.NAME: [],
    scale.NAME: list(scale.WORKLOADS),
    sharing.NAME: [],
    tpch.NAME: list(tpch.TARGETS),
    upserts.NAME: list(upserts.WORKLOADS),
}
"""What `--workloads` may name, by suite."""

SUITE_ENGINES: Mapping[str, Mapping[str, type[Engine]]] = {
    **dict.fromkeys(SUITES, ENGINES),
    ageing.NAME: {engine.name: engine for engine in ageing.ENGINES},
    changes.NAME: {engine.name: engine for engine in changes.ENGINES},
    upserts.NAME: {engine.name: engine for engine in upserts.ENGINES},
}
"""What `--engines` may name, by suite. The other suites offer no choice."""

COUNTS = {name.replace("_", "-"): count for name, count in asdict(upserts.Counts()).items()}
"""What `--count` may name, with the defaults."""


@dataclass(frozen=True)
class Options:
    suite: str
    workloads: list[str]
    engines: list[type[Engine]]
    scale: float
    runs: int
    inlay: Path | None
    table_properties: dict[str, str]
    work: Path
    chart: Path | None
    counts: upserts.Counts
    xfs: Path | None


def parse(arguments: Sequence[str] | None = None) -> Options:
    """Exits with code 2 on wrong usage."""
    parser = _parser()
    given = parser.parse_args(arguments)

    def choose(noun: str, offered: Sequence[str], named: Sequence[str] | None) -> list[str]:
        for name in named or ():
            if name not in offered:
                choices = ", ".join(offered) or "no choice of them"
                parser.error(f"{given.suite} has no {noun} {name}; it has {choices}")
        return [name for name in offered if name in (named or offered)]

    workloads = choose("workload", WORKLOADS[given.suite], given.workloads)
    offered = SUITE_ENGINES.get(given.suite, {})
    engines = choose("engine", list(offered), given.engines)
    if given.suite in SUITES and not given.engines:
        engines = [name for name in engines if not offered[name].is_slow]
    if given.xfs is not None and given.suite != sharing.NAME:
        parser.error(f"--xfs needs --suite {sharing.NAME}")
    if given.xfs is not None and not given.xfs.is_dir():
        parser.error(f"--xfs names {given.xfs}, which is not a folder")
    if given.count and given.suite != upserts.NAME:
        parser.error(f"--count needs --suite {upserts.NAME}")
    if given.billion and given.suite != scale.NAME:
        parser.error(f"--billion needs --suite {scale.NAME}")
    if given.suite == scale.NAME:
        if scale.BILLION in (given.workloads or ()) and not given.billion:
            parser.error(f"the workload {scale.BILLION} needs --billion")
        workloads = [name for name in workloads if name != scale.BILLION]
        workloads += [scale.BILLION] if given.billion else []
    if given.chart is not None and given.suite not in SUITES:
        parser.error(f"{given.suite} has no chart")
    if given.chart is not None and not given.chart.parent.is_dir():
        parser.error(f"--chart names a file in {given.chart.parent}, which is not a folder")
    if given.runs < 1 or not 0 < given.scale < math.inf:
        parser.error("--runs and --scale must be positive")
    if given.inlay is not None and not given.inlay.is_file():
        parser.error(f"--inlay names {given.inlay}, which is not a file")
    return Options(
        suite=given.suite,
        workloads=workloads,
        engines=[offered[name] for name in engines],
        scale=given.scale,
        runs=given.runs,
        inlay=given.inlay and given.inlay.resolve(),
        table_properties=dict(given.table_property),
        work=given.work.resolve(),
        chart=given.chart,
        counts=upserts.Counts(**dict(given.count)),
        xfs=given.xfs and given.xfs.resolve(),
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description="Times Inlay beside its peers, checks every result, and prints Markdown.",
    )
    add = parser.add_argument
    add(
        "--suite",
        choices=WORKLOADS,
        default="store_sales",
        help=f"store_sales (the default) changes rows; {ageing.NAME} scans that table after many "
        f"changes; {foreign.NAME} changes it as PyIceberg wrote it; "
        f"{network.NAME} counts the bytes that a change of it moves on MinIO; "
        f"{distributed.NAME} merges into it on one and two workers; "
        f"{loading.NAME} loads it from text, and times long statements; "
        f"{upserts.NAME} makes many small changes under inlay.rewrite=auto; "
        f"{changes.NAME} reads the change feed, and applies Debezium's events; "
        f"{python.NAME} upserts a frame from Python, and times its import; "
        f"{sharing.NAME} changes one row on XFS; "
        f"{memory.NAME} runs large statements under a small memory limit; "
        f"{growth.NAME} has ten times the files, columns, keys or tables; "
        f"{scale.NAME} changes very large tables; {tpch.NAME} runs queries on Inlay "
        "tables, in DuckDB and in plain DataFusion",
    )
    add(
        "--workloads",
        "--parts",
        nargs="+",
        metavar="NAME",
        help=f"default: all. {_by_suite(WORKLOADS)}",
    )
    add(
        "--engines",
        nargs="+",
        metavar="NAME",
        help=f"default: all, but store_sales leaves Spark out. {_by_suite(SUITE_ENGINES)}",
    )
    add(
        "--billion",
        action="store_true",
        help=f"add the workload {scale.BILLION} to {scale.NAME}; it writes 1,000,000,000 rows",
    )
    add(
        "--count",
        type=_count,
        action="append",
        default=[],
        metavar="NAME=N",
        help=f"a count of {upserts.NAME}; may be repeated. The defaults are "
        + ", ".join(f"{name}={count}" for name, count in COUNTS.items()),
    )
    add(
        "--xfs",
        type=Path,
        metavar="FOLDER",
        help=f"for {sharing.NAME}, a folder on a file system that shares blocks (default: it "
        "mounts an image of XFS, which needs root)",
    )
    add("--chart", type=Path, metavar="FILE.svg", help="draw the times of store_sales")
    add("--scale", type=float, default=1.0, help="the scale factor of the data (default: 1)")
    add("--runs", type=int, default=3, help="report the best of this many runs (default: 3)")
    add(
        "--inlay",
        type=Path,
        metavar="PATH",
        help="a binary to use instead of a release build; the workload datafusion of tpch needs "
        "examples/tpch beside it, and python then takes the inlaydb that is installed",
    )
    add(
        "--table-property",
        type=_property,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a property of Inlay's tables; may be repeated",
    )
    add(
        "--work",
        type=Path,
        default=REPOSITORY / "benches" / ".work",
        metavar="FOLDER",
        help="where the data is cached and the tables are written (default: benches/.work)",
    )
    return parser


def _by_suite(names: Mapping[str, Collection[str]]) -> str:
    return "; ".join(f"{suite} has {', '.join(each)}" for suite, each in names.items() if each)


def _count(text: str) -> tuple[str, int]:
    name, _, count = text.partition("=")
    if name not in COUNTS or not count.isdecimal() or int(count) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive count of {', '.join(COUNTS)}")
    return name.replace("-", "_"), int(count)


def _property(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError("expected KEY=VALUE")
    return key, value
