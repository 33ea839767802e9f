//! Row changes of many batches: from a source in any order, and beyond the memory limit in one file.

use std::sync::Arc;

use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionConfig;
use inlay_datafusion::{Session, error_message};

use crate::fixture::Fixture;

/// A fixture whose batches are small, with a memory limit if one is given.
async fn in_small_batches(script: &str, limit: Option<usize>) -> (Fixture, Fixture) {
    let free = Fixture::new(script).await;
    let (mut small, mut runtime) = (free.other().await, RuntimeEnvBuilder::new());
    if let Some(limit) = limit {
        runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(limit)));
    }
    let config = SessionConfig::new()
        .with_target_partitions(2)
        .with_batch_size(200);
    let runtime = runtime.build_arc().unwrap();
    small.session = Session::with_runtime(small.warehouse.clone(), config, runtime).unwrap();
    (free, small)
}

async fn assert_same_rows(fixture: &Fixture, table: &str, expected: &str) {
    let sorted = |from| format!("SELECT * FROM {from} ORDER BY id");
    let (actual, expected) = (
        fixture.rows(&sorted(table)).await,
        fixture.rows(&sorted(expected)).await,
    );
    assert!(
        actual == expected && !actual.is_empty(),
        "{table} has other rows"
    );
}

/// Rows of many types. `version` changes the values of every seventh.
fn rows(ids: &str, version: u8) -> String {
    format!(
        "SELECT id, nullif(n % 13, 0) AS count, CAST(nullif(n % 17, 0) / -4 AS DECIMAL(7, 2)) AS price,
           CAST(n * 1000000007 AS DECIMAL(18, 2)) AS total, CAST(n AS DECIMAL(30, 1)) AS huge,
           CAST(n AS DOUBLE) / 8 AS ratio, 'the note of row ' || nullif(n % 50, 0) AS note,
           [n, NULL] AS list, named_struct('a', n) AS record
         FROM (SELECT value AS id, value + {version} * CAST(value % 7 = 0 AS INT) AS n FROM {ids})"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_source_in_any_order_gives_the_same_rows() {
    let paged = "'write.parquet.page-row-limit' = '100', 'write.parquet.row-group-limit' = '700'";
    let deferring = "'inlay.rewrite' = 'auto', 'format-version' = '3', 'inlay.defer-from-bytes' = '0', 'inlay.fold-at-share' = '0.9'";
    let (old, new) = (rows("range(2000)", 0), rows("range(600, 2600)", 1));
    let script = format!(
        "CREATE TABLE old AS {old}; CREATE TABLE sorted AS {new};
        CREATE TABLE shuffled AS FROM sorted ORDER BY md5(CAST(id AS STRING));
        CREATE TABLE expected AS FROM sorted WHERE id >= 2000 OR id % 10 <> 1 UNION ALL FROM old WHERE id < 600 AND id % 100 <> 5"
    );
    let (free, small) = in_small_batches(&script, None).await;
    for (number, (source, definition)) in [
        ("sorted", format!("TBLPROPERTIES ({paged})")),
        ("shuffled", format!("TBLPROPERTIES ({paged})")),
        ("shuffled", format!("TBLPROPERTIES ({deferring})")),
        ("shuffled", "PARTITIONED BY (count)".into()),
    ]
    .into_iter()
    .enumerate()
    {
        free.run(&format!("CREATE TABLE t{number} {definition} AS FROM old"))
            .await;
        let merge = format!(
            "EXPLAIN ANALYZE MERGE INTO t{number} t USING {source} s ON t.id = s.id
            WHEN MATCHED AND s.id % 10 = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET *
            WHEN NOT MATCHED THEN INSERT * WHEN NOT MATCHED BY SOURCE AND t.id % 100 = 5 THEN DELETE"
        );
        let plan = small.rows(&merge).await;
        let join = plan
            .lines()
            .find(|line| line.contains("HashJoinExec"))
            .unwrap();
        assert!(!join.contains("price"), "{join}");
        assert_same_rows(&free, &format!("t{number}"), "expected").await;
    }
}

#[tokio::test]
async fn a_source_gives_only_the_columns_that_are_used() {
    let script = format!(
        "CREATE TABLE t AS {0}; CREATE TABLE s AS {0}",
        rows("range(10)", 0)
    );
    let merge = "EXPLAIN ANALYZE MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET note = s.note";
    let plan = Fixture::new(&script).await.rows(merge).await;
    let scan = plan
        .lines()
        .find(|line| line.contains("table=default.s"))
        .unwrap();
    assert!(scan.contains("note") && !scan.contains("price"), "{scan}");
}

const LIMIT: Option<usize> = Some(2 << 20);

#[tokio::test(flavor = "multi_thread")]
async fn changes_to_one_file_that_do_not_fit_are_spliced_from_disk() {
    for format in [2, 3] {
        let script = format!(
            "CREATE TABLE t TBLPROPERTIES ('format-version' = '{format}') AS
              SELECT value AS id, value % 10 AS a, 0 AS b, 'same' AS text FROM range(45000);
            CREATE TABLE s AS SELECT value * 7919 % 45000 AS id, value AS n FROM range(45000);
            CREATE TABLE expected AS SELECT id, CASE WHEN id % 3 = 0 THEN a ELSE n END AS a,
              CASE WHEN id % 3 = 0 THEN n ELSE b END + 1 AS b, text FROM t JOIN s USING (id) WHERE id % 50 <> 0"
        );
        let (free, small) = in_small_batches(&script, LIMIT).await;
        for write in [
            "MERGE INTO t USING s ON t.id = s.id WHEN MATCHED AND s.id % 50 = 0 THEN DELETE
            WHEN MATCHED AND s.id % 3 = 0 THEN UPDATE SET b = n WHEN MATCHED THEN UPDATE SET a = n",
            "UPDATE t SET b = b + 1",
        ] {
            let plan = small.rows(&format!("EXPLAIN ANALYZE {write}")).await;
            assert!(
                plan.contains("changes_spilled=") && !plan.contains("rows_moved"),
                "{plan}"
            );
        }
        assert_same_rows(&free, "t", "expected").await;
        let runtime = small.session.context().runtime_env();
        assert_eq!(
            (
                runtime.memory_pool.reserved(),
                runtime.disk_manager.used_disk_space()
            ),
            (0, 0)
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_that_is_changed_twice_is_found_on_disk_too() {
    let script = "CREATE TABLE t AS SELECT value AS id, 0 AS a, 0 AS b FROM range(30000);
        CREATE TABLE s AS SELECT value % 30000 AS id, value + 1 AS n FROM range(30001)";
    let (free, small) = in_small_batches(script, LIMIT).await;
    let merge = "MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET a = n, b = n";
    let error = error_message(&small.try_run(merge).await.unwrap_err());
    assert!(
        error.contains("two source rows") && error.contains("id = 0"),
        "{error}"
    );
    let delete = "DELETE FROM t USING (FROM s UNION ALL FROM s) s WHERE t.id = s.id AND n > 10";
    assert_eq!(small.rows(delete).await, "29991");
    assert_eq!(
        free.rows("SELECT count(*), sum(id), sum(a) FROM t").await,
        "9 45 0"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_outgrow_their_pages_move_to_new_files_with_their_ids() {
    let script = "CREATE TABLE t TBLPROPERTIES ('format-version' = '3') AS SELECT value AS id, '' AS text FROM range(8000)";
    let (free, small) = in_small_batches(script, Some(4 << 20)).await;
    let update = "EXPLAIN ANALYZE UPDATE t SET text = repeat('x', 300) || id WHERE id >= 100";
    let plan = small.rows(update).await;
    assert!(plan.contains("rows_moved=7.90 K"), "{plan}");
    let check = "SELECT count(*), count(*) FILTER (WHERE text = repeat('x', 300) || id) FROM t WHERE _row_id = id";
    assert_eq!(free.rows(check).await, "8000 7900");
}

#[tokio::test]
async fn a_large_value_that_many_rows_take_is_counted_for_each() {
    let script = "CREATE TABLE t AS SELECT value AS id, 0 AS key, '' AS text FROM range(3000);
        CREATE TABLE s AS SELECT value AS key, repeat('x', CASE WHEN value = 0 THEN 1000 ELSE 1 END) AS text FROM range(500)";
    let (free, small) = in_small_batches(script, Some(4 << 20)).await;
    let update = "EXPLAIN ANALYZE UPDATE t SET text = s.text FROM s WHERE t.key = s.key";
    let plan = small.rows(update).await;
    assert!(plan.contains("changes_spilled="), "{plan}");
    assert_eq!(
        free.rows("SELECT sum(length(text)) FROM t").await,
        "3000000"
    );
}

#[tokio::test]
async fn a_splice_reads_the_columns_of_a_row_group_together() {
    let columns = Vec::from_iter((0..40).map(|n| format!("value + {n} AS c{n}"))).join(", ");
    let fixture = Fixture::new(&format!(
        "CREATE TABLE t AS SELECT {columns} FROM range(100)"
    ))
    .await;
    fixture.probe.take();
    fixture.run("DELETE FROM t WHERE c0 = 7").await;
    let calls = fixture.probe.take().into_iter();
    let reads = calls.filter(|call| call.name == "read" && call.location.ends_with(".parquet"));
    assert!((1..8).contains(&reads.count()));
}
