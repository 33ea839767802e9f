"""The statements, and their shrinking. These tests need only DuckDB."""

from contextlib import closing
from dataclasses import replace
from random import Random

from inlay_diff.datatypes import BOOLEAN
from inlay_diff.duck import Duck
from inlay_diff.grammar import random_statement
from inlay_diff.shrink import Case, shrink
from inlay_diff.tables import random_tables
from inlay_diff.tree import Dialect, Level, Node, infix


def sample(seed, count):
    tables = random_tables(Random(seed))
    return tables, [random_statement(Random(f"{seed}/{n}"), tables) for n in range(count)]


def test_only_duckdb_gets_every_parenthesis():
    a, b, c = (Node(name, level=Level.NAME) for name in "abc")
    distinct = infix(a, "IS DISTINCT FROM", b, Level.IS, BOOLEAN)
    tree = infix(distinct, "AND", infix(b, "OR", c, Level.OR, BOOLEAN), Level.AND, BOOLEAN)

    assert tree.sql() == "a IS DISTINCT FROM b AND (b OR c)"
    assert tree.sql(Dialect.DUCK) == "(a IS DISTINCT FROM b) AND (b OR c)"


def test_a_seed_always_gives_the_same_statements():
    first, second = ([each.root.sql() for each in sample(7, 50)[1]] for _ in range(2))

    assert first == second
    assert len(set(first)) == 50


def test_statements_are_valid_and_do_not_depend_on_the_order_of_rows():
    answered = with_rows = 0
    for seed in range(5):
        tables, statements = sample(seed, 100)
        backwards = [
            replace(table, inserts=tuple(rows[::-1] for rows in table.inserts[::-1]))
            for table in tables
        ]
        with closing(Duck(None)) as duck, closing(Duck(None)) as other:
            duck.load(tables)
            other.load(backwards)
            for statement in statements:
                answer = duck.answer(statement)
                if not answer.error:
                    again = other.answer(statement)
                    assert answer.same_rows(again, statement.is_ordered), statement.root.sql()
                    answered += 1
                    with_rows += bool(answer.lines)

    assert answered >= 485
    assert with_rows >= 275


def test_shrinking_keeps_only_what_the_failure_needs():
    tables, statements = sample(1, 200)
    with closing(Duck(None)) as duck:

        def fails(case):
            """Stands for an engine whose FULL JOIN is wrong whenever the query has a row."""
            duck.load(case.tables)
            return "FULL JOIN" in case.statement.root.sql() and duck.answer(case.statement).lines

        failing = [each for each in statements if not each.target and fails(Case(tables, each))]
        large = Case(tables, max(failing, key=lambda each: len(each.root.sql())))
        small = shrink(large, fails, seconds=120)

        assert fails(small)
    assert len(small.statement.root.sql()) < min(200, len(large.statement.root.sql()) / 4)
    assert sum(len(rows) for table in small.tables for rows in table.inserts) <= 2


def test_shrinking_stops_when_its_time_is_up():
    tables, (statement,) = sample(1, 1)

    assert shrink(Case(tables, statement), lambda _: True, seconds=0).statement is statement
