//! A slow writer, beside an expiry and beside a stream of inserts.

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use inlay_datafusion::{
    ErrorCause, ErrorKind, Outcome, Result, error_cause, error_kind, error_message,
};

use crate::fixture::Fixture;
use crate::probe::Probe;

const TABLES: &str = "CREATE TABLE t AS SELECT value AS id, 0 AS v FROM range(10);
    INSERT INTO t VALUES (20, 0); CREATE INDEX ON t (id); CREATE TABLE u (n BIGINT)";
const COMPACT: &str = "CALL system.rewrite_data_files('t', options => map('min-input-files', '2'))";
const EXPIRE: &str = "CALL system.expire_snapshots('t', now())";

/// Runs a statement to its end, and returns its warnings.
async fn warnings(fixture: &Fixture, sql: &str) -> Result<Vec<String>> {
    let response = fixture.session.statement(sql).run().await?;
    if let Outcome::Rows(rows) = response.outcome {
        rows.try_collect::<Vec<_>>().await?;
    }
    Ok(response.warnings)
}

#[tokio::test]
async fn an_expiry_under_a_transaction_is_a_conflict() {
    let cases = [
        ("SELECT 1", "UPDATE t SET v = 7 WHERE id = 20"),
        ("SELECT 1", "SELECT sum(id) FROM t"),
        ("SELECT count(*) FROM t", "SELECT sum(id) FROM t"),
        ("UPDATE t SET v = 7 WHERE id = 20", "COMMIT"),
    ];
    for (before, after) in cases {
        let other = Fixture::new(TABLES).await;
        let ours = other.other().await;
        ours.run(&format!("BEGIN; {before}")).await;
        other.run(&format!("{COMPACT}; {EXPIRE}")).await;
        let error = warnings(&ours, after).await.unwrap_err();
        assert_eq!(error_kind(&error), ErrorKind::Conflict, "{after}: {error}");
    }
}

#[tokio::test]
async fn a_file_that_no_expiry_took_is_still_damage() {
    let other = Fixture::new(TABLES).await;
    let ours = other.other().await;
    ours.run("BEGIN").await;
    let files = other.files().into_iter();
    for file in files.filter(|file| file.parent().unwrap().ends_with("data")) {
        std::fs::remove_file(file).unwrap();
    }
    other.run("INSERT INTO t VALUES (21, 0)").await;
    let error = warnings(&ours, "SELECT sum(id) FROM t").await.unwrap_err();
    assert_eq!(error_cause(&error), ErrorCause::Damage, "{error}");
}

#[tokio::test]
async fn an_expiry_is_no_reason_to_warn_of_an_index() {
    let other = Fixture::new(TABLES).await;
    let ours = other.other().await;
    ours.run("BEGIN; SELECT sum(id) FROM t").await;
    other
        .run(&format!(
            "DROP INDEX id_idx ON t; CREATE INDEX ON t (id); {EXPIRE}"
        ))
        .await;
    for statement in [
        "FROM t WHERE id = 20",
        "INSERT INTO t VALUES (21, 0)",
        "COMMIT",
    ] {
        assert_eq!(warnings(&ours, statement).await.unwrap(), [""; 0]);
    }
    assert_eq!(
        ours.rows("SELECT id FROM t WHERE id IN (20, 21) ORDER BY id")
            .await,
        "20; 21"
    );
}

#[tokio::test]
async fn a_reader_outlives_a_compaction_and_the_expiry_after_it() {
    let ours = Fixture::new(TABLES).await;
    ours.run("BEGIN; INSERT INTO u SELECT sum(id) FROM t").await;
    ours.other()
        .await
        .run(&format!("{COMPACT}; {EXPIRE}"))
        .await;
    ours.run("COMMIT").await;
    assert_eq!(ours.rows("FROM u").await, "65");
}

/// Has another writer run `insert` just before each of the next few commits, which makes the first one slow.
fn trickle(probe: Arc<Probe>, other: Fixture, insert: &'static str, times: u32, pause: Duration) {
    probe.clone().before("commit", async move {
        tokio::time::sleep(pause).await;
        other.run(insert).await;
        if times > 1 {
            trickle(probe, other, insert, times - 1, Duration::ZERO);
        }
    });
}

#[tokio::test]
async fn a_long_update_ends_beside_inserts_and_says_when_it_starts_again() {
    const BLIND: &str = "INSERT INTO t VALUES (30, 0)";
    const UPDATE: &str = "UPDATE t SET v = v + 1";
    // Each with the number of restarts, and the rows that are left without the change.
    let cases = [
        (UPDATE, BLIND, 2, "3"),
        (
            UPDATE,
            "INSERT INTO t SELECT max(id) + 1, min(v) FROM t",
            5,
            "0",
        ),
        (
            "MERGE INTO t USING (SELECT 1 AS n) s ON true WHEN MATCHED THEN UPDATE SET v = n",
            BLIND,
            5,
            "0",
        ),
    ];
    let check = async |(change, insert, restarts, passed): (&str, _, usize, &str)| {
        let ours = Fixture::new(TABLES).await;
        trickle(
            ours.probe.clone(),
            ours.other().await,
            insert,
            5,
            Duration::from_secs(1),
        );
        let said = warnings(&ours, change)
            .await
            .map_err(|error| error_message(&error))
            .unwrap();
        let count = |words| {
            said.iter()
                .filter(|warning| warning.contains(words))
                .count()
        };
        assert_eq!(count("starts again"), restarts, "{said:?}");
        assert_eq!(
            count("keep inserting"),
            usize::from(passed != "0"),
            "{said:?}"
        );
        let rows = "SELECT count(*), max(v), count(*) FILTER (WHERE v = 0) AS passed FROM t";
        assert_eq!(ours.rows(rows).await, format!("16 1 {passed}"));
    };
    futures::future::join_all(cases.map(check)).await;
}
