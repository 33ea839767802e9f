//! Sorts, joins and wide rows keep a memory limit, and give the rows that they give without one.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::collect;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::prelude::SessionConfig;
use inlay_datafusion::{
    ErrorCause, ErrorKind, Result, Session, SoftMemoryPool, error_cause, error_kind, error_message,
};

use crate::fixture::{Fixture, text};

const KB: usize = 1 << 10;
const MB: usize = 1 << 20;

/// A pool that remembers the most that it held.
#[derive(Debug)]
struct Watched(FairSpillPool, AtomicUsize);

impl MemoryPool for Watched {
    fn name(&self) -> &str {
        "watched"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.0.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.0.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, more: usize) {
        self.0.grow(reservation, more);
        self.1.fetch_max(self.reserved(), Relaxed);
    }

    fn shrink(&self, reservation: &MemoryReservation, less: usize) {
        self.0.shrink(reservation, less);
    }

    fn try_grow(&self, reservation: &MemoryReservation, more: usize) -> Result<()> {
        self.0.try_grow(reservation, more)?;
        self.1.fetch_max(self.reserved(), Relaxed);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.0.memory_limit()
    }
}

impl fmt::Display for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

async fn under(free: &Fixture, runtime: RuntimeEnvBuilder, threads: usize) -> Fixture {
    let (mut other, runtime) = (free.other().await, runtime.build_arc().unwrap());
    let config = SessionConfig::new().with_target_partitions(threads);
    other.session = Session::with_runtime(other.warehouse.clone(), config, runtime).unwrap();
    other
}

async fn limited(free: &Fixture, limit: usize, threads: usize) -> Fixture {
    let pool = Arc::new(Watched(FairSpillPool::new(limit), AtomicUsize::new(0)));
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool);
    under(free, runtime, threads).await
}

fn assert_kept_the_limit(limited: &Fixture) {
    let runtime = limited.session.context().runtime_env();
    let pool: &Watched = runtime.memory_pool.downcast_ref().unwrap();
    let peak = pool.1.load(Relaxed);
    let is_within = matches!(pool.memory_limit(), MemoryLimit::Finite(limit) if peak <= limit);
    assert!(peak > 0 && is_within, "{peak}");
    assert_nothing_is_held(limited);
}

fn assert_nothing_is_held(fixture: &Fixture) {
    let runtime = fixture.session.context().runtime_env();
    assert_eq!(runtime.memory_pool.reserved(), 0);
    assert_eq!(runtime.disk_manager.used_disk_space(), 0);
}

/// The rows of a query, and the nodes that spilled for them.
async fn run(fixture: &Fixture, sql: &str) -> (String, BTreeSet<String>) {
    let (context, mut spilled) = (fixture.session.context(), BTreeSet::new());
    let query = fixture.session.sql(sql).await.unwrap();
    let plan = query.create_physical_plan().await.unwrap();
    let rows = collect(plan.clone(), context.task_ctx()).await;
    let rows = rows.unwrap_or_else(|error| panic!("{sql}: {error}"));
    plan.apply(|node| {
        if node.metrics().and_then(|all| all.spill_count()) > Some(0) {
            spilled.insert(match node.downcast_ref::<HashJoinExec>() {
                Some(join) if join.null_aware => "NOT IN".to_owned(),
                Some(join) => format!("{:?} {}", join.mode, join.join_type),
                None => node.name().to_owned(),
            });
        }
        Ok(TreeNodeRecursion::Continue)
    })
    .unwrap();
    let mut lines = Vec::new();
    for batch in rows {
        let columns = batch.columns().iter();
        let columns: Vec<_> = columns.map(|c| cast(c, &DataType::Utf8).unwrap()).collect();
        lines.extend((0..batch.num_rows()).map(|row| {
            let values = columns.iter().map(|c| c.as_string::<i32>().slice(row, 1));
            let values = values.map(|one| one.iter().flatten().collect::<String>());
            values.collect::<Vec<_>>().join(" ")
        }));
    }
    if !sql.contains("ORDER BY") {
        lines.sort();
    }
    (lines.join("; "), spilled)
}

