//! Two writers, in scripted interleavings.

use std::sync::Arc;

use inlay_datafusion::{ErrorKind, error_kind, error_message};

use crate::fixture::Fixture;

const ALL: &str = "SELECT * FROM t ORDER BY id, v";

/// Makes `t` anew, with one file for ids 1 and 2, and one for 11 and 12.
fn reset(isolation: &str) -> String {
    let levels = ["update", "delete", "merge"]
        .map(|verb| format!("'write.{verb}.isolation-level' = '{isolation}'"))
        .join(", ");
    format!(
        "DROP TABLE IF EXISTS t;
        CREATE TABLE t (id INT, v INT) PARTITIONED BY (truncate(10, id)) TBLPROPERTIES ({levels});
        INSERT INTO t VALUES (1, 0), (2, 0); INSERT INTO t VALUES (11, 0), (12, 0)"
    )
}

async fn table(isolation: &str) -> Fixture {
    Fixture::new(&reset(isolation)).await
}

const OPERATIONS: [&str; 8] = [
    "INSERT INTO t (id, v) VALUES (3, 0)",
    "UPDATE t SET v = v + 1 WHERE id < 10",
    "UPDATE t SET v = v + 5 WHERE id = 11",
    "DELETE FROM t WHERE id = 2",
    "MERGE INTO t USING (SELECT 3 AS id, 7 AS v) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
    "INSERT OVERWRITE t VALUES (4, 4)",
    "ALTER TABLE t ADD COLUMN w INT",
    "CALL system.rollback_to_snapshot('t', (SELECT snapshot_id FROM t.snapshots WHERE parent_id IS NULL))",
];

/// A row is a transaction, and a column what another writer commits before it does. `X` is a
/// conflict at both levels, `s` only under serializable isolation, and with `.` both commit.
const MATRIX: [&str; 8] = [
    // insert, update low, update high, delete low, upsert low, overwrite low, add column, rollback
    "......XX", "sX.XsXXX", "..X...XX", ".X.X.XXX", "s...s.XX", "sX.XsXXX", "......X.", "XXXXXXXX",
];

