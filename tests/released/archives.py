"""Stored warehouses. Their locations are absolute, so each is unpacked where it was written."""

import fcntl
import os
import shutil
from contextlib import contextmanager


@contextmanager
def exclusive(location):
    """Waits until no other test run on this machine uses the location."""
    # A folder, because any user can open and lock one that another has left in /tmp.
    lock = location.with_suffix(".lock")
    lock.mkdir(exist_ok=True)
    descriptor = os.open(lock, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def unpacked(archive, location):
    with exclusive(location):
        if location.exists():  # A run was killed.
            shutil.rmtree(location)
        location.mkdir(mode=0o700)
        try:
            shutil.unpack_archive(archive, location)
            yield
        finally:
            shutil.rmtree(location)
