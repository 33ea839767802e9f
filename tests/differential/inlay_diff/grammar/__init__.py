"""Random statements that are well typed and have exactly one right answer.

- `scope` is what an expression can see, and picks a rule for a wanted kind.
- `choices`, `conditions`, `numbers`, `strings`, `times`, `nested`, `functions` and `subqueries`
  hold the rules. Importing one registers them.
- `aggregates` and `windows` make the calls that only some clauses allow.
- `sources` makes a FROM clause, `selects` one SELECT, `ordering` its ORDER BY and LIMIT, and
  `queries` combines SELECTs.
- `writes` makes the statements that change a table. `focus` keeps most of those in a history small.
"""

from collections.abc import Sequence
from random import Random

from ..tables import Table, Tracked
from ..tree import Statement
from . import choices, conditions, functions, nested, numbers, strings, subqueries, times
from .queries import query_statement
from .scope import Context
from .writes import row_change, write_statement

__all__ = [
    "choices",
    "conditions",
    "functions",
    "nested",
    "numbers",
    "random_change",
    "random_query",
    "random_statement",
    "strings",
    "subqueries",
    "times",
]


def random_statement(rng: Random, tables: Sequence[Table]) -> Statement:
    is_plain = rng.random() < 0.45
    may_fail = not is_plain and rng.random() < 0.2
    context = Context(rng, tables, may_fail, rng.choice((0, 0, 1, 1, 2, 3)), is_plain, True)
    return write_statement(context) if rng.random() < 0.15 else query_statement(context)


def random_change(rng: Random, tables: Sequence[Table], target: Tracked) -> Statement:
    """An INSERT, UPDATE, DELETE or MERGE that cannot fail."""
    return row_change(_simple(rng, tables), target)


def random_query(rng: Random, tables: Sequence[Table]) -> Statement:
    """A query that cannot fail."""
    return query_statement(_simple(rng, tables))


def _simple(rng: Random, tables: Sequence[Table]) -> Context:
    return Context(rng, tables, False, rng.choice((0, 0, 0, 1)), rng.random() < 0.6)
