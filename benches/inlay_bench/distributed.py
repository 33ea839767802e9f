"""A MERGE into many files: on one core, and on one and two workers with a core each."""

import os
import re
import resource
import statistics
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from . import duck, markdown, oracle, servers, sql, targets
from .engines import iceberg_catalog
from .errors import BenchmarkError
from .markdown import LEFT, RIGHT, megabytes, milliseconds
from .measure import progress
from .oracle import Fingerprint
from .shell import InlaySettings, Outcome, Shell
from .suites import store_sales
from .targets import AtLeast, Figure
from .workload import Table

NAME = "distributed"

COPIES = 4
"""Of `store_sales`, each with ticket numbers of its own."""
FILE_BYTES = 16 << 20
"""At scale 1. It follows the scale, so that the number of files stays."""

MERGE = (
    f"MERGE INTO bench t USING changes s ON {sql.join_condition(store_sales.KEY)} "
    "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
)


@dataclass(frozen=True)
class Cost:
    seconds: float
    shell_cpu: float
    workers_cpu: float


@dataclass(frozen=True)
class Place:
    title: str
    shell: Shell
    workers: Sequence[servers.Worker] = ()

    def execute(self, statement: str) -> tuple[Outcome, Cost]:
        mode = "always" if self.workers else "never"
        os.sync()
        before = self._cpu()
        outcome = self.shell.execute(f"SET inlay.distribute = '{mode}'", statement)
        shell, workers = (now - then for now, then in zip(self._cpu(), before, strict=True))
        return outcome, Cost(outcome.run.seconds, shell, workers)

    def _cpu(self) -> tuple[float, float]:
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        return ended.ru_utime + ended.ru_stime, sum(one.cpu_seconds() for one in self.workers)


class Target:
    """The table and its source. Each MERGE is checked and then undone."""

    def __init__(self, shell: Shell, table: Table, file_bytes: int) -> None:
        merge = store_sales.scattered_merge(table, 0, 5)
        self.shell = shell
        self.expected: Fingerprint = oracle.expected(table, merge)
        properties = {"write.target-file-size-bytes": str(file_bytes)}
        clause = sql.table_properties({**properties, **shell.inlay.table_properties})
        for name, rows in (("bench", table.rows), ("changes", merge.source)):
            query = f"FROM {sql.literal(rows)} ORDER BY {store_sales.KEY_LIST}"
            shell.execute(f"CREATE TABLE {name} {clause} AS {query}")
        self.files = shell.live_files("bench")
        self.snapshot = shell.execute("SELECT snapshot_id FROM bench.refs").rows[0]["snapshot_id"]

    def merge(self, place: Place, statement: str) -> tuple[Outcome, Cost]:
        outcome, cost = place.execute(statement)
        self.check_and_undo(place, outcome)
        return outcome, cost

    def check_and_undo(self, place: Place, outcome: Outcome) -> None:
        progress(f"{place.title}: {outcome.run.account}")
        found = iceberg_catalog.fingerprint(self.shell.warehouse / "catalog.db", table="bench")
        oracle.check(found, self.expected, f"{place.title}: wrong rows")
        written = self.shell.live_files("bench").keys() - self.files.keys()
        self.shell.execute(f"CALL system.rollback_to_snapshot('bench', {self.snapshot})")
        for file in written:
            file.unlink()


def _side_by_side(pair: Sequence[Target], cores: Sequence[int]) -> float:
    """The mean time of the MERGE in two warehouses at once, each on a core of its own."""
    places = [
        Place("Side by side", replace(one.shell, inlay=replace(one.shell.inlay, cores=[core])))
        for one, core in zip(pair, cores, strict=True)
    ]
    with ThreadPoolExecutor(len(places)) as threads:
        outcomes = list(threads.map(lambda place: place.execute(MERGE)[0], places))
    for one, place, outcome in zip(pair, places, outcomes, strict=True):
        one.check_and_undo(place, outcome)
    return statistics.fmean(outcome.run.seconds for outcome in outcomes)


