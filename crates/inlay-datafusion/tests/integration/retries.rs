//! A statement that runs again gets the same rows from a source that can be read only once.

use std::fmt;
use std::sync::{Arc, Mutex};

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::datasource::MemTable;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::{SessionContext, col};
use inlay_datafusion::{ErrorKind, Result, Session, error_kind, error_message};

use crate::fixture::{Fixture, text};

const TABLE: &str = "CREATE TABLE t AS SELECT value AS id, 0 AS v FROM range(4)";
const TOTALS: &str = "SELECT count(*), sum(id), sum(v) FROM t";
const MIRROR: &str = "MERGE INTO inlay.default.t USING SOURCE s ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT (id, v) VALUES (s.id, s.v)
    WHEN NOT MATCHED BY SOURCE THEN DELETE";

/// Gives the ids from 2 on, each with `v` = 1, to its first reader. Any later one gets nothing.
struct Once(SchemaRef, Mutex<Vec<RecordBatch>>);

impl Once {
    fn table(rows: i64) -> Arc<dyn TableProvider> {
        let batch = |first: i64| {
            let ids = Int64Array::from_iter_values(first..(first + 1000).min(2 + rows));
            let ones = Arc::new(Int64Array::from_value(1, ids.len()));
            RecordBatch::try_from_iter([("id", Arc::new(ids) as ArrayRef), ("v", ones)]).unwrap()
        };
        let batches = Vec::from_iter((2..2 + rows).step_by(1000).map(batch));
        let once = Self(batches[0].schema(), Mutex::new(batches));
        Arc::new(StreamingTable::try_new(once.0.clone(), vec![Arc::new(once)]).unwrap())
    }
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = std::mem::take(&mut *self.1.lock().unwrap());
        let batches = futures::stream::iter(batches.into_iter().map(Ok));
        Box::pin(RecordBatchStreamAdapter::new(self.0.clone(), batches))
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("once")
    }
}

/// Each call takes the next id off a queue, as a table in memory.
#[derive(Debug)]
struct Queue(Mutex<Vec<i64>>);

impl TableFunctionImpl for Queue {
    fn call_with_args(&self, _: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let ids = Arc::new(Int64Array::from_iter_values(self.0.lock().unwrap().pop()));
        let batch = RecordBatch::try_from_iter([("id", ids as ArrayRef)])?;
        Ok(Arc::new(MemTable::try_new(
            batch.schema(),
            vec![vec![batch]],
        )?))
    }
}

/// A session with the source, under whose first commit another writer runs `theirs`.
async fn contested(
    runtime: RuntimeEnvBuilder,
    rows: i64,
    theirs: &'static str,
) -> (Fixture, Session) {
    let fixture = Fixture::new(TABLE).await;
    let context =
        SessionContext::new_with_config_rt(Default::default(), runtime.build_arc().unwrap());
    context.register_table("once", Once::table(rows)).unwrap();
    let session = Session::attach(&context, fixture.warehouse.clone()).unwrap();
    let other = fixture.other().await;
    (fixture.probe).before("commit", async move { other.run(theirs).await });
    (fixture, session)
}

