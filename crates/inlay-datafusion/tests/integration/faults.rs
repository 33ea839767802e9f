//! Fails each call to storage or the catalog in turn, for each kind of write.

use std::path::Path;

use inlay_datafusion::{ErrorCause, ErrorKind, error_cause, error_kind};

use crate::fixture::Fixture;
use crate::probe::Fault;

const START: &str = "
    CREATE TABLE t (k INT, v INT) PARTITIONED BY (k);
    INSERT INTO t VALUES (1, 10), (1, 11), (2, 20);
    ALTER TABLE t CREATE BRANCH audit;
    DELETE FROM t.branch_audit WHERE k = 2;
    CREATE TABLE u AS SELECT 9 AS k, 90 AS v";

/// The next commit merges the layers of the index.
const INDEXED: &str = "
    CREATE TABLE t AS SELECT 1 AS k, 10 AS v;
    CREATE INDEX ON t (v);
    INSERT INTO t VALUES (2, 20), (3, 30);
    DELETE FROM t WHERE k = 2";

/// A file with a carried row, under each way to rewrite it. The next few hidden rows make it fold.
fn deferred(format: u8, rewrite: &str) -> String {
    format!(
        "CREATE TABLE t TBLPROPERTIES ('format-version' = '{format}', 'inlay.rewrite' = 'auto', 'inlay.defer-from-bytes' = '0',
            'inlay.fold-at-share' = '0.4') AS SELECT value AS k, 0 AS v FROM range(10);
        UPDATE t SET v = 1 WHERE k < 2;
        ALTER TABLE t SET TBLPROPERTIES ('inlay.rewrite' = '{rewrite}')"
    )
}

/// All that a write may change.
async fn contents(fixture: &Fixture, start: &str) -> String {
    if start == INDEXED {
        let rows = "SELECT * FROM t WHERE v IN (10, 20, 30, 31) ORDER BY 1, 2";
        return fixture.rows(rows).await + &fixture.rows("SHOW TBLPROPERTIES t").await;
    }
    if start.contains("'format-version' = '3'") {
        return fixture
            .rows("SELECT *, _row_id, _last_updated_sequence_number FROM t ORDER BY 1")
            .await;
    }
    let mut all = String::new();
    for listed in fixture.rows("SHOW TABLES").await.split("; ") {
        let name = listed.split(' ').nth(1).unwrap();
        all += &format!(
            "{name}: {}\n",
            fixture
                .rows(&format!("SELECT * FROM {name} ORDER BY 1, 2"))
                .await
        );
    }
    all
}

/// Files never change, so putting back the catalog and removing new files restores a warehouse.
struct Saved {
    catalog: Vec<u8>,
    files: std::collections::BTreeSet<std::path::PathBuf>,
}

impl Saved {
    fn catalog_of(fixture: &Fixture) -> impl AsRef<Path> {
        fixture.folder.path().join("catalog.db")
    }

    fn of(fixture: &Fixture) -> Self {
        Self {
            catalog: std::fs::read(Self::catalog_of(fixture)).unwrap(),
            files: fixture.files(),
        }
    }

    async fn restore(&self, fixture: &Fixture) -> Fixture {
        // A new file, so that no connection to the old one takes it for the one that it has cached.
        std::fs::remove_file(Self::catalog_of(fixture)).unwrap();
        std::fs::write(Self::catalog_of(fixture), &self.catalog).unwrap();
        fixture
            .files()
            .difference(&self.files)
            .for_each(|file| std::fs::remove_file(file).unwrap());
        fixture.other().await
    }
}

async fn sweep(script: &str, write: &str) {
    let start = Fixture::new(script).await;
    let (old, saved) = (contents(&start, script).await, Saved::of(&start));
    let clean = saved.restore(&start).await;
    clean.run(write).await;
    let calls = clean.probe.take().len();
    let new = contents(&clean, script).await;
    assert_ne!(old, new);

    let mut outcomes = [0; 3];
    for (call, fault) in (0..calls).flat_map(|call| {
        [Fault::Once, Fault::FromThenOn, Fault::Applied].map(|fault| (call, fault))
    }) {
        let fixture = saved.restore(&start).await;
        fixture.probe.fail(call, fault);
        let result = fixture
            .try_run(write)
            .await
            .inspect_err(|error| assert_eq!(error_cause(error), ErrorCause::Outage, "{error}"))
            .map_err(|error| error_kind(&error));
        fixture.warehouse.settle().await;
        let case = format!(
            "{fault:?} at {:?}: {result:?}",
            fixture.probe.take().get(call)
        );
        let now = contents(&fixture.other().await, script).await;
        match result {
            Ok(()) => assert_eq!(now, new, "{case}"),
            Err(ErrorKind::Unknown) => assert!(now == old || now == new, "{case}"),
            Err(kind) => {
                assert_eq!((kind, &now), (ErrorKind::Other, &old), "{case}");
                // Clean-up is only excused while storage stays down.
                assert!(
                    fault == Fault::FromThenOn || fixture.files() == saved.files,
                    "{case} left files"
                );
            }
        }
        outcomes[result.map_or_else(
            |kind| if kind == ErrorKind::Unknown { 1 } else { 2 },
            |()| 0,
        )] += 1;
        if fixture.session.in_transaction().await {
            fixture.run("ROLLBACK").await;
        }
        fixture.run("INSERT INTO t (k) VALUES (7)").await;
    }
    assert!(outcomes[1] > 0 && outcomes[2] > 0, "{outcomes:?}");
}

