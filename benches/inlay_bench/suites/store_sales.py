"""Row changes to TPC-DS `store_sales`, sorted by its key."""

from collections.abc import Callable
from pathlib import Path

from .. import duck
from ..sql import literal
from ..workload import Change, Delete, Merge, Suite, Table, Update, Workload

KEY = ("ss_ticket_number", "ss_item_sk")
KEY_LIST = ", ".join(KEY)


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


def _update_one(table: Table) -> Change:
    # Quantities end at 100, so this is a new value in every page and dictionary.
    return Update(_middle_row(table), {"ss_quantity": 101})


def _delete_one(table: Table) -> Change:
    return Delete(_middle_row(table))


def _clustered(percent: int) -> Callable[[Table], Change]:
    def change(table: Table) -> Change:
        last = f"(SELECT max(ss_ticket_number) FROM {literal(table.rows)})"
        tickets = (
            f"ss_ticket_number * 100 >= {last} * 50 "
            f"AND ss_ticket_number * 100 < {last} * {50 + percent}"
        )
        return _merge(table, f"clustered-{percent}", tickets)

    return change


def _scattered(percent: int) -> Callable[[Table], Change]:
    return lambda table: _merge(
        table, f"scattered-{percent}", f"hash({KEY_LIST}) % 100 < {percent}"
    )


def _merge(table: Table, name: str, picked: str) -> Merge:
    """Whole rows in which the quantity and the price differ, also where they were NULL."""
    source = table.rows.with_name(f"{name}.parquet")
    if not source.exists():
        query = f"""
            SELECT * REPLACE (
                coalesce(ss_quantity, 0) + 1 AS ss_quantity,
                CAST(coalesce(ss_sales_price, 0) + 1 AS DECIMAL(7, 2)) AS ss_sales_price)
            FROM {literal(table.rows)} WHERE {picked} ORDER BY {KEY_LIST}"""
        with duck.connect() as connection:
            duck.export(connection, query, source)
    return Merge(source, KEY)


SUITE = Suite(
    title="TPC-DS `store_sales`",
    table=_table,
    workloads=(
        Workload("update-one", "UPDATE one row", _update_one, target=8),
        Workload("delete-one", "DELETE one row", _delete_one, target=8),
        Workload("merge-5-clustered", "MERGE 5% clustered", _clustered(5), target=6),
        Workload("merge-5-scattered", "MERGE 5% scattered", _scattered(5), target=3),
        Workload("merge-50-scattered", "MERGE 50% scattered", _scattered(50), target=1.5),
    ),
)
