import polars

import inlaydb

with inlaydb.connect("warehouse") as db:
    db.write("stock", polars.DataFrame({"sku": ["rice", "tea"], "units": [9, 5]}), mode="replace")
    db.upsert("stock", polars.DataFrame({"sku": ["salt", "tea"], "units": [2, 4]}), on=["sku"])
    print(db.sql("FROM stock WHERE units < $1 ORDER BY sku", [5]).fetchall())
