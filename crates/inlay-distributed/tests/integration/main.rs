//! Workers within the process, for an embedded session. `tests/distributed` has those on real processes.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{AggregateUDF, Volatility, create_udf};
use datafusion::prelude::SessionContext;
use inlay_datafusion::{
    ErrorCause, Result, Session, Warehouse, display_rows, error_cause, error_message,
};
use inlay_distributed::{Worker, Workers};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

const TOKEN: &str = "sesame";

async fn worker() -> String {
    let worker = Worker::builder().token(TOKEN).bind("0").await.unwrap();
    let address = worker.address();
    assert!(address.ip().is_loopback());
    tokio::spawn(worker.serve());
    address.to_string()
}

/// A context of the embedder's, with a table of four files.
async fn session(workers: &[String]) -> (Session, TempDir) {
    let folder = TempDir::new().unwrap();
    let warehouse = Warehouse::open(folder.path().to_str().unwrap())
        .await
        .unwrap();
    let session = Session::attach(&SessionContext::new(), warehouse).unwrap();
    Workers::new(workers, Some(TOKEN)).unwrap().attach(&session);
    for sql in [
        "USE inlay.default",
        "CREATE TABLE t PARTITIONED BY (bucket(4, id)) AS SELECT value AS id, 0 AS n FROM range(1000)",
        "SET inlay.distribute = 'always'",
    ] {
        session.sql(sql).await.unwrap();
    }
    (session, folder)
}

async fn plain(session: &Session, sql: &str) -> Result<String> {
    let rows: Vec<RecordBatch> = session.context().sql(sql).await?.collect().await?;
    Ok(pretty_format_batches(&rows)?.to_string())
}

