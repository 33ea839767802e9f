"""Takes a table under `inlay.rewrite = 'auto'` through every state of its deferred changes.

DuckDB runs the same statements on a table of its own, and so says what the rows should be.
"""

from collections.abc import Callable
from dataclasses import dataclass

import duckdb
from pyiceberg.table import Table

ROWS = "SELECT id, p, n, s FROM {} ORDER BY id"
LINEAGE = "SELECT id, _row_id, _last_updated_sequence_number FROM {} ORDER BY id"
FILES = """SELECT count(*) FILTER (WHERE file_path LIKE '%-carrier.parquet') AS carriers,
    count(*) FILTER (WHERE content = 1) AS deletes FROM t.files"""
PARTITIONED = "PARTITIONED BY (p)"
UPGRADE = "ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3')"
EXPIRE = "CALL system.expire_snapshots('t', now())"

# A twentieth of these rows is 60, or 30 in each of the two partitions.
FIRST_ROWS = (
    "SELECT id, id % 2 AS p, id * 0 AS n, 'row ' || id AS s FROM range(1200) r(id) ORDER BY id"
)


def create(version, layout=""):
    return f"""CREATE TABLE t {layout} TBLPROPERTIES ('format-version' = '{version}',
        'inlay.rewrite' = 'auto', 'inlay.defer-from-bytes' = '0', 'inlay.fold-at-share' = '0.05',
        'write.parquet.page-row-limit' = '50') AS {FIRST_ROWS}"""


@dataclass(frozen=True)
class Traces:
    """What shows that a stage did what its name says."""

    carriers: int
    delete_files: int
    operations: list[str]
    """Of the snapshots that it added."""
    snapshots: int


def is_deferred(traces):
    return traces.carriers > 0 and traces.delete_files > 0


def is_folded(traces):
    return traces.carriers == traces.delete_files == 0


@dataclass(frozen=True)
class Stage:
    name: str
    statements: list[str]
    leaves: Callable[[Traces], bool] = is_deferred


def bump(condition):
    return f"UPDATE t SET n = n + 1 WHERE {condition}"


def merge(keys, assignments, deleted=-1):
    values = ", ".join(f"({key})" for key in keys)
    return f"""MERGE INTO t USING (SELECT k FROM (VALUES {values}) AS given(k)) AS v
        ON t.id = v.k
        WHEN MATCHED AND v.k = {deleted} THEN DELETE
        WHEN MATCHED THEN UPDATE SET {assignments}
        WHEN NOT MATCHED THEN INSERT (id, p, n, s) VALUES (v.k, 0, 0, 'new')"""


CHANGES = [
    Stage("update", [bump("id IN (10, 11, 12, 13, 710)")]),
    Stage("delete", ["DELETE FROM t WHERE id IN (0, 21, 1199)"]),
    Stage("merge", [merge([30, 31, 32, 5000], "s = NULL", deleted=32)]),
    Stage("change of carried rows", [bump("id = 10"), "DELETE FROM t WHERE id = 11"]),
    Stage(
        "merge of carriers",
        [bump(f"id = {id}") for id in range(40, 50, 2)],
        # Up to four in the even partition, and the two of the odd one.
        lambda traces: is_deferred(traces) and traces.carriers <= 6,
    ),
    Stage("fold", [bump("id BETWEEN 100 AND 155")], is_folded),
    Stage("update after a fold", [merge([10, 101, 200, 201, 202], "n = n + 1", deleted=202)]),
    Stage("large change", [merge(range(200, 400), "s = 'large'", deleted=203)], is_folded),
    Stage(
        "partition move", [bump("id IN (400, 401)"), "UPDATE t SET p = 1 WHERE id IN (400, 402)"]
    ),
    Stage("move with inserts", [merge([5001, 411, 5002, 413, 5003], "p = 0")]),
    Stage(
        "transaction",
        [
            "BEGIN",
            bump("id IN (500, 501, 502)"),
            "DELETE FROM t WHERE id IN (502, 503)",
            "INSERT INTO t VALUES (5004, 1, 0, 'new')",
            bump("id BETWEEN 600 AND 655"),
            merge([500, 5004, 5005, 660, 661], "s = 'again'"),
            "UPDATE t SET p = 0 WHERE id IN (501, 661)",
            "COMMIT",
        ],
    ),
    Stage(
        "merge of small files",
        [f"INSERT INTO t VALUES ({id}, 2, 0, 'small')" for id in range(6000, 6008)],
        lambda traces: is_deferred(traces) and "replace" in traces.operations,
    ),
    Stage(
        "optimize",
        ["OPTIMIZE t"],
        lambda traces: is_folded(traces) and set(traces.operations) == {"replace"},
    ),
    Stage("update after optimize", [merge([800, 801, 802, 803], "n = n + 1", deleted=802)]),
]

