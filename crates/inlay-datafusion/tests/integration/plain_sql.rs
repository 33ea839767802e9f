//! The corrections that an embedder's own `ctx.sql` gets, where DataFusion parses and plans.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::logical_expr::{cast, col};
use inlay_datafusion::{Result, error_message};

use crate::fixture::{Fixture, text};

const TABLES: &str = "
    CREATE TABLE z (k INT, ok BOOLEAN, s STRING);
    INSERT INTO z VALUES (1, true, 'x'), (2, false, NULL), (3, NULL, 'y');
    CREATE TABLE b (k INT, y INT); INSERT INTO b VALUES (3, 30), (4, 40)";

async fn plain(fixture: &Fixture, sql: &str) -> Result<String> {
    text(fixture.session.context().sql(sql).await?).await
}

#[tokio::test]
async fn queries_are_right() {
    let fixture = Fixture::new(TABLES).await;
    let cases = [
        (
            "SELECT k FROM z WHERE ok IS DISTINCT FROM true AND k = 2",
            "2",
        ),
        (
            "SELECT k FROM z WHERE s IS NOT DISTINCT FROM 'x' OR k = 3 ORDER BY k",
            "1; 3",
        ),
        (
            "SELECT k FROM z WHERE k IS NOT DISTINCT FROM 2 AND s IS NOT DISTINCT FROM NULL",
            "2",
        ),
        (
            "SELECT k FROM z FULL JOIN b USING (k) ORDER BY 1",
            "1; 2; 3; 4",
        ),
        (
            "SELECT k FROM (SELECT * FROM z LEFT JOIN b USING (k)) ORDER BY 1",
            "1; 2; 3",
        ),
        (
            "SELECT k, count(*) FROM z RIGHT JOIN b USING (k) GROUP BY k ORDER BY 1",
            "3 1; 4 1",
        ),
        (
            "SELECT z.k FROM z LEFT JOIN b USING (k) WHERE b.k IS NULL ORDER BY 1",
            "1; 2",
        ),
        (
            "SELECT k FROM z WHERE k IN (SELECT k FROM z ORDER BY k DESC OFFSET 2)",
            "1",
        ),
        (
            "SELECT nullif(named_struct('a', k), named_struct('a', k))['a'] FROM b",
            "NULL; NULL",
        ),
        (
            "WITH w AS (SELECT uuid() AS u FROM z) SELECT count(*) FROM w a JOIN w c ON a.u = c.u",
            "3",
        ),
        ("SELECT CAST(20 AS DECIMAL(9, 2)) / 3", "6.666667"),
    ];
    for (sql, expected) in cases {
        let rows = plain(&fixture, sql).await.map_err(|e| error_message(&e));
        assert_eq!(rows.as_deref(), Ok(expected), "{sql}");
    }
}

#[tokio::test]
async fn a_delete_keeps_the_rest_of_its_condition() {
    let fixture = Fixture::new(TABLES).await;
    let delete = "DELETE FROM z WHERE ok IS DISTINCT FROM true AND k = 2";
    assert_eq!(plain(&fixture, delete).await.unwrap(), "1");
    assert_eq!(fixture.rows("SELECT k FROM z ORDER BY k").await, "1; 3");
}

#[tokio::test]
async fn what_the_plan_cannot_tell_is_refused() {
    let fixture = Fixture::new(TABLES).await;
    let cases = [
        (
            "DELETE FROM z WHERE ok IS DISTINCT FROM k > 1 AND k < 3",
            "parentheses",
        ),
        (
            "DELETE FROM z WHERE k = 1 AND ok IS DISTINCT FROM true OR k = 2",
            "parentheses",
        ),
        (
            "DELETE FROM z WHERE NOT ok IS DISTINCT FROM true AND k = 2",
            "parentheses",
        ),
        ("INSERT INTO z (k) SELECT 2_500_000", "without underscores"),
        ("SELECT k * 9223372036854775807 FROM z", "verflow"),
    ];
    for (sql, cause) in cases {
        let message = error_message(&plain(&fixture, sql).await.unwrap_err());
        assert!(message.contains(cause), "{sql}: {message}");
    }
    assert_eq!(fixture.rows("SELECT count(*) FROM z").await, "3");
}

#[tokio::test]
async fn a_cast_in_a_data_frame_is_not_at_time_zone() {
    let script = "CREATE TABLE e AS SELECT TIMESTAMPTZ '2026-03-01 20:00:00Z' AS tz";
    let fixture = Fixture::new(script).await;
    let in_tokyo = DataType::Timestamp(TimeUnit::Nanosecond, Some("+09:00".into()));
    let table = fixture.session.context().table("e").await.unwrap();
    let frame = table.select([cast(col("tz"), in_tokyo)]).unwrap();
    assert_eq!(text(frame).await.unwrap(), "2026-03-02T05:00:00+09:00");
    let written = plain(&fixture, "SELECT tz AT TIME ZONE '+09:00' FROM e").await;
    assert_eq!(written.unwrap(), "2026-03-02T05:00:00");
}
