//! The row index: what it saves, and that no history, race or lost file makes it lose a row.

use std::path::PathBuf;
use std::sync::Arc;

use rand::prelude::*;

use crate::fixture::Fixture;
use crate::probe::Fault;

/// Three files of 20 pages to a column. The keys are shuffled, so bounds rule nothing out.
async fn shuffled() -> Fixture {
    let mut script = "CREATE TABLE t (id BIGINT, k BIGINT, v BIGINT)
        TBLPROPERTIES ('write.parquet.page-row-limit' = '500')"
        .to_owned();
    for start in [0, 10_000, 20_000] {
        let end = start + 10_000;
        script += &format!(
            "; INSERT INTO t SELECT value, value * 7919 % 30011, value FROM range({start}, {end})"
        );
    }
    Fixture::new(&(script + "; CREATE INDEX by_k ON t (k)")).await
}

fn key_of(id: i64) -> i64 {
    id * 7919 % 30011
}

fn index_files(fixture: &Fixture) -> Vec<PathBuf> {
    let is_index = |path: &PathBuf| path.parent().unwrap().ends_with("_inlay");
    fixture.files().into_iter().filter(is_index).collect()
}

/// `files_covered` and `files`.
async fn coverage(fixture: &Fixture) -> String {
    fixture
        .rows("SHOW INDEXES FROM t")
        .await
        .splitn(5, ' ')
        .last()
        .unwrap()
        .to_owned()
}

#[tokio::test]
async fn each_kind_of_statement_opens_only_the_file_of_its_key() {
    let fixture = shuffled().await;
    let [a, b, c, d, e] = [15_000, 15_001, 15_002, 15_003, 15_004].map(key_of);
    for statement in [
        format!("SELECT * FROM t WHERE k = {a}"),
        format!("SELECT * FROM t WHERE k IN ({a}, {b}, {c}, {d}, -5)"),
        format!("SELECT * FROM t WHERE (k = {a} OR k = {b}) AND v > 0"),
        format!("UPDATE t SET v = 0 WHERE k = {a}"),
        format!("DELETE FROM t WHERE k = {b}"),
        format!(
            "MERGE INTO t USING (VALUES ({c}), (-1)) s(k) ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = 1"
        ),
        format!("UPDATE t SET v = 2 FROM (VALUES ({d})) s(k) WHERE t.k = s.k"),
        format!("DELETE FROM t USING (VALUES ({e})) s(k) WHERE t.k = s.k"),
    ] {
        let fresh = fixture.other().await;
        let plan = fresh.rows(&format!("EXPLAIN ANALYZE {statement}")).await;
        assert!(plan.contains("index=by_k, files=1 of 3"), "{plan}");
        let read = fresh.probe.take_read(".parquet");
        let data: Vec<_> = read.iter().filter(|file| file.contains("/data/")).collect();
        assert_eq!(data.len(), 1, "{statement}: {data:?}");
    }
    let changed = "SELECT id, v FROM t WHERE id BETWEEN 15000 AND 15005 ORDER BY id";
    assert_eq!(
        fixture.rows(changed).await,
        "15000 0; 15002 1; 15003 2; 15005 15005"
    );
}

#[tokio::test]
async fn a_lookup_reads_one_page_of_each_column() {
    let fixture = shuffled().await;
    fixture.run("SELECT sum(id + k + v) FROM t").await;
    let bytes_read = async |sql: &str| {
        fixture.probe.take();
        fixture.run(sql).await;
        let calls = fixture.probe.take().into_iter();
        calls
            .filter(|call| call.location.contains("/data/"))
            .map(|call| call.bytes)
            .sum::<u64>()
    };
    let all = bytes_read("SELECT * FROM t").await;
    let one = bytes_read(&format!("SELECT * FROM t WHERE k = {}", key_of(777))).await;
    assert!(one > 0 && one < all / 50, "{one} of {all}");
}

#[tokio::test]
async fn a_scan_is_preferred_for_most_of_the_rows() {
    let fixture = shuffled().await;
    fixture
        .run("UPDATE t SET v = id % 2; CREATE INDEX by_v ON t (v)")
        .await;
    for statement in [
        "SELECT id FROM t WHERE v = 1",
        "MERGE INTO t USING t s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = s.v",
    ] {
        let plan = fixture.rows(&format!("EXPLAIN ANALYZE {statement}")).await;
        assert!(!plan.contains("index="), "{plan}");
    }
}

#[tokio::test]
async fn upkeep_follows_the_change_and_not_the_table() {
    let fixture = shuffled().await;
    let size = |fixture: &Fixture| {
        index_files(fixture)
            .iter()
            .map(|file| file.metadata().unwrap().len())
            .sum::<u64>()
    };
    let built = size(&fixture);
    for id in 0..12 {
        let before = size(&fixture);
        let statement = match id % 4 {
            0 => format!("UPDATE t SET v = -1 WHERE id = {id}"),
            1 => format!("DELETE FROM t WHERE id = {id}"),
            2 => format!("UPDATE t SET k = -{id} WHERE id = {id}"),
            _ => format!("INSERT INTO t VALUES (-1, -{id}, 0)"),
        };
        fixture.run(&statement).await;
        let added = size(&fixture) - before;
        assert!(
            added < built / 20,
            "{statement} wrote {added}, the index {built}"
        );
    }
    assert_eq!(coverage(&fixture).await, "6 6");
}

