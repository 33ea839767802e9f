"""Row changes to TPC-DS `store_sales`, sorted by its key."""

from collections.abc import Callable
from pathlib import Path

from .. import duck
from ..sql import literal
from ..workload import Append, Change, Delete, Merge, Recompute, Suite, Table, Update, Workload

KEY = ("ss_ticket_number", "ss_item_sk")
KEY_LIST = ", ".join(KEY)
CHANGED_ROW = """* REPLACE (
    coalesce(ss_quantity, 0) + 1 AS ss_quantity,
    CAST(coalesce(ss_sales_price, 0) + 1 AS DECIMAL(7, 2)) AS ss_sales_price)"""
"""A select list in which the quantity and the price differ, also where they were NULL."""


def _table(folder: Path, scale: float) -> Table:
    rows = folder / "store_sales.parquet"
    if not rows.exists():
        with duck.connect("tpcds") as connection:
            connection.execute(f"CALL dsdgen(sf = {scale})")
            duck.export(connection, f"SELECT * FROM store_sales ORDER BY {KEY_LIST}", rows)
    return Table(rows, KEY)


def _middle_row(table: Table) -> dict[str, int]:
    rows = literal(table.rows)
    with duck.connect() as connection:
        (count,) = duck.one_row(connection, f"SELECT count(*) FROM {rows}")
        key = duck.one_row(connection, f"SELECT {KEY_LIST} FROM {rows} LIMIT 1 OFFSET {count // 2}")
    return dict(zip(KEY, key, strict=True))


def update_one(table: Table) -> Update:
    # Quantities end at 100, so this is a new value in every page and dictionary.
    return Update(_middle_row(table), {"ss_quantity": 101})


def _delete_one(table: Table) -> Change:
    return Delete(_middle_row(table))


def _clustered(percent: int) -> Callable[[Table], Merge]:
    def change(table: Table) -> Merge:
        last = f"(SELECT max(ss_ticket_number) FROM {literal(table.rows)})"
        tickets = (
            f"ss_ticket_number * 100 >= {last} * 50 "
            f"AND ss_ticket_number * 100 < {last} * {50 + percent}"
        )
        return _merge(table, f"clustered-{percent}", tickets)

    return change


def _scattered(percent: int) -> Callable[[Table], Merge]:
    return lambda table: scattered_merge(table, 0, percent)


def scattered_merge(table: Table, start: int, end: int) -> Merge:
    """Changes the rows whose key hashes to a percentile from `start` up to `end`."""
    picked = f"hash({KEY_LIST}) % 100 BETWEEN {start} AND {end - 1}"
    return _merge(table, f"scattered-{start}-{end}", picked)


def _sorted_and_shuffled(
    name: str, title: str, merge: Callable[[Table], Merge], target: float, peak: float | None = None
) -> tuple[Workload, Workload]:
    def shuffled(table: Table) -> Merge:
        ordered = merge(table).source
        source = ordered.with_stem(f"{ordered.stem}-shuffled")
        if not source.exists():
            query = f"FROM {literal(ordered)} ORDER BY md5(concat_ws(' ', {KEY_LIST}))"
            with duck.connect() as connection:
                duck.export(connection, query, source)
        return Merge(source, KEY)

    return (
        Workload(name, title, merge, target, is_ahead_of_ducklake=True),
        Workload(
            f"{name}-shuffled",
            f"{title}, shuffled",
            shuffled,
            None,
            shuffle_of=name,
            peak_target=peak,
        ),
    )


def every_value(table: Table) -> Change:
    """Leaves no page to copy, not even of the key."""
    with duck.connect() as connection:
        columns = duck.columns(connection, table.rows)
    return Recompute({name: f"CAST({name} + 1 AS {of})" for name, of in columns.items()})


def _bulk_load(table: Table) -> Change:
    return Append(table.rows)


def _merge(table: Table, name: str, picked: str) -> Merge:
    source = table.rows.with_name(f"{name}.parquet")
    if not source.exists():
        query = (
            f"SELECT {CHANGED_ROW} FROM {literal(table.rows)} WHERE {picked} ORDER BY {KEY_LIST}"
        )
        with duck.connect() as connection:
            duck.export(connection, query, source)
    return Merge(source, KEY)


SUITE = Suite(
    title="TPC-DS `store_sales`",
    table=_table,
    workloads=(
        Workload("update-one", "UPDATE one row", update_one, target=25, copy_target=1.25),
        Workload("delete-one", "DELETE one row", _delete_one, target=25, copy_target=1.25),
        *_sorted_and_shuffled("merge-5-clustered", "MERGE 5% clustered", _clustered(5), target=25),
        *_sorted_and_shuffled("merge-5-scattered", "MERGE 5% scattered", _scattered(5), target=15),
        Workload("merge-10-scattered", "MERGE 10% scattered", _scattered(10), target=5),
        Workload("merge-25-scattered", "MERGE 25% scattered", _scattered(25), target=4),
        *_sorted_and_shuffled(
            "merge-50-scattered", "MERGE 50% scattered", _scattered(50), target=7, peak=600
        ),
        Workload("worst-case", "UPDATE every value", every_value, target=1),
        Workload("bulk-load", "Bulk load", _bulk_load, target=1),
    ),
)
