//! Which files the keys of a source, and the fields of structs, leave to be opened, and which rows those of a join leave.

use crate::fixture::Fixture;
use crate::pruning::{assert_opens, opened};

/// Ten files of 1,000 ids each, and one whose ids are NULL.
const TABLE: &str = "CREATE TABLE t PARTITIONED BY (part) AS
    SELECT CASE WHEN value < 10000 THEN value END AS id, value / 1000 AS part, 'shop' AS shop, 0 AS n FROM range(10003)";

const ENDS: &str = "SELECT value AS id FROM range(10000) WHERE value < 1000 OR value >= 9000";

async fn merged(fixture: &Fixture, source: &str, on: &str) -> (usize, String) {
    let merge =
        format!("MERGE INTO t USING ({source}) s ON {on} WHEN MATCHED THEN UPDATE SET n = n + 1");
    opened(fixture, &merge).await
}

#[tokio::test(flavor = "multi_thread")]
async fn any_number_of_keys_prunes_the_files_between_them() {
    let fixture = Fixture::new(TABLE).await;
    assert_eq!(
        merged(&fixture, ENDS, "t.id = s.id").await,
        (2, "2000".into())
    );
    // Only the last of many batches reaches the second file, and a NULL reaches none.
    let late = "SELECT CASE WHEN value < 40000 THEN -value ELSE nullif(value - 35000, 5001) END AS id FROM range(40003)";
    assert_eq!(merged(&fixture, late, "t.id = s.id").await, (2, "3".into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_that_match_null_prune_and_are_hashed() {
    let fixture = Fixture::new(TABLE).await;
    let with_null = format!("SELECT id, 'shop' AS shop FROM ({ENDS} UNION ALL SELECT NULL)");
    for on in [
        "t.id IS NOT DISTINCT FROM s.id",
        "t.shop = s.shop AND s.id IS NOT DISTINCT FROM t.id",
        "(t.id = s.id OR (s.id IS NULL AND t.id IS NULL)) AND t.shop = s.shop",
    ] {
        assert_eq!(
            merged(&fixture, &with_null, on).await,
            (3, "2003".into()),
            "{on}"
        );
        let few = "SELECT 7 AS id, 'shop' AS shop";
        assert_eq!(merged(&fixture, few, on).await, (1, "1".into()), "{on}");
        let merge =
            format!("EXPLAIN MERGE INTO t USING ({with_null}) s ON {on} WHEN MATCHED THEN DELETE");
        let plan = fixture.rows(&merge).await;
        let join = plan
            .lines()
            .find(|line| line.contains("HashJoinExec"))
            .unwrap();
        assert!(join.contains("(id@") && !join.contains("filter="), "{join}");
    }
    // The key that is compared with `=` still matches no NULL.
    let on = "t.id = s.id AND t.shop IS NOT DISTINCT FROM s.shop";
    assert_eq!(merged(&fixture, &with_null, on).await, (2, "2000".into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_fields_of_structs_prune() {
    let fixture = Fixture::new(
        "CREATE TABLE t PARTITIONED BY (part) AS SELECT value / 10 AS part, MAP {'id': 0} AS tags,
          CASE WHEN value <> 25 THEN {id: value, place: {city: 'c' || (value / 10)}} END AS r FROM range(40)",
    )
    .await;
    let cases = [
        ("r.id = 12", 1, 1),
        ("r.id >= 20 AND r.id < 30", 1, 9),
        ("r.place.city = 'c3' OR r.id = 0", 2, 11),
        ("r.id > 100", 0, 0),
        ("r.id IS NULL", 4, 1),
    ];
    assert_opens(&fixture, "t", &cases).await;
    fixture
        .run("ALTER TABLE t RENAME COLUMN r.id TO number; ALTER TABLE t ADD COLUMN r.id BIGINT")
        .await;
    assert_opens(
        &fixture,
        "t",
        &[("r.number = 12", 1, 1), ("r.id IS NULL", 4, 40)],
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_keys_of_a_join_keep_rows_from_a_grouping_below_it() {
    let fixture = Fixture::new(
        "CREATE TABLE sales AS SELECT value % 100 AS item, value AS n FROM range(20000);
        CREATE TABLE few AS SELECT value * 99 AS item FROM range(2);
        CREATE TABLE most AS SELECT value AS item FROM range(100) WHERE value <> 50",
    )
    .await;
    for (keys, answer, groups) in [("few", "2 3999800", 2), ("most", "99 197990000", 100)] {
        let query = format!(
            "SELECT count(*), sum(total) FROM {keys} JOIN (SELECT item, sum(n) AS total FROM sales GROUP BY item) USING (item)"
        );
        assert_eq!(fixture.rows(&query).await, answer);
        let plan = fixture.rows(&format!("EXPLAIN ANALYZE {query}")).await;
        let grouping = plan
            .lines()
            .find(|line| line.contains("gby=[item"))
            .unwrap();
        assert!(
            grouping.contains(&format!("output_rows={groups},")),
            "{plan}"
        );
    }
}
