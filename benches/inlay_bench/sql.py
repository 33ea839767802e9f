"""Changes as SQL, in the dialect that Inlay, DuckDB and delta-rs share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import assert_never

from .workload import Change, Delete, Merge, Update


def statement(table: str, change: Change) -> str:
    match change:
        case Update(where, values):
            assignments = ", ".join(f"{column} = {value}" for column, value in values.items())
            return f"UPDATE {table} SET {assignments} WHERE {condition(where)}"
        case Delete(where):
            return f"DELETE FROM {table} WHERE {condition(where)}"
        case Merge(source, key):
            return (
                f"MERGE INTO {table} AS t USING {literal(source)} AS s ON {join_condition(key)} "
                "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
            )
        case _:
            assert_never(change)


def condition(where: Mapping[str, int]) -> str:
    return " AND ".join(f"{column} = {value}" for column, value in where.items())


def join_condition(key: Sequence[str]) -> str:
    """Matches the target `t` with the source `s`."""
    return " AND ".join(f"t.{column} = s.{column}" for column in key)


def literal(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"
