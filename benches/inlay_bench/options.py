"""The command line."""

import argparse
import math
from dataclasses import dataclass
from pathlib import Path

from . import tpch
from .engines import ENGINES
from .engines.engine import Engine
from .suites import SUITES
from .workload import Workload

REPOSITORY = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Options:
    suite: str
    workloads: list[Workload]
    engines: list[type[Engine]]
    scale: float
    runs: int
    inlay: Path | None
    table_properties: dict[str, str]
    work: Path


def parse() -> Options:
    """Exits with code 2 on wrong usage."""
    parser = _parser()
    given = parser.parse_args()
    if given.suite == tpch.NAME:
        if given.workloads or given.engines:
            parser.error(f"{tpch.NAME} takes neither --workloads nor --engines")
        workloads, engines = {}, []
    else:
        workloads = {workload.name: workload for workload in SUITES[given.suite].workloads}
        engines = [engine for name, engine in ENGINES.items() if name in (given.engines or ENGINES)]
    for name in given.workloads or ():
        if name not in workloads:
            parser.error(f"{given.suite} has no workload {name}; it has {', '.join(workloads)}")
    if given.runs < 1 or not 0 < given.scale < math.inf:
        parser.error("--runs and --scale must be positive")
    if given.inlay is not None and not given.inlay.is_file():
        parser.error(f"--inlay names {given.inlay}, which is not a file")
    return Options(
        suite=given.suite,
        workloads=[w for name, w in workloads.items() if name in (given.workloads or workloads)],
        engines=engines,
        scale=given.scale,
        runs=given.runs,
        inlay=given.inlay and given.inlay.resolve(),
        table_properties=dict(given.table_property),
        work=given.work.resolve(),
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description="Times Inlay beside its peers, checks every result, and prints Markdown.",
    )
    add = parser.add_argument
    workloads = "; ".join(
        f"{name} has {', '.join(workload.name for workload in suite.workloads)}"
        for name, suite in SUITES.items()
    )
    add(
        "--suite",
        choices=[*SUITES, tpch.NAME],
        default="store_sales",
        help=f"store_sales (the default) changes rows; {tpch.NAME} runs queries on Inlay tables "
        "and in plain DataFusion",
    )
    add("--workloads", nargs="+", metavar="NAME", help=f"default: all. {workloads}")
    add(
        "--engines",
        nargs="+",
        metavar="NAME",
        choices=ENGINES,
        help=f"default: all of {', '.join(ENGINES)}",
    )
    add("--scale", type=float, default=1.0, help="the scale factor of the data (default: 1)")
    add("--runs", type=int, default=3, help="report the best of this many runs (default: 3)")
    add(
        "--inlay",
        type=Path,
        metavar="PATH",
        help="a binary to use instead of a release build; tpch needs examples/tpch beside it",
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


def _property(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError("expected KEY=VALUE")
    return key, value
