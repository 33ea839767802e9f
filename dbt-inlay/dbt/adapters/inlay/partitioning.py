"""Reads partition fields, from `partition_by` and from `SHOW CREATE TABLE`."""

import re
from dataclasses import dataclass, field

from dbt_common.exceptions import CompilationError

NAME = r'(?:"(?:[^"]|"")+"|[^\W\d]\w*)'
COLUMN = rf"{NAME}(?:\.{NAME})*"
FIELD = re.compile(
    rf"""(?P<transform>year|month|day|hour|bucket|truncate)s? \s* \( \s*
           (?:(?P<width>\d+) \s* , \s*)? (?P<source>{COLUMN}) (?:\s* , \s* (?P<last>\d+))? \s* \)
       | (?P<column>{COLUMN})""",
    re.IGNORECASE | re.VERBOSE,
)
QUOTED_OR_CLAUSE = re.compile(
    r"""'[^']*' | "[^"]*" | ^PARTITIONED\ BY\ \( (?P<fields> (?:"[^"]*"|[^"\n])* ) \)$""",
    re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class PartitionField:
    """Two spellings of one field, such as `day(ts)` and `days("ts")`, are equal."""

    transform: str
    width: int
    column: str
    sql: str = field(compare=False)


def configured(partition_by: object) -> list[PartitionField]:
    """The fields of a `partition_by`, which is one field or a list of them."""
    texts = partition_by if isinstance(partition_by, list | tuple) else [partition_by]
    fields = []
    for text in texts if partition_by else []:
        if not isinstance(text, str) or not (match := FIELD.fullmatch(text.strip())):
            raise CompilationError(
                f"partition_by has {text!r}, which is not like 'city', '\"Post Code\"', "
                "'days(ts)' or 'bucket(16, id)'"
            )
        fields.append(_field(match))
    return fields


def declared(create_table: str) -> list[PartitionField]:
    """The fields in the statement that `SHOW CREATE TABLE` gives."""
    clause = "".join(match["fields"] or "" for match in QUOTED_OR_CLAUSE.finditer(create_table))
    return [_field(match) for match in FIELD.finditer(clause)]


def _field(match: re.Match[str]) -> PartitionField:
    return PartitionField(
        transform=(match["transform"] or "identity").lower(),
        width=int(match["width"] or match["last"] or 0),
        column=(match["source"] or match["column"]).replace('"', "").lower(),
        sql=match[0],
    )