async fn check_matrix(isolation: &str) {
    let base = table(isolation).await;
    let (mut found, other) = (Vec::new(), base.other().await);
    for (ours, expected) in OPERATIONS.iter().zip(MATRIX) {
        let mut row = String::new();
        for (theirs, expected) in OPERATIONS.iter().zip(expected.chars()) {
            base.run(&reset(isolation)).await;
            base.run(&format!("BEGIN; {ours}")).await;
            other.run(theirs).await;
            let before = other.rows(ALL).await;
            match base.try_run("COMMIT").await {
                Err(error) => {
                    assert_eq!(error_kind(&error), ErrorKind::Conflict);
                    assert!(
                        error_message(&error).contains("default.t, but another writer"),
                        "{error}"
                    );
                    assert_eq!(base.rows(ALL).await, before, "{ours} / {theirs}");
                    row.push('X');
                }
                Ok(()) => {
                    row.push('.');
                    // What no level calls a conflict must equal running ours after theirs.
                    if expected == '.' {
                        let together = base.rows(ALL).await;
                        base.run(&reset(isolation)).await;
                        base.run(&format!("{theirs}; {ours}")).await;
                        assert_eq!(together, base.rows(ALL).await, "{ours} / {theirs}");
                    }
                }
            }
        }
        found.push(row);
    }
    assert_eq!(
        found,
        MATRIX.map(|row| row.replace(
            's',
            if isolation == "serializable" {
                "X"
            } else {
                "."
            }
        ))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn pairs_under_serializable_isolation() {
    check_matrix("serializable").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn pairs_under_snapshot_isolation() {
    check_matrix("snapshot").await;
}

#[tokio::test]
async fn write_skew_across_two_tables_needs_serializable_isolation() {
    for (isolation, on_call) in [("serializable", "1"), ("snapshot", "0")] {
        let create = |name| {
            format!(
                "CREATE TABLE {name} TBLPROPERTIES ('write.update.isolation-level' = '{isolation}') AS SELECT 1 AS on_call"
            )
        };
        let first = Fixture::new(&format!("{}; {}", create("a"), create("b"))).await;
        let second = first.other().await;
        first
            .run("BEGIN; UPDATE a SET on_call = 0 WHERE (SELECT sum(on_call) FROM b) > 0")
            .await;
        second
            .run("BEGIN; UPDATE b SET on_call = 0 WHERE (SELECT sum(on_call) FROM a) > 0")
            .await;
        first.run("COMMIT").await;
        assert_eq!(
            second.try_run("COMMIT").await.is_ok(),
            isolation == "snapshot"
        );
        assert_eq!(
            first.rows("SELECT a.on_call + b.on_call FROM a, b").await,
            on_call
        );
    }
}

/// Lets `theirs` commit while `ours` is writing its first file, or is about to move the pointer.
#[tokio::test(flavor = "multi_thread")]
async fn a_statement_runs_again_on_what_was_committed_under_it() {
    let increment = "UPDATE t SET v = v + 1 WHERE id % 10 = 1";
    let cases = [
        (increment, increment, "1 2; 2 0; 11 2; 12 0"),
        (
            OPERATIONS[4],
            "INSERT INTO t VALUES (3, 0)",
            "1 0; 2 0; 3 7; 11 0; 12 0",
        ),
        (increment, OPERATIONS[7], "1 1; 2 0"),
        (
            increment,
            "ALTER TABLE t DROP COLUMN v; ALTER TABLE t ADD COLUMN v INT; UPDATE t SET v = 5",
            "1 6; 2 5; 11 6; 12 5",
        ),
        (
            increment,
            "CREATE TABLE u AS SELECT 21 AS id, 8 AS v; ALTER TABLE t SWAP WITH u",
            "21 9",
        ),
        (
            increment,
            "CREATE OR REPLACE TABLE t AS SELECT 31 AS id, 1 AS v",
            "31 2",
        ),
        (
            "INSERT INTO t SELECT max(id) + 1, 0 FROM t",
            "INSERT INTO t VALUES (13, 0)",
            "1 0; 2 0; 11 0; 12 0; 13 0; 14 0",
        ),
    ];
    for (ours, theirs, expected) in cases {
        for moment in ["create", "commit"] {
            let fixture = table("serializable").await;
            let other = fixture.other().await;
            fixture
                .probe
                .before(moment, async move { other.run(theirs).await });
            fixture.run(ours).await;
            assert_eq!(
                fixture.rows(ALL).await,
                expected,
                "{ours} / {theirs} before {moment}"
            );
        }
    }
}

#[tokio::test]
async fn a_lost_race_without_a_conflict_writes_no_data_file_again() {
    let fixture = table("serializable").await;
    let other = fixture.other().await;
    fixture.probe.take();
    fixture
        .probe
        .before("commit", async move { other.run(OPERATIONS[2]).await });
    fixture.run(OPERATIONS[1]).await;
    let calls = fixture.probe.take();
    let count = |name, ending| {
        calls
            .iter()
            .filter(|call| call.name == name && call.location.ends_with(ending))
            .count()
    };
    assert_eq!(
        (
            count("commit", ""),
            count("create", ".parquet"),
            count("delete", ".json")
        ),
        (2, 1, 1)
    );
    assert_eq!(fixture.rows(ALL).await, "1 1; 2 1; 11 5; 12 0");
}

#[tokio::test]
async fn a_file_is_found_after_another_commit_moved_it_to_a_new_manifest() {
    let fixture = table("serializable").await;
    fixture
        .run("ALTER TABLE t SET TBLPROPERTIES ('commit.manifest.min-count-to-merge' = '2')")
        .await;
    fixture.run("BEGIN; DELETE FROM t WHERE id = 1").await;
    fixture
        .other()
        .await
        .run("INSERT INTO t VALUES (21, 0)")
        .await;
    fixture.run("COMMIT").await;
    assert_eq!(fixture.rows(ALL).await, "2 0; 11 0; 12 0; 21 0");
}

#[tokio::test]
async fn a_plain_write_runs_again_too_and_the_retry_limit_ends_it() {
    let fixture = table("serializable").await;
    let other = Arc::new(fixture.other().await);
    let race = async || {
        let other = other.clone();
        fixture
            .probe
            .before("commit", async move { other.run(OPERATIONS[1]).await });
        fixture
            .session
            .context()
            .sql(OPERATIONS[1])
            .await?
            .collect()
            .await
    };
    race().await.unwrap();
    fixture
        .run("ALTER TABLE t SET TBLPROPERTIES ('commit.retry.num-retries' = '0')")
        .await;
    assert_eq!(error_kind(&race().await.unwrap_err()), ErrorKind::Conflict);
    assert_eq!(fixture.rows(ALL).await, "1 3; 2 3; 11 0; 12 0");
}

#[tokio::test]
async fn names_and_schemas_conflict_too() {
    let cases = [
        (
            "CREATE TABLE n (a INT)",
            "CREATE VIEW n AS SELECT 1 AS a",
            "created it",
        ),
        (
            "INSERT INTO t VALUES (5, 5)",
            "DROP TABLE t",
            "dropped or renamed it",
        ),
        (
            "INSERT INTO t VALUES (5, 5)",
            "DROP TABLE t; CREATE TABLE t (id INT, v INT)",
            "put another table in its place",
        ),
        (
            "INSERT INTO t VALUES (5, 5)",
            "ALTER TABLE t DROP PARTITION FIELD truncate(10, id)",
            "changed its partitioning",
        ),
        (
            "DELETE FROM t WHERE id = 1",
            "ALTER TABLE t SET TBLPROPERTIES ('inlay.append-only' = 'true')",
            "changed its properties",
        ),
        (
            "CREATE OR REPLACE TABLE t (a INT)",
            "INSERT INTO t VALUES (5, 5)",
            "committed to it",
        ),
        (
            "INSERT INTO t SELECT * FROM v",
            "CREATE OR REPLACE VIEW v AS SELECT 9 AS id, 9 AS v",
            "replaced it",
        ),
        ("CREATE TABLE s.n (a INT)", "DROP SCHEMA s", "dropped it"),
        (
            "DROP SCHEMA s",
            "CREATE TABLE s.n (a INT)",
            "put a table or a view in it",
        ),
        ("CREATE SCHEMA z", "CREATE SCHEMA z", "did too"),
    ];
    for (ours, theirs, cause) in cases {
        let fixture = table("serializable").await;
        fixture
            .run(&format!(
                "CREATE SCHEMA s; CREATE VIEW v AS SELECT 8 AS id, 8 AS v; BEGIN; {ours}"
            ))
            .await;
        fixture.other().await.run(theirs).await;
        let error = fixture.try_run("COMMIT").await.unwrap_err();
        assert!(
            error_kind(&error) == ErrorKind::Conflict && error_message(&error).contains(cause),
            "{ours}: {error}"
        );
    }
}

#[tokio::test]
async fn assigning_a_row_its_own_value_conflicts_with_a_change_of_it() {
    let ours = table("snapshot").await;
    let other = ours.other().await;
    let alone = "UPDATE t SET v = 0 WHERE id = 1";
    let with_more = "UPDATE t SET v = 0 WHERE id = 1; INSERT INTO t VALUES (21, 0)";
    let merge = "MERGE INTO t USING (SELECT 1 AS id, 0 AS v) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *";
    let cases = [
        (alone, "UPDATE t SET v = 7 WHERE id = 1", true),
        (with_more, "UPDATE t SET v = 7 WHERE id = 1", true),
        (merge, "DELETE FROM t WHERE id = 1", true),
        (with_more, "UPDATE t SET v = 7 WHERE id = 11", false),
        (alone, "INSERT INTO t VALUES (3, 0)", false),
    ];
    for (assignment, theirs, conflicts) in cases {
        ours.run(&reset("snapshot")).await;
        ours.run(&format!("BEGIN; {assignment}")).await;
        other.run(theirs).await;
        let failure = ours.try_run("COMMIT").await.err();
        assert_eq!(
            failure.as_ref().map(error_kind),
            conflicts.then_some(ErrorKind::Conflict),
            "{assignment} / {theirs}"
        );
    }
}
