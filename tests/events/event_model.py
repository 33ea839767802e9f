"""Random change events, and the tables that applying each once, in order, gives."""

from collections import Counter
from dataclasses import dataclass

PLACEHOLDER = "__debezium_unavailable_value"


@dataclass(frozen=True)
class Event:
    op: str
    seq: int
    id: int | None = None
    n: int | None = None
    body: str | None = None


def history(random, length=40, keys=6, partial=False):
    """With `partial` it has placeholders, and changes of key as Debezium tells them."""
    events, live = [], set()
    for seq in range(1, length + 1):
        key, dice = random.randrange(keys), random.random()
        n, body = random.choice([None, seq]), random.choice([None, f"a large value {seq}"])
        if dice < 0.04:
            events.append(Event("t", seq))
            live.clear()
        elif dice < 0.25:
            events.append(Event("d", seq, key, -1, "stale"))
            live.discard(key)
        elif partial and dice < 0.45 and key in live and len(live) < keys:
            new = random.choice(sorted(set(range(keys)) - live))
            events += [Event("d", seq, key), Event("c", seq, new, n, PLACEHOLDER)]
            live ^= {key, new}
        else:
            keeps = partial and key in live and random.random() < 0.5
            events.append(Event("u", seq, key, n, PLACEHOLDER if keeps else body))
            live.add(key)
    return events


def expected(events, scd, ignores_nulls=False):
    live, ended, deleted = {}, [], None
    for event in sorted(set(events), key=lambda event: (event.seq, event.op != "d")):
        keys = list(live) if event.op == "t" else [event.id] if event.id in live else []
        old = [live.pop(key) for key in keys]
        ended += [(*row, event.seq) for row in old]
        if event.op == "d":
            deleted = old
        elif event.op != "t":
            n, body = event.n, event.body
            if ignores_nulls and old:
                n, body = (old[0][1] if n is None else n), body or old[0][2]
            if body == PLACEHOLDER:
                body = (old or deleted)[0][2]
            live[event.id] = (event.id, n, body, event.seq)
    if scd == 1:
        return Counter(row[:3] for row in live.values())
    return Counter(ended + [(*row, None) for row in live.values()])


def batches(random, events, in_order=False):
    """Cuts the events up, and delivers some of them again."""
    if not in_order:
        events = events + random.sample(events, len(events) // 3)
        random.shuffle(events)
    cuts = sorted(random.sample(range(1, len(events)), 6))
    parts = [events[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    again = random.randrange(len(parts))
    parts.insert(random.randrange(again, len(parts)) + 1, parts[again])
    return [random.sample(part, len(part)) for part in parts]


def statement(table, batch, scd, more=""):
    def literal(value):
        return "NULL" if value is None else repr(value)

    rows = ", ".join(f"({', '.join(map(literal, vars(one).values()))})" for one in batch)
    columns = "op AS _op, seq AS _sequence, id::BIGINT AS id, n::INT AS n, body::STRING AS body"
    source = f"(SELECT {columns} FROM (VALUES {rows}) e(op, seq, id, n, body))"
    return f"APPLY CHANGES INTO {table} FROM {source} KEYS (id) STORED AS SCD TYPE {scd} {more}"
