//! Upkeep and a writer, in scripted interleavings, and upkeep under faults.

use std::sync::Arc;

use inlay_datafusion::{ErrorKind, error_kind};

use crate::fixture::Fixture;
use crate::probe::Fault;

const ALL: &str = "SELECT id, v FROM t ORDER BY id, v";
const COMPACT: &str = "CALL system.rewrite_data_files('t', options => map('min-input-files', '2'))";
const EXPIRE: &str = "CALL system.expire_snapshots('t', now())";
const UPKEEP: [&str; 3] = [COMPACT, "CALL system.rewrite_manifests('t')", EXPIRE];

const WRITES: [&str; 9] = [
    "INSERT INTO t VALUES (7, 0)",
    "UPDATE t SET v = 9 WHERE id = 2",
    "UPDATE t SET v = v + 1",
    "DELETE FROM t WHERE id IN (1, 3)",
    "TRUNCATE t",
    "ALTER TABLE t ADD COLUMN w INT",
    "ALTER TABLE t CREATE TAG early AS OF VERSION (SELECT snapshot_id FROM t.snapshots WHERE parent_id IS NULL)",
    "CALL system.rollback_to_snapshot('t', (SELECT snapshot_id FROM t.snapshots WHERE parent_id IS NULL))",
    "CREATE OR REPLACE TABLE t AS SELECT 8 AS id, 8 AS v",
];

/// Three files whose rows a sort interleaves, and a fourth that only an old snapshot has.
async fn table(format: u8) -> Fixture {
    Fixture::new(&format!(
        "CREATE TABLE t (id INT, v INT) TBLPROPERTIES ('format-version' = '{format}');
        ALTER TABLE t WRITE ORDERED BY id;
        INSERT INTO t VALUES (1, 0), (4, 0); CREATE INDEX ON t (id);
        INSERT INTO t VALUES (2, 0), (5, 0); INSERT INTO t VALUES (3, 0), (6, 0);
        UPDATE t SET v = 1 WHERE id = 4"
    ))
    .await
}

/// Returns the rows, once every snapshot has been read by a process with empty caches.
async fn whole(fixture: &Fixture) -> String {
    let fresh = fixture.other().await;
    fresh.run("CALL system.verify_table('t')").await;
    for id in fresh
        .rows("SELECT snapshot_id FROM t.snapshots")
        .await
        .split("; ")
    {
        fresh
            .run(&format!("SELECT sum(id) FROM t VERSION AS OF {id}"))
            .await;
    }
    fresh.rows(ALL).await
}

/// Runs `ours`, with all of `theirs` just before its first call of this name. Returns whether it succeeded.
async fn overtaken(fixture: &Fixture, ours: &str, call: &'static str, theirs: String) -> bool {
    let other = Arc::new(fixture.other().await);
    let writer = other.clone();
    fixture
        .probe
        .before(call, async move { writer.run(&theirs).await });
    let outcome = fixture.try_run(ours).await;
    assert_eq!(Arc::strong_count(&other), 1, "{ours} made no {call}");
    outcome
        .inspect_err(|error| assert_eq!(error_kind(error), ErrorKind::Conflict, "{ours}: {error}"))
        .is_ok()
}

async fn check_upkeep_beside_writes(format: u8) {
    for (i, write) in WRITES.into_iter().enumerate() {
        let alone = table(format).await;
        alone.run(write).await;
        for upkeep in UPKEEP {
            let fixture = table(format).await;
            let is_done = overtaken(&fixture, upkeep, "commit", write.into()).await;
            assert!(is_done || i > 4, "{upkeep} gave way to {write}");
            assert_eq!(
                whole(&fixture).await,
                alone.rows(ALL).await,
                "{upkeep} / {write}"
            );
            let deletes = "SELECT count(*) FROM t.files WHERE content > 0";
            assert_eq!(fixture.rows(deletes).await, "0");
        }
    }
}

#[tokio::test]
async fn a_write_that_overtakes_upkeep_is_kept() {
    check_upkeep_beside_writes(2).await;
}

#[tokio::test]
async fn so_is_it_in_format_1() {
    check_upkeep_beside_writes(1).await;
}

#[tokio::test]
async fn a_write_that_upkeep_overtakes_is_applied_once() {
    for write in &WRITES[..5] {
        let alone = table(2).await;
        alone.run(write).await;
        for upkeep in UPKEEP {
            for call in ["create", "commit"] {
                let fixture = table(2).await;
                let is_done = overtaken(&fixture, write, call, format!("{upkeep}; {EXPIRE}")).await;
                assert!(is_done, "{write} gave way to {upkeep}");
                assert_eq!(
                    whole(&fixture).await,
                    alone.rows(ALL).await,
                    "{write} / {upkeep}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_compaction_outlives_the_expiry_of_the_files_that_it_reads() {
    let theirs = format!("UPDATE t SET v = 9 WHERE id = 2; {EXPIRE}");
    for call in ["read", "create", "commit"] {
        let fixture = table(2).await.other().await;
        assert!(overtaken(&fixture, COMPACT, call, theirs.clone()).await);
        assert_eq!(whole(&fixture).await, "1 0; 2 9; 3 0; 4 1; 5 0; 6 0");
    }
}

#[tokio::test]
async fn a_reference_to_a_snapshot_that_expires_meanwhile_is_refused() {
    for write in &WRITES[6..8] {
        let fixture = table(2).await;
        fixture.run(&format!("BEGIN; {write}")).await;
        assert!(!overtaken(&fixture, "COMMIT", "commit", EXPIRE.into()).await);
        whole(&fixture).await;
    }
}

#[tokio::test]
async fn what_is_committed_while_orphans_are_listed_stays() {
    let fixture = table(2).await;
    let remove =
        "CALL system.remove_orphan_files('t', now() + INTERVAL '1 hour', allow_recent => true)";
    assert!(overtaken(&fixture, remove, "list", WRITES[0].into()).await);
    assert!(whole(&fixture).await.ends_with("7 0"));
}

#[tokio::test]
async fn no_fault_in_upkeep_loses_a_file() {
    let remove = "CALL system.remove_orphan_files('t', now(), allow_recent => true)";
    for upkeep in UPKEEP.into_iter().chain([remove]) {
        let rows = table(2).await.rows(ALL).await;
        for call in 0.. {
            let fixture = table(2).await.other().await;
            fixture
                .probe
                .fail(call, [Fault::Once, Fault::Applied][call % 2]);
            let outcome = fixture.try_run(upkeep).await;
            fixture.warehouse.settle().await;
            assert_eq!(whole(&fixture).await, rows, "{upkeep}: {call}");
            if fixture.probe.take().len() <= call {
                assert!(outcome.is_ok() && call > 3);
                break;
            }
        }
    }
}