#[tokio::test(flavor = "multi_thread")]
async fn plain_sql_of_the_context_runs_on_the_workers() {
    let (session, _folder) = session(&[worker().await, worker().await]).await;
    for sql in ["UPDATE t SET n = 3 WHERE id < 100", "SELECT sum(n) FROM t"] {
        let plan = plain(&session, &format!("EXPLAIN ANALYZE {sql}"))
            .await
            .unwrap();
        assert!(
            plan.contains("WorkersExec: tasks=2, bytes_shuffled="),
            "{plan}"
        );
    }
    let sum = plain(&session, "SELECT sum(n) FROM t").await.unwrap();
    assert!(sum.contains(" 300 "), "{sum}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_function_of_the_embedder_is_not_taken_for_the_workers_own() {
    let (session, _folder) = session(&[worker().await]).await;
    let same = Arc::new(|arguments: &[_]| Ok(Clone::clone(&arguments[0])));
    let abs = create_udf(
        "abs",
        vec![DataType::Int64],
        DataType::Int64,
        Volatility::Immutable,
        same,
    );
    session.context().register_udf(abs);
    let least = plain(&session, "SELECT min(abs(id - 777)) FROM t")
        .await
        .unwrap();
    assert!(least.contains(" -777 "), "{least}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_functions_that_inlay_adds_run_on_the_workers() {
    let (session, _folder) = session(&[worker().await, worker().await]).await;
    let sql = "SELECT concat_ws(' ', max_by(hex(id), id), quantile_disc(id, 0.5), count_if(n = 0),
        max(json_object('id', id) ->> 'id'), max(regexp_extract(sha1(hex(n)), '^..')),
        max(from_json(json_array(id), 'ARRAY<INT>')[1]),
        max(year(DATE '2025-01-01' + id * INTERVAL '1 day'))) FROM t";
    let plan = plain(&session, &format!("EXPLAIN ANALYZE {sql}")).await;
    assert!(plan.unwrap().contains("WorkersExec: tasks=2"));
    let row = plain(&session, sql).await.unwrap();
    assert!(row.contains(" 3E7 499 1000 999 b6 999 2027 "), "{row}");
}

#[tokio::test(flavor = "multi_thread")]
async fn functions_that_the_context_had_keep_their_names() {
    let folder = TempDir::new().unwrap();
    let warehouse = Warehouse::open(folder.path().to_str().unwrap()).await;
    let context = SessionContext::new();
    for name in ["year", "max_by", "decode", "explode"] {
        let same = Arc::new(|arguments: &[_]| Ok(Clone::clone(&arguments[0])));
        let (types, volatility) = (vec![DataType::Int64], Volatility::Immutable);
        context.register_udf(create_udf(name, types, DataType::Int64, volatility, same));
    }
    context.register_udaf(AggregateUDF::clone(&sum_udaf()).with_aliases(["len"]));
    let session = Session::attach(&context, warehouse.unwrap()).unwrap();
    let sql = "SELECT year(1) + max_by(2) + decode(3) + explode(4) + len(5) + month('2025-06-01')";
    session.sql(sql).await.unwrap();
    let row = plain(&session, sql).await.unwrap();
    assert!(row.contains("| 21 "), "{row}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_of_another_release_is_refused_by_name() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let other = datafusion_distributed::Worker::default().with_version("inlay 0.0.1");
    let server = Server::builder().add_service(other.into_worker_server());
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));

    let (session, _folder) = session(&[worker().await, address.clone()]).await;
    let error = plain(&session, "DELETE FROM t WHERE id % 2 = 0")
        .await
        .unwrap_err();
    let message = error_message(&error);
    assert!(
        message.contains(&format!("the worker {address} runs inlay 0.0.1")),
        "{message}"
    );
    session.sql("SET inlay.distribute = 'never'").await.unwrap();
    assert!(
        plain(&session, "SELECT count(id + n) FROM t")
            .await
            .unwrap()
            .contains(" 1000 ")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cause_of_an_error_comes_back_from_a_worker() {
    let (session, _folder) = session(&[worker().await, worker().await]).await;
    let cause = async |sql| error_cause(&plain(&session, sql).await.unwrap_err());
    assert_eq!(
        cause("UPDATE t SET n = 1 / (id - 5)").await,
        ErrorCause::Data
    );

    let files = session.sql("SELECT file_path FROM t.files").await.unwrap();
    let file = &display_rows(&files.collect().await.unwrap()[0]).unwrap()[0][0];
    std::fs::remove_file(file.trim_start_matches("file://")).unwrap();
    assert_eq!(cause("UPDATE t SET n = 1").await, ErrorCause::Damage);

    Workers::new([worker().await], Some("wrong"))
        .unwrap()
        .attach(&session);
    assert_eq!(cause("UPDATE t SET n = 1").await, ErrorCause::Access);

    let closed = TcpListener::bind("127.0.0.1:0")
        .await
        .unwrap()
        .local_addr()
        .unwrap();
    Workers::new([closed.to_string()], Some(TOKEN))
        .unwrap()
        .attach(&session);
    assert_eq!(cause("UPDATE t SET n = 1").await, ErrorCause::Outage);
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_and_sorts_spill_on_a_worker() {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(1 << 20, 1.0);
    let worker = Worker::builder()
        .token(TOKEN)
        .runtime(runtime.build_arc().unwrap());
    let worker = worker.bind("0").await.unwrap();
    let (session, _folder) = session(&[worker.address().to_string()]).await;
    tokio::spawn(worker.serve());
    for sql in [
        "SET datafusion.optimizer.hash_join_single_partition_threshold = 0",
        "SET datafusion.optimizer.hash_join_single_partition_threshold_rows = 0",
        "CREATE TABLE s PARTITIONED BY (bucket(4, id)) AS SELECT value AS id, value % 7 AS g, md5(value::STRING) AS k FROM range(30000)",
    ] {
        session.sql(sql).await.unwrap();
    }
    let query = "SELECT count(*), sum(id * n) FROM (
        SELECT a.id, row_number() OVER (PARTITION BY a.g ORDER BY b.k) AS n FROM s a JOIN s b ON a.k = b.k)";
    let plan = plain(&session, &format!("EXPLAIN ANALYZE {query}"))
        .await
        .unwrap();
    assert!(plan.contains("WorkersExec"), "{plan}");
    let on_workers = plain(&session, query).await.unwrap();
    session.sql("SET inlay.distribute = 'never'").await.unwrap();
    assert_eq!(on_workers, plain(&session, query).await.unwrap());
}
