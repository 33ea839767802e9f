"""Keeps other threads out of one thread's transaction, and a `fork` out of a commit."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from . import _native


class Turns:
    """Statements run side by side, but not beside another thread's `transaction` block."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._owner: int | None = None
        self._running = 0

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._owner in (None, threading.get_ident()))
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        me = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: self._owner in (None, me) and not self._running)
            before, self._owner = self._owner, me
        try:
            yield
        finally:
            with self._changed:
                self._owner = before
                self._changed.notify_all()


_forking = threading.local()


def _pause() -> None:
    _forking.pause = _native.ForkPause()


def _go_on() -> None:
    _forking.pause = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_go_on, after_in_child=_go_on)
