//! What a stream of tiny commits leaves behind.

use crate::fixture::Fixture;

fn count(fixture: &Fixture, ending: &str) -> usize {
    let files = fixture.files();
    files
        .iter()
        .filter(|file| file.to_string_lossy().ends_with(ending))
        .count()
}

#[tokio::test]
async fn writers_keep_snapshots_and_files_level() {
    let fixture = Fixture::new(
        "CREATE TABLE t (id BIGINT) TBLPROPERTIES ('format-version' = '3', 'inlay.rewrite' = 'auto', 'inlay.expire-after-commit' = 'true',
        'history.expire.min-snapshots-to-keep' = '8', 'history.expire.max-snapshot-age-ms' = '0')",
    ).await;
    let mut most = [0; 3];
    for id in 0..40 {
        fixture.run(&format!("INSERT INTO t VALUES ({id})")).await;
        let live = fixture
            .rows("SELECT count(*) FROM t.files")
            .await
            .parse()
            .unwrap();
        let now = [
            live,
            count(&fixture, ".parquet"),
            count(&fixture, ".metadata.json"),
        ];
        most = [0, 1, 2].map(|i| most[i].max(now[i]));
    }
    assert!(most[0] <= 7 && most[1] <= 16 && most[2] <= 20, "{most:?}");
    assert_eq!(fixture.rows("SELECT count(*) FROM t.snapshots").await, "8");
    let totals = "SELECT count(*), sum(id), count(DISTINCT _row_id), count(DISTINCT _last_updated_sequence_number) FROM t";
    assert_eq!(fixture.other().await.rows(totals).await, "40 780 40 40");
    // Other engines read the appends of a table one by one, and skip what only replaces.
    assert_eq!(
        fixture
            .rows("SELECT DISTINCT operation FROM t.snapshots ORDER BY 1")
            .await,
        "append; replace"
    );
}

#[tokio::test]
async fn an_expiry_removes_the_metadata_files_of_its_period_and_no_others() {
    let fixture = Fixture::new(
        "CREATE TABLE t (id BIGINT) TBLPROPERTIES ('write.metadata.previous-versions-max' = '5')",
    )
    .await;
    for id in 0..12 {
        fixture.run(&format!("INSERT INTO t VALUES ({id})")).await;
    }
    assert_eq!(count(&fixture, ".metadata.json"), 13);
    fixture
        .run("CALL system.expire_snapshots('t', now(), 3)")
        .await;
    assert_eq!(count(&fixture, ".metadata.json"), 4);
    assert_eq!(
        fixture
            .other()
            .await
            .rows("SELECT count(*), (SELECT count(*) FROM t.snapshots) AS n FROM t")
            .await,
        "12 3"
    );
}

const SEVEN_FILES: &str = "CREATE TABLE t (id BIGINT) TBLPROPERTIES ('inlay.rewrite' = 'auto');
    INSERT INTO t VALUES (1), (-1); INSERT INTO t VALUES (2); INSERT INTO t VALUES (3); INSERT INTO t VALUES (4);
    INSERT INTO t VALUES (5); INSERT INTO t VALUES (6); INSERT INTO t VALUES (7)";

/// Runs something between the commit of the next write, and that of its upkeep.
fn during_upkeep(fixture: &Fixture, action: impl Future<Output = ()> + Send + 'static) {
    let probe = fixture.probe.clone();
    fixture
        .probe
        .before("commit", async move { probe.before("commit", action) });
}

#[tokio::test]
async fn a_merge_of_small_files_gives_way_to_a_change_of_one() {
    let fixture = Fixture::new(SEVEN_FILES).await;
    let other = fixture.other().await;
    during_upkeep(&fixture, async move {
        other.run("DELETE FROM t WHERE id = -1").await
    });
    fixture.run("INSERT INTO t VALUES (8)").await;
    assert_eq!(
        fixture
            .rows("SELECT count(*), sum(record_count), max(content) FROM t.files")
            .await,
        "8 8 0"
    );
}

#[tokio::test]
async fn upkeep_counts_as_a_part_of_the_commit() {
    let fixture = Fixture::new(SEVEN_FILES).await;
    let (warehouse, (tell, told)) = (fixture.warehouse.clone(), tokio::sync::oneshot::channel());
    let probe = fixture.probe.clone();
    fixture.probe.before("commit", async move {
        probe.before("read", async move {
            tell.send(warehouse.is_committing()).unwrap()
        });
    });
    fixture.run("INSERT INTO t VALUES (8)").await;
    assert!(told.await.unwrap());
    assert_eq!(fixture.rows("SELECT count(*) FROM t.files").await, "1");
}

#[tokio::test]
async fn an_expiry_on_a_branch_leaves_the_metadata_that_a_transaction_has_pinned() {
    let fixture =
        Fixture::new("CREATE TABLE t AS SELECT 1 AS id; ALTER TABLE t CREATE BRANCH b").await;
    let reader = fixture.other().await;
    reader.run("BEGIN").await;
    fixture.run("INSERT INTO t.branch_b VALUES (2); INSERT INTO t.branch_b VALUES (3); CALL system.expire_snapshots('t', now())").await;
    assert_eq!(reader.rows("FROM t").await, "1");
}
