"""Usage: launcher.py COMMAND...

Runs the command. The last line of output then has its seconds, its peak resident bytes, and on
Linux the bytes that it read.

A child's peak starts at its parent's, so the benchmark, which holds gigabytes, cannot measure that
of its own children. This program stays small.
"""

import os
import sys
import time

MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


def bytes_read() -> list[int]:
    """Those of this process and of the children that it has waited for, if the system tells."""
    try:
        with open("/proc/self/io", encoding="ascii") as counts:  # noqa: PTH123
            return [int(line.split()[1]) for line in counts if line.startswith("rchar:")]
    except OSError:
        return []


def main(command: list[str]) -> int:
    before, started = bytes_read(), time.perf_counter()
    child = os.posix_spawn(command[0], command, os.environ)
    _, status, usage = os.wait4(child, 0)
    seconds = time.perf_counter() - started
    read = (end - start for start, end in zip(before, bytes_read(), strict=True))
    print(seconds, usage.ru_maxrss * MAXRSS_UNIT, *read)
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
