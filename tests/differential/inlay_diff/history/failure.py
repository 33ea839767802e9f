"""A history that ends in a difference."""

from dataclasses import dataclass

from ..report import Finding
from ..shell import Variant
from ..tree import Dialect
from .steps import History


@dataclass(frozen=True)
class Failure:
    symptom: str
    history: History
    """Up to the step that fails."""
    script: tuple[str, ...]
    """What Inlay ran of that history, and then a query that shows the difference."""
    comments: tuple[str, ...]

    def finding(self, place: str, variant: Variant, is_shrunk: bool) -> Finding:
        tables = [line for table in self.history.tables for line in table.script(Dialect.INLAY)]
        lines = [f"-- {place}; {variant.name}: inlay --threads {variant.threads}"]
        lines += [f"{statement};" for statement in (*variant.settings, *tables, *self.script)]
        return Finding(self.symptom, place, "\n".join((*lines, *self.comments)), is_shrunk)
