"""The counts of a run, and its findings as SQL that can be run."""

import re
from collections import Counter
from dataclasses import dataclass, field

from .answers import Answer
from .explanations import Explanation
from .history.events import Event
from .judge import WRONG_ROWS, Agreement, Difference
from .shrink import Case
from .tree import Dialect

MOST_ROWS_SHOWN = 12
COMMON_WORDS = {"SELECT", "FROM", "AS", "WHERE", "CAST", "INT", "BIGINT", "BY", "ON", "THEN", "END"}


@dataclass(frozen=True)
class Finding:
    signature: str
    place: str
    """The seed and the number of the statement."""
    script: str
    is_shrunk: bool


def finding(place: str, case: Case, difference: Difference, is_shrunk: bool) -> Finding:
    variant, sql = difference.variant, case.statement.root.sql()
    statements = [*variant.settings]
    statements += [line for table in case.tables for line in table.script(Dialect.INLAY)]
    statements.append(sql)
    if case.statement.target:
        statements.append(f"SELECT * FROM {case.statement.target}")
    lines = [f"-- {place}; {variant.name}: inlay --threads {variant.threads}"]
    lines += [f"{statement};" for statement in statements]
    lines += comment("Expected", difference.expected) + comment("Inlay", difference.actual)
    signature = difference.symptom
    if signature == WRONG_ROWS:
        signature += f" with {_features(sql)}" if is_shrunk else ", not shrunk"
    return Finding(signature, place, "\n".join(lines), is_shrunk)


def comment(label: str, answer: Answer) -> list[str]:
    if answer.error:
        return [f"-- {label}: {answer.error[:500]}"]
    shown = [f"--   {line}" for line in answer.lines[:MOST_ROWS_SHOWN]]
    return [f"-- {label}: {len(answer.lines)} rows", *shown]


def _features(sql: str) -> str:
    """The keywords and functions that shrinking could not remove."""
    words = set(re.findall(r"\b[A-Z]{2,}\b|\b[a-z_]+(?=\()", re.sub(r"'[^']*'", "", sql)))
    return " ".join(sorted(words - COMMON_WORDS)) or "a plain SELECT"


@dataclass
class Report:
    verdicts: Counter[Agreement | Explanation] = field(default_factory=Counter)
    findings: list[Finding] = field(default_factory=list)
    events: Counter[Event] = field(default_factory=Counter)
    """In how many steps of a history each happened."""

    @property
    def statements(self) -> int:
        return self.verdicts.total() + len(self.findings)

    def add(self, other: "Report") -> None:
        self.verdicts += other.verdicts
        self.findings += other.findings
        self.events += other.events

    def text(self) -> str:
        groups: dict[str, list[Finding]] = {}
        for found in self.findings:
            groups.setdefault(found.signature, []).append(found)
        lines = []
        for signature, group in sorted(groups.items(), key=lambda item: -len(item[1])):
            best = min(group, key=lambda found: (not found.is_shrunk, len(found.script)))
            lines += [f"-- {len(group)} of: {signature}", best.script, ""]
        counts = [(self.events[e], f"Steps in which {e.value}") for e in Event if self.events]
        counts += [(self.verdicts[v], v.value) for v in (*Agreement, *Explanation)]
        counts += [(len(self.findings), "Unexplained"), (self.statements, "Statements in all")]
        return "\n".join(lines + [f"-- {count:>9,}  {label}" for count, label in counts])
