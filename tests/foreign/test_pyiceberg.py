"""PyIceberg and Inlay take turns on one table in one catalog."""

import random

import pyarrow as pa
import pytest
from pyiceberg.transforms import BucketTransform

from shell import bag

SCHEMA = pa.schema([("id", pa.int64()), ("odd name", pa.int32()), ("note", pa.string())])


@pytest.mark.parametrize("version", ["1", "2"])
@pytest.mark.parametrize("is_partitioned", [False, True])
def test_both_read_the_same_rows_after_each_write(inlay, version, is_partitioned):
    inlay.run("SELECT 1")
    with inlay.catalog() as catalog:
        table = catalog.create_table("default.t", SCHEMA, properties={"format-version": version})
        if is_partitioned:
            with table.update_spec() as spec:
                spec.add_identity("odd name")
                spec.add_field("id", BucketTransform(2))
        inlay.run("CREATE INDEX ON t (id)")
        rng, rows = random.Random(6), {}

        def new_rows(turn):
            ids = range(100 * turn, 100 * turn + 30)
            return {id: {"id": id, "odd name": id % 3 or None, "note": f"n{id}"} for id in ids}

        for turn in range(6):
            table.refresh()
            rows |= new_rows(turn)
            table.append(pa.Table.from_pylist(list(new_rows(turn).values()), SCHEMA))
            a, b, c, d = rng.sample(sorted(rows), 4)
            table.delete(f"id = {a}")
            table.manage_snapshots().create_tag(
                table.current_snapshot().snapshot_id, f"turn{turn}"
            ).commit()
            del rows[a]
            tagged = len(rows)
            assert bag(inlay.run("SELECT * FROM t")) == bag(rows.values())

            inlay.run(
                f"UPDATE t SET note = 'changed', \"odd name\" = {turn} WHERE id = {b}",
                f"DELETE FROM t WHERE id = {c}",
                f"""MERGE INTO t USING (VALUES ({d}), (-1 - {turn})) s (id) ON t.id = s.id
                    WHEN MATCHED THEN UPDATE SET note = NULL
                    WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)""",
            )
            rows[b] |= {"note": "changed", "odd name": turn}
            rows[d] |= {"note": None}
            rows[-1 - turn] = {"id": -1 - turn, "odd name": None, "note": None}
            del rows[c]
            assert bag(table.refresh().scan().to_arrow().to_pylist()) == bag(rows.values())
            assert inlay.column(f"SELECT count(*) FROM t VERSION AS OF 'turn{turn}'") == [tagged]

        assert (table.format_version, len(table.refs())) == (int(version), 7)
        assert inlay.run("CALL system.verify_table('t')")[0]["rows"] == len(rows)