const HASHES: &str = "
    CREATE TABLE t AS SELECT value AS id, nullif(md5(value::STRING), md5('7')) AS k FROM range(12000);
    INSERT INTO t SELECT id + 12000, k FROM t";

#[tokio::test(flavor = "multi_thread")]
async fn the_sorts_of_queries_spill() {
    let free = Fixture::new(HASHES).await;
    for (limit, threads) in [(512 * KB, 1), (MB, 4)] {
        let limited = limited(&free, limit, threads).await;
        for sql in [
            "SELECT id, k FROM t ORDER BY k DESC NULLS FIRST, id",
            "SELECT id, [k] FROM t ORDER BY 2, id LIMIT 20000 OFFSET 9",
            "SELECT id, rank() OVER (PARTITION BY id % 3 ORDER BY k) FROM t ORDER BY id",
        ] {
            let (rows, spilled) = run(&limited, sql).await;
            assert!(rows == run(&free, sql).await.0, "{sql}");
            assert!(
                spilled.iter().any(|name| name.starts_with("SortExec")),
                "{sql}: {spilled:?}"
            );
        }
        assert_kept_the_limit(&limited);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sorts_of_writes_spill() {
    let free = Fixture::new(HASHES).await;
    let limited = limited(&free, MB, 4).await;
    limited
        .run(
            "CREATE TABLE asked AS FROM t ORDER BY k, id;
            CREATE TABLE declared (id BIGINT, k STRING);
            ALTER TABLE declared WRITE ORDERED BY k NULLS LAST, id;
            INSERT INTO declared FROM t;
            CALL system.rewrite_data_files(table => 't', strategy => 'sort', sort_order => 'k NULLS LAST, id',
                options => map('rewrite-all', 'true'));
            CREATE TABLE parts PARTITIONED BY (p) AS SELECT id % 50 AS p, [k, k] AS ks FROM t",
        )
        .await;
    let expected = free.rows("SELECT id, k FROM t ORDER BY k, id").await;
    for table in ["asked", "declared", "t"] {
        let stored = format!("SELECT id, k FROM {table} ORDER BY _file, _pos");
        assert!(free.rows(&stored).await == expected, "{table}");
    }
    let files = "SELECT count(*), min(record_count), max(record_count) FROM parts.files";
    assert_eq!(free.rows(files).await, "50 480 480");
    assert_kept_the_limit(&limited);
}

#[tokio::test(flavor = "multi_thread")]
async fn batches_of_wide_rows_are_small() {
    let script = "CREATE TABLE d AS SELECT value AS id, repeat(md5(value::STRING), 250) AS doc FROM range(600)";
    let free = Fixture::new(script).await;
    let limited = limited(&free, 8 * MB, 2).await;
    let batch_rows = async |sql| {
        let batches = limited.session.sql(sql).await.unwrap().collect().await;
        Vec::from_iter(batches.unwrap().iter().map(|batch| batch.num_rows()))
    };
    for sql in [
        "FROM d",
        "SELECT doc FROM d WHERE id % 1000 >= 0",
        "FROM d ORDER BY doc",
        "SELECT doc FROM d JOIN range(600) ON id = value",
        "SELECT repeat(md5(value::STRING), 250) FROM range(600)",
        "SELECT value, lpad('x', 8000 + value) FROM range(600)",
        "SELECT value, repeat('x', 8000) FROM range(600) WHERE value % 1000 >= 0",
    ] {
        let rows = batch_rows(sql).await;
        assert_eq!(rows.iter().sum::<usize>(), 600, "{sql}");
        assert!(rows.iter().all(|&rows| rows <= 32), "{sql}: {rows:?}");
    }
    assert_eq!(batch_rows("SELECT id FROM d").await, [600]);
    assert_kept_the_limit(&limited);
}

/// Keys repeat, some are NULL, and each side has some that the other lacks.
const SIDES: &str = "
    CREATE TABLE a AS SELECT value AS id, CASE WHEN value % 31 > 0 THEN value * 7 % 1500 END AS k,
        md5(value::STRING) AS text FROM range(2000);
    CREATE TABLE b AS SELECT value AS id, CASE WHEN value % 97 > 0 THEN 500 + value * 13 % 1700 END AS k,
        md5(value::STRING) AS text FROM range(2500);
    INSERT INTO a VALUES (-1, 600, NULL);
    INSERT INTO b VALUES (-1, 600, NULL)";

/// The joins that spilled.
async fn compare(free: &Fixture, limited: &Fixture, queries: &[String]) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for sql in queries {
        let (rows, mut spilled) = run(limited, sql).await;
        assert!(rows == run(free, sql).await.0, "{sql}");
        spilled.retain(|name| !name.ends_with("Exec"));
        assert!(!spilled.is_empty(), "{sql}");
        all.extend(spilled);
    }
    assert_nothing_is_held(limited);
    all
}

async fn check_every_join_type(mode: &str, settings: &str) {
    let free = Fixture::new(SIDES).await;
    let limited = limited(&free, 128 * KB, 2).await;
    limited.run(settings).await;
    let mut queries = Vec::new();
    for on in [
        "a.k = b.k AND a.id % 2 = b.id % 2",
        "a.k IS NOT DISTINCT FROM b.k AND a.text < b.text",
    ] {
        for kind in ["INNER", "LEFT", "RIGHT", "FULL"] {
            queries.push(format!(
                "SELECT b.text, a.id, a.k FROM a {kind} JOIN b ON {on}"
            ));
        }
        for (kept, other) in [("a", "b"), ("b", "a")] {
            for test in ["", "NOT", "id % 5 = 0 OR"] {
                queries.push(format!(
                    "FROM {kept} WHERE {test} EXISTS (FROM {other} WHERE {on})"
                ));
            }
        }
    }
    let types = "Inner Left Right Full LeftSemi RightSemi LeftAnti RightAnti LeftMark RightMark";
    let expected = types.split(' ').map(|kind| format!("{mode} {kind}"));
    assert_eq!(compare(&free, &limited, &queries).await, expected.collect());
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_with_one_hash_table_spill() {
    check_every_join_type("CollectLeft", "").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_in_partitions_spill() {
    let settings = "SET datafusion.optimizer.hash_join_single_partition_threshold = 0;
        SET datafusion.optimizer.hash_join_single_partition_threshold_rows = 0";
    check_every_join_type("Partitioned", settings).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_spilled_join_keeps_orders_limits_and_the_nulls_of_not_in() {
    let free = Fixture::new(SIDES).await;
    let queries = [
        "FROM a WHERE k NOT IN (SELECT k FROM b)",
        "FROM a WHERE k NOT IN (SELECT k FROM b WHERE k > 0)",
        "FROM a WHERE k NOT IN (SELECT k FROM b WHERE text = 'a')",
        "SELECT text FROM a JOIN range(9000) ON id = value ORDER BY value",
        "SELECT value, text FROM a RIGHT JOIN range(9000) ON id = value ORDER BY value LIMIT 2500",
        "FROM range(9000) WHERE value = 8000 OR EXISTS (FROM a WHERE id = value AND text > value::STRING) ORDER BY value",
        "SELECT count(*) FROM (FROM a JOIN b USING (k) LIMIT 700)",
        // One key has nearly all rows.
        "SELECT a.text, b.id FROM a LEFT JOIN b ON greatest(a.id, 1990) - 3000 = b.id - 3000 AND b.text > '1'",
    ];
    for threads in [1, 3] {
        let limited = limited(&free, 128 * KB, threads).await;
        let spilled = compare(&free, &limited, &queries.map(String::from)).await;
        assert!(spilled.contains("NOT IN"), "{spilled:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_splits_its_sides_until_they_keep_the_limit() {
    let free = Fixture::new(HASHES).await;
    let limited = limited(&free, 192 * KB, 1).await;
    let sql = "SELECT count(*), sum(a.id * b.id) FROM t a JOIN t b USING (k)";
    compare(&free, &limited, &[sql.to_owned()]).await;
    assert_kept_the_limit(&limited);
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_and_sorts_that_fit_do_not_spill() {
    let free = Fixture::new(SIDES).await;
    let limited = limited(&free, 16 * MB, 2).await;
    let sql = "SELECT a.text, b.id FROM a JOIN b USING (k) ORDER BY 1, 2";
    assert!(run(&limited, sql).await == run(&free, sql).await);
    let plan = limited.rows(&format!("EXPLAIN ANALYZE {sql}")).await;
    assert!(plan.contains("DynamicFilter [ k@1 >= "), "{plan}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_soft_limit_spills_what_it_can_and_grants_the_rest() {
    let free = Fixture::new(HASHES).await;
    let pool = Arc::new(SoftMemoryPool::new(256 * KB));
    let soft = under(
        &free,
        RuntimeEnvBuilder::new().with_memory_pool(pool.clone()),
        2,
    )
    .await;
    for (sql, spiller) in [
        ("FROM t ORDER BY k, id", Some("SortExec")),
        ("SELECT k, sum(id) FROM t GROUP BY k", Some("AggregateExec")),
        ("SELECT cardinality(array_agg(k)), median(id) FROM t", None),
        (
            "SELECT count(*) FROM t a FULL JOIN (FROM t WHERE id = 5) b ON a.k < b.k",
            None,
        ),
        (
            "SELECT count(*) FROM t a CROSS JOIN range(2) WHERE length(k) > value",
            None,
        ),
    ] {
        let (rows, spilled) = run(&soft, sql).await;
        assert!(rows == run(&free, sql).await.0, "{sql}");
        assert!(
            spiller.is_none_or(|name| spilled.contains(name)),
            "{sql}: {spilled:?}"
        );
    }
    // The source of APPLY CHANGES is sorted within a share of the limit, which a shared WITH cannot keep to.
    let apply = "CREATE TABLE e (id BIGINT, k STRING); APPLY CHANGES INTO e FROM (
        WITH x AS MATERIALIZED (SELECT value % 10 AS id, repeat('x', 20) AS k, value AS lsn FROM range(9000))
        SELECT * FROM x WHERE id < 5 UNION ALL SELECT * FROM x WHERE id >= 5) KEYS (id) SEQUENCE BY lsn";
    soft.run(apply).await;
    assert_eq!(soft.rows("SELECT count(*) FROM e").await, "10");
    assert_eq!(pool.reserved(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_partition_that_a_join_above_never_reads_keeps_no_other_waiting() {
    let free = Fixture::new(
        "CREATE TABLE one AS SELECT 7 AS id; CREATE TABLE t AS SELECT value AS id FROM range(100)",
    )
    .await;
    let limited = limited(&free, 64 * MB, 4).await;
    let partitioned = "SET datafusion.optimizer.hash_join_single_partition_threshold = 0;
        SET datafusion.optimizer.hash_join_single_partition_threshold_rows = 0; SET datafusion.execution.batch_size = 3";
    limited.run(partitioned).await;
    let query = "SELECT c.id FROM t c JOIN t b ON b.id = c.id JOIN one ON one.id = b.id";
    let rows = tokio::time::timeout(std::time::Duration::from_secs(60), limited.rows(query));
    assert_eq!(rows.await.unwrap(), "7");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_folder_is_named() {
    let (free, folder) = (Fixture::new(HASHES).await, tempfile::tempdir().unwrap());
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(FairSpillPool::new(512 * KB)))
        .with_temp_file_path(folder.path())
        .with_max_temp_directory_size(1000);
    let full = under(&free, runtime, 1).await;
    let start = format!(
        "cannot spill rows to the temporary folder {}: ",
        folder.path().display()
    );
    for sql in [
        "FROM t ORDER BY k",
        "FROM t a JOIN t b USING (k)",
        "SELECT k, count(*) FROM t GROUP BY k",
        "UPDATE t SET k = k || 'x'",
    ] {
        let rows = async { text(full.session.sql(sql).await?).await };
        let error = rows.await.unwrap_err();
        assert!(error_message(&error).starts_with(&start), "{sql}: {error}");
        let why = (error_kind(&error), error_cause(&error));
        assert_eq!(why, (ErrorKind::Other, ErrorCause::Outage));
    }
}
