"""A dry run of an expiry tells what the real one does, and who holds the rest."""

import json

DRY_RUN = "CALL system.expire_snapshots('t', now(), dry_run => true)"


def test_each_snapshot_with_its_holders_and_its_files(local):
    local.run("CREATE TABLE t AS SELECT 0 AS n")
    for n, name in enumerate(["TAG first", None, "BRANCH work", None], start=1):
        local.run(*[f"ALTER TABLE t CREATE {name}"] * bool(name), f"UPDATE t SET n = {n}")
    local.run("ALTER TABLE t CREATE TAG last")
    before = local.files()
    fates = local.run(DRY_RUN)
    assert local.files() == before
    assert [fate[3:7] for fate in fates] == [
        (False, "tag first", None, 1),
        (True, None, None, 1),
        (False, "branch work", None, 1),
        (True, None, None, 1),
        (False, "tag last, branch main", None, 1),
    ]

    local.run("CALL system.expire_snapshots('t', now())")
    gone = [size for file, size in before.items() if file.endswith(".parquet")]
    freed = sum(gone) - sum(before[file] for file in local.data_files())
    assert freed == sum(fate[7] for fate in fates if fate[3])
    kept = local.run("SELECT snapshot_id FROM t.snapshots")
    assert kept == [fate[:1] for fate in fates if not fate[3]]


def test_a_tag_goes_once_its_snapshot_is_older_than_it_is_retained_for(local):
    local.run("CREATE TABLE t AS SELECT 0 AS n")
    # Two hours pass for the first snapshot.
    [file] = local.folder.glob("*/*/metadata/*.metadata.json")
    metadata = json.loads(file.read_text())
    for entry in metadata["snapshots"] + metadata["snapshot-log"]:
        entry["timestamp-ms"] -= 7_200_000
    file.write_text(json.dumps(metadata))
    local.run(
        "ALTER TABLE t CREATE TAG brief RETAIN 119 MINUTES",
        "ALTER TABLE t CREATE TAG longer RETAIN 3 HOURS",
        "UPDATE t SET n = 1",
    )
    assert local.run(DRY_RUN)[0][3:6] == (False, "tag longer", "tag brief")
    local.run("CALL system.expire_snapshots('t', now())")
    assert local.run("SELECT name FROM t.refs") == [("longer",), ("main",)]
