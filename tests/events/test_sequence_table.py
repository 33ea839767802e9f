"""What APPLY CHANGES remembers stays with its table, whoever changes that."""

from datetime import UTC, datetime

import pytest

from event_model import Event, statement

EXPIRE = "CALL system.expire_snapshots('t', now(), retain_last => 1)"


def put(seq, key=1, table="t"):
    return statement(table, [Event("u", seq, key, seq)], 1)


def sequence_tables(warehouse, schema="default"):
    names = [row[1] for row in warehouse.run(f"SHOW TABLES IN {schema}")]
    return [name for name in names if "__sequences_" in name]


def last(warehouse, *statements, table="t"):
    return warehouse.run(*statements, f"SELECT max(n) FROM {table}")[-1][0]


def test_an_expiry_keeps_what_the_kept_snapshots_need(warehouse):
    warehouse.run(put(1), put(3), "ALTER TABLE t CREATE TAG early", put(5), put(7), EXPIRE)
    [own] = sequence_tables(warehouse)
    warehouse.run(EXPIRE.replace("'t'", f"'{own}'"), "CALL system.maintain()", EXPIRE)
    assert warehouse.value(f"SELECT count(*) FROM {own}.snapshots") == 2
    assert last(warehouse, put(6)) == 7
    early = "(SELECT snapshot_id FROM t.refs WHERE name = 'early')"
    assert last(warehouse, f"CALL system.set_current_snapshot('t', {early})", put(2)) == 3
    assert last(warehouse, put(4)) == 4


def test_it_follows_another_engine(warehouse):
    warehouse.run(put(3), put(5))
    with warehouse.pyiceberg() as catalog:
        table = catalog.load_table("default.t")
        first = table.current_snapshot().parent_snapshot_id
        table.manage_snapshots().rollback_to_snapshot(first).commit()
        assert last(warehouse, put(2), put(4)) == 4

        # After this, no snapshot of Inlay's is left.
        table = catalog.load_table("default.t")
        table.append(table.scan().to_arrow().slice(0, 0))
    assert last(warehouse, EXPIRE, put(3)) == 4
    with warehouse.pyiceberg() as catalog:
        catalog.rename_table("default.t", "default.u")
    assert last(warehouse, put(3, table="u"), table="u") == 4


def test_a_rollback_to_before_the_first_event(warehouse):
    warehouse.run(
        "CREATE TABLE t AS SELECT 1 AS id, 0 AS n",
        "ALTER TABLE t CREATE TAG loaded",
        put(5),
        EXPIRE,
    )
    loaded = "(SELECT snapshot_id FROM t.refs WHERE name = 'loaded')"
    assert last(warehouse, f"CALL system.set_current_snapshot('t', {loaded})", put(2)) == 2


def test_it_moves_and_goes_with_its_table(local):
    local.run(put(5), put(9, table="other"), "CREATE SCHEMA s", "ALTER TABLE t SWAP WITH other")
    local.run("ALTER TABLE other RENAME TO s.u")
    assert [name[:4] for name in sequence_tables(local) + sequence_tables(local, "s")] == [
        "t__s",
        "u__s",
    ]
    assert last(local, put(4, table="s.u"), put(6, table="s.u"), table="s.u") == 6
    assert last(local, put(8)) == 9
    local.run("DROP TABLE s.u PURGE", "DROP SCHEMA s", "DROP TABLE t PURGE")
    assert (local.run("SHOW TABLES"), local.data_files()) == ([], set())


@pytest.mark.parametrize("purge", ["", "PURGE"])
def test_a_service_drops_it_afterwards(rest, purge):
    rest.run(put(5), f"DROP TABLE t {purge}")
    assert rest.run("SHOW TABLES") == []
    assert bool(rest.data_files()) != bool(purge)


def test_a_lost_one_is_named_with_the_way_out(warehouse):
    warehouse.run(put(5))
    [own] = sequence_tables(warehouse)
    refusal = warehouse.refusal(f"DROP TABLE {own}", put(4))
    assert f"its sequence table default.{own} is gone" in refusal
    assert last(warehouse, refusal.split("run ")[1].splitlines()[0], put(4), put(3)) == 4


def test_other_engines_see_only_the_live_rows_and_the_key(local):
    local.run(put(1), put(1, key=2), statement("t", [Event("d", 2, 2)], 1))
    with local.pyiceberg() as catalog:
        table = catalog.load_table("default.t")
        assert table.scan().to_arrow().to_pylist() == [{"id": 1, "n": 1, "body": None}]
        assert table.schema().identifier_field_names() == {"id"}


def test_a_deleted_value_is_not_handed_over_under_erasure(local):
    events = [Event("u", 1, 1, 1, "a secret"), Event("d", 2, 1)]
    local.run(
        "CREATE TABLE erased (id BIGINT) TBLPROPERTIES ('inlay.erase-removed-values' = 'true')",
        statement("erased", events, 1),
        statement("kept", events, 1),
    )
    count = "SELECT count(handed_over) FROM {}".format
    assert local.run(*map(count, sequence_tables(local))) == [(0,), (1,)]


def test_an_expiry_by_pyiceberg_forgets_nothing(local):
    local.run(put(5))
    with local.pyiceberg() as catalog:
        table = catalog.load_table("default.t")
        table.append(table.scan().to_arrow().slice(0, 0))
        table.maintenance.expire_snapshots().older_than(datetime.now(UTC)).commit()
    assert last(local, put(4)) == 5


def test_a_rollback_by_another_engine_outlasts_an_expiry(local):
    local.run(put(3), put(5))
    with local.pyiceberg() as catalog:
        table = catalog.load_table("default.t")
        table.manage_snapshots().rollback_to_snapshot(table.history()[0].snapshot_id).commit()
        table.append(table.scan().to_arrow().slice(0, 0))
    assert last(local, EXPIRE, put(2), put(4)) == 4


def test_one_transaction_applies_to_one_branch(warehouse):
    warehouse.run("CREATE TABLE t AS SELECT 1 AS id", "ALTER TABLE t CREATE BRANCH b")
    assert "two branches" in warehouse.refusal("BEGIN", put(1), put(2, table="t.branch_b"))
