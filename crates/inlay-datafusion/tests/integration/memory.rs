//! Writes that are larger than the memory limit give the rows that they give without one.

use std::sync::Arc;

use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionConfig;
use inlay_datafusion::{Session, error_message};

use crate::fixture::Fixture;

const MB: usize = 1 << 20;

/// The source takes over 5 MB, and half of its keys are new.
const TABLES: &str = "
    CREATE TABLE t PARTITIONED BY (bucket(16, id)) AS
      SELECT value AS id, 'old text of row ' || value AS text FROM range(60000);
    CREATE TABLE free PARTITIONED BY (bucket(16, id)) AS SELECT * FROM t;
    CREATE TABLE s AS
      SELECT value * 7919 % 100003 AS id, repeat('new text ', 8) || value AS text FROM range(50000)";

async fn limited(script: &str, limit: usize) -> (Fixture, Fixture) {
    let free = Fixture::new(script).await;
    let mut limited = free.other().await;
    let mut config = SessionConfig::new()
        .with_target_partitions(2)
        .with_batch_size(512);
    config.options_mut().execution.sort_spill_reservation_bytes = limit / 64;
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FairSpillPool::new(limit)));
    let runtime = runtime.build_arc().unwrap();
    limited.session = Session::with_runtime(limited.warehouse.clone(), config, runtime).unwrap();
    (free, limited)
}

async fn check(write: &str, limit: usize, shown: &[&str]) {
    let (free, limited) = limited(TABLES, limit).await;
    free.run(&write.replace("$t", "free")).await;
    let plan = limited
        .rows(&format!("EXPLAIN ANALYZE {}", write.replace("$t", "t")))
        .await;
    assert!(shown.iter().all(|part| plan.contains(part)), "{plan}");
    let contents = |table| {
        format!("SELECT count(*), md5(string_agg(id || text, '' ORDER BY id, text)) FROM {table}")
    };
    assert_eq!(
        free.rows(&contents("t")).await,
        free.rows(&contents("free")).await
    );
    let runtime = limited.session.context().runtime_env();
    assert_eq!(
        (
            runtime.memory_pool.reserved(),
            runtime.disk_manager.used_disk_space()
        ),
        (0, 0)
    );
}

#[tokio::test]
async fn an_upsert_joins_its_source_part_by_part() {
    let merge = "MERGE INTO $t t USING s ON t.id = s.id WHEN MATCHED AND s.id % 9 = 0 THEN DELETE
        WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *";
    check(merge, 8 * MB, &["passes=", "changes_spilled="]).await;
}

#[tokio::test]
async fn a_clause_about_the_whole_source_sorts_both_sides() {
    let merge = "MERGE INTO $t t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *
        WHEN NOT MATCHED THEN INSERT * WHEN NOT MATCHED BY SOURCE THEN DELETE";
    check(merge, 24 * MB, &["join, sorted"]).await;
}

#[tokio::test]
async fn an_update_of_every_row_spills_its_changes() {
    check(
        "UPDATE $t SET text = text || text, id = id + id % 2",
        8 * MB,
        &["changes_spilled=", "rows_moved="],
    )
    .await;
}

#[tokio::test]
async fn a_repeated_key_is_found_across_the_parts_of_a_source() {
    let (free, limited) = limited(TABLES, 4 * MB).await;
    free.run("INSERT INTO s VALUES (0, 'again')").await;
    let before = free.files();
    let merge = "MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *";
    let error = error_message(&limited.try_run(merge).await.unwrap_err());
    assert!(error.contains("two source rows"), "{error}");
    limited.warehouse.settle().await;
    assert_eq!(free.files(), before);
}

/// The target takes 12 MB in memory and little on disk.
const WIDE: &str = "
    CREATE TABLE t PARTITIONED BY (truncate(250, id)) AS
      SELECT value AS id, repeat('y', 4000) || value AS text FROM range(3000);
    CREATE TABLE s TBLPROPERTIES ('write.parquet.compression-codec' = 'uncompressed') AS
      SELECT value * 20 AS id, repeat('z', 3000) || value AS text FROM range(150)";

#[tokio::test]
async fn a_nested_loop_that_does_not_fit_fails_and_loses_no_row() {
    let (_, limited) = limited(WIDE, 4 * MB).await;
    let on = "t.id + 1 > s.id AND t.id - 1 < s.id AND t.text <> s.text";
    for statement in [
        format!("SELECT count(*) FROM t JOIN s ON {on}"),
        format!("DELETE FROM s WHERE NOT EXISTS (SELECT 1 FROM t WHERE {on})"),
    ] {
        let error = error_message(&limited.try_run(&statement).await.unwrap_err());
        assert!(error.contains("NestedLoopJoin"), "{error}");
    }
}

#[tokio::test]
async fn the_hash_table_holds_the_source_however_small_the_target_looks() {
    let (_, limited) = limited(WIDE, 8 * MB).await;
    let merge =
        "MERGE INTO t USING s ON t.id = s.id WHEN MATCHED AND t.text <> s.text THEN UPDATE SET *";
    assert_eq!(limited.rows(merge).await, "150");
}

#[tokio::test]
async fn one_batch_of_a_source_may_be_over_the_limit() {
    let (_, limited) = limited("CREATE TABLE t AS SELECT 7 AS id, '' AS text", 4 * MB).await;
    let merge = "MERGE INTO t USING (SELECT value AS id, repeat('z', 10000) || value AS text FROM range(500)) s
        ON t.id = s.id WHEN MATCHED THEN UPDATE SET *";
    assert_eq!(limited.rows(merge).await, "1");
}

#[tokio::test]
async fn a_subquery_gives_all_parts_of_a_source_one_value() {
    let (_, limited) = limited(TABLES, 24 * MB).await;
    limited.run("MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET text = (SELECT uuid()) || left(s.text, 1)").await;
    assert_eq!(
        limited
            .rows("SELECT count(DISTINCT text) FROM t WHERE text NOT LIKE 'old%'")
            .await,
        "1"
    );
}

#[tokio::test]
async fn an_index_is_built_in_parts() {
    let (free, limited) = limited(
        "CREATE TABLE t AS SELECT value AS id FROM range(40000)",
        2 * MB,
    )
    .await;
    limited.run("CREATE INDEX ON t (id)").await;
    let runs = free
        .files()
        .into_iter()
        .filter(|file| file.to_str().unwrap().contains("_inlay/"));
    assert!(runs.count() > 5);
    let keys: Vec<_> = (0..200).map(|n| (n * 200).to_string()).collect();
    let query = format!("SELECT sum(id) FROM t WHERE id IN ({})", keys.join(", "));
    assert!(
        free.rows(&format!("EXPLAIN {query}"))
            .await
            .contains("index=id_idx")
    );
    assert_eq!(free.rows(&query).await, "3980000");
}
