"""Every reason for which the engines may differ. All other differences are findings.

None excuses a row. Where DuckDB's first answer is set aside, Inlay's rows must still equal another
answer of DuckDB's, or, if it has none, those of every other variant.
"""

import re
from enum import Enum


class Explanation(Enum):
    REFUSED = "Inlay refuses this form by name, as docs/testing.md lists"
    EVALUATED_MORE = (
        "Inlay fails in an operation that the grammar knew could fail, on a row that DuckDB skips"
    )
    EVALUATED_LESS = (
        "DuckDB fails on a value that Inlay does not need, and agrees once that value is NULL"
    )
    DUCK_OPTIMISER = "DuckDB agrees with Inlay once its own optimiser is off"
    DUCK_UNABLE = "DuckDB cannot plan the statement, or has an internal error"
    TOO_LARGE = "Not compared, since it gives too many rows or takes DuckDB too long"


REFUSAL = re.compile(
    r"(a|this) correlated subquery .*not supported|not supported.* correlated subq"
    r"|Conflicting ordering requirements in aggregate functions"
    r"|has deferred changes of .*; commit them before the upgrade"
)

DATA_ERROR = re.compile(
    r"overflow|divi(de|sion) by zero|out of range|too (large|small)|does not fit|can(no|')t cast",
    re.I,
)

DUCK_UNABLE = re.compile(r"^(Not implemented|Binder|INTERNAL) Error")

BUG = re.compile(r"panicked|internal error|a bug in|crashed or hung", re.I)
"""A finding, whatever DuckDB answers."""