def run(table: Table, inlay: InlaySettings, tables: Path, scale: float, runs: int) -> list[str]:
    cores = sorted(os.sched_getaffinity(0))[:2] if hasattr(os, "sched_getaffinity") else []
    if len(cores) < 2:
        raise BenchmarkError("this suite needs Linux and two cores")
    shell = Shell(inlay, tables / "warehouse")
    target = Target(shell, _copies(table), int(FILE_BYTES * scale))
    twin = Target(Shell(inlay, tables / "twin"), _copies(table), int(FILE_BYTES * scale))
    with ExitStack() as stack:
        workers = [stack.enter_context(servers.worker(inlay.binary, {}, cores=[n])) for n in cores]

        def place(title: str, own: Sequence[int], used: Sequence[servers.Worker] = ()) -> Place:
            flags = [f"--workers={one.address}" for one in used]
            return Place(title, replace(shell, inlay=replace(inlay, flags=flags, cores=own)), used)

        places = [
            place("Local, one core", cores[:1]),
            place("Local, two cores", cores),
            place("One worker", cores[:1], workers[:1]),
            place("Two workers", cores, workers),
        ]
        rounds, together = [], []
        for _ in range(runs):
            rounds.append([target.merge(one, MERGE)[1] for one in places])
            together.append(_side_by_side([target, twin], cores))
        explained, _ = target.merge(places[-1], f"EXPLAIN ANALYZE {MERGE}")
    best = [min(costs, key=lambda cost: cost.seconds) for costs in zip(*rounds, strict=True)]
    local, _, one, two = (cost.seconds for cost in best)
    ceiling = 2 * local / min(together)
    return [
        f"A scattered MERGE of {shell.count('changes'):,} whole rows from a table of "
        f"{megabytes(sum(shell.live_files('changes').values()))} MB, into {target.expected.rows:,} "
        f"rows in {len(target.files)} files of {megabytes(sum(target.files.values()))} MB "
        f"together. Best of {runs}, in ms. The rows of every run were checked. Each worker is "
        "pinned to a core, and the coordinator shares their cores.",
        _times(places, best),
        f"Two unrelated runs on a core each took {milliseconds(min(together))} ms side by side. "
        "Their gain over one such run is the ceiling of this machine.",
        targets.table(
            [
                Figure("The ceiling", ceiling, None),
                Figure("Two workers, against one", one / two, None),
                Figure(
                    "That gain, against the ceiling", 100 * one / two / ceiling, AtLeast(85), "%"
                ),
                Figure("Two workers, against one local core", local / two, None),
            ]
        ),
        *_shares(str(explained.rows)),
    ]


def _copies(table: Table) -> Table:
    rows, once = table.rows.parent / "copies" / table.rows.name, sql.literal(table.rows)
    if not rows.exists():
        rows.parent.mkdir(exist_ok=True)
        ticket = f"ss_ticket_number + n * (SELECT max(ss_ticket_number) FROM {once})"
        query = (
            f"SELECT sales.* REPLACE ({ticket} AS ss_ticket_number) "
            f"FROM {once} sales, range({COPIES}) copies(n)"
        )
        with duck.connect() as connection:
            duck.export(connection, f"FROM ({query}) ORDER BY {store_sales.KEY_LIST}", rows)
    return Table(rows, table.key)


def _times(places: Sequence[Place], costs: Sequence[Cost]) -> str:
    rows = [
        [place.title, *map(milliseconds, (cost.seconds, cost.shell_cpu, cost.workers_cpu or None))]
        for place, cost in zip(places, costs, strict=True)
    ]
    header = ["", "Time", "CPU time of the shell", "CPU time of the workers"]
    return markdown.table(header, [LEFT, RIGHT, RIGHT, RIGHT], rows)


def _shares(plans: str) -> list[str]:
    # The plan of a small source follows that of the write.
    plan = "".join(plans.split("WorkersExec")[:2])
    shuffled = re.search(r"bytes_shuffled=(\d+)", plan)
    shares = re.findall(r"=\[bytes_scanned=(\d+), files_written=(\d+)\]", plan)
    if shuffled is None or len(shares) != 2:
        raise BenchmarkError(f"the MERGE did not run on two workers:\n{plan}")
    rows = [
        [str(number), megabytes(int(scanned)), files]
        for number, (scanned, files) in enumerate(shares, start=1)
    ]
    return [
        markdown.table(["Worker", "MB scanned", "Files written"], [LEFT, RIGHT, RIGHT], rows),
        f"The two workers shuffled {megabytes(int(shuffled[1]))} MB.",
    ]