#[tokio::test]
async fn a_lost_or_damaged_file_costs_no_row() {
    let fixture = shuffled().await;
    fixture.run("DELETE FROM t WHERE id < 3; UPDATE t SET k = -1 WHERE id = 9; INSERT INTO t VALUES (-2, -2, 0)").await;
    fixture.run("DELETE FROM t WHERE id = 4").await;
    let keys = [key_of(5), key_of(9), key_of(29_999), -1, -2].map(|key| key.to_string());
    let query = format!(
        "SELECT id FROM t WHERE k IN ({}) ORDER BY id",
        keys.join(", ")
    );
    let mut rng = StdRng::seed_from_u64(7);
    for file in index_files(&fixture) {
        let whole = std::fs::read(&file).unwrap();
        let mut flipped = |from: usize| {
            let mut bytes = whole.clone();
            bytes[rng.random_range(from..whole.len())] ^= 1 << rng.random_range(0..8);
            bytes
        };
        let tail = whole.len().saturating_sub(400);
        for bytes in [
            flipped(0),
            flipped(0),
            flipped(tail),
            flipped(tail),
            whole[..9].to_vec(),
            // In a run, this is the encoding in the header of the first page.
            [&whole[..25], &[0x12], &whole[26..]].concat(),
        ] {
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(
                fixture.other().await.rows(&query).await,
                "-2; 5; 9; 29999",
                "{file:?}"
            );
        }
        std::fs::remove_file(&file).unwrap();
        assert_eq!(
            fixture.other().await.rows(&query).await,
            "-2; 5; 9; 29999",
            "{file:?}"
        );
        std::fs::write(&file, whole).unwrap();
    }

    index_files(&fixture)
        .iter()
        .for_each(|file| std::fs::remove_file(file).unwrap());
    let fixture = fixture.other().await;
    fixture.run("UPDATE t SET v = 7 WHERE k = -1").await;
    assert_eq!(coverage(&fixture).await, "1 4");
    fixture
        .run("DROP INDEX by_k ON t; CREATE INDEX by_k ON t (k)")
        .await;
    assert_eq!(coverage(&fixture).await, "4 4");
    assert_eq!(fixture.rows(&query).await, "-2; 5; 9; 29999");
}

#[tokio::test]
async fn a_passing_failure_costs_no_coverage() {
    for call in 0..30 {
        let fixture = Fixture::new("CREATE TABLE t AS SELECT 1 AS k; CREATE INDEX ON t (k); INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)").await;
        let fixture = fixture.other().await;
        fixture.probe.fail(call, Fault::Once);
        fixture.try_run("INSERT INTO t VALUES (4)").await.ok();
        fixture.probe.take();
        assert!(
            ["3 3", "4 4"].contains(&&*coverage(&fixture).await),
            "{call}"
        );
    }
}

#[tokio::test]
async fn what_the_optimiser_makes_of_booleans_and_nulls_still_settles_a_key() {
    let fixture = shuffled().await;
    fixture.run("ALTER TABLE t ADD COLUMN live BOOLEAN; UPDATE t SET live = id > 0; CREATE INDEX pair ON t (v, live)").await;
    for (filter, index, ids) in [
        ("v = 0 AND live = false", "pair", "0"),
        ("v IN (0, 1) AND live = true", "pair", "1"),
        ("k IN (0, 7919, NULL)", "by_k", "0; 1"),
    ] {
        let query = format!("SELECT id FROM t WHERE {filter} ORDER BY id");
        let plan = fixture.rows(&format!("EXPLAIN {query}")).await;
        assert!(plan.contains(&format!("index={index}")), "{plan}");
        assert_eq!(fixture.rows(&query).await, ids);
    }
}

#[tokio::test]
async fn it_covers_the_files_of_a_writer_that_it_races() {
    let (create, write) = (
        "CREATE INDEX by_v ON t (v)",
        "BEGIN; UPDATE t SET v = -1 WHERE id = 5; INSERT INTO t VALUES (-2, 0, -2); COMMIT",
    );
    for (slow, quick) in [(create, write), (write, create)] {
        let fixture = shuffled().await;
        let other = Arc::new(fixture.other().await);
        fixture
            .probe
            .before("commit", async move { other.run(quick).await });
        fixture.run(slow).await;
        let query = "SELECT id FROM t WHERE v IN (-1, -2, 5, 6) ORDER BY id";
        assert_eq!(fixture.rows(query).await, "-2; 5; 6");
        assert!(
            fixture
                .rows(&format!("EXPLAIN {query}"))
                .await
                .contains("index=by_v")
        );
        let indexes = fixture.rows("SHOW INDEXES FROM t").await;
        assert!(
            indexes.split("; ").all(|index| index.ends_with(" 4 4")),
            "{indexes}"
        );
    }
}

