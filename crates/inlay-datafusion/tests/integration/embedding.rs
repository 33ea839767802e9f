//! Inlay in a user's own context, and what plain `ctx.sql` does there.

use datafusion::dataframe::DataFrameWriteOptions;
use datafusion::prelude::SessionContext;
use datafusion::scalar::ScalarValue;
use inlay_datafusion::{ErrorKind, Result, Session, error_kind, error_message};

use crate::fixture::{Fixture, text};

const TABLE: &str =
    "CREATE TABLE t (id INT NOT NULL, v INT); INSERT INTO t VALUES (1, 10), (2, 20), (3, NULL)";
const ALL: &str = "SELECT * FROM t ORDER BY id";

async fn plain(fixture: &Fixture, sql: &str, values: &[ScalarValue]) -> Result<String> {
    text(
        fixture
            .session
            .context()
            .sql(sql)
            .await?
            .with_param_values(values.to_vec())?,
    )
    .await
}

#[tokio::test]
async fn plain_writes_are_right() {
    let (two, seven) = (ScalarValue::from(2), ScalarValue::from(7));
    let cases: [(&str, &[ScalarValue], &str, &str); 17] = [
        ("DELETE FROM t WHERE id IN (SELECT 2)", &[], "1", "1 10; 3 NULL"),
        ("DELETE FROM t WHERE false", &[], "0", "1 10; 2 20; 3 NULL"),
        ("DELETE FROM t WHERE v <> 10", &[], "1", "1 10; 3 NULL"),
        ("DELETE FROM t WHERE id = 3 OR id * 10 NOT IN (SELECT v FROM t WHERE id <> 1)", &[], "1", "1 10; 2 20"),
        ("DELETE FROM t WHERE EXISTS (SELECT 1 FROM t u WHERE u.id = t.id + 1)", &[], "2", "3 NULL"),
        ("DELETE FROM t WHERE id = $1 OR id IN (SELECT id FROM t WHERE v < $2 + 5)", &[two.clone(), seven.clone()], "2", "3 NULL"),
        ("DELETE FROM t", &[], "3", ""),
        ("TRUNCATE TABLE t", &[], "3", ""),
        ("UPDATE t SET v = $2 WHERE id = $1", &[two.clone(), seven.clone()], "1", "1 10; 2 7; 3 NULL"),
        ("UPDATE t AS x SET v = id, id = x.v WHERE x.v IS NOT NULL", &[], "2", "3 NULL; 10 1; 20 2"),
        ("UPDATE t SET v = (SELECT max(v) FROM t) WHERE 1 = 0", &[], "0", "1 10; 2 20; 3 NULL"),
        ("UPDATE t SET v = v * 1.06", &[], "3", "1 11; 2 21; 3 NULL"),
        ("UPDATE t SET v = CAST(v * 1.06 AS INT)", &[], "3", "1 10; 2 21; 3 NULL"),
        ("INSERT INTO t VALUES ($2, 1.5), (8, $1)", &[two.clone(), seven.clone()], "2", "1 10; 2 20; 3 NULL; 7 2; 8 2"),
        ("INSERT INTO t (id) SELECT max(id) + 1 FROM t", &[], "1", "1 10; 2 20; 3 NULL; 4 NULL"),
        ("INSERT OVERWRITE t SELECT id, 0 FROM t WHERE id > 2", &[], "1", "3 0"),
        (
            "MERGE INTO t x USING (VALUES (1, 5), (4, 6)) s(id, v) ON x.id = s.id
             WHEN MATCHED THEN UPDATE SET v = s.v + $1 WHEN NOT MATCHED THEN INSERT (id, v) VALUES (s.id, s.v)
             WHEN NOT MATCHED BY SOURCE AND x.v IS NULL THEN DELETE",
            std::slice::from_ref(&two),
            "3",
            "1 7; 2 20; 4 6",
        ),
    ];
    for (sql, values, count, rows) in cases {
        let fixture = Fixture::new(TABLE).await;
        assert_eq!(
            plain(&fixture, sql, values)
                .await
                .map_err(|error| error_message(&error)),
            Ok(count.into()),
            "{sql}"
        );
        assert_eq!(fixture.rows(ALL).await, rows, "{sql}");
    }
}

#[tokio::test]
async fn plain_statements_that_would_be_wrong_are_refused() {
    let fixture = Fixture::new(TABLE).await;
    let cases = [
        (
            "DELETE FROM t LIMIT 1",
            "LIMIT in a DELETE is not supported",
        ),
        ("UPDATE t SET v = id + 9223372036854775807", "verflow"),
        ("UPDATE t SET id = NULL", "column id is required"),
        ("REPLACE INTO t VALUES (1, 1)", "not supported"),
        ("PREPARE p AS DELETE FROM t WHERE false", "PREPARE"),
        ("PREPARE p AS SELECT * FROM t", "PREPARE"),
        ("CREATE OR REPLACE TABLE t AS SELECT 1", "Session::sql"),
        ("CREATE TABLE u (a INT)", "Session::sql"),
        ("CREATE SCHEMA IF NOT EXISTS s", "Session::sql"),
        ("SELECT * FROM t TABLESAMPLE (1 PERCENT)", "TABLESAMPLE"),
    ];
    for (sql, cause) in cases {
        let error = plain(&fixture, sql, &[]).await.unwrap_err();
        assert!(error_message(&error).contains(cause), "{sql}: {error}");
        assert_eq!(error_kind(&error), ErrorKind::Invalid, "{sql}");
    }
    fixture
        .run("SET datafusion.sql_parser.dialect = 'databricks'")
        .await;
    assert!(
        error_message(
            &plain(&fixture, "SELECT * FROM t VERSION AS OF 1", &[])
                .await
                .unwrap_err()
        )
        .contains("AS OF")
    );
    assert_eq!(fixture.rows(ALL).await, "1 10; 2 20; 3 NULL");
}

