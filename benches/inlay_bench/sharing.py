"""One row of `store_sales` is changed on a file system where files can share blocks."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import report, targets
from .engines.engine import Apply
from .engines.file_copy import FileCopy
from .engines.inlay import Inlay
from .errors import BenchmarkError
from .measure import measure
from .shell import HOW_TIMED, InlaySettings
from .suites import store_sales
from .targets import AtMost, Figure
from .timing import Run
from .workload import Change, Table

NAME = "sharing"

SPACE_TARGET, TIME_TARGET = AtMost(2), AtMost(33.3)
"""In percent, of the file and of the time of its copy."""
SMALLEST_IMAGE = 1 << 30


class NotMountedError(BenchmarkError):
    """This machine or this user cannot make a file system."""


class InlayOnSharedBlocks(Inlay):
    new_bytes = 0
    """The most space that a change took, with its metadata."""

    @contextmanager
    def open(self) -> Iterator[Apply]:
        with super().open() as apply:

            def watched(change: Change) -> Run:
                before = shutil.disk_usage(self.folder).used
                run = apply(change)
                os.sync()
                self.new_bytes = max(self.new_bytes, shutil.disk_usage(self.folder).used - before)
                return run

            yield watched


class UnsharedCopy(FileCopy):
    title = "Unshared copy with fsync"

    def copy(self, original: Path, target: Path) -> None:
        # `shutil.copyfile` may share blocks itself.
        with original.open("rb") as source, target.open("wb") as sink:
            shutil.copyfileobj(source, sink, 1 << 20)


def run(table: Table, inlay: InlaySettings, tables: Path, xfs: Path | None, runs: int) -> list[str]:
    workload = store_sales.SUITE.workloads[0]
    with ExitStack() as stack:
        try:
            size = SMALLEST_IMAGE + 8 * table.rows.stat().st_size
            root = xfs or stack.enter_context(_mounted_image(tables, size))
        except NotMountedError as error:
            return [f"The suite was skipped: {error}. Name a folder on XFS with `--xfs`."]
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tables-", dir=root)))
        ours = InlayOnSharedBlocks(folder / "inlay", inlay)
        engines = [ours, UnsharedCopy(folder / "copy", inlay)]
        results = measure(table, [workload], engines, runs)
    own, copy = (results.best[workload.name, engine.name].seconds for engine in engines)
    space = 100 * ours.new_bytes / results.file_bytes[ours.name]
    place = f"in {xfs}" if xfs else "on XFS, in a mounted image"
    return [
        f"{workload.title} of {results.table_rows:,} {place}. Times are the best of {runs}, in ms, "
        "and the space is the worst. The rows of every run were checked.",
        report.times(results, [workload], engines),
        targets.table(
            [
                Figure("New space, against the file", space, SPACE_TARGET, "%"),
                Figure("Time, against the unshared copy", 100 * own / copy, TIME_TARGET, "%"),
            ]
        ),
        HOW_TIMED,
    ]


@contextmanager
def _mounted_image(folder: Path, size: int) -> Iterator[Path]:
    image, root = folder / "xfs.img", folder / "xfs"
    with image.open("wb") as file:
        file.truncate(size)
    root.mkdir()
    _prepare("mkfs.xfs", "-q", "-m", "reflink=1", image)
    _prepare("mount", "-o", "loop", image, root)
    try:
        yield root
    finally:
        subprocess.run(["umount", root], check=True)


def _prepare(program: str, *arguments: str | Path) -> None:
    if shutil.which(program) is None:
        raise NotMountedError(f"`{program}` is not installed")
    process = subprocess.run([program, *arguments], capture_output=True, encoding="utf-8")
    if process.returncode != 0:
        raise NotMountedError(f"`{program}` failed ({' '.join(process.stderr.split())})")
