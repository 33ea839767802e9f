"""Money moves between two tables while writers are killed, and none appears or vanishes."""

import random
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import partial

import pytest

from processes import CONFLICT, together, watched

ACCOUNTS, OPENING = 4, 1000
WRITERS, TRANSFERS = 2, 12
TOTAL = 2 * ACCOUNTS * OPENING

# The sum of both tables, what has left `checking` without an entry in the log, and the log's size.
AUDIT = f"""SELECT checking.total + savings.total AS total,
        {ACCOUNTS * OPENING} - checking.total - log.moved AS unlogged, log.entries
    FROM (SELECT sum(balance) AS total FROM checking) checking,
        (SELECT sum(balance) AS total FROM savings) savings,
        (SELECT coalesce(sum(amount), 0) AS moved, count(*) AS entries FROM log) log"""


@dataclass(frozen=True)
class Transfer:
    id: int
    checking: int
    savings: int
    amount: int

    def statements(self):
        return [
            "BEGIN",
            f"UPDATE checking SET balance = balance - ({self.amount}) WHERE id = {self.checking}",
            f"UPDATE savings SET balance = balance + ({self.amount}) WHERE id = {self.savings}",
            f"INSERT INTO log VALUES {astuple(self)}",
            "COMMIT",
        ]


@dataclass(frozen=True)
class Kill:
    """A moment, in terms that fit a machine of any speed."""

    after_statements: int
    delay: float
    """As a multiple of the time that the last of those statements took."""


def plan(rng, writer):
    """Every other transfer is to be killed, most of them around their commit."""
    for number in range(TRANSFERS):
        amount = rng.choice([-1, 1]) * rng.randint(1, 99)
        accounts = rng.randrange(ACCOUNTS), rng.randrange(ACCOUNTS)
        early = Kill(rng.randint(1, 3), rng.random())
        # Committing three tables takes several times as long as the INSERT before it.
        late = Kill(4, rng.uniform(0, 5))
        kill = rng.choice([early, late, late])
        yield Transfer(writer * TRANSFERS + number, *accounts, amount), kill if number % 2 else None


def attempt(warehouse, transfer, kill):
    """Returns the exit code, and the status lines."""
    with warehouse.start(*transfer.statements()) as process:
        status = ""
        if kill:
            for _ in range(kill.after_statements):
                started = time.monotonic()
                status += process.stderr.readline()
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout=kill.delay * (time.monotonic() - started))
            process.kill()
        status += process.stderr.read()
        return process.wait(), status


def write(warehouse, transfers):
    """Returns the transfers that were acknowledged, and those that were killed before that."""
    acknowledged, unknown = set(), set()
    for transfer, kill in transfers:
        code = CONFLICT
        while code == CONFLICT:
            code, status = attempt(warehouse, transfer, kill)
        assert code == 0 or (kill and code == -signal.SIGKILL), status
        committed = code == 0 or "\nCOMMIT" in status
        (acknowledged if committed else unknown).add(transfer)
    return acknowledged, unknown


def check_books(warehouse):
    """Checks every balance against the log, and returns the log."""
    log = [Transfer(*row) for row in warehouse.run("SELECT * FROM log")]
    assert len({transfer.id for transfer in log}) == len(log)
    checking, savings = [OPENING] * ACCOUNTS, [OPENING] * ACCOUNTS
    for transfer in log:
        checking[transfer.checking] -= transfer.amount
        savings[transfer.savings] += transfer.amount
    balances = warehouse.run(*(f"SELECT * FROM {t} ORDER BY id" for t in ("checking", "savings")))
    assert balances == [*enumerate(checking), *enumerate(savings)]
    return set(log)


@pytest.mark.parametrize("seed", [1, 2])
def test_the_books_balance(warehouse, seed):
    accounts = f"SELECT value AS id, {OPENING} AS balance FROM range({ACCOUNTS})"
    warehouse.run(
        f"CREATE TABLE checking AS {accounts}",
        f"CREATE TABLE savings AS {accounts}",
        "CREATE TABLE log (id INT, checking INT, savings INT, amount INT)",
    )
    rng = random.Random(seed)
    writers = [partial(write, warehouse, list(plan(rng, writer))) for writer in range(WRITERS)]

    outcomes, audits = watched(partial(together, *writers), partial(warehouse.run, *[AUDIT] * 3))

    acknowledged, unknown = (set().union(*sets) for sets in zip(*outcomes, strict=True))
    # A REST catalog gives a reader its tables one at a time.
    if not warehouse.is_rest():
        assert {(total, unlogged) for total, unlogged, _ in audits} == {(TOTAL, 0)}
    sizes = [entries for _, _, entries in audits]
    assert sizes == sorted(sizes)
    log = check_books(warehouse)
    assert acknowledged <= log <= acknowledged | unknown

    # The run proves something only with commits, kills that undid work, and audits in between.
    assert len(acknowledged) >= WRITERS * TRANSFERS // 2
    assert unknown - log
    assert any(0 < size < len(log) for size in sizes)

    last = Transfer(-1, 0, 0, 7)
    warehouse.run(*last.statements())
    assert check_books(warehouse) == log | {last}
