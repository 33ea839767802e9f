"""The suites, by the name that `--suite` takes."""

from . import store_sales

SUITES = {"store_sales": store_sales.SUITE}
