"""The right answer, worked out by a plain query that shares nothing with any engine's write."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import assert_never

from duckdb import DuckDBPyConnection

from . import duck, sql
from .errors import BenchmarkError
from .workload import Append, Change, Delete, Merge, Recompute, Table, Update


@dataclass(frozen=True)
class Fingerprint:
    """Equal for two relations that hold the same rows, in any order."""

    rows: int
    digest: int


def fingerprint(connection: DuckDBPyConnection, relation: str) -> Fingerprint:
    # A sum, unlike XOR, does not let a pair of duplicates cancel out.
    query = f"SELECT count(*), coalesce(sum(hash(*COLUMNS(*))), 0) FROM {relation}"
    return Fingerprint(*duck.one_row(connection, query))


def check(actual: object, expected: object, complaint: str) -> None:
    if actual != expected:
        raise BenchmarkError(f"{complaint}: expected {expected}, found {actual}")


def unchanged(table: Table) -> Fingerprint:
    with duck.connect() as connection:
        return fingerprint(connection, sql.literal(table.rows))


def expected(table: Table, change: Change) -> Fingerprint:
    with duck.connect() as connection:
        return fingerprint(connection, relation_after(table, change))


def relation_after(table: Table, change: Change) -> str:
    """The rows that the change leaves, for a FROM clause of DuckDB."""
    return f"({_rows_after(sql.literal(table.rows), change)})"


def after_merges(table: Table, merges: Sequence[Merge], path: Path) -> Table:
    """Writes the rows that the merges leave to `path`."""
    rows = sql.literal(table.rows)
    for merge in merges:
        rows = f"({_rows_after(rows, merge)})"
    with duck.connect() as connection:
        duck.export(connection, f"FROM {rows} ORDER BY {', '.join(table.key)}", path)
    return Table(path, table.key)


def after_row_changes(table: Table, changes: Sequence[Update | Delete], path: Path) -> Table:
    """Like `after_merges`, for many changes that each name a whole key."""
    rows, on = sql.literal(table.rows), sql.join_condition(table.key)
    keys = ", ".join(f"({', '.join(str(each.where[c]) for c in table.key)})" for each in changes)
    named = f"(VALUES {keys}) s({', '.join(table.key)})"
    with duck.connect() as connection:
        # Only the rows that are named pass through every change.
        connection.execute(f"CREATE TABLE touched AS FROM {rows} t SEMI JOIN {named} ON {on}")
        for change in changes:
            connection.execute(
                f"CREATE OR REPLACE TABLE touched AS {_rows_after('touched', change)}"
            )
        # Inserting brings back the types that a CASE has widened.
        connection.execute(f"CREATE TABLE result AS FROM {rows} t ANTI JOIN {named} ON {on}")
        connection.execute("INSERT INTO result FROM touched")
        duck.export(connection, f"FROM result ORDER BY {', '.join(table.key)}", path)
    return Table(path, table.key)


def _rows_after(before: str, change: Change) -> str:
    match change:
        case Update(where, values):
            replacements = ", ".join(
                f"CASE WHEN {sql.condition(where)} THEN {value} ELSE {column} END AS {column}"
                for column, value in values.items()
            )
            return f"SELECT * REPLACE ({replacements}) FROM {before}"
        case Delete(where):
            return f"SELECT * FROM {before} WHERE ({sql.condition(where)}) IS NOT TRUE"
        case Merge(source, key):
            incoming = sql.literal(source)
            return (
                f"SELECT t.* FROM {before} t ANTI JOIN {incoming} s ON {sql.join_condition(key)} "
                f"UNION ALL SELECT * FROM {incoming}"
            )
        case Recompute(expressions):
            replacements = ", ".join(f"{new} AS {column}" for column, new in expressions.items())
            return f"SELECT * REPLACE ({replacements}) FROM {before}"
        case Append(source):
            return f"SELECT * FROM {before} UNION ALL SELECT * FROM {sql.literal(source)}"
        case _:
            assert_never(change)
