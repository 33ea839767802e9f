"""The format of a seed's tables, and the mode in which their files are rewritten."""

import re
from dataclasses import replace
from random import Random
from typing import TypeVar

from .tables import Table

T = TypeVar("T", bound=Table)

FORMAT, MODE = "format-version", "inlay.rewrite"
MODES = ("pages", "files", "auto")

STORAGES = (
    ("2", "pages"),
    ("3", "auto"),
    ("2", "auto"),
    ("3", "pages"),
    ("2", "files"),
    ("3", "files"),
    ("3", "auto"),
)
"""Seeds take these by turns. Being seven, they meet every variant."""

SHARES = ("0.1", "0.25", "0.5", "0.5", "1")
"""Of a file's rows that may be hidden. The default would not allow one row of a small file."""


def stored_as(table: T, seed: int, rng: Random) -> T:
    version, mode = STORAGES[seed % len(STORAGES)]
    properties = (*table.properties, pair(FORMAT, version), *mode_properties(mode, rng))
    return replace(table, properties=properties)


def mode_properties(mode: str, rng: Random) -> tuple[str, ...]:
    if mode != "auto":
        return (pair(MODE, mode),)
    share = pair("inlay.fold-at-share", rng.choice(SHARES))
    return pair(MODE, mode), pair("inlay.defer-from-bytes", "0"), share


def pair(key: str, value: str) -> str:
    return f"'{key}' = '{value}'"


def properties_in(sql: str) -> dict[str, str]:
    """Those that a CREATE TABLE or an ALTER TABLE sets."""
    return dict(re.findall(r"'([^']*)' = '([^']*)'", sql.partition("TBLPROPERTIES")[2]))