#[tokio::test]
async fn a_context_keeps_its_own_tables_and_can_mix_them_with_ours() -> Result<()> {
    let fixture = Fixture::new(TABLE).await;
    let ctx = SessionContext::new();
    ctx.register_batch(
        "mine",
        ctx.sql("SELECT value AS id, value * 10 AS v FROM range(3, 5)")
            .await?
            .collect()
            .await?
            .remove(0),
    )?;
    let inlay = Session::attach(&ctx, fixture.warehouse.clone())?;
    assert!(Session::attach(&ctx, fixture.warehouse.clone()).is_err());

    let merge = "MERGE INTO inlay.default.t USING MINE s ON t.id = s.id AND s.v > $1 WHEN MATCHED THEN UPDATE SET *";
    assert_eq!(
        text(
            inlay
                .sql_with_parameters(merge, vec![ScalarValue::from(0)])
                .await?
        )
        .await?,
        "1"
    );
    assert_eq!(
        text(inlay.sql("INSERT INTO mine VALUES (5, 50)").await?).await?,
        "1"
    );
    let newer = ctx.sql("SELECT * FROM mine WHERE id > 3").await?;
    newer
        .write_table("inlay.default.t", DataFrameWriteOptions::new())
        .await?;
    assert_eq!(fixture.rows(ALL).await, "1 10; 2 20; 3 30; 4 40; 5 50");

    inlay
        .sql("CREATE VIEW inlay.default.big AS SELECT id FROM t WHERE v > 40")
        .await?;
    assert_eq!(
        text(ctx.sql("SELECT * FROM inlay.default.big").await?).await?,
        "5"
    );
    Ok(())
}

#[tokio::test]
async fn a_query_stays_at_its_snapshot_and_a_write_runs_on_the_latest() -> Result<()> {
    let fixture = Fixture::new(TABLE).await;
    let ctx = fixture.session.context();
    let (ours, theirs) = (fixture.session.sql(ALL).await?, ctx.sql(ALL).await?);
    let write = ctx.sql("UPDATE t SET v = v + 1").await?;
    fixture
        .run("DELETE FROM t WHERE id > 1; INSERT INTO t VALUES (4, 0)")
        .await;
    assert_eq!(text(write).await?, "2");
    assert_eq!(fixture.rows(ALL).await, "1 11; 4 1");
    for query in [ours, theirs] {
        assert_eq!(text(query).await?, "1 10; 2 20; 3 NULL");
    }
    Ok(())
}

#[tokio::test]
async fn a_plain_query_sees_all_its_tables_at_one_moment() -> Result<()> {
    let fixture =
        Fixture::new("CREATE TABLE a AS SELECT 1 AS n; CREATE TABLE b AS SELECT 1 AS n").await;
    let (reader, writer) = (fixture.other().await, fixture.other().await);
    // The first table is loaded after its pointer was read, and before the second one's is.
    reader.probe.before("read", async move {
        writer
            .run("BEGIN; UPDATE a SET n = 2; UPDATE b SET n = 2; COMMIT")
            .await
    });
    assert_eq!(
        plain(&reader, "SELECT a.n, b.n FROM a, b", &[]).await?,
        "2 2"
    );
    Ok(())
}

#[tokio::test]
async fn a_parameter_reaches_a_subquery_that_is_planned_apart() -> Result<()> {
    let fixture = Fixture::new("CREATE TABLE t (n INT)").await;
    let query = format!("SELECT $1 + {}$2{}", "(SELECT ".repeat(6), ")".repeat(6));
    let values = vec![ScalarValue::from(40), ScalarValue::from(2)];
    let rows = fixture.session.sql_with_parameters(&query, values).await?;
    assert_eq!(text(rows).await?, "42");
    Ok(())
}

#[tokio::test]
async fn a_parameter_is_a_value_and_never_sql() -> Result<()> {
    let fixture = Fixture::new("CREATE TABLE t (s STRING, u UUID, d DECIMAL(20, 2))").await;
    let uuid = "f79c3e09-677c-4bbd-a479-3f349cb785e7";
    let values = vec![
        ScalarValue::from("'); DROP TABLE t; --"),
        ScalarValue::from(uuid),
    ];
    fixture
        .session
        .sql_with_parameters("INSERT INTO t (s, u) VALUES ($1, $2)", values.clone())
        .await?;
    let update = "UPDATE t SET d = 12345678901234567.89 WHERE s = $1 AND u = $2";
    assert_eq!(plain(&fixture, update, &values).await?, "1");
    assert_eq!(
        fixture.rows("SELECT s, d FROM t").await,
        "'); DROP TABLE t; -- 12345678901234567.89"
    );
    assert!(
        fixture
            .session
            .sql("DELETE FROM t WHERE s = $1")
            .await
            .is_err()
    );
    Ok(())
}
