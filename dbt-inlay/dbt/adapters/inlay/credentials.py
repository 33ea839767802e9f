"""The keys of a profile."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any

from dbt.adapters.contracts.connection import Credentials
from dbt_common.exceptions import DbtRuntimeError

DEFAULT_CATALOG_NAME = "inlay"


@dataclass
class InlayCredentials(Credentials):
    """The keywords of `inlaydb.connect`. What dbt calls the database is the catalog's name."""

    database: str = ""
    schema: str = "default"
    warehouse: str | None = None
    named: str | None = None
    catalog: str | None = field(default=None, repr=False)
    catalog_name: str | None = None
    properties: dict[str, Any] = field(default_factory=dict, repr=False)
    read_only: bool = False
    must_exist: bool = False
    engine_threads: int | None = None
    """The keyword `threads`, which in a profile is dbt's own."""
    memory_limit: str | None = None
    workers: str | list[str] | None = None

    @classmethod
    def __pre_deserialize__(cls, data: dict[str, Any]) -> dict[str, Any]:
        known = [key.name for key in fields(cls) if not key.name.startswith("_")]
        if unknown := sorted(data.keys() - {*known, "type", "threads"}):
            raise DbtRuntimeError(
                f"an inlay profile has no key {', '.join(unknown)}. It has {', '.join(known)}"
            )
        return data

    def __post_init__(self) -> None:
        # Without any of them, each connection would get a temporary warehouse of its own.
        if not (self.warehouse or self.named or self.catalog):
            raise DbtRuntimeError("an inlay profile needs warehouse, named or catalog")
        if self.database and self.catalog_name and self.database != self.catalog_name:
            raise DbtRuntimeError("database and catalog_name are one setting, so give only one")
        self.catalog_name = self.catalog_name or self.database or None
        self.database = self.catalog_name or DEFAULT_CATALOG_NAME

    @property
    def type(self) -> str:
        return "inlay"

    @property
    def unique_field(self) -> str:
        return self.database

    def _connection_keys(self) -> tuple[str, ...]:
        return (
            *("warehouse", "named", "catalog", "database", "schema"),
            *("read_only", "must_exist", "engine_threads", "memory_limit", "workers"),
        )

    def connection_info(self, *, with_aliases: bool = False) -> Iterator[tuple[str, Any]]:
        """What `dbt debug` prints and `target` holds. It has no properties and no passwords."""
        for key, value in super().connection_info(with_aliases=with_aliases):
            is_location = key in ("warehouse", "catalog") and value
            yield key, _without_secrets(value) if is_location else value


def _without_secrets(location: str) -> str:
    """A URL without its password and its query."""
    return re.sub(r"(://[^:/]*):.*@", r"\1@", location, flags=re.DOTALL).partition("?")[0]
