"""The command line."""

import argparse
import os
import sys
import time
from pathlib import Path

from .campaign import Campaign, run
from .report import Report
from .shell import SetupError


def numbers(text: str) -> range:
    """`7`, or `0-99` with both ends."""
    first, _, last = text.partition("-")
    chosen = range(int(first), int(last or first) + 1)
    if not chosen:
        raise ValueError(text)
    return chosen


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/differential",
        description="Compares Inlay with DuckDB on random statements. See docs/testing.md.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    binary = os.environ.get("INLAY_BIN", "target/release/inlay")
    add("--inlay", type=Path, default=binary, metavar="PATH", help="the binary to test")
    add("--seeds", type=numbers, default="0-19", metavar="A-B", help="each makes its own tables")
    add("--statements", type=numbers, default="0-249", metavar="A-B", help="to run in each seed")
    add(
        "--history",
        type=positive,
        metavar="STEPS",
        help="commit so many steps in each seed instead",
    )
    add("--jobs", type=positive, default=1, metavar="N", help="seeds to run at a time")
    add("--shrinks", type=int, default=5, metavar="N", help="findings to shrink in each seed")
    add("--shrink-seconds", type=float, default=10, metavar="S", help="the time for each")
    add("--shrink-only", default="", metavar="TEXT", help="a part of the symptom, as 'wrong rows'")
    add("--one-variant", action="store_true", help="run Inlay in one way in each seed, not three")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for Inlay")
    options = parser.parse_args()
    if not options.inlay.is_file():
        parser.error(f"{options.inlay} does not exist: build it, or pass --inlay")

    campaign = Campaign(
        options.inlay.resolve(),
        options.statements,
        options.shrinks,
        options.shrink_seconds,
        options.shrink_only,
        options.one_variant,
        tuple(f"SET {setting}" for setting in options.set),
        options.history or 0,
    )
    total, started, status = Report(), time.monotonic(), 0
    try:
        for seed, report in zip(
            options.seeds, run(campaign, options.seeds, options.jobs), strict=True
        ):
            total.add(report)
            seconds = time.monotonic() - started
            counts = f"{total.statements:,} statements, {len(total.findings):,} unexplained"
            print(f"seed {seed}: {counts}, {seconds:.0f} s", file=sys.stderr)
    except KeyboardInterrupt:
        status = 130
    except SetupError as error:
        print(f"error: {error}", file=sys.stderr)
        status = 2
    print(total.text())
    return status or int(bool(total.findings))


if __name__ == "__main__":
    sys.exit(main())