UPGRADED = [
    Stage("upgrade", [UPGRADE]),
    Stage("update after the upgrade", [merge([800, 804, 806], "n = n + 1", deleted=806)]),
    Stage(
        "fold after the upgrade",
        [bump("id BETWEEN 900 AND 953")],
        lambda traces: traces.operations == ["overwrite"],
    ),
    Stage("update after that fold", [bump("id IN (800, 900, 901)")]),
]

EXPIRY = Stage("expiry", [EXPIRE], lambda traces: is_deferred(traces) and traces.snapshots == 1)


@dataclass(frozen=True)
class State:
    stage: str
    table: Table
    """As PyIceberg loads it."""
    rows: list[tuple]
    lineage: list[tuple]
    """What Inlay answers to `LINEAGE`, in format 3."""


def everything(version):
    """Rows and lineage in one query, which saves Spark's time."""
    return f"SELECT *{', _row_id, _last_updated_sequence_number' if version == 3 else ''} FROM t"


def split(answer):
    """The answer to `everything`, as those to `ROWS` and `LINEAGE`."""
    answer = sorted(answer, key=lambda row: row[0])
    return [row[:4] for row in answer], [(row[0], *row[4:]) for row in answer if row[4:]]


def walk(warehouse, version, layout, settings=()):
    """Yields the state after each stage, once Inlay's own rows and lineage are found right."""
    first = Stage("creation", [create(version, layout)], is_folded)
    before = None
    with duckdb.connect() as model:
        model.execute(f"CREATE TABLE t AS {FIRST_ROWS}")
        for stage in [first, *CHANGES, *(UPGRADED if version == 2 else []), EXPIRY]:
            for statement in stage.statements:
                if statement.startswith(("INSERT", "UPDATE", "DELETE", "MERGE")):
                    model.execute(statement)
            rows = model.execute(ROWS.format("t")).fetchall()

            version = 3 if UPGRADE in stage.statements else version
            output = warehouse.run(
                *settings, *stage.statements, "SELECT 'end'", FILES, everything(version)
            )
            files, *found = output[output.index(("end",)) + 1 :]
            found, lineage = split(found)
            assert found == rows, stage.name
            with warehouse.pyiceberg() as catalog:
                table = catalog.load_table("default.t")
            state = State(stage.name, table, rows, lineage)

            since = before.table.metadata.last_sequence_number if before else 0
            added = [each for each in table.snapshots() if each.sequence_number > since]
            operations = [each.summary.operation.value for each in added]
            traces = Traces(*files, operations, len(table.snapshots()))
            assert stage.leaves(traces), (stage.name, traces)
            if state.lineage:
                check_lineage(before, state, {each.sequence_number for each in added})
            yield (before := state)
    assert warehouse.run("CALL system.verify_table('t')")[0][2] == len(rows)


def check_lineage(before, after, commits):
    """A row keeps its id for good, and its sequence number until its values change."""
    if after.stage == "upgrade":
        assert {(row_id, number) for _, row_id, number in after.lineage} == {(None, None)}
        return
    row_ids = {row_id for _, row_id, _ in after.lineage}
    assert len(row_ids - {None}) == len(after.rows), after.stage
    assert max(row_ids) < after.table.metadata.next_row_id, after.stage
    if before is None or before.stage == "upgrade":
        return
    old_rows, old = set(before.rows), {id: rest for id, *rest in before.lineage}
    for row, (id, row_id, number) in zip(after.rows, after.lineage, strict=True):
        if id in old:
            assert row_id == old[id][0], (after.stage, row)
        else:
            assert row_id >= before.table.metadata.next_row_id, (after.stage, row)
        assert number in ({old[id][1]} if row in old_rows else commits), (after.stage, row)


def rows_in_pyiceberg(table, *row_filter):
    rows = table.scan(*row_filter).to_arrow().sort_by("id")
    return [tuple(row.values()) for row in rows.to_pylist()]
