use crate::fixture::Fixture;

/// Three files of ten pages to a column.
async fn table() -> Fixture {
    let fixture = Fixture::new("CREATE TABLE t (id BIGINT, v BIGINT) TBLPROPERTIES ('write.parquet.page-row-limit' = '100')").await;
    for start in [0, 1000, 2000] {
        fixture
            .run(&format!(
                "INSERT INTO t SELECT value, value FROM range({start}, {})",
                start + 1000
            ))
            .await;
    }
    fixture
}

fn assert_shows(plan: &str, parts: &[&str]) {
    for part in parts {
        assert!(plan.contains(part), "{part} is not in\n{plan}");
    }
}

#[tokio::test]
async fn explain_shows_our_nodes_and_changes_nothing() {
    let fixture = table().await;
    let before = fixture.files();
    let update = "EXPLAIN UPDATE t SET v = 0 WHERE id = 1500";
    let nodes = [
        "InlayWrite: UPDATE default.t",
        "WriteDriverExec: UPDATE default.t",
        "ApplyChangesExec: clauses=[update(v)]",
        "IcebergScanExec: table=default.t, files=1 of 3",
    ];
    assert_shows(&fixture.rows(update).await, &nodes);
    assert_shows(
        &crate::fixture::text(fixture.session.context().sql(update).await.unwrap())
            .await
            .unwrap(),
        &nodes,
    );
    let merge = "EXPLAIN FORMAT tree MERGE INTO t USING t s ON t.id = s.v WHEN MATCHED THEN DELETE";
    assert_shows(
        &fixture.rows(merge).await,
        &["WriteDriverExec", "HashJoinExec"],
    );
    assert_shows(
        &fixture
            .rows("EXPLAIN CREATE TABLE u AS SELECT * FROM t")
            .await,
        &["clauses=[insert]"],
    );
    assert_eq!(fixture.files(), before);
    assert_eq!(fixture.rows("SHOW TABLES").await, "default t table");
}

#[tokio::test]
async fn explain_analyze_runs_the_write_and_counts_files_and_pages() {
    let fixture = table().await;
    let plan = fixture
        .rows("EXPLAIN ANALYZE UPDATE t SET v = -1 WHERE id = 1500")
        .await;
    let counts = [
        "files_pruned=2",
        "files_scanned=1",
        "page_index_pages_pruned=10 total → 1 matched",
        "files_spliced=1",
        "pages_copied=19",
        "pages_rewritten=1",
        "chunks_rewritten=0",
    ];
    assert_shows(&plan, &counts);
    assert_eq!(fixture.rows("SELECT id FROM t WHERE v < 0").await, "1500");
}
