"""Loads the native module without changing how the rest of the process gets its memory.

On Linux its allocator turns huge pages off for the process and for all its children. That suits
the shell, but would slow down the program that imports this package, whose NumPy asks for them.
"""

import importlib.util
import sys

_SET_THP_DISABLE, _GET_THP_DISABLE = 41, 42


def _prctl(option: int, value: int = 0) -> int:
    # Python can be built without `ctypes`.
    if sys.platform != "linux" or not importlib.util.find_spec("_ctypes"):
        return -1
    import ctypes

    return int(ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def forbid_huge_pages() -> None:
    _prctl(_SET_THP_DISABLE, 1)


_were_allowed = _prctl(_GET_THP_DISABLE) == 0
importlib.import_module("._native", __package__)
if _were_allowed:
    _prctl(_SET_THP_DISABLE, 0)
