"""Usage: launcher.py COMMAND...

Runs the command, then prints its seconds and its peak resident bytes as the last line of output.

A child's peak starts at its parent's, so the benchmark, which holds gigabytes, cannot measure that
of its own children. This program stays small.
"""

import os
import sys
import time

MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


def main(command: list[str]) -> int:
    started = time.perf_counter()
    child = os.posix_spawn(command[0], command, os.environ)
    _, status, usage = os.wait4(child, 0)
    print(time.perf_counter() - started, usage.ru_maxrss * MAXRSS_UNIT)
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
