"""The SQL of `write` and `upsert`. A name only ever enters it as one identifier."""

from collections.abc import Iterable, Mapping, Sequence

from . import _native
from ._errors import ProgrammingError

Name = str | Sequence[str]
Partition = str | tuple[str, str] | tuple[str, int, str]

FRAME = "frame"
"""What the statements call the rows."""

TRANSFORMS = {2: ("identity", "year", "month", "day", "hour"), 3: ("bucket", "truncate")}


def _quoted(name: str) -> str:
    if not isinstance(name, str) or not name:
        raise ProgrammingError(f"{name!r} is not a name")
    return _native.quoted(name)


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def table_name(name: Name) -> str:
    parts = name.split(".") if isinstance(name, str) else name
    if not parts:
        raise ProgrammingError("a table needs a name")
    return ".".join(map(_quoted, parts))


def _partition(field: Partition) -> str:
    if isinstance(field, str):
        return _quoted(field)
    if not field or field[0] not in TRANSFORMS.get(len(field), ()):
        raise ProgrammingError(
            f"{field!r} is neither a column, nor like ('day', 'ts') or ('bucket', 16, 'id')"
        )
    transform, *widths, column = field
    return f"{transform}({', '.join([*(f'{n:d}' for n in widths), _quoted(str(column))])})"


def create(
    verb: str, table: Name, partitioned_by: Iterable[Partition], properties: Mapping[str, object]
) -> str:
    sql = f"{verb} {table_name(table)}"
    fields = [partitioned_by] if isinstance(partitioned_by, str) else partitioned_by
    if partitions := ", ".join(map(_partition, fields)):
        sql += f" PARTITIONED BY ({partitions})"
    pairs = [f"{_literal(key)} = {_literal(text_of(value))}" for key, value in properties.items()]
    if pairs:
        sql += f" TBLPROPERTIES ({', '.join(pairs)})"
    return f"{sql} AS FROM {FRAME}"


def _insert(target: str, evolves: bool, manner: str = "", clause: str = "") -> str:
    evolution = "WITH SCHEMA EVOLUTION" if evolves else ""
    return f"INSERT {evolution} {manner} INTO {target} BY NAME {clause} SELECT * FROM {FRAME}"


def insert(table: Name, *, evolves: bool, replaces: bool) -> str:
    return _insert(table_name(table), evolves, clause="REPLACE WHERE true" if replaces else "")


def upsert(table: Name, columns: Sequence[str], key: Sequence[str], *, evolves: bool) -> str:
    known, folded = {name.lower() for name in columns}, {name.lower() for name in key}
    if missing := [name for name in key if name.lower() not in known]:
        raise ProgrammingError(f"the frame has no column {missing[0]}; it has {', '.join(columns)}")
    target = f"{table_name(table)} AS target"
    if not key:
        return _insert(target, evolves, manner="OR REPLACE")
    others = [_quoted(name) for name in columns if name.lower() not in folded]
    assignments = ", ".join(f"{name} = excluded.{name}" for name in others)
    action = f"UPDATE SET {assignments}" if others else "NOTHING"
    return f"{_insert(target, evolves)} ON CONFLICT ({', '.join(map(_quoted, key))}) DO {action}"


def text_of(value: object) -> str:
    """A value as a property spells it."""
    return str(value).lower() if isinstance(value, bool) else str(value)
