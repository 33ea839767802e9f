//! Two writers of one file: both commit unless they meet in a row.

use inlay_datafusion::{ErrorKind, error_kind, error_message};

use crate::fixture::Fixture;

/// The properties of a table with small pages, in which `auto` defers changes to up to a tenth of a file.
pub(crate) fn properties(format: u8, rewrite: &str, isolation: &str) -> String {
    let levels = ["update", "delete", "merge"]
        .map(|verb| format!("'write.{verb}.isolation-level' = '{isolation}'"));
    format!(
        "TBLPROPERTIES ('format-version' = '{format}', 'inlay.rewrite' = '{rewrite}', {},
            'write.parquet.page-row-limit' = '16', 'write.parquet.row-group-limit' = '64',
            'inlay.defer-from-bytes' = '0', 'inlay.fold-at-share' = '0.1')",
        levels.join(", ")
    )
}

/// One file of even ids and one of odd ids. Under `auto`, the ids 4 and 104 are in a carrier.
async fn table(format: u8, rewrite: &str, isolation: &str) -> Fixture {
    Fixture::new(&format!(
        "CREATE TABLE t (id BIGINT, k BIGINT, v BIGINT, s STRUCT<a STRING>) PARTITIONED BY (k) {};
        INSERT INTO t SELECT value, value % 2, 0, {{'a': 'x'}} FROM range(200) ORDER BY 1; CREATE INDEX ON t (id);
        UPDATE t SET v = 1 WHERE id IN (4, 104); ALTER TABLE t CREATE TAG start",
        properties(format, rewrite, isolation)
    ))
    .await
}

const RESET: &str =
    "CALL system.set_current_snapshot('t', (SELECT snapshot_id FROM t.refs WHERE name = 'start'))";
const SORT: &str =
    "CALL system.rewrite_data_files('t', 'sort', 'id DESC', options => map('rewrite-all', 'true'))";

/// Each kind of change, to the hundred ids that begin at `BASE`.
const CHANGES: [&str; 8] = [
    "UPDATE t SET v = v + 7 WHERE id IN (BASE + 2, BASE + 4)",
    "DELETE FROM t WHERE id IN (BASE, BASE + 4, BASE + 6)",
    "UPDATE t SET s = {'a': 'folded'} WHERE id BETWEEN BASE + 10 AND BASE + 50",
    "UPDATE t SET k = 1, v = 3 WHERE id IN (BASE + 4, BASE + 8)",
    "MERGE INTO t USING (SELECT unnest([BASE + 4, BASE + 20, BASE + 1000]) AS id, 0 AS k, 5 AS v, {'a': 'm'} AS s) n
        ON t.id = n.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
    "DELETE FROM t WHERE id = BASE + 2; UPDATE t SET id = id + 2000 WHERE id = BASE + 12;
        UPDATE t SET v = v + 1 WHERE id BETWEEN BASE AND BASE + 30; UPDATE t SET v = 9 WHERE id = BASE + 4",
    "INSERT INTO t (id, k) SELECT BASE + 3000 + value, 0 FROM range(20); UPDATE t SET v = 2 WHERE id IN (BASE + 3000, BASE + 14)",
    "DELETE FROM t WHERE id BETWEEN BASE AND BASE + 99",
];

fn at(base: u32, change: &str) -> String {
    change.replace("BASE", &base.to_string())
}

/// The rows, and what the index finds. In format 3, also each old row's id and how many commits ago it changed.
async fn contents(fixture: &Fixture, format: u8) -> String {
    let lineage = match format {
        3 => {
            ", CASE WHEN _row_id < 200 THEN _row_id END AS row_id, dense_rank() OVER (ORDER BY _last_updated_sequence_number) AS age"
        }
        _ => "",
    };
    let all = format!("SELECT * {lineage} FROM t ORDER BY id");
    let by_key = "FROM t WHERE id IN (2, 4, 8, 14, 20, 104, 108, 198, 1000, 1100, 2012, 2112, 3000) ORDER BY id";
    fixture.rows(&all).await + &fixture.rows(by_key).await
}

