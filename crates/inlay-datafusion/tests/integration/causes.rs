//! Each error says why it arose.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use async_trait::async_trait;
use datafusion::error::DataFusionError;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::object_store::memory::InMemory;
use datafusion::object_store::path::Path;
use datafusion::object_store::{self as store, GetResultPayload, ObjectMeta, ObjectStore};
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use inlay_datafusion::{ErrorCause, ErrorKind, Session, Warehouse, error_cause, error_kind};

use crate::fixture::{Fixture, text};

fn why(error: &DataFusionError) -> (ErrorKind, ErrorCause) {
    (error_kind(error), error_cause(error))
}

#[tokio::test]
async fn a_wrong_statement_is_told_from_bad_data() {
    let fixture = Fixture::new("CREATE TABLE t (id INT NOT NULL); INSERT INTO t VALUES (1)").await;
    let folder = fixture.folder.path().display();
    // The words of an outage, in a user's data, decide nothing.
    for (name, bytes) in [
        ("a.csv", &b"id\n1\nconnection timed out\n"[..]),
        ("a.json", b"{\"id\": "),
        ("a.csv.gz", b"\x1f\x8b\x08 cut"),
        ("a.parquet", b"PAR1 cut"),
        ("a.avro", b"Obj\x01"),
    ] {
        std::fs::write(format!("{folder}/{name}"), bytes).unwrap();
        let error = fixture
            .try_run(&format!("COPY t FROM '{folder}/{name}'"))
            .await
            .unwrap_err();
        assert_eq!(
            why(&error),
            (ErrorKind::Invalid, ErrorCause::Data),
            "{error}"
        );
    }
    for (sql, cause) in [
        ("SELEC 1", ErrorCause::Statement),
        ("SELECT nothing FROM t", ErrorCause::Statement),
        ("CREATE TABLE t (id INT)", ErrorCause::Statement),
        (
            "SELECT * FROM t TABLESAMPLE (1 PERCENT)",
            ErrorCause::Statement,
        ),
        ("COPY t FROM 'nowhere.csv'", ErrorCause::Statement),
        ("UPDATE t SET id = NULL", ErrorCause::Data),
        ("UPDATE t SET id = id + 2147483647", ErrorCause::Data),
        ("SELECT 1 / (id - 1) FROM t", ErrorCause::Data),
        ("INSERT INTO t VALUES ('one')", ErrorCause::Data),
        ("ASSERT (SELECT count(*) FROM t) = 0", ErrorCause::Data),
        (
            "MERGE INTO t USING (VALUES (1), (1)) s(id) ON t.id = s.id WHEN MATCHED THEN UPDATE SET id = 2",
            ErrorCause::Data,
        ),
    ] {
        let error = fixture.try_run(sql).await.unwrap_err();
        assert_eq!(why(&error), (ErrorKind::Invalid, cause), "{sql}: {error}");
    }
}

#[tokio::test]
async fn a_file_of_a_table_that_is_cut_or_missing_is_damage() {
    let fixture = Fixture::new("CREATE TABLE t AS SELECT value AS id FROM range(100)").await;
    for file in fixture.files() {
        let whole = std::fs::read(&file).unwrap();
        for is_missing in [false, true] {
            match is_missing {
                true => std::fs::remove_file(&file).unwrap(),
                false => std::fs::write(&file, &whole[..whole.len() / 3]).unwrap(),
            }
            for sql in ["SELECT sum(id) FROM t", "DELETE FROM t WHERE id = 5"] {
                let error = fixture.other().await.try_run(sql).await.unwrap_err();
                assert_eq!(
                    why(&error),
                    (ErrorKind::Other, ErrorCause::Damage),
                    "{file:?}: {error}"
                );
            }
        }
        std::fs::write(&file, whole).unwrap();
    }
}

