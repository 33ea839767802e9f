//! Which files a statement opens, as seen at the storage.

use crate::fixture::Fixture;

/// The data files that a statement reads, starting from empty caches, and its rows.
pub(crate) async fn opened(fixture: &Fixture, sql: &str) -> (usize, String) {
    let fresh = fixture.other().await;
    let rows = fresh.rows(sql).await;
    (fresh.probe.take_read(".parquet").len(), rows)
}

pub(crate) async fn assert_opens(fixture: &Fixture, table: &str, cases: &[(&str, usize, usize)]) {
    for &(filter, files, rows) in cases {
        let sql = format!("SELECT count(_pos) FROM {table} WHERE {filter}");
        assert_eq!(
            opened(fixture, &sql).await,
            (files, rows.to_string()),
            "{filter}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_day_of_a_year_opens_one_file() {
    let fixture = Fixture::new(
        "CREATE SCHEMA silver;
        CREATE TABLE silver.events (event_id STRING, user_id BIGINT, city STRING, event_type STRING,
          event_ts TIMESTAMP) USING iceberg PARTITIONED BY (days(event_ts));
        ALTER TABLE silver.events WRITE ORDERED BY city, event_ts;
        ALTER TABLE silver.events SET TBLPROPERTIES ('write.parquet.page-row-limit' = '6');
        INSERT INTO silver.events SELECT 'e' || value, value, CASE WHEN value = 100 THEN 'Zug' ELSE 'city ' || (value % 4) END, 'view',
          CAST(1767225600 + value * 3600 AS TIMESTAMP) FROM range(8760)",
    )
    .await;
    assert_eq!(
        fixture
            .rows("SELECT count(*) FROM silver.events.files")
            .await,
        "365"
    );
    let cases = [
        (
            "event_ts >= '2026-08-15' AND event_ts < '2026-08-16'",
            1,
            24,
        ),
        (
            "event_ts BETWEEN TIMESTAMP '2026-08-15 00:00:00' AND TIMESTAMP '2026-08-16 05:00:00'",
            2,
            30,
        ),
        ("CAST(event_ts AS DATE) = DATE '2026-08-15'", 1, 24),
        (
            "CAST(event_ts AS DATE) IN ('2026-01-01', '2026-12-31')",
            2,
            48,
        ),
        ("date_trunc('day', event_ts) = '2026-08-15'", 1, 24),
        (
            "date_trunc('month', event_ts) = TIMESTAMP '2026-02-01'",
            28,
            672,
        ),
        (
            "date_trunc('day', event_ts) < '2026-01-03' OR NOT event_ts < '2026-12-31'",
            3,
            72,
        ),
        ("event_ts IS NULL", 0, 0),
        ("city = 'Zug'", 1, 1),
        ("city LIKE 'Z%'", 1, 1),
    ];
    assert_opens(&fixture, "silver.events", &cases).await;
    let plan = fixture.rows("EXPLAIN ANALYZE SELECT user_id FROM silver.events WHERE city = 'city 2' AND CAST(event_ts AS DATE) = '2026-08-15'").await;
    assert!(
        plan.contains("page_index_rows_pruned=24 total → 6 matched"),
        "{plan}"
    );

    let join = "SELECT user_id FROM silver.events JOIN (VALUES (TIMESTAMP '2026-01-02 01:00:00'), (TIMESTAMP '2026-01-02 02:00:00')) k(ts) ON event_ts = ts ORDER BY 1";
    assert_eq!(opened(&fixture, join).await, (1, "25; 26".into()));
    let merge = "MERGE INTO silver.events t
        USING (VALUES ('e5424', TIMESTAMP '2026-08-15 00:00:00'), ('new', TIMESTAMP '2026-08-15 23:30:00')) s(event_id, event_ts)
        ON t.event_id = s.event_id AND t.event_ts = s.event_ts
        WHEN MATCHED THEN UPDATE SET event_type = 'buy' WHEN NOT MATCHED THEN INSERT (event_id, event_ts) VALUES (s.event_id, s.event_ts)";
    assert_eq!(opened(&fixture, merge).await, (1, "2".into()));
    assert_eq!(
        opened(
            &fixture,
            "UPDATE silver.events SET user_id = 0 WHERE event_ts = '2026-03-01 12:00:00'"
        )
        .await,
        (1, "1".into())
    );

    // Metadata alone answers these.
    assert_eq!(
        opened(&fixture, "SELECT count(*) FROM silver.events").await,
        (0, "8761".into())
    );
    assert_eq!(
        opened(
            &fixture,
            "SELECT count(*) FROM silver.events WHERE event_ts >= '2026-12-01'"
        )
        .await,
        (0, "744".into())
    );
    let april =
        "SELECT count(*) FROM silver.events WHERE date_trunc('month', event_ts) = '2026-04-01'";
    assert_eq!(opened(&fixture, april).await, (0, "720".into()));
    assert_eq!(
        opened(
            &fixture,
            "DELETE FROM silver.events WHERE date_trunc('month', event_ts) = '2026-02-01'"
        )
        .await,
        (0, "672".into())
    );
    assert_eq!(
        opened(
            &fixture,
            "DELETE FROM silver.events WHERE event_ts < '2026-01-10 12:00:00'"
        )
        .await,
        (1, "228".into())
    );
    assert_eq!(
        opened(&fixture, "TRUNCATE silver.events").await,
        (0, "7861".into())
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn partition_values_prune_without_column_metrics() {
    let fixture = Fixture::new(
        "CREATE TABLE t (id BIGINT, code STRING, day DATE) PARTITIONED BY (bucket(8, id), truncate(1, code), months(day))
          TBLPROPERTIES ('write.metadata.metrics.default' = 'none');
        INSERT INTO t SELECT value, CASE value % 3 WHEN 0 THEN 'ab' WHEN 1 THEN 'bc' END,
          CASE value % 2 WHEN 0 THEN DATE '1969-12-31' ELSE DATE '1970-01-01' END FROM range(600)",
    )
    .await;
    assert_eq!(
        fixture
            .rows("SELECT count(*), sum(cardinality(lower_bounds)) FROM t.files")
            .await,
        "48 0"
    );
    let cases = [
        ("id = 34", 6, 1),
        ("id IN (34, 34 + 0)", 6, 1),
        ("id = 34 AND code LIKE 'bc%' AND day < '1970-01-01'", 1, 1),
        ("code IS NULL", 16, 200),
        ("code > 'c'", 0, 0),
        ("day = '1970-01-01' AND code IS NOT NULL", 16, 200),
    ];
    assert_opens(&fixture, "t", &cases).await;
    let merge = "MERGE INTO t USING (SELECT 34 AS id) s ON t.id = s.id WHEN MATCHED THEN DELETE";
    assert_eq!(opened(&fixture, merge).await, (6, "1".into()));
}

#[tokio::test]
async fn a_manifest_of_other_partitions_stays_shut() {
    let fixture = Fixture::new("CREATE TABLE t (k INT, v INT) PARTITIONED BY (k)").await;
    for k in 0..5 {
        fixture.run(&format!("INSERT INTO t VALUES ({k}, 0)")).await;
    }
    for sql in [
        "SELECT v FROM t WHERE k = 3",
        "MERGE INTO t USING (SELECT 3 AS k) s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = 1",
    ] {
        let fresh = fixture.other().await;
        fresh.run(sql).await;
        assert_eq!(fresh.probe.take_read("-m.avro").len(), 1, "{sql}");
    }
}

#[tokio::test]
async fn a_bloom_filter_skips_row_groups_and_learns_new_values() {
    let fixture = Fixture::new(
        "CREATE TABLE t TBLPROPERTIES ('write.parquet.bloom-filter-enabled.column.k' = 'true', 'write.parquet.row-group-limit' = '500')
          AS SELECT md5(CAST(value AS STRING)) AS k, value AS v FROM range(2000);
        UPDATE t SET k = '7777' WHERE v = 1200",
    )
    .await;
    assert_eq!(
        fixture.rows("SELECT v FROM t WHERE k = '7777'").await,
        "1200"
    );
    let plan = fixture
        .rows("EXPLAIN ANALYZE SELECT v FROM t WHERE k = '7777'")
        .await;
    assert!(
        plan.contains("row_groups_pruned_bloom_filter=4 total → 1 matched"),
        "{plan}"
    );
}
