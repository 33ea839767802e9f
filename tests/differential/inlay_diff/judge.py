"""Decides whether the answers to a statement agree."""

import re
from dataclasses import dataclass
from enum import Enum

from . import explanations
from .answers import Answer
from .engines import Engines
from .explanations import Explanation
from .shell import Variant
from .tree import Dialect, Statement

WRONG_ROWS = "wrong rows"


class Agreement(Enum):
    AGREED = "The same rows"
    BOTH_FAILED = "Both engines fail"


@dataclass(frozen=True)
class Difference:
    symptom: str
    """`WRONG_ROWS`, or an error without its names and numbers."""
    variant: Variant
    expected: Answer
    actual: Answer


Verdict = Agreement | Explanation | Difference


def judge(engines: Engines, statement: Statement, only: Variant | None = None) -> Verdict:
    """The worst verdict of any variant."""
    expected, answers = engines.answers(statement, only)
    if not answers:
        return Explanation.TOO_LARGE
    in_order = statement.is_ordered
    worst: Verdict = Agreement.AGREED
    for variant, actual in answers.items():
        if actual.same_rows(expected, in_order):
            continue
        verdict = _explain(engines, statement, expected, actual)
        if isinstance(verdict, str):
            return Difference(verdict, variant, expected, actual)
        if verdict is Explanation.DUCK_UNABLE:
            first = next(answer for answer in answers.values() if not answer.error)
            if not actual.same_rows(first, in_order):
                return Difference("the variants disagree", variant, first, actual)
        if not isinstance(worst, Explanation):
            worst = verdict
    return worst


def _explain(
    engines: Engines, statement: Statement, expected: Answer, actual: Answer
) -> Agreement | Explanation | str:
    """Why the answers differ, or else the symptom."""
    if actual.error:
        if not explanations.BUG.search(actual.error):
            if explanations.REFUSAL.search(actual.error):
                return Explanation.REFUSED
            is_foreseen = statement.can_fail and explanations.DATA_ERROR.search(actual.error)
            if expected.error and (is_foreseen or not statement.can_fail):
                return Agreement.BOTH_FAILED
            if is_foreseen:
                return Explanation.EVALUATED_MORE
        return f"Inlay fails: {generalised(actual.error)}"
    in_order = statement.is_ordered
    if expected.error and statement.can_fail:
        lenient = engines.duck.answer(statement, Dialect.LENIENT)
        if actual.same_rows(lenient, in_order):
            return Explanation.EVALUATED_LESS
    if actual.same_rows(engines.duck.unoptimised_answer(statement), in_order):
        return Explanation.DUCK_OPTIMISER
    if not expected.error:
        return WRONG_ROWS
    if explanations.DUCK_UNABLE.search(expected.error):
        return Explanation.DUCK_UNABLE
    return f"only DuckDB fails: {generalised(expected.error)}"


def generalised(message: str) -> str:
    """The first plain words, which messages about one fault share."""
    message = re.sub(r"\"[^\"]*\"|(?<!\w)'[^']*'|`[^`]*`", "", message)
    words = re.findall(r"(?<!\S)[A-Za-z][A-Za-z_']{2,}(?=[:,.]?(?!\S))", message)
    return " ".join([word for word in words if not word.isupper()][:8])
