//! Deferred changes over many statements, and beside a second writer.

use inlay_datafusion::{ErrorKind, error_kind};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::fixture::Fixture;

fn table(name: &str, format: u8, properties: &str) -> String {
    format!(
        "CREATE TABLE {name} (id BIGINT, k BIGINT, v BIGINT) PARTITIONED BY (k) TBLPROPERTIES (
            'format-version' = '{format}', 'write.parquet.page-row-limit' = '16', 'write.parquet.row-group-limit' = '64',
            'inlay.defer-from-bytes' = '0', 'inlay.fold-at-share' = '0.2', {properties});
        INSERT INTO {name} SELECT value, value % 2, 0 FROM range(300) ORDER BY 1;"
    )
}

const AUTO: &str = "'inlay.rewrite' = 'auto'";
const CARRIERS: &str =
    "SELECT count(*) AS n FROM t.files WHERE file_path LIKE '%-carrier.parquet' GROUP BY partition";

/// `auto` and `pages` must end with the same rows in the same places, whatever leads there.
async fn ends_as_splices_would(format: u8) {
    let mut random = StdRng::seed_from_u64(format.into());
    let tables = table("t", format, AUTO) + &table("u", format, "'inlay.rewrite' = 'pages'");
    // Building an index takes a sequence number, so both tables do that.
    let indexes = "CREATE INDEX ON t (id); CREATE INDEX i ON u (id); DROP INDEX i ON u";
    let fixture = Fixture::new(&(tables + indexes)).await;
    let (mut most_carriers, mut folds) = (0, 0);
    for step in 1..=36 {
        let mut change = || {
            let ids = Vec::from_iter(
                (0..random.random_range(1..8)).map(|_| random.random_range(0..120).to_string()),
            )
            .join(", ");
            match random.random_range(0..20) {
                0 => format!("UPDATE TABLE SET v = v + 1 WHERE id % 3 = {};", step % 3),
                1..4 => format!("DELETE FROM TABLE WHERE id IN ({ids});"),
                4..8 => format!(
                    "MERGE INTO TABLE x USING (SELECT DISTINCT id, id % 2 AS k, {} AS v FROM (SELECT unnest([{ids}]) AS id)) s
                    ON x.id = s.id WHEN MATCHED THEN UPDATE SET *;",
                    random.random_range(1000..1_i64 << 40)
                ),
                _ => format!("UPDATE TABLE SET v = v + 1 WHERE id IN ({ids});"),
            }
        };
        let script = match step % 6 {
            0 => format!("BEGIN; {} {} {} COMMIT", change(), change(), change()),
            _ => change(),
        };
        for name in ["t", "u"] {
            fixture.run(&script.replace("TABLE", name)).await;
        }
        let rows = |name| {
            format!("SELECT * FROM {name} WHERE id IN (1, 2, 3, {step}) OR v <> 0 ORDER BY id")
        };
        assert_eq!(
            fixture.rows(&rows("t")).await,
            fixture.rows(&rows("u")).await,
            "{script}"
        );

        let carriers = fixture
            .rows(&format!("SELECT coalesce(max(n), 0) FROM ({CARRIERS})"))
            .await;
        most_carriers = most_carriers.max(carriers.parse().unwrap());
        let last = "SELECT summary['inlay.pages-rewritten'] FROM t.snapshots ORDER BY committed_at DESC LIMIT 1";
        folds += usize::from(fixture.rows(last).await != "0");
    }
    assert_eq!(most_carriers, 4);
    assert!((2..24).contains(&folds), "{folds}");

    fixture
        .run("CALL system.verify_table('t'); OPTIMIZE t; CALL system.verify_table('t')")
        .await;
    // Which partition gets the first ids is up to the order of their files.
    let lineage = match format {
        3 => ", _row_id - min(_row_id) OVER (PARTITION BY k), _last_updated_sequence_number",
        _ => "",
    };
    let places = |name| format!("SELECT *, _pos {lineage} FROM {name} ORDER BY id");
    assert_eq!(
        fixture.rows(&places("t")).await,
        fixture.rows(&places("u")).await
    );
    assert_eq!(fixture.rows("SELECT count(*) FROM t.files").await, "2");
}

