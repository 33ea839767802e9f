"""The hardware that the figures belong to, and what is in use of it."""

import os
import platform
import shutil
from collections.abc import Sequence
from pathlib import Path

from .errors import BenchmarkError


def describe(folder: Path) -> str:
    """The processor, the memory, and the file system that holds `folder`."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    parts = [
        f"{cores} cores of {_processor()}",
        f"{memory:.0f} GiB of memory",
        f"{platform.system()} {platform.release()}",
        _file_system(folder),
    ]
    return ", ".join(part for part in parts if part)


def pinned(cores: Sequence[int]) -> list[str]:
    """The start of a command that runs only on these cores, if any are given."""
    if not cores:
        return []
    taskset = shutil.which("taskset")
    if taskset is None:
        raise BenchmarkError("pinning a process to a core needs Linux and taskset")
    return [taskset, "--cpu-list", ",".join(map(str, cores))]


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _processor() -> str:
    for line in _linux_table("cpuinfo"):
        name, _, value = line.partition(":")
        if name.strip() == "model name":
            return value.strip()
    return platform.machine()


def _file_system(folder: Path) -> str | None:
    types = {Path(mount[1]): mount[2] for mount in map(str.split, _linux_table("mounts"))}
    return next((types[path] for path in (folder, *folder.parents) if path in types), None)


def _linux_table(name: str) -> list[str]:
    path = Path("/proc", name)
    return path.read_text().splitlines() if path.exists() else []
