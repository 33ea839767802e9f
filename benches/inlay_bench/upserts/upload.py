"""The bytes that an UPDATE of one row of `store_sales` sends to MinIO."""

from .. import network, targets
from ..engines.inlay import Inlay, InlayAuto
from ..markdown import megabytes
from ..suites import store_sales
from ..targets import AtMost, Figure
from .setup import Setup

TARGET = AtMost(1)


def measure(setup: Setup) -> list[str]:
    update = store_sales.SUITE.workloads[0]
    cases = [(kind, update) for kind in setup.engines if issubclass(kind, Inlay)]
    counted = network.count(setup.store_sales(), setup.inlay, setup.folder, cases)
    figures = []
    for (kind, _), moved in zip(cases, counted, strict=True):
        target = TARGET if issubclass(kind, InlayAuto) else None
        figures.append(Figure(f"{kind.title}: uploaded", moved.uploaded / 1e6, target, " MB"))
        figures.append(Figure(f"{kind.title}: downloaded", moved.downloaded / 1e6, None, " MB"))
    return [
        f"{update.title} on MinIO, in a file of {megabytes(counted[0].table_bytes)} MB. Headers "
        "are counted, and the rows were checked.",
        targets.table(figures),
    ]
