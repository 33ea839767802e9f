"""The `inlay` command that the package installs."""

import signal
import sys

from . import _allocator, _native


def main() -> int:
    # The shell has handlers of its own, and Python's would hide Ctrl-C until they are in place.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _allocator.forbid_huge_pages()
    return _native.shell(sys.argv)
