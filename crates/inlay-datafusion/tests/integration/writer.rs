//! The files that writes make.

use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use inlay_datafusion::Session;

use crate::fixture::Fixture;

#[tokio::test(flavor = "multi_thread")]
async fn thousands_of_partitions_fit_in_a_memory_limit_far_below_the_data() {
    let fixture = Fixture::new("CREATE TABLE t (k BIGINT, filler STRING) PARTITIONED BY (k)").await;
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_limit(16 << 20, 1.0)
        .build()
        .unwrap();
    let config = SessionConfig::new()
        .with_batch_size(1024)
        .with_sort_spill_reservation_bytes(2 << 20);
    let ctx = SessionContext::new_with_config_rt(config, Arc::new(runtime));
    let limited = Session::attach(&ctx, fixture.warehouse.clone()).unwrap();
    limited.sql("INSERT INTO inlay.default.t SELECT value % 2000, repeat('x', 500) || value FROM range(100000)").await.unwrap();
    assert_eq!(
        fixture
            .rows("SELECT count(*), min(record_count), max(record_count) FROM t.files")
            .await,
        "2000 50 50"
    );
    assert_eq!(fixture.rows("SELECT count(*) FROM t.manifests").await, "2");
}

#[tokio::test(flavor = "multi_thread")]
async fn files_come_out_near_the_target_size() {
    let fixture = Fixture::new(
        "CREATE TABLE t TBLPROPERTIES ('write.target-file-size-bytes' = '400000')
        AS SELECT value AS id, md5(CAST(value AS STRING)) AS hash FROM range(150000)",
    )
    .await;
    let sizes = fixture
        .rows("SELECT file_size_in_bytes FROM t.files ORDER BY file_path")
        .await;
    let sizes: Vec<u64> = sizes
        .split("; ")
        .map(|size| size.parse().unwrap())
        .collect();
    assert!(
        sizes.len() > 4
            && sizes[..sizes.len() - 1]
                .iter()
                .all(|size| (340_000..460_000).contains(size)),
        "{sizes:?}"
    );
}

#[tokio::test]
async fn small_manifests_are_merged_and_the_others_are_reused() {
    let fixture = Fixture::new(
        "CREATE TABLE t (n INT) TBLPROPERTIES ('commit.manifest.min-count-to-merge' = '4')",
    )
    .await;
    let mut counts = Vec::new();
    for n in 0..6 {
        fixture.run(&format!("INSERT INTO t VALUES ({n})")).await;
        counts.push(fixture.rows("SELECT count(*) FROM t.manifests").await);
    }
    assert_eq!(counts, ["1", "2", "3", "4", "1", "2"]);
    fixture.run("UPDATE t SET n = 50 WHERE n = 5").await;
    assert_eq!(
        fixture
            .rows("SELECT existing_data_files_count, deleted_data_files_count FROM t.manifests")
            .await,
        "0 1; 4 0"
    );
}

#[tokio::test]
async fn every_file_is_finished_before_the_pointer_moves_and_little_of_it_is_new() {
    let fixture = Fixture::new("CREATE TABLE t AS SELECT value AS id, md5(CAST(value AS STRING)) AS hash FROM range(200000)").await;
    let size: u64 = fixture
        .rows("SELECT file_size_in_bytes FROM t.files")
        .await
        .parse()
        .unwrap();
    fixture.probe.take();
    fixture.run("UPDATE t SET id = -1 WHERE id = 77777").await;
    let calls = fixture.probe.take();
    let count = |name| calls.iter().filter(|call| call.name == name).count();
    assert_eq!(
        (count("create"), count("finish"), calls.last().unwrap().name),
        (4, 4, "commit")
    );
    let moved: u64 = calls
        .iter()
        .filter(|call| call.location.ends_with(".parquet"))
        .map(|call| call.bytes)
        .sum();
    assert!(
        moved < size / 8,
        "{moved} of {size} bytes were read or written"
    );
}