fn random_write(rng: &mut StdRng, table: &str) -> String {
    let (key, id, step) = (
        rng.random_range(0..60),
        rng.random_range(0..300),
        rng.random_range(2..9),
    );
    let rows = format!(
        "SELECT value AS id, nullif((value * {step} + {key}) % 60, 7) AS k, 's' || value % 3 AS s, value % 2 AS p \
         FROM range({id}, {})",
        id + 40
    );
    match rng.random_range(0..9) {
        0 | 1 => format!("INSERT INTO {table} {rows}"),
        2 => format!("DELETE FROM {table} WHERE k = {key}"),
        3 => format!("DELETE FROM {table} WHERE id % {} = 1", 3 * step),
        4 => format!("UPDATE {table} SET k = (k + {step}) % 60 WHERE id % {step} = 0"),
        5 => format!("UPDATE {table} SET id = id + 1 WHERE k IN ({key}, {step})"),
        6 => format!("UPDATE {table} SET p = 1 - p, s = 's1' WHERE k = {key}"),
        7 => format!("INSERT INTO {table} REPLACE WHERE k = {key} SELECT {id}, {key}, 's0', 0"),
        _ => format!(
            "MERGE INTO {table} t USING (SELECT DISTINCT ON (k) * FROM ({rows}) ORDER BY k, id) s ON t.k = s.k \
             WHEN MATCHED AND t.id % 5 = 0 THEN DELETE WHEN MATCHED AND t.id % 5 = 1 THEN UPDATE SET k = {key} \
             WHEN MATCHED THEN UPDATE SET s = s.s WHEN NOT MATCHED THEN INSERT *"
        ),
    }
}

/// Two tables take the same random history, and only one has indexes.
#[tokio::test]
async fn it_finds_the_rows_that_a_scan_finds_after_any_history() {
    for (seed, rewrite) in [(1, "pages"), (2, "files")] {
        let (fixture, mut rng) = (Fixture::new("").await, StdRng::seed_from_u64(seed));
        let on_both = async |sql: &str| {
            for table in ["t", "plain"] {
                fixture.run(&sql.replace("$t", table)).await;
            }
        };
        on_both(&format!(
            "CREATE TABLE $t (id BIGINT, k INT, s STRING, p INT) PARTITIONED BY (p) \
             TBLPROPERTIES ('write.parquet.page-row-limit' = '7', 'inlay.rewrite' = '{rewrite}');
             INSERT INTO $t SELECT value, value % 60, 's0', value % 2 FROM range(200);
             ALTER TABLE $t CREATE BRANCH b; ALTER TABLE $t CREATE TAG past"
        ))
        .await;
        fixture
            .run("CREATE INDEX one ON t (k); CREATE INDEX two ON t (s, id)")
            .await;
        for step in 0..40 {
            let sql = match rng.random_range(0..12) {
                _ if step == 20 => "ALTER TABLE $t ALTER COLUMN k TYPE BIGINT".to_owned(),
                0 => "ALTER TABLE $t CREATE OR REPLACE TAG past".to_owned(),
                1 => "ALTER TABLE $t CREATE OR REPLACE BRANCH main AS OF VERSION 'past'".to_owned(),
                2 | 3 => random_write(&mut rng, "$t.branch_b"),
                4 | 5 => format!(
                    "BEGIN; {}; COMMIT",
                    [(); 3].map(|()| random_write(&mut rng, "$t")).join("; ")
                ),
                _ => random_write(&mut rng, "$t"),
            };
            on_both(&sql).await;
            let version = ["", ".branch_b", ".tag_past"][step % 3];
            let list = |most: i32| {
                (0..most)
                    .map(|n| n.to_string())
                    .collect::<Vec<_>>()
                    .join(", ")
            };
            for filter in [
                format!("k IN ({})", list(60)),
                format!("s IN ('s0', 's1') AND id IN ({})", list(120)),
            ] {
                let query = |table| {
                    format!("SELECT * FROM {table}{version} WHERE {filter} ORDER BY 1, 2, 3, 4")
                };
                assert_eq!(
                    fixture.rows(&query("t")).await,
                    fixture.rows(&query("plain")).await,
                    "{seed}: {sql}"
                );
            }
        }
        assert!(
            fixture
                .rows("EXPLAIN SELECT * FROM t WHERE k = 3")
                .await
                .contains("index=one")
        );
        for index in fixture.rows("SHOW INDEXES FROM t").await.split("; ") {
            let mut counts = index.rsplit(' ');
            assert_eq!(counts.next(), counts.next(), "{seed}: {index}");
        }
    }
}
