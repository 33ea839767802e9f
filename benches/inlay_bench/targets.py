"""What a figure is meant to be, and whether it is."""

from collections.abc import Iterable
from dataclasses import dataclass

from . import markdown
from .markdown import LEFT, RIGHT


@dataclass(frozen=True)
class AtLeast:
    bound: float

    def is_met(self, figure: float) -> bool:
        return figure >= self.bound

    def __str__(self) -> str:
        return f"at least {self.bound:g}"


@dataclass(frozen=True)
class AtMost:
    bound: float

    def is_met(self, figure: float) -> bool:
        return figure <= self.bound

    def __str__(self) -> str:
        return f"at most {self.bound:g}"


Target = AtLeast | AtMost


@dataclass(frozen=True)
class Figure:
    title: str
    value: float
    target: Target | None
    """None for a figure that is only shown."""
    unit: str = "x"

    def cells(self) -> list[str]:
        """The value, the target and the verdict."""
        value = f"{self.value:,.2f}{self.unit}"
        if self.target is None:
            return [value, "", ""]
        verdict = "met" if self.target.is_met(self.value) else "**missed**"
        return [value, f"{self.target}{self.unit}", verdict]


def table(figures: Iterable[Figure]) -> str:
    """Empty if there is no figure."""
    rows = [[figure.title, *figure.cells()] for figure in figures]
    header = ["", "Measured", "Target", "Result"]
    return markdown.table(header, [LEFT, RIGHT, RIGHT, LEFT], rows) if rows else ""
