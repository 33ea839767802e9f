"""The 99 queries of TPC-DS give DuckDB's rows. `INLAY_TPCDS_SCALE` sets the scale factor.

The data and the text of the queries come from DuckDB's extension, and both engines run that text.
"""

import json
import os
from decimal import Decimal

import pytest
from answers import Answer, Quotients

from inlay_bench.duck import connect, export
from inlay_bench.sql import literal
from processes import Warehouse

SCALE = float(os.environ.get("INLAY_TPCDS_SCALE", "0.01"))

# The queries that return a decimal quotient or average. No other is allowed any rounding.
QUOTIENTS = {
    **dict.fromkeys([7, 9, 13, 18, 26, 27, 28, 47, 53, 57, 59, 63, 85, 89], Quotients(6)),
    **dict.fromkeys([49, 90], Quotients(8)),
    **dict.fromkeys([12, 20, 31, 36, 98], Quotients(10)),
    # Percentages: a rounded quotient times 100. In 58 its divisor is rounded too.
    58: Quotients(6, dict.fromkeys([3, 5, 7], 200)),
    61: Quotients(8, {3: 100}),
    # Each month's sales per square foot add one quotient for each of two channels.
    66: Quotients(6, dict.fromkeys(range(21, 33), 2)),
}


@pytest.fixture(scope="module")
def reference():
    with connect("tpcds") as duck:
        # One thread adds floats in the same order each time, which finding the ties relies on.
        duck.execute("SET threads = 1")
        duck.execute("SET default_null_order = 'nulls_last_on_asc_first_on_desc'")
        duck.execute(f"CALL dsdgen(sf = {SCALE})")
        yield duck


@pytest.fixture(scope="module")
def loaded(inlay_binary, reference, tmp_path_factory):
    """A warehouse with the same tables."""
    folder = tmp_path_factory.mktemp("tpcds")
    statements = []
    for (table,) in reference.execute("SHOW TABLES").fetchall():
        file = folder / f"{table}.parquet"
        export(reference, f"FROM {table}", file)
        statements.append(f"CREATE TABLE {table} AS FROM {literal(file)}")
    warehouse = Warehouse(inlay_binary, folder / "warehouse")
    warehouse.run(*statements)
    return warehouse


@pytest.mark.parametrize("number", range(1, 100))
def test_query(loaded, reference, number):
    text = "SELECT query FROM tpcds_queries() WHERE query_nr = ?"
    [(query,)] = reference.execute(text, [number]).fetchall()
    process = loaded.attempt(query)
    assert process.returncode == 0, process.stderr
    lines = process.stdout.splitlines()
    rows = [tuple(json.loads(line, parse_float=Decimal).values()) for line in lines]
    difference = Answer.of(reference, query).difference(rows, QUOTIENTS.get(number))
    assert difference is None, difference