/// Each change meets another, which `shift` picks, and perhaps upkeep. The result must be that of one after the other.
async fn check_pairs(format: u8, rewrite: &str, isolation: &str, shift: usize) {
    let ours = table(format, rewrite, isolation).await;
    let other = ours.other().await;
    for (i, change) in CHANGES.iter().enumerate() {
        let theirs = format!(
            "BEGIN; {}; COMMIT",
            at(100, CHANGES[(i + shift) % CHANGES.len()])
        );
        let theirs = match (i + shift / 2) % 3 {
            0 => theirs,
            1 => format!("{theirs}; {SORT}"),
            _ => format!("OPTIMIZE t; {theirs}"),
        };
        let change = at(0, change);
        ours.run(&format!("BEGIN; {change}")).await;
        other.run(&theirs).await;
        let between = other
            .rows("SELECT snapshot_id FROM t.refs WHERE name = 'main'")
            .await;
        let outcome = ours.try_run("COMMIT; CALL system.verify_table('t')").await;
        assert!(outcome.is_ok(), "{change} / {theirs}: {outcome:?}");
        let together = contents(&ours, format).await;
        ours.run(&format!(
            "CALL system.set_current_snapshot('t', {between}); BEGIN; {change}; COMMIT"
        ))
        .await;
        assert_eq!(
            together,
            contents(&ours, format).await,
            "{change} / {theirs}"
        );
        ours.run(RESET).await;
    }
}

#[tokio::test]
async fn different_rows_under_pages() {
    check_pairs(3, "pages", "serializable", 5).await;
}

#[tokio::test]
async fn different_rows_under_files() {
    check_pairs(2, "files", "snapshot", 3).await;
}

#[tokio::test]
async fn different_rows_under_auto_in_format_2() {
    check_pairs(2, "auto", "serializable", 2).await;
}

#[tokio::test]
async fn different_rows_under_auto_in_format_3() {
    check_pairs(3, "auto", "snapshot", 4).await;
}

async fn conflict(ours: &Fixture, change: &str, theirs: &str) -> Option<String> {
    ours.run(&format!("BEGIN; {change}")).await;
    ours.other().await.run(theirs).await;
    let error = ours.try_run("COMMIT").await.err()?;
    assert_eq!(error_kind(&error), ErrorKind::Conflict, "{error}");
    Some(error_message(&error))
}

#[tokio::test]
async fn a_conflict_names_the_row_and_what_was_done_to_it() {
    let cases = [
        (
            "UPDATE t SET v = 8 WHERE id IN (2, 6)",
            "UPDATE t SET v = 9 WHERE id IN (6, 8)",
            "updated the row (id = 6, k = 0, v = 0)",
        ),
        (
            "DELETE FROM t WHERE id = 4",
            "UPDATE t SET v = 9 WHERE id = 4",
            "updated the row (id = 4, k = 0, v = 1)",
        ),
        (
            "UPDATE t SET v = 8 WHERE id = 4",
            "OPTIMIZE t; DELETE FROM t WHERE id IN (0, 4)",
            "deleted the row (id = 4, k = 0, v = 1)",
        ),
        // A row that keeps its value, beside one that does not, and after a splice that moved it.
        (
            "UPDATE t SET v = 1 WHERE id IN (2, 4)",
            "DELETE FROM t WHERE id = 4",
            "deleted the row (id = 4,",
        ),
        (
            "DELETE FROM t WHERE id < 40; UPDATE t SET v = 0 WHERE id = 50",
            "UPDATE t SET v = 9 WHERE id = 50",
            "updated the row (id = 50,",
        ),
        (
            "DELETE FROM t WHERE k = 1",
            "UPDATE t SET v = 9 WHERE id = 7",
            "updated the row (id = 7,",
        ),
    ];
    for (format, rewrite, isolation) in [
        (2, "auto", "snapshot"),
        (3, "auto", "serializable"),
        (3, "pages", "snapshot"),
    ] {
        let ours = table(format, rewrite, isolation).await;
        for (change, theirs, expected) in cases {
            let message = conflict(&ours, change, theirs).await.unwrap_or_default();
            assert!(
                message.contains(&format!("but another writer {expected}")),
                "{rewrite}: {change} / {theirs}: {message}"
            );
            ours.run(RESET).await;
        }
    }
}