#[tokio::test]
async fn memory_conflicts_and_wrong_places_have_causes_of_their_own() {
    let fixture = Fixture::new("CREATE TABLE t AS SELECT 1 AS id").await;
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_limit(1 << 20, 1.0)
        .build_arc()
        .unwrap();
    let small =
        Session::with_runtime(fixture.warehouse.clone(), SessionConfig::new(), runtime).unwrap();
    let query = small
        .sql("SELECT array_agg(value) FROM range(1000000)")
        .await
        .unwrap();
    assert_eq!(
        why(&text(query).await.unwrap_err()),
        (ErrorKind::Other, ErrorCause::Memory)
    );

    fixture.run("BEGIN; UPDATE t SET id = 2").await;
    fixture.other().await.run("UPDATE t SET id = 3").await;
    let error = fixture.try_run("COMMIT").await.unwrap_err();
    assert_eq!(why(&error), (ErrorKind::Conflict, ErrorCause::Conflict));

    let export = format!(
        "COPY t TO '{}/catalog.db/t.csv'",
        fixture.folder.path().display()
    );
    let error = fixture.try_run(&export).await.unwrap_err();
    assert_eq!(
        why(&error),
        (ErrorKind::Invalid, ErrorCause::Access),
        "{error}"
    );

    let below_a_file = fixture.folder.path().join("catalog.db/warehouse");
    let error = Warehouse::open(below_a_file.to_str().unwrap())
        .await
        .unwrap_err();
    assert_eq!(
        why(&error),
        (ErrorKind::Other, ErrorCause::Access),
        "{error}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_while_a_file_is_read_does_not_blame_the_file() {
    let fixture = Fixture::new("CREATE TABLE t (id BIGINT, s STRING)").await;
    let flaky = Arc::new(Flaky::default());
    let url = "flaky://bucket".parse().unwrap();
    (fixture.session.context()).register_object_store(&url, flaky.clone());
    for name in [
        "a.csv",
        "a.csv.gz",
        "a.json",
        "a.json.zst",
        "a.avro",
        "a.parquet",
        "id=1/a.parquet",
    ] {
        flaky.reads_left.store(i64::MAX, SeqCst);
        fixture.run(&format!("COPY (SELECT value AS id, md5(value::STRING) AS s FROM range(500)) TO 'flaky://bucket/{name}/{name}'")).await;
        // The outage begins at each read in turn, until the load needs no more than it gets.
        for reads in 0.. {
            flaky.reads_left.store(reads, SeqCst);
            match fixture
                .try_run(&format!("COPY t FROM 'flaky://bucket/{name}/'"))
                .await
            {
                Err(error) => assert_eq!(
                    why(&error),
                    (ErrorKind::Other, ErrorCause::Outage),
                    "{name}: {error}"
                ),
                Ok(()) if reads > 0 => break,
                Ok(()) => panic!("{name} was not read"),
            }
        }
    }
    assert_eq!(fixture.rows("SELECT count(*) FROM t").await, "3500");
}

/// A store whose replies break off half-way, once it has given some whole.
#[derive(Debug, Default)]
struct Flaky {
    files: InMemory,
    reads_left: AtomicI64,
}

#[async_trait]
impl ObjectStore for Flaky {
    async fn get_opts(
        &self,
        path: &Path,
        options: store::GetOptions,
    ) -> store::Result<store::GetResult> {
        let mut reply = self.files.get_opts(path, options.clone()).await?;
        if !options.head && self.reads_left.fetch_sub(1, SeqCst) <= 0 {
            let bytes = self.files.get_opts(path, options).await?.bytes().await?;
            let reset = store::Error::Generic {
                store: "flaky",
                source: "reset".into(),
            };
            let parts = [Ok(bytes.slice(..bytes.len() / 2)), Err(reset)];
            reply.payload = GetResultPayload::Stream(stream::iter(parts).boxed());
        }
        Ok(reply)
    }

    async fn put_opts(
        &self,
        path: &Path,
        bytes: store::PutPayload,
        options: store::PutOptions,
    ) -> store::Result<store::PutResult> {
        self.files.put_opts(path, bytes, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: store::PutMultipartOptions,
    ) -> store::Result<Box<dyn store::MultipartUpload>> {
        self.files.put_multipart_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, store::Result<Path>>,
    ) -> BoxStream<'static, store::Result<Path>> {
        self.files.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, store::Result<ObjectMeta>> {
        self.files.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> store::Result<store::ListResult> {
        self.files.list_with_delimiter(prefix).await
    }

    async fn copy_opts(
        &self,
        from: &Path,
        to: &Path,
        options: store::CopyOptions,
    ) -> store::Result<()> {
        self.files.copy_opts(from, to, options).await
    }
}

impl fmt::Display for Flaky {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("flaky")
    }
}
