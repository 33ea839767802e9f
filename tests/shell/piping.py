"""A shell whose standard input is a pipe, and events to write to it."""

import json
import subprocess

from processes import TIMEOUT, supervised


def command(warehouse, sql, flags):
    return [warehouse.binary, warehouse.folder, "--format", "jsonl", *flags, "-c", sql]


def environment(warehouse):
    """Lines that were not applied are saved beside the warehouse."""
    return warehouse.environment() | {"TMPDIR": str(warehouse.folder.parent)}


def piped(warehouse, data, sql, *flags, code=0):
    """The rows that the script prints, and its standard error."""
    process = subprocess.run(
        command(warehouse, sql, flags),
        input=data.encode() if isinstance(data, str) else data,
        capture_output=True,
        env=environment(warehouse),
        timeout=TIMEOUT,
    )
    said = process.stderr.decode()
    assert process.returncode == code, said
    assert "panicked" not in said
    rows = (json.loads(line, parse_float=str) for line in process.stdout.splitlines())
    return [tuple(row.values()) for row in rows], said


def running(warehouse, sql, *flags, stdin=subprocess.PIPE):
    """A process that does not outlive the block. Its streams have no buffers."""
    own = command(warehouse, sql, flags)
    return supervised(own, bufsize=0, env=environment(warehouse), stdin=stdin)


def event(op, row, /, lsn=8, **source):
    """One of PostgreSQL's, unless `source` says otherwise."""
    source = {"connector": "postgresql", "schema": "public", "table": "t", "lsn": lsn} | source
    before, after = (row, None) if op == "d" else (None, row)
    return {"before": before, "after": after, "source": source, "op": op, "ts_ms": 1}


def lines(*events):
    return "".join(json.dumps(one, separators=(",", ":")) + "\n" for one in events)
