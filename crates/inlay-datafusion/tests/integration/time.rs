//! Times in plain `ctx.sql`, and the files that a filter opens under a time zone.

use datafusion::scalar::ScalarValue;

use crate::fixture::{Fixture, text};

const TABLE: &str = "CREATE TABLE t (d DATE, ts TIMESTAMP, tz TIMESTAMPTZ, s STRING);
    INSERT INTO t VALUES ('2026-03-01', '2026-03-01 03:00:00', '2026-03-01 20:00:00Z', NULL)";

#[tokio::test]
async fn plain_writes_store_the_right_times() {
    #[rustfmt::skip]
    let cases = [
        ("UTC", "UPDATE t SET ts = d - INTERVAL '1 second'", "ts", "2026-02-28T23:59:59"),
        ("UTC", "UPDATE t SET ts = d + $1::INTERVAL", "ts", "2026-03-01T06:00:00"),
        ("UTC", "UPDATE t SET ts = tz AT TIME ZONE 'Asia/Tokyo'", "ts", "2026-03-02T05:00:00"),
        ("UTC", "UPDATE t SET tz = ts AT TIME ZONE 'Asia/Tokyo'", "tz", "2026-02-28T18:00:00Z"),
        ("UTC", "UPDATE t SET s = date_format(d, 'yyyy') || to_char(d, 'MM')", "s", "202603"),
        ("UTC", "DELETE FROM t WHERE ts - DATE '2020-01-01' < INTERVAL '1 day'", "count(*)", "1"),
        ("Asia/Tokyo", "UPDATE t SET d = tz, ts = tz", "d, ts", "2026-03-02 2026-03-02T05:00:00"),
        ("Asia/Tokyo", "DELETE FROM t WHERE tz >= '2026-03-02'", "count(*)", "0"),
        ("Asia/Tokyo", "INSERT INTO t (tz) VALUES ('2020-01-01')", "min(tz)", "2019-12-31T15:00:00Z"),
        ("Asia/Tokyo", "INSERT INTO t (tz) VALUES ('2020-01-01' AT TIME ZONE 'UTC')", "min(tz)", "2020-01-01T00:00:00Z"),
    ];
    for (zone, write, columns, expected) in cases {
        let fixture = Fixture::new(TABLE).await;
        let context = fixture.session.context();
        let set = format!("SET TimeZone = '{zone}'");
        context.sql(&set).await.unwrap();
        let hours = ScalarValue::new_interval_mdn(0, 0, 6 * 3_600_000_000_000);
        let frame = context.sql(write).await.unwrap();
        text(frame.with_param_values(vec![hours]).unwrap())
            .await
            .unwrap();
        let stored = context.sql(&format!("SELECT {columns} FROM t")).await;
        assert_eq!(text(stored.unwrap()).await.unwrap(), expected, "{write}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn filters_prune_under_a_zone() {
    let fixture = Fixture::new(
        "CREATE TABLE t PARTITIONED BY (days(tz)) AS SELECT value AS tz FROM
          range(TIMESTAMPTZ '2026-01-01', TIMESTAMPTZ '2026-01-31', INTERVAL '1 hour')",
    )
    .await;
    for (zone, filter, files, rows) in [
        ("UTC", "CAST(tz AS DATE) = '2026-01-15'", 1, 24),
        ("UTC", "date_trunc('day', tz) = '2026-01-15'", 1, 24),
        ("UTC", "tz < DATE '2026-01-01' + INTERVAL '30 hours'", 2, 30),
        ("Asia/Tokyo", "tz < '2026-01-02'", 1, 15),
        ("Asia/Tokyo", "CAST(tz AS DATE) = '2026-01-15'", 6, 24),
        (
            "America/Denver",
            "date_trunc('day', tz) = '2026-01-15'",
            6,
            24,
        ),
    ] {
        let fresh = fixture.other().await;
        fresh.run(&format!("SET TimeZone = '{zone}'")).await;
        let count = format!("SELECT count(_pos) FROM t WHERE {filter}");
        assert_eq!(fresh.rows(&count).await, rows.to_string(), "{filter}");
        assert_eq!(fresh.probe.take_read(".parquet").len(), files, "{filter}");
    }
}
