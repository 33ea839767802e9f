"""The columns of a narrow table of orders.

A square modulo a prime is cheap, and compresses no better than a random number.
"""

from .generated import Column

COLUMNS = {
    "customer_id": Column("INT", "id * id % 1000003"),
    "address": Column("STRING", "CAST(id * id % 1000033 % 5000 AS STRING) || ' Harbour Road'"),
}
