"""Runs seeds. Each has its own tables and processes, so any one can be run again alone."""

from collections.abc import Iterator, MutableMapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import Manager
from pathlib import Path
from random import Random

from . import engines
from .engines import Engines
from .grammar import random_statement
from .grammar.times import ZONES
from .history.replay import replay
from .history.shrink import shrunk_failure
from .history.steps import random_history
from .judge import WRONG_ROWS, Difference, judge
from .report import Finding, Report, finding
from .shell import SetupError
from .shrink import Case, shrink
from .storage import stored_as
from .tables import random_tables
from .variants import variants


@dataclass(frozen=True)
class Campaign:
    binary: Path
    statements: Sequence[int] = range(250)
    """The numbers of those to run, in each seed."""
    shrinks: int = 5
    """The most findings to shrink, in each seed."""
    shrink_seconds: float = 10
    shrink_only: str = ""
    """What the symptom of a finding must contain for it to be shrunk."""
    one_variant: bool = False
    """Whether each seed runs only one of its variants, by turns."""
    settings: tuple[str, ...] = ()
    """Statements that each Inlay process runs first."""
    steps: int = 0
    """If not 0, each seed runs a history of so many steps, in place of `statements`."""


def run(campaign: Campaign, seeds: Sequence[int], jobs: int = 1) -> Iterator[Report]:
    """The report of each seed, in order."""
    each = run_history if campaign.steps else run_seed
    if jobs == 1:
        yield from map(partial(each, campaign, shrunk={}), seeds)
    else:
        with Manager() as manager, ProcessPoolExecutor(jobs) as pool:
            yield from pool.map(partial(each, campaign, shrunk=manager.dict()), seeds)


def run_seed(campaign: Campaign, seed: int, shrunk: MutableMapping[str, str]) -> Report:
    """`shrunk` has the place of each error that has a small case already."""
    rng = Random(seed)
    tables, zone = random_tables(rng), _zone(rng)
    tables = tuple(stored_as(table, seed, rng) for table in tables)
    report, failures = Report(), []
    chosen = variants(seed, zone, campaign.settings)
    if campaign.one_variant:
        chosen = (chosen[seed % len(chosen)],)
    with engines.start(campaign.binary, chosen, zone) as running:
        try:
            running.load(tables)
        except SetupError as error:
            return _refusal(seed, error)
        for number in campaign.statements:
            statement = random_statement(Random(f"{seed}/{number}"), tables)
            verdict = judge(running, statement)
            if isinstance(verdict, Difference):
                failures.append((f"seed {seed}, statement {number}", statement, verdict))
            else:
                report.verdicts[verdict] += 1
        failures.sort(key=lambda failure: failure[2].symptom != WRONG_ROWS)
        shrinks = campaign.shrinks
        for place, statement, difference in failures:
            case = Case(tables, statement)
            symptom = difference.symptom
            if shrinks > 0 and campaign.shrink_only in symptom and symptom not in shrunk:
                shrinks -= 1
                found = shrunk_finding(running, place, case, difference, campaign.shrink_seconds)
                shrunk[found.signature] = place
            else:
                found = finding(place, case, difference, is_shrunk=False)
            report.findings.append(found)
    return report


def run_history(campaign: Campaign, seed: int, shrunk: MutableMapping[str, str]) -> Report:
    """A history ends at its first finding, since the engines then hold different rows."""
    rng = Random(seed)
    zone, history = _zone(rng), random_history(rng, seed, campaign.steps)
    variant = Random(f"{seed}/variant").choice(variants(seed, zone, campaign.settings))
    with engines.start(campaign.binary, [variant], zone) as running:
        try:
            report, failure = replay(running, history)
        except SetupError as error:
            return _refusal(seed, error)
        if failure:
            place, symptom = f"seed {seed}, step {len(failure.history.steps)}", failure.symptom
            shrinks = campaign.shrinks > 0 and campaign.shrink_only in symptom
            if shrinks := shrinks and symptom not in shrunk:
                shrunk[symptom] = place
                failure = shrunk_failure(running, failure, campaign.shrink_seconds)
            report.findings.append(failure.finding(place, variant, shrinks))
    return report


def _zone(rng: Random) -> str | None:
    return rng.choice(ZONES) if rng.random() < 0.25 else None


def _refusal(seed: int, error: SetupError) -> Report:
    place = f"seed {seed}"
    return Report(findings=[Finding("Inlay refuses a table", place, f"-- {place}: {error}", False)])


def shrunk_finding(
    running: Engines, place: str, case: Case, difference: Difference, seconds: float
) -> Finding:
    def still_fails(candidate: Case) -> bool:
        nonlocal difference
        try:
            running.load(candidate.tables)
        except SetupError:
            return False
        # Many candidates are not valid SQL, which DuckDB is the quicker to tell.
        if not difference.expected.error and running.duck.answer(candidate.statement).error:
            return False
        verdict = judge(running, candidate.statement, only=difference.variant)
        if not isinstance(verdict, Difference) or verdict.symptom != difference.symptom:
            return False
        difference = verdict
        return True

    case = shrink(case, still_fails, seconds)
    return finding(place, case, difference, is_shrunk=True)
