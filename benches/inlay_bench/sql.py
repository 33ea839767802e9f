"""Changes as SQL, in the dialect that Inlay, DuckDB and delta-rs share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import assert_never

from .workload import Append, Change, Delete, Merge, Recompute, Update


def statement(table: str, change: Change) -> str:
    match change:
        case Update(where, values):
            return f"UPDATE {table} SET {_assignments(values)} WHERE {condition(where)}"
        case Delete(where):
            return f"DELETE FROM {table} WHERE {condition(where)}"
        case Merge(source, key):
            return upsert(table, f"{literal(source)} AS s", key)
        case Recompute(expressions):
            return f"UPDATE {table} SET {_assignments(expressions)}"
        case Append(source):
            return f"INSERT INTO {table} SELECT * FROM {literal(source)}"
        case _:
            assert_never(change)


def upsert(table: str, source: str, key: Sequence[str]) -> str:
    """`source` is a relation with the alias `s`."""
    return (
        f"MERGE INTO {table} AS t USING {source} ON {join_condition(key)} "
        "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )


def _assignments(values: Mapping[str, int | str]) -> str:
    return ", ".join(f"{column} = {value}" for column, value in values.items())


def condition(where: Mapping[str, int]) -> str:
    return " AND ".join(f"{column} = {value}" for column, value in where.items())


def join_condition(key: Sequence[str]) -> str:
    """Matches the target `t` with the source `s`."""
    return " AND ".join(f"t.{column} = s.{column}" for column in key)


def table_properties(properties: Mapping[str, str]) -> str:
    """Inlay's clause, or nothing if there is no property."""
    pairs = ", ".join(f"{literal(key)} = {literal(value)}" for key, value in properties.items())
    return pairs and f"TBLPROPERTIES ({pairs})"


def literal(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"