#[tokio::test]
async fn a_read_conflicts_with_the_old_and_the_new_values_that_it_matches() {
    const UPSERT: &str = "MERGE INTO t USING (SELECT unnest([2, 500]) AS id, unnest([0, 1]) AS k) n ON t.id = n.id AND t.k = n.k
        WHEN MATCHED THEN UPDATE SET v = 2 WHEN NOT MATCHED THEN INSERT (id, k) VALUES (n.id, n.k)";
    let read = |condition| format!("INSERT INTO u SELECT count(*) FROM t WHERE {condition}");
    let cases = [
        (read("v = 1"), "UPDATE t SET v = 2 WHERE id = 4", true),
        (read("v = 1"), "UPDATE t SET v = 1 WHERE id = 6", true),
        (read("v = 1"), "UPDATE t SET v = 2 WHERE id = 6", false),
        (
            read("v = 1"),
            "UPDATE t SET v = 2 WHERE id BETWEEN 6 AND 60",
            false,
        ),
        (read("id % 10 = 3"), "DELETE FROM t WHERE id = 13", true),
        (
            read("id % 10 = 3"),
            "DELETE FROM t WHERE id = 15; INSERT INTO t (id, k) VALUES (300, 0), (304, 0)",
            false,
        ),
        (
            read("s.a = 'y'"),
            "UPDATE t SET s = {'a': 'y'} WHERE id = 9",
            true,
        ),
        (
            read("s.a = 'y'"),
            "UPDATE t SET s = {'a': 'z'} WHERE id = 9",
            false,
        ),
        // A condition that fails on a new row, or that is about no value of it, rules nothing out.
        (
            read("10 / (v + 1) = 3"),
            "UPDATE t SET v = -1 WHERE id = 9",
            true,
        ),
        (read("_pos = 50"), "DELETE FROM t WHERE id = 9", true),
        (read("true"), SORT, false),
        (UPSERT.into(), "INSERT INTO t (id, k) VALUES (500, 1)", true),
        (UPSERT.into(), "UPDATE t SET id = 500 WHERE id = 9", true),
        (
            UPSERT.into(),
            "INSERT INTO t (id, k) VALUES (500, 0), (2, 1), (499, 1)",
            false,
        ),
    ];
    for rewrite in ["pages", "auto"] {
        let ours = table(2, rewrite, "serializable").await;
        ours.run("CREATE TABLE u (n BIGINT)").await;
        for (change, theirs, conflicts) in &cases {
            let message = conflict(&ours, change, theirs).await;
            assert_eq!(
                message.is_some(),
                *conflicts,
                "{rewrite}: {change} / {theirs}: {message:?}"
            );
            ours.run(RESET).await;
        }
    }
}

#[tokio::test]
async fn equal_rows_are_neither_lost_nor_doubled_by_a_compaction() {
    let ours = Fixture::new(
        "CREATE TABLE t (id INT, m MAP<STRING, DOUBLE>);
        INSERT INTO t VALUES (1, map('a', 'NaN'::DOUBLE)), (1, map('a', 'NaN'::DOUBLE)), (2, NULL), (2, NULL), (1, NULL);
        INSERT INTO t VALUES (1, map('a', 'NaN'::DOUBLE)), (2, NULL), (3, NULL)",
    )
    .await;
    let change =
        "UPDATE t SET id = 7 WHERE id = 1 AND _pos = 0; DELETE FROM t WHERE id = 2 AND _pos > 1";
    assert_eq!(conflict(&ours, change, SORT).await, None);
    assert_eq!(
        ours.rows("FROM t ORDER BY id, m IS NULL").await,
        "1 {a: NaN}; 1 NULL; 2 NULL; 3 NULL; 7 {a: NaN}; 7 {a: NaN}"
    );
}

#[tokio::test]
async fn a_row_that_a_compaction_took_to_a_new_spec_ends_in_the_right_partition() {
    let ours = Fixture::new(
        "CREATE TABLE t AS SELECT value AS id, value % 2 AS k FROM range(4);
        ALTER TABLE t ADD PARTITION FIELD k; ALTER TABLE t ADD COLUMN late INT",
    )
    .await;
    let change = "UPDATE t SET k = 1, late = 5 WHERE id = 0";
    assert_eq!(conflict(&ours, change, SORT).await, None);
    assert_eq!(
        conflict(
            &ours,
            "UPDATE t SET late = 6 WHERE id = 1",
            "DELETE FROM t WHERE id = 3"
        )
        .await,
        None
    );
    ours.run("CALL system.verify_table('t')").await;
    assert_eq!(
        ours.rows("FROM t WHERE k = 1 ORDER BY id").await,
        "0 1 5; 1 1 6"
    );
}

#[tokio::test]
async fn a_commit_that_loses_race_after_race_keeps_only_its_last_files() {
    for rewrite in ["pages", "auto"] {
        let ours = table(3, rewrite, "serializable").await;
        let (other, probe) = (ours.other().await, ours.probe.clone());
        ours.run("BEGIN; UPDATE t SET id = -2, v = 5 WHERE id = 2")
            .await;
        other.run("DELETE FROM t WHERE id = 0").await;
        ours.probe.before("commit", async move {
            other
                .run("UPDATE t SET v = 6 WHERE id BETWEEN 6 AND 60")
                .await;
            probe.before("commit", async move { other.run(SORT).await });
        });
        ours.run("COMMIT; CALL system.verify_table('t')").await;
        let rows = "SELECT id, v FROM t WHERE id IN (-2, 0, 2, 4, 6) ORDER BY id";
        assert_eq!(ours.rows(rows).await, "-2 5; 4 1; 6 6");
        let files = ours.files();
        ours.run("CALL system.remove_orphan_files('t', now(), allow_recent => true)")
            .await;
        assert_eq!(&files - &ours.files(), [].into());
    }
}
