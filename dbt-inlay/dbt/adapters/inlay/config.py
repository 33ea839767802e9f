"""The config that a model may have. What would have no effect is refused."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dbt.adapters.protocol import AdapterConfig
from dbt_common.exceptions import CompilationError

from . import partitioning

MATERIALIZATIONS = ("table", "view", "incremental", "snapshot", "seed")

EXTRA_KEYS = {
    *("partition_by", "table_properties", "sql_header", "invalidate_hard_deletes", "hard_deletes"),
    *("incremental_predicates", "predicates", "merge_update_columns", "merge_exclude_columns"),
}
"""The keys that have an effect, among those that dbt's config classes do not declare."""

STRATEGY_KEYS = {
    "append": (),
    "merge": (
        *("unique_key", "incremental_predicates", "predicates"),
        *("merge_update_columns", "merge_exclude_columns"),
    ),
    "delete+insert": ("unique_key", "incremental_predicates", "predicates"),
    "insert_overwrite": (),
    "microbatch": (),
}
"""The keys that each incremental strategy uses."""


@dataclass
class InlayConfig(AdapterConfig):
    partition_by: str | list[str] | None = None
    table_properties: dict[str, Any] | None = None


def check(config: Any) -> None:
    """Raises for the first key of a node's config that Inlay would not apply."""
    materialized = config.get("materialized")
    if materialized == "materialized_view":
        raise CompilationError("dbt-inlay does not support materialized_view. Use incremental")
    if materialized not in MATERIALIZATIONS:
        return
    if config.get("grants"):
        raise CompilationError("dbt-inlay does not support grants. Set them in the catalog")
    for key, value in config.extra.items():
        if value is not None and key not in EXTRA_KEYS and not key.startswith("__dbt_internal"):
            raise CompilationError(
                f"dbt-inlay does not support the config {key}. Keys of your own go under meta"
            )
    if partitioning.configured(config.get("partition_by")) and materialized == "view":
        raise CompilationError("a view cannot have partition_by")
    table_properties(config.get("table_properties"))
    if materialized == "incremental":
        _check_incremental(config)


def _check_incremental(config: Any) -> None:
    name = strategy(config)
    for key in STRATEGY_KEYS["merge"]:
        # A project's own strategy may use any of them.
        if config.get(key) and key not in STRATEGY_KEYS.get(name, (key,)):
            raise CompilationError(f"the incremental strategy {name} does not use {key}")
    choices = ("ignore", "fail", "append_new_columns", "sync_all_columns")
    if (choice := config.get("on_schema_change")) and choice not in choices:
        raise CompilationError(f"on_schema_change is {choice!r}, not one of {', '.join(choices)}")


def strategy(config: Any) -> str:
    """The incremental strategy. By default it merges if there is a key, and otherwise appends."""
    name: str = config.get("incremental_strategy") or "default"
    if name != "default":
        return name
    return "merge" if config.get("unique_key") else "append"


def table_properties(configured: object) -> dict[str, str]:
    """A `table_properties`, with the values as Iceberg spells them."""
    if not isinstance(configured, Mapping | None):
        raise CompilationError("table_properties must be a mapping of names to values")
    properties = {}
    for key, value in (configured or {}).items():
        if not isinstance(value, str | int | float):
            raise CompilationError(f"{key} in table_properties must be text, a number or a boolean")
        properties[str(key)] = str(value).lower() if isinstance(value, bool) else str(value)
    return properties