#[tokio::test]
async fn format_2_ends_as_splices_would() {
    ends_as_splices_would(2).await;
}

#[tokio::test]
async fn format_3_ends_as_splices_would() {
    ends_as_splices_would(3).await;
}

/// Both of each pair edit one row, in its file or in a carrier. Had the second committed, it would be lost or doubled.
#[tokio::test]
async fn changes_of_one_row_conflict_however_they_are_made() {
    const CHANGES: [&str; 5] = [
        "DELETE FROM t WHERE id = 20",
        "UPDATE t SET v = 9 WHERE id IN (2, 20)",
        "UPDATE t SET v = 9 WHERE k = 0 AND id < 60",
        "UPDATE t SET v = 9 WHERE k = 0 AND id > 10",
        "DELETE FROM t WHERE k = 0",
    ];
    let levels =
        "'write.update.isolation-level' = 'snapshot', 'write.delete.isolation-level' = 'snapshot'";
    for format in [2, 3] {
        let fixture = Fixture::new(&table("t", format, &format!("{AUTO}, {levels}"))).await;
        fixture
            .run("UPDATE t SET v = 1 WHERE id IN (2, 4); ALTER TABLE t CREATE TAG start")
            .await;
        let other = fixture.other().await;
        let of_carrier = ("UPDATE t SET v = 8 WHERE id = 4", [CHANGES[2], CHANGES[4]]);
        let pairs = CHANGES
            .iter()
            .flat_map(|ours| [CHANGES[0], CHANGES[3]].map(|theirs| (*ours, theirs)));
        for (ours, theirs) in pairs.chain(of_carrier.1.map(|theirs| (of_carrier.0, theirs))) {
            fixture.run(&format!("BEGIN; {ours}")).await;
            other.run(theirs).await;
            let error = fixture.try_run("COMMIT").await.expect_err(ours);
            assert_eq!(error_kind(&error), ErrorKind::Conflict, "{ours} / {theirs}");
            fixture.run("CALL system.set_current_snapshot('t', (SELECT snapshot_id FROM t.refs WHERE name = 'start'))").await;
        }
    }
}

#[tokio::test]
async fn deferred_changes_of_different_files_both_commit() {
    let fixture = Fixture::new(&format!(
        "CREATE TABLE t (id BIGINT) TBLPROPERTIES ({AUTO}, 'inlay.defer-from-bytes' = '0');
        INSERT INTO t FROM range(100); INSERT INTO t FROM range(100, 200);
        BEGIN; DELETE FROM t WHERE id = 1"
    ))
    .await;
    fixture
        .other()
        .await
        .run("DELETE FROM t WHERE id = 101")
        .await;
    fixture.run("COMMIT").await;
    assert_eq!(
        fixture
            .rows("SELECT count(*), (SELECT count(*) FROM t.delete_files) AS n FROM t")
            .await,
        "198 2"
    );
}

#[tokio::test]
async fn an_upgrade_and_the_numbering_after_it_conflict_with_copies_from_before() {
    const UPGRADE: &str = "ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3')";
    let fixture = Fixture::new(&table("t", 2, AUTO)).await;
    let other = fixture.other().await;
    fixture.run("BEGIN; DELETE FROM t WHERE id = 0").await;
    let refusal = fixture.try_run(UPGRADE).await.unwrap_err().to_string();
    assert!(
        refusal.contains("commit them before the upgrade"),
        "{refusal}"
    );
    fixture
        .run("ROLLBACK; UPDATE t SET v = 1 WHERE id = 4")
        .await;

    for theirs in [UPGRADE, "INSERT INTO t VALUES (300, 5, 0)"] {
        fixture
            .run("BEGIN; UPDATE t SET v = 1 WHERE k = 0 AND id = 2")
            .await;
        other.run(theirs).await;
        assert_eq!(
            error_kind(&fixture.try_run("COMMIT").await.unwrap_err()),
            ErrorKind::Conflict
        );
    }
    // The carried row got an id of its own, which it keeps in its old place.
    let ids = "SELECT id, _row_id, _last_updated_sequence_number FROM t ORDER BY id";
    let before = fixture.rows(ids).await;
    fixture.run("OPTIMIZE t").await;
    assert_eq!(fixture.rows(ids).await, before);
    assert_eq!(fixture.rows("SELECT _pos FROM t WHERE id = 4").await, "2");
}

