"""Random statements that are well typed and have exactly one right answer.

- `scope` is what an expression can see, and picks a rule for a wanted kind.
- `choices`, `conditions`, `numbers`, `strings`, `times`, `nested` and `subqueries` hold the rules.
  Importing one registers them.
- `aggregates` and `windows` make the calls that only some clauses allow.
- `sources` makes a FROM clause, `selects` one SELECT, `ordering` its ORDER BY and LIMIT, and
  `queries` combines SELECTs.
- `writes` makes the statements that change a table.
"""

from collections.abc import Sequence
from random import Random

from ..tables import Table
from ..tree import Statement
from . import choices, conditions, nested, numbers, strings, subqueries, times
from .queries import query_statement
from .scope import Context
from .writes import write_statement

__all__ = [
    "choices",
    "conditions",
    "nested",
    "numbers",
    "random_statement",
    "strings",
    "subqueries",
    "times",
]


def random_statement(rng: Random, tables: Sequence[Table]) -> Statement:
    is_plain = rng.random() < 0.45
    may_fail = not is_plain and rng.random() < 0.2
    context = Context(rng, tables, may_fail, rng.choice((0, 0, 1, 1, 2, 3)), is_plain)
    return write_statement(context) if rng.random() < 0.15 else query_statement(context)
