"""The right answer, worked out by a plain query that shares nothing with any engine's write."""

from dataclasses import dataclass
from typing import assert_never

from duckdb import DuckDBPyConnection

from . import duck, sql
from .workload import Change, Delete, Merge, Table, Update


@dataclass(frozen=True)
class Fingerprint:
    """Equal for two relations that hold the same rows, in any order."""

    rows: int
    digest: int


def fingerprint(connection: DuckDBPyConnection, relation: str) -> Fingerprint:
    # A sum, unlike XOR, does not let a pair of duplicates cancel out.
    query = f"SELECT count(*), coalesce(sum(hash(*COLUMNS(*))), 0) FROM {relation}"
    return Fingerprint(*duck.one_row(connection, query))


def unchanged(table: Table) -> Fingerprint:
    with duck.connect() as connection:
        return fingerprint(connection, sql.literal(table.rows))


def expected(table: Table, change: Change) -> Fingerprint:
    with duck.connect() as connection:
        return fingerprint(connection, f"({_rows_after(sql.literal(table.rows), change)})")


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
        case _:
            assert_never(change)
