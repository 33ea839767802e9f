"""The times of the row changes as an SVG bar chart."""

from collections.abc import Sequence
from html import escape

from .engines.engine import Engine
from .engines.inlay import Inlay
from .markdown import milliseconds
from .measure import Results
from .workload import Workload

WIDTH, MARGIN, HEADING = 860, 20, 72
BARS_LEFT, LONGEST_BAR = 350, 420
LINE, BAR, GAP = 17, 12, 14

# The chart paints its own background, because a page's theme need not be the system's.
STYLE = """
text { font: 12px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; }
text { fill: #1f2328; }
.title { font-size: 16px; }
.title, .workload, text.inlay { font-weight: 600; }
.page { fill: #ffffff; }
.page, line { stroke: #d1d9e0; }
rect.other { fill: #8c959f; }
.inlay { fill: #0969da; }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3; }
  .page { fill: #0d1117; }
  .page, line { stroke: #3d444d; }
  rect.other { fill: #768390; }
  .inlay { fill: #58a6ff; }
}
"""


def draw(
    title: str, results: Results, workloads: Sequence[Workload], engines: Sequence[Engine]
) -> str:
    """A group of bars for each workload, all on one linear scale that starts at zero."""
    slowest = max((run.seconds for run in results.best.values()), default=1.0)
    shapes = [
        _text(MARGIN, 32, title, "title"),
        _text(MARGIN, 52, "Time of one statement. Shorter is better."),
    ]
    top = HEADING
    for workload in workloads:
        bars = [(e, run) for e in engines if (run := results.best.get((workload.name, e.name)))]
        if not bars:
            continue
        rule = top - GAP // 2 - 2
        shapes.append(f'<line x1="{MARGIN}" x2="{WIDTH - MARGIN}" y1="{rule}" y2="{rule}"/>')
        shapes.append(_text(MARGIN, top + BAR - 2, workload.title, "workload"))
        for engine, run in bars:
            shapes += _bar(top, engine, run.seconds, slowest)
            top += LINE
        top += GAP
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top}" '
            f'viewBox="0 0 {WIDTH} {top}" role="img">',
            f"<title>{escape(title)}</title>",
            f"<style>{STYLE}</style>",
            f'<rect class="page" x="0.5" y="0.5" width="{WIDTH - 1}" height="{top - 1}" rx="6"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _bar(top: int, engine: Engine, seconds: float, slowest: float) -> list[str]:
    kind = "inlay" if engine.name == Inlay.name else "other"
    length, baseline = LONGEST_BAR * seconds / slowest, top + BAR - 2
    return [
        _text(BARS_LEFT - 8, baseline, engine.title, kind, anchor="end"),
        f'<rect class="{kind}" x="{BARS_LEFT}" y="{top}" width="{length:.1f}" height="{BAR}"/>',
        _text(BARS_LEFT + length + 6, baseline, f"{milliseconds(seconds)} ms", kind),
    ]


def _text(x: float, y: float, text: str, kind: str = "other", anchor: str = "start") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text class="{kind}" {place}>{escape(text)}</text>'
