//! A statement reads only its own names of the catalog, and still sees them all at one moment.

use inlay_iceberg::catalog::Name;

use crate::fixture::Fixture;

const TABLES: &str = "CREATE TABLE a AS SELECT 1 AS n; CREATE TABLE b AS SELECT 1 AS n; CREATE TABLE sums (n BIGINT)";
const BOTH: &str = "BEGIN; UPDATE a SET n = n + 1; UPDATE b SET n = n + 1; COMMIT";

/// How often the whole catalog was read since the last call.
fn whole_reads(fixture: &Fixture) -> usize {
    let calls = fixture.probe.take().into_iter();
    calls
        .filter(|call| call.name == "state" && call.location == "catalog")
        .count()
}

#[tokio::test]
async fn queries_and_writes_leave_the_rest_of_the_catalog_unread() {
    let fixture = Fixture::new(TABLES).await;
    fixture.probe.take();
    fixture
        .run("FROM a, b; UPDATE a SET n = 2; INSERT INTO sums FROM b")
        .await;
    assert_eq!(whole_reads(&fixture), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_between_two_names_makes_the_statement_start_again() {
    for statement in [
        "SELECT a.n - b.n FROM a, b",
        "INSERT INTO sums SELECT a.n - b.n FROM a, b",
    ] {
        let writer = Fixture::new(TABLES).await;
        let reader = writer.other().await;
        // Only the load of the first table is then left to come between the two names.
        reader.run("FROM sums").await;
        reader.probe.take();
        reader
            .probe
            .before("read", async move { writer.run(BOTH).await });
        let answer = reader.rows(statement).await;
        assert_eq!(whole_reads(&reader), 1, "{statement}");
        match statement.starts_with("SELECT") {
            true => assert_eq!(answer, "0"),
            false => assert_eq!(reader.rows("FROM sums").await, "0"),
        }
    }
}

#[tokio::test]
async fn a_list_keeps_the_answers_that_came_before_it() {
    let fixture = Fixture::new(TABLES).await;
    let warehouse = inlay_iceberg::Warehouse::open(fixture.folder.path().to_str().unwrap());
    let lazy = warehouse.await.unwrap().begin_lazily().await.unwrap();
    let [a, new] = ["a", "new"].map(|name| Name::new("default", name));
    assert!(lazy.kind(&a).unwrap().is_some() && lazy.kind(&new).unwrap().is_none());
    assert!(lazy.has_namespace("default").unwrap() && !lazy.has_namespace("other").unwrap());
    assert!(!lazy.is_torn());
    fixture.run("ALTER TABLE a RENAME TO new").await;
    assert_eq!(
        Vec::from_iter(lazy.list("default").unwrap().into_keys()),
        ["a", "b", "sums"]
    );
    assert!(lazy.is_torn());
}
