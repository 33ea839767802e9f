"""Runs a history in both engines, and compares the written table after each statement."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from .. import explanations
from ..answers import Answer, cells
from ..duck import RESTARTED, TOO_LARGE
from ..engines import Engines
from ..explanations import Explanation
from ..judge import WRONG_ROWS, Agreement, generalised
from ..report import Report, comment
from ..storage import FORMAT, MODE, properties_in
from ..tree import Dialect
from .events import Event, Place, movements
from .failure import Failure
from .feed import Change, FeedError, Mark, check_commit, check_replay, commits_in, feed_query
from .lineage import Commit, Lineage, LineageError, commit_of
from .rows import State, duck_rows, inlay_query, inlay_rows, paired_by_values
from .steps import History, Step

MOST_BYTES = 60_000
"""Of the table as text. Its rows and its strings can double in each step."""

RANGE_EVERY = 5
"""After so many commits, the feed of the later half of the history is checked too."""


class _DifferenceError(Exception):
    def __init__(self, symptom: str, *comments: str) -> None:
        self.symptom, self.comments = symptom, comments


def replay(running: Engines, history: History) -> tuple[Report, Failure | None]:
    """`running` has one shell."""
    running.load(history.tables[:-1])
    running.load(history.tables)
    player, done = _Player(running, history), 0
    try:
        player.start()
        for step in history.steps:
            done += 1
            if not player.play(step):
                break
    except _DifferenceError as error:
        symptom, comments = error.symptom, error.comments
    except (LineageError, FeedError) as error:
        symptom, comments = error.symptom, (f"-- {error.detail}",)
    else:
        return player.report, None
    running.duck.end(commits=False)
    player.shell.ask("ROLLBACK")
    start = replace(history, steps=history.steps[:done])
    return player.report, Failure(symptom, start, (*player.script, *player.last_read), comments)


class _Player:
    def __init__(self, running: Engines, history: History) -> None:
        self.duck, (self.shell,) = running.duck, running.shells
        self.table = history.tables[-1]
        self.report = Report()
        self.script: list[str] = []
        self.last_read: list[str] = []
        self.properties = properties_in(self.table.script(Dialect.INLAY)[0])
        self.state: State = {}
        self.places: Mapping[int, Place] = {}
        self.partitions: Mapping[object, object] = {}
        self.snapshots = 0
        self.marks: list[Mark] = []
        self.lineage = Lineage() if self.properties.get(FORMAT) == "3" else None

    def start(self) -> None:
        expected = self.duck.run(f"FROM {self.table.duck_name}", None)
        actual = self._read()
        self._compare_table(expected, actual)
        self.state, self.snapshots = duck_rows(expected), self._count_snapshots()
        self.places = self._follow(self.state, actual, Commit(self.snapshots + 1))
        self.marks = [Mark(0, {}), Mark(self.snapshots, self.state)]

    def play(self, step: Step) -> bool:
        """Returns whether the history can go on."""
        verdict: Agreement | Explanation = Agreement.AGREED
        expected = self._in_duck(step)
        if error := expected[-1].error:
            verdict = (
                Explanation.TOO_LARGE if expected[-1] is TOO_LARGE else Explanation.DUCK_UNABLE
            )
            self.duck.end(commits=False)
        elif (actual := self._in_inlay(step)) is None:
            verdict = Explanation.REFUSED
            self.duck.end(commits=False)
        else:
            try:
                self._compare(step, expected, actual)
            except _DifferenceError:
                verdict, expected = Explanation.DUCK_OPTIMISER, self._unoptimised(step)
                if expected[-1].error or not self._agree(step, expected, actual):
                    raise
            self.duck.end(commits=step.end != "ROLLBACK")
            if step.end or step.statements[0].target:
                self._finish(step, expected, actual)
        self.report.verdicts[verdict] += len(step.statements)
        return not (error or "").startswith(RESTARTED)

    def _in_duck(self, step: Step) -> list[Answer]:
        """The answers up to the first error. The transaction stays open."""
        self.duck.begin()
        answers = []
        for statement in step.statements:
            target = statement.target and self.table.duck_name
            answer = self.duck.run(statement.root.sql(Dialect.DUCK), target)
            answers.append(TOO_LARGE if target and _size(answer) > MOST_BYTES else answer)
            if answers[-1].error:
                break
        return answers

    def _unoptimised(self, step: Step) -> list[Answer]:
        self.duck.end(commits=False)
        self.duck.optimise(False)
        answers = self._in_duck(step)
        if answers[-1].error:
            self.duck.end(commits=False)
        self.duck.optimise(True)
        return answers

    def _in_inlay(self, step: Step) -> list[Answer] | None:
        """None if a statement is refused by name. A transaction stays open."""
        start, answers = len(self.script), []
        if step.end:
            self._run("BEGIN")
        for statement in step.statements:
            answer = self._run(statement.root.sql(), may_be_refused=True)
            if answer.error:
                del self.script[start:]
                return None
            answers.append(self._read() if statement.target else answer)
        return answers

    def _run(self, sql: str, may_be_refused: bool = False) -> Answer:
        self.script.append(sql)
        self.last_read = []
        return self._ask(sql, may_be_refused)

    def _read(self) -> Answer:
        self.last_read = [inlay_query(self.table.name, self.lineage is not None)]
        return self._ask(self.last_read[0])

    def _count_snapshots(self) -> int:
        (line,) = self._ask(f"SELECT count(*) FROM {self.table.name}.snapshots").lines
        return cast(int, cells(line)[0])

    def _ask(self, sql: str, may_be_refused: bool = False) -> Answer:
        answer = self.shell.ask(sql)
        if error := answer.error:
            is_refused = explanations.REFUSAL.search(error) and not explanations.BUG.search(error)
            if not (may_be_refused and is_refused):
                symptom = f"Inlay fails: {generalised(error)}"
                raise _DifferenceError(symptom, *comment("Inlay", answer))
        return answer

    def _agree(self, step: Step, expected: list[Answer], actual: list[Answer]) -> bool:
        try:
            self._compare(step, expected, actual)
        except _DifferenceError:
            return False
        return True

    def _compare(self, step: Step, expected: list[Answer], actual: list[Answer]) -> None:
        for statement, ours, theirs in zip(step.statements, expected, actual, strict=True):
            if statement.target:
                self._compare_table(ours, theirs)
            elif not theirs.same_rows(ours, statement.is_ordered):
                comments = *comment("Expected", ours), *comment("Inlay", theirs)
                raise _DifferenceError(f"{WRONG_ROWS} from a query in a history", *comments)

    def _compare_table(self, expected: Answer, actual: Answer) -> None:
        ours = Counter(row.values for row in duck_rows(expected).values())
        theirs = Counter(row.values for row in inlay_rows(actual))
        if ours != theirs:
            lacking, extra, width = ours - theirs, theirs - ours, len(self.table.columns)
            missing = tuple(line for line in expected.lines if cells(line)[:width] in lacking)
            surplus = tuple(line for line in actual.lines if cells(line)[:width] in extra)
            comments = comment("More often in DuckDB", Answer(missing))
            comments += comment("More often in Inlay", Answer(surplus))
            raise _DifferenceError(f"{WRONG_ROWS} in a history", *comments)

    def _finish(self, step: Step, expected: list[Answer], actual: list[Answer]) -> None:
        """Ends the step in Inlay, and checks what it committed."""
        states, blind, properties = [self.state], [], self.properties
        for statement, ours, theirs in zip(step.statements, expected, actual, strict=True):
            if not statement.target:
                continue
            if self.lineage and step.end:
                self.lineage.check_ids(duck_rows(ours), inlay_rows(theirs))
            if step.end != "ROLLBACK":
                sql = statement.root.sql()
                properties = properties | properties_in(sql)
                states.append(duck_rows(ours))
                blind.append(properties.get(MODE) == "auto" and self._assigns_every_column(sql))
        if step.end:
            self._run(step.end)
        # Each snapshot takes the next sequence number, and none is expired.
        commit = commit_of(self.snapshots + 1, states, blind)
        added = self._count_snapshots() - self.snapshots
        last, had_lineage = actual[-1], self.lineage is not None
        # An upgraded table's rows have no ids until its next snapshot.
        if not self.lineage and properties.get(FORMAT) == "3" and added:
            self.lineage = Lineage()
            commit, last = replace(commit, doubtful=states[-1].keys()), self._read()
        elif step.end:
            last = self._read()
        self._compare_table(Answer(tuple(row.line for row in states[-1].values())), last)
        places = self._follow(states[-1], last, commit)
        if added:
            self._check_feed(Mark(self.snapshots + added, states[-1]), commit, had_lineage)

        assigned = {key for key, row in states[-1].items() if self.state.get(key) != row}
        is_write = self.state != states[-1]
        has_changed = bool(commit.changed or self.state.keys() - states[-1].keys())
        happened = {
            Event.CHANGED: has_changed,
            Event.LINEAGE: has_changed and self.lineage,
            Event.TRANSACTION: has_changed and step.end,
            Event.SMALL_FILES_MERGED: is_write and added > 1,
            Event.UPGRADED: properties.get(FORMAT) != self.properties.get(FORMAT),
            Event.SWITCHED: properties.get(MODE) != self.properties.get(MODE),
        }
        self.report.events.update(event for event, did in happened.items() if did)
        self.report.events.update(movements(self.places, places, assigned, is_write))
        self.state, self.places, self.properties = states[-1], places, properties
        self.snapshots += added

    def _check_feed(self, now: Mark, commit: Commit, must_pair: bool) -> None:
        before = self.marks[-1]
        self.marks.append(now)
        changes = [each for own in self._replayed(before, now, is_net=False) for each in own]
        check_commit(before, now, changes, commit.doubtful, must_pair)
        if any(old and new for old, new in changes):
            self.report.events[Event.PAIRED] += 1
        if len(self.marks) % RANGE_EVERY == 0:
            self.report.events[Event.RANGE] += 1
            earlier = self.marks[len(self.marks) // 2]
            self._replayed(self.marks[0], now, is_net=True)
            self._replayed(earlier, now, is_net=False)
            self._replayed(earlier, now, is_net=True)
            if earlier.snapshots:
                self._replayed(now, earlier, is_net=False)

    def _replayed(self, start: Mark, end: Mark, is_net: bool) -> list[list[Change]]:
        self.last_read = [feed_query(self.table.name, start, end, is_net)]
        commits = commits_in(self._ask(self.last_read[0]))
        if is_net and len(commits) > 1:
            raise FeedError("a net change has several commits", f"it has {len(commits)}")
        check_replay(start, end, commits)
        return commits

    def _assigns_every_column(self, sql: str) -> bool:
        return all(re.search(rf"(SET|,) {column.name} = ", sql) for column in self.table.columns)

    def _follow(self, state: State, answer: Answer, commit: Commit) -> Mapping[int, Place]:
        """Checks the lineage of the committed rows, and returns where each is."""
        rows = inlay_rows(answer)
        if self.lineage:
            self.lineage.advance(state, rows, commit)
            paired = self.lineage.rows
        else:
            copies = Counter(row.values for row in rows)
            paired = paired_by_values([r for r in state.values() if copies[r.values] == 1], rows)
        if self.table.layout and any(row.file not in self.partitions for row in rows):
            files = self._ask(f"SELECT file_path, partition FROM {self.table.name}.files")
            self.partitions = {row[0]: row[1] for row in map(cells, files.lines)}
        return {key: Place(row.file, self.partitions.get(row.file)) for key, row in paired.items()}


def _size(answer: Answer) -> int:
    return sum(map(len, answer.lines))