#[tokio::test]
async fn merge_on_read_means_auto_for_its_statement_only() {
    let fixture = Fixture::new(&table("t", 2, "'write.delete.mode' = 'merge-on-read'")).await;
    let hidden = "SELECT count(*) FROM t.delete_files";
    fixture.run("UPDATE t SET v = 1 WHERE id = 0").await;
    assert_eq!(fixture.rows(hidden).await, "0");
    fixture.run("DELETE FROM t WHERE id = 0").await;
    assert_eq!(fixture.rows(hidden).await, "1");
    fixture.run("ALTER TABLE t SET TBLPROPERTIES ('inlay.rewrite' = 'pages'); DELETE FROM t WHERE id = 2").await;
    assert_eq!(fixture.rows(hidden).await, "0");
}

#[tokio::test]
async fn a_branch_defers_and_folds_by_itself() {
    let fixture = Fixture::new(&table("t", 3, AUTO)).await;
    fixture.run(
        "UPDATE t SET v = 1 WHERE id = 2; ALTER TABLE t CREATE BRANCH b;
        BEGIN; UPDATE t.branch_b SET v = v + 2 WHERE id < 100; UPDATE t SET v = 5 WHERE id IN (2, 4);
        INSERT INTO t VALUES (300, 0, 0); INSERT INTO t.branch_b VALUES (301, 0, 0); COMMIT",
    ).await;
    let totals =
        |name| format!("SELECT count(DISTINCT _row_id), sum(v), count(DISTINCT _file) FROM {name}");
    assert_eq!(fixture.rows(&totals("t")).await, "301 10 5");
    assert_eq!(fixture.rows(&totals("t.branch_b")).await, "301 201 3");
    let both = "SELECT count(DISTINCT r) FROM (SELECT _row_id AS r FROM t UNION ALL SELECT _row_id FROM t.branch_b)";
    assert_eq!(fixture.rows(both).await, "302");
}

#[tokio::test]
async fn explain_analyze_and_plain_sql_know_of_deferrals_and_defaults() {
    let fixture =
        Fixture::new(&(table("t", 3, AUTO) + "ALTER TABLE t ALTER COLUMN v SET DEFAULT 7")).await;
    let plan = fixture
        .rows("EXPLAIN ANALYZE UPDATE t SET v = 1 WHERE k = 0 AND id < 60")
        .await;
    assert!(
        plan.contains("files_deferred=1") && plan.contains("rows_carried=30"),
        "{plan}"
    );
    let plan = fixture
        .rows("EXPLAIN ANALYZE DELETE FROM t WHERE id = 60")
        .await;
    assert!(plan.contains("files_folded=1"), "{plan}");

    let insert = fixture
        .session
        .context()
        .sql("INSERT INTO t (id, k) VALUES (300, 0)")
        .await;
    insert.unwrap().collect().await.unwrap();
    assert_eq!(fixture.rows("SELECT v FROM t WHERE id = 300").await, "7");
}

#[tokio::test]
async fn a_file_of_the_user_is_no_carrier_whatever_its_name() {
    let fixture = Fixture::new("CREATE TABLE t (id BIGINT)").await;
    let file = fixture.folder.path().join("by-carrier.parquet");
    let file = file.display();
    fixture.run(&format!("COPY (SELECT 1 AS id) TO '{file}'; CALL system.add_files('t', '{file}'); CALL system.verify_table('t')")).await;
    assert_eq!(fixture.rows("OPTIMIZE t").await, "0 0 0 0 0");
}
