"""Makes a failing history small: first it leaves out steps, then it shrinks the rest."""

import time
from collections.abc import Iterator
from dataclasses import replace

from ..engines import Engines
from ..shell import SetupError
from ..shrink import Case, shrink
from ..tables import Tracked
from ..tree import Statement, listed
from .failure import Failure
from .replay import replay
from .steps import History, Step


def shrunk_failure(running: Engines, failure: Failure, seconds: float) -> Failure:
    deadline = time.monotonic() + seconds

    def still_fails(history: History) -> bool:
        nonlocal failure
        try:
            _, found = replay(running, history)
        except SetupError:
            return False
        if not found or found.symptom != failure.symptom:
            return False
        failure = found
        return True

    def leave_out_steps() -> None:
        length = len(failure.history.steps)
        while length := length // 2:
            # From the end, since a later step may be all that needs an earlier one.
            end = len(failure.history.steps) - 1
            while end > 0 and time.monotonic() < deadline:
                steps, start = failure.history.steps, max(end - length, 0)
                still_fails(replace(failure.history, steps=steps[:start] + steps[end:]))
                end = min(start, len(failure.history.steps) - 1)
        while any(
            time.monotonic() < deadline and still_fails(simpler)
            for simpler in _simpler_transactions(failure.history)
        ):
            pass

    leave_out_steps()
    shape = failure.history
    roots = [statement.root for step in shape.steps for statement in step.statements]

    def case_fails(case: Case) -> bool:
        history = _refilled(shape, case)
        return history is not None and still_fails(history)

    small = shrink(
        Case(shape.tables, Statement(listed(roots, "; "))), case_fails, deadline - time.monotonic()
    )
    case_fails(small)
    leave_out_steps()
    return failure


def _simpler_transactions(history: History) -> Iterator[History]:
    for place, step in enumerate(history.steps):
        each = step.statements
        options = [tuple(Step((statement,)) for statement in each)] if step.end else []
        if len(each) > 1:
            options += [(Step(each[:n] + each[n + 1 :], step.end),) for n in range(len(each))]
        for steps in options:
            yield replace(history, steps=history.steps[:place] + steps + history.steps[place + 1 :])


def _refilled(shape: History, case: Case) -> History | None:
    """The steps of `shape` with the statements that the case lists, if it still lists them."""
    if not case.statement.root.is_list or not case.tables:
        return None
    if not isinstance(case.tables[-1], Tracked):
        return None
    roots = iter(case.statement.root.children)
    steps = (
        Step(tuple(replace(each, root=next(roots)) for each in step.statements), step.end)
        for step in shape.steps
    )
    return History(case.tables, tuple(steps))