macro_rules! sweeps {
    ($($name:ident: $write:literal,)*) => {
        $(#[tokio::test]
        async fn $name() {
            sweep(START, $write).await;
        })*
    };
}

sweeps! {
    insert: "INSERT INTO t VALUES (3, 30)",
    update_that_moves_a_row: "UPDATE t SET k = 3 WHERE v = 11",
    delete: "DELETE FROM t WHERE v > 10",
    merge: "MERGE INTO t USING (VALUES (2, 0), (3, 0)) s(k, v) ON t.k = s.k WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
    overwrite: "INSERT OVERWRITE t VALUES (1, 0)",
    create_table_as: "CREATE TABLE n AS SELECT * FROM u",
    replace_table: "CREATE OR REPLACE TABLE t AS SELECT * FROM u",
    create_view: "CREATE VIEW n AS SELECT * FROM u",
    alter_table: "ALTER TABLE t ADD COLUMN w INT",
    swap: "ALTER TABLE t SWAP WITH u",
    drop_table: "DROP TABLE u",
    fast_forward: "CALL system.fast_forward('t', 'main', 'audit')",
    transaction: "BEGIN; DELETE FROM t WHERE k = 2; UPDATE u SET v = 0; COMMIT",
}

macro_rules! sweeps_with_carried_rows {
    ($($name:ident: $format:literal, $rewrite:literal, $condition:literal,)*) => {
        $(#[tokio::test]
        async fn $name() {
            sweep(&deferred($format, $rewrite), concat!("UPDATE t SET v = 2 WHERE ", $condition)).await;
        })*
    };
}

sweeps_with_carried_rows! {
    deferring_in_format_2: 2, "auto", "k IN (1, 5)",
    deferring_in_format_3: 3, "auto", "k IN (1, 5)",
    folding_in_format_2: 2, "auto", "k > 6",
    folding_in_format_3: 3, "auto", "k > 6",
    pages_in_format_2: 2, "pages", "k = 5",
    pages_in_format_3: 3, "pages", "k = 5",
    files_in_format_2: 2, "files", "k = 5",
    files_in_format_3: 3, "files", "k = 5",
}

#[tokio::test]
async fn building_and_merging_an_index() {
    sweep(INDEXED, "CREATE INDEX ON t (k)").await;
    sweep(INDEXED, "UPDATE t SET v = 31 WHERE v = 30").await;
}

#[tokio::test]
async fn a_lost_reply_is_a_commit_once_our_metadata_is_found() {
    let fixture = Fixture::new(START).await;
    fixture.probe.take();
    fixture.run("INSERT INTO u VALUES (1, 1)").await;
    let commit = fixture.probe.take().len() - 1;
    let fixture = fixture.other().await;
    fixture.probe.fail(commit, Fault::Applied);
    fixture.run("INSERT INTO u VALUES (2, 2)").await;
    assert_eq!(fixture.probe.take()[commit].name, "commit");
    assert_eq!(fixture.rows("SELECT count(*) FROM u").await, "3");
}

#[tokio::test]
async fn a_cancelled_statement_removes_its_files_but_a_started_commit_goes_on() {
    for (moment, rows) in [("finish", "3"), ("commit", "5")] {
        let fixture = Fixture::new(START).await;
        let before = fixture.files();
        let ((reached, cancel), (resume, resumed)) = (
            tokio::sync::oneshot::channel(),
            tokio::sync::oneshot::channel::<()>(),
        );
        fixture.probe.before(moment, async move {
            reached.send(()).unwrap();
            resumed.await.ok();
        });
        tokio::select! {
            _ = fixture.run("INSERT INTO t VALUES (3, 30), (4, 40)") => panic!("it was not held up"),
            _ = cancel => drop(resume),
        }
        fixture.warehouse.settle().await;
        assert_eq!(fixture.rows("SELECT count(*) FROM t").await, rows);
        assert_eq!(fixture.files() == before, moment == "finish");
    }
}