const THEIRS: &str = "UPDATE t SET v = 100";

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_sees_the_rows_that_the_first_attempt_read() -> Result<()> {
    let mirror = |source| MIRROR.replace("SOURCE s", &format!("{source} s"));
    let cases = [
        (mirror("once"), "3 9 3"),
        (format!("EXPLAIN ANALYZE {}", mirror("once")), "3 9 3"),
        (mirror("(SELECT * FROM once LIMIT 2)"), "2 5 2"),
        (
            mirror("(SELECT * FROM once WHERE id > 2 AND now() > DATE '2020-01-01')"),
            "2 7 2",
        ),
        (
            "DELETE FROM inlay.default.t WHERE id NOT IN (SELECT id FROM once)".into(),
            "2 5 200",
        ),
        (
            "UPDATE inlay.default.t SET v = v + (SELECT count(*) FROM once)".into(),
            "4 6 412",
        ),
        (
            "INSERT OVERWRITE inlay.default.t SELECT * FROM once".into(),
            "3 9 3",
        ),
    ];
    for (sql, expected) in cases {
        for is_plain in [false, true] {
            let (fixture, session) = contested(RuntimeEnvBuilder::new(), 3, THEIRS).await;
            text(match is_plain {
                true => session.context().sql(&sql).await?,
                false => session.sql(&sql).await?,
            })
            .await?;
            assert_eq!(
                fixture.rows(TOTALS).await,
                expected,
                "{sql}, plain: {is_plain}"
            );
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_function_is_not_called_again() -> Result<()> {
    let (fixture, session) = contested(RuntimeEnvBuilder::new(), 1, THEIRS).await;
    let queue = Arc::new(Queue(Mutex::new(vec![1000, 50, 7])));
    session.context().register_udtf("take", queue.clone());
    let source = "(SELECT a.id, b.id AS v FROM take() a, take() b) s";
    session.sql(&MIRROR.replace("SOURCE s", source)).await?;
    assert_eq!(fixture.rows(TOTALS).await, "1 7 50");
    assert_eq!(*queue.0.lock().unwrap(), [1000]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_source_that_is_read_twice_needs_no_room_and_keeps_its_order() -> Result<()> {
    /// Counts up from 0, anew for each reader.
    #[derive(Debug)]
    struct Count(SchemaRef, usize);
    impl PartitionStream for Count {
        fn schema(&self) -> &SchemaRef {
            &self.0
        }
        fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
            let schema = self.0.clone();
            let batches = (0..).step_by(1000).take(self.1).map(move |first| {
                let ids = Arc::new(Int64Array::from_iter_values(first..first + 1000));
                Ok(RecordBatch::try_new(schema.clone(), vec![ids])?)
            });
            Box::pin(RecordBatchStreamAdapter::new(
                self.0.clone(),
                futures::stream::iter(batches),
            ))
        }
    }
    let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_limit(16 << 20, 1.0)
        .with_disk_manager_builder(no_disk);
    let (fixture, session) = contested(runtime, 1, "SELECT 1").await;
    for (name, batches) in [("long", 300), ("endless", usize::MAX)] {
        let schema = Arc::new(Schema::new(vec![Field::new("id", DataType::Int64, false)]));
        let table =
            StreamingTable::try_new(schema.clone(), vec![Arc::new(Count(schema, batches))])?;
        let table = table
            .with_infinite_table(batches > 300)
            .with_sort_order(vec![col("id").sort(true, false)]);
        session.context().register_table(name, Arc::new(table))?;
    }
    let overwrite = async |query: &str| {
        session
            .sql(&format!("INSERT OVERWRITE inlay.default.t {query}"))
            .await
    };
    overwrite("SELECT max(id), count(*) FROM (SELECT id FROM long UNION ALL SELECT id FROM long)")
        .await?;
    assert_eq!(fixture.rows(TOTALS).await, "1 299999 600000");
    overwrite("WITH RECURSIVE r(n) AS (SELECT 0::BIGINT UNION ALL SELECT n + 1 FROM r JOIN long ON id = n WHERE n < 3) SELECT n, 0 FROM r").await?;
    assert_eq!(fixture.rows(TOTALS).await, "4 6 0");
    overwrite("SELECT id, 1 FROM endless ORDER BY id LIMIT 3").await?;
    assert_eq!(fixture.rows(TOTALS).await, "3 3 3");
    assert!(overwrite("SELECT count(*), 1 FROM endless").await.is_err());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_beyond_the_memory_limit_are_kept_on_disk_or_end_the_retry() -> Result<()> {
    let limited = || RuntimeEnvBuilder::new().with_memory_limit(16 << 20, 1.0);
    let overwrite = "INSERT OVERWRITE inlay.default.t SELECT * FROM once";
    let (fixture, session) = contested(limited(), 300_000, THEIRS).await;
    session.sql(overwrite).await?;
    assert_eq!(fixture.rows(TOTALS).await, "300000 45000450000 300000");

    let no_disk = || {
        limited().with_disk_manager_builder(
            DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled),
        )
    };
    let (fixture, session) = contested(no_disk(), 300_000, THEIRS).await;
    let error = session.sql(overwrite).await.unwrap_err();
    assert_eq!(error_kind(&error), ErrorKind::Conflict, "{error}");
    assert!(
        error_message(&error).contains("could not keep all rows"),
        "{error}"
    );
    assert_eq!(fixture.rows(TOTALS).await, "4 6 400");

    // Without a conflict, nothing needs the disk.
    let (fixture, session) = contested(no_disk(), 300_000, "SELECT 1").await;
    session.sql(overwrite).await?;
    assert_eq!(fixture.rows(TOTALS).await, "300000 45000450000 300000");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_that_needs_other_columns_is_a_conflict() {
    let (fixture, session) =
        contested(RuntimeEnvBuilder::new(), 3, "ALTER TABLE t DROP COLUMN v").await;
    let delete = "DELETE FROM inlay.default.t WHERE id NOT IN (SELECT id FROM once NATURAL JOIN inlay.default.t)";
    let error = session.sql(delete).await.unwrap_err();
    assert_eq!(error_kind(&error), ErrorKind::Conflict, "{error}");
    assert_eq!(fixture.rows("SELECT count(*) FROM t").await, "4");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_reads_inlay_tables_anew_through_a_shared_with_and_through_a_view() -> Result<()> {
    /// Gives a view of `t` as it is at each call.
    #[derive(Debug)]
    struct Latest(Mutex<Vec<Arc<dyn TableProvider>>>);
    impl TableFunctionImpl for Latest {
        fn call_with_args(&self, _: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
            Ok(self.0.lock().unwrap().pop().unwrap())
        }
    }
    let increment = |source: &str| {
        format!(
            "MERGE INTO inlay.default.t USING {source} s ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = s.v + 1"
        )
    };

    let (fixture, session) = contested(RuntimeEnvBuilder::new(), 1, THEIRS).await;
    let with = "WITH a AS MATERIALIZED (SELECT * FROM inlay.default.t), b AS MATERIALIZED (SELECT * FROM a)";
    let source =
        format!("({with} SELECT x.* FROM b x JOIN b y ON x.id = y.id JOIN a ON a.id = x.id)");
    session.sql(&increment(&source)).await?;
    assert_eq!(fixture.rows(TOTALS).await, "4 6 404");

    // The two views stand for the table before the other writer's commit, and after it.
    let (fixture, session) = contested(RuntimeEnvBuilder::new(), 1, THEIRS).await;
    let view = async |v| {
        Result::<_>::Ok(
            session
                .context()
                .sql(&format!("SELECT id, v + {v} AS v FROM inlay.default.t"))
                .await?
                .into_view(),
        )
    };
    let views = vec![view(100).await?, view(0).await?];
    session
        .context()
        .register_udtf("latest", Arc::new(Latest(Mutex::new(views))));
    session.sql(&increment("latest()")).await?;
    assert_eq!(fixture.rows(TOTALS).await, "4 6 404");
    Ok(())
}
