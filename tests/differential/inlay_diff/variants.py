"""The ways in which a seed runs Inlay."""

from .shell import Variant

OPTIONAL = (
    "optimizer.enable_dynamic_filter_pushdown",
    "optimizer.enable_join_dynamic_filter_pushdown",
    "optimizer.enable_topk_dynamic_filter_pushdown",
    "optimizer.enable_aggregate_dynamic_filter_pushdown",
    "optimizer.enable_leaf_expression_pushdown",
    "optimizer.enable_distinct_aggregation_soft_limit",
    "optimizer.enable_topk_aggregation",
    "optimizer.enable_topk_repartition",
    "optimizer.enable_window_limits",
    "optimizer.enable_sort_pushdown",
    "optimizer.enable_round_robin_repartition",
    "optimizer.repartition_aggregations",
    "optimizer.repartition_file_scans",
    "optimizer.repartition_joins",
    "optimizer.repartition_sorts",
    "optimizer.repartition_windows",
    "optimizer.join_reordering",
    "optimizer.top_down_join_key_reordering",
    "execution.parquet.pruning",
    "execution.parquet.enable_page_index",
    "execution.parquet.bloom_filter_on_read",
    "execution.parquet.pushdown_filters",
)

AS_IF_LARGE = (
    "SET datafusion.execution.batch_size = 3",
    "SET datafusion.optimizer.hash_join_single_partition_threshold = 0",
    "SET datafusion.optimizer.hash_join_single_partition_threshold_rows = 0",
)
"""Gives small tables the plans of large ones: many batches, and partitioned joins."""


def variants(seed: int, zone: str | None, settings: tuple[str, ...] = ()) -> tuple[Variant, ...]:
    session = (*settings, f"SET TimeZone = '{zone}'") if zone else settings
    off = tuple(f"SET datafusion.{option} = false" for option in OPTIONAL)
    parallel = Variant("4 threads", 4, session)
    if seed % 4 >= 2:
        parallel = Variant("4 threads, as if large", 4, session + AS_IF_LARGE)
    return (
        Variant("1 thread", 1, session),
        parallel,
        Variant("optimisations off", 4 if seed % 2 else 1, session + off),
    )
