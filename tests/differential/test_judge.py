"""The verdict on statements that are written to make the engines differ."""

import pytest

from inlay_diff import engines
from inlay_diff.explanations import Explanation
from inlay_diff.judge import WRONG_ROWS, Agreement, Difference, judge
from inlay_diff.shell import Variant
from inlay_diff.tree import Node, Statement

OVERFLOW = "SELECT 2147483647::INT + 1::INT"
BAD_CAST = "SELECT CAST('x' AS INT)"


@pytest.fixture(scope="module")
def running(inlay_binary):
    with engines.start(inlay_binary, [Variant("plain", 1)], zone=None) as running:
        yield running


@pytest.mark.parametrize(
    ("inlay", "duck", "lenient", "expected"),
    [
        ("SELECT 1.50", "SELECT 1.5", None, Agreement.AGREED),
        ("SELECT 1", "SELECT 2", None, WRONG_ROWS),
        ("SELECT 1", "FROM range(10_000_000_000)", None, Explanation.TOO_LARGE),
        ("SELECT absent", "SELECT absent", None, Agreement.BOTH_FAILED),
        (BAD_CAST, "SELECT 1", None, "Inlay fails"),
        (BAD_CAST, "SELECT 1", "SELECT 1", Explanation.EVALUATED_MORE),
        ("SELECT absent", "SELECT 1", "SELECT 1", "Inlay fails"),
        ("SELECT 1", OVERFLOW, None, "only DuckDB fails"),
        ("SELECT 1", OVERFLOW, "SELECT 1", Explanation.EVALUATED_LESS),
        # A sum that wraps around is not excused by DuckDB's error.
        ("SELECT -2147483648", OVERFLOW, "SELECT NULL", "only DuckDB fails"),
    ],
)
def test_verdict(running, inlay, duck, lenient, expected):
    verdict = judge(running, Statement(Node(inlay, duck=duck, lenient=lenient)))

    assert (
        verdict.symptom.split(":")[0] if isinstance(verdict, Difference) else verdict
    ) == expected


def test_a_write_is_judged_by_its_table_and_leaves_nothing(running):
    def create(inlay, duck):
        node = Node(
            f"CREATE TABLE t AS SELECT {inlay} AS n", duck=f"CREATE TABLE t AS SELECT {duck}"
        )
        return judge(running, Statement(node, target="t"))

    assert create(1, 2).symptom == WRONG_ROWS
    assert create("absent", "absent") is Agreement.BOTH_FAILED
    assert create(1, 1) is Agreement.AGREED


def test_a_statement_may_be_longer_than_a_terminal_line(running):
    statement = Statement(Node(f"SELECT length('{'x' * 20_000}')", duck="SELECT 20000"))

    assert judge(running, statement) is Agreement.AGREED
