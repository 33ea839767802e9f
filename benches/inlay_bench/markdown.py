"""Tables and figures as Markdown."""

from collections.abc import Iterable, Sequence

LEFT, RIGHT = "---", "---:"


def table(header: Sequence[str], rules: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rules, *rows))


def milliseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1000:,.0f}"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f}"
