"""A table, and batches of the events that Debezium's PostgreSQL connector would send for it."""

import json
from collections.abc import Iterator
from pathlib import Path
from random import Random

from ..scale.generated import Column

COLUMNS = {
    "customer": Column("BIGINT", "id * 7919 % 1000003"),
    "quantity": Column("INT", "id % 100"),
    "status": Column("VARCHAR", "'status ' || CAST(id % 7 AS VARCHAR)"),
    "note": Column("VARCHAR", "md5(CAST(id AS VARCHAR))"),
    "amount": Column("DOUBLE", "CAST(id % 99991 AS DOUBLE) / 4"),
}
"""Those after `id`, with their values before any event."""

CREATES, DELETES = 0.1, 0.05
"""Their shares of the events. The rest are updates."""

FIRST_MILLISECOND = 1_800_000_000_000


def write_batches(folder: Path, rows: int, batches: int, events_each: int) -> list[Path]:
    """The same in every run. The table has the ids below `rows` at the start."""
    events = _events(rows)
    files = [folder / f"batch-{number}.jsonl" for number in range(batches)]
    for file in files:
        file.write_text("".join(next(events) for _ in range(events_each)), encoding="utf-8")
    return files


def _events(rows: int) -> Iterator[str]:
    """The lines of each event. A delete is followed by its tombstone."""
    rng, deleted, number = Random(0), set[int](), 0
    while True:
        chance, key, number = rng.random(), rng.randrange(rows), number + 1
        if key in deleted:
            deleted.remove(key)
            yield _line(number, "c", None, _row(rng, key))
        elif chance < CREATES:
            yield _line(number, "c", None, _row(rng, rows))
            rows += 1
        elif chance < CREATES + DELETES:
            deleted.add(key)
            yield _line(number, "d", {"id": key, **dict.fromkeys(COLUMNS)}, None) + "null\n"
        else:
            yield _line(number, "u", None, _row(rng, key))


def _row(rng: Random, key: int) -> dict[str, object]:
    return {
        "id": key,
        "customer": rng.randrange(1_000_003),
        "quantity": rng.randrange(100),
        "status": f"status {rng.randrange(7)}",
        "note": f"{rng.getrandbits(128):032x}",
        "amount": rng.randrange(10_000_000) / 100,
    }


def _line(number: int, op: str, before: object, after: object) -> str:
    lsn, millis = 20_000_000 + 128 * number, FIRST_MILLISECOND + number
    times = {"ts_ms": millis, "ts_us": millis * 1000, "ts_ns": millis * 1_000_000}
    source = {
        "version": "3.6.3.Final",
        "connector": "postgresql",
        "name": "shop",
        "snapshot": "false",
        "db": "postgres",
        "sequence": f'["{lsn - 128}","{lsn}"]',
        **times,
        "schema": "public",
        "table": "orders",
        "txId": 700 + number,
        "lsn": lsn,
        **dict.fromkeys(("xmin", "origin", "origin_lsn")),
    }
    event = {"before": before, "after": after, "source": source, "transaction": None, "op": op}
    return json.dumps(event | times, separators=(",", ":")) + "\n"
