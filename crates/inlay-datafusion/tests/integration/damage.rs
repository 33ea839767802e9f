//! Damage to any file of a table, and any text, gives an error or the right answer.

use std::fs;
use std::path::PathBuf;

use inlay_datafusion::{error_message, split_statements};
use parquet::file::metadata::ParquetMetaDataReader;
use rand::prelude::*;

use crate::fixture::{Fixture, text};

const ALL: &str = "SELECT * FROM t ORDER BY id";

/// Small pages, so that a good share of the flips falls in headers.
async fn table(properties: &str) -> Fixture {
    Fixture::new(&format!(
        "CREATE TABLE t TBLPROPERTIES ('write.parquet.page-row-limit' = '25'{properties}) AS
         SELECT value AS id, 'name ' || value % 5 AS name, nullif(value % 7, 0) * 0.5e0 AS x,
                [value, 1] AS pair FROM range(200);
         UPDATE t SET name = 'secret name' WHERE id = 77"
    ))
    .await
}

async fn data_file(fixture: &Fixture) -> PathBuf {
    let location = fixture.rows("SELECT file_path FROM t.files").await;
    location.trim_start_matches("file://").into()
}

/// As a process without caches reads it.
async fn answer(fixture: &Fixture, sql: &str) -> Result<String, String> {
    let other = fixture.other().await;
    let rows = async { text(other.session.sql(sql).await?).await };
    rows.await.map_err(|error| error_message(&error))
}

#[tokio::test]
async fn no_flip_in_a_page_gives_a_wrong_answer() {
    let fixture = table("").await;
    let (path, right) = (data_file(&fixture).await, fixture.rows(ALL).await);
    let (whole, mut rng) = (fs::read(&path).unwrap(), StdRng::seed_from_u64(6));
    let footer = ParquetMetaDataReader::new().parse_and_finish(&fs::File::open(&path).unwrap());
    let pages_end = 4 + footer.unwrap().row_group(0).compressed_size() as usize;
    let mut noticed = 0;
    for _ in 0..100 {
        let mut bytes = whole.clone();
        bytes[rng.random_range(4..pages_end)] ^= 1 << rng.random_range(0..8);
        fs::write(&path, bytes).unwrap();
        let Err(error) = answer(&fixture, ALL)
            .await
            .map(|rows| assert_eq!(rows, right))
        else {
            continue;
        };
        assert!(error.contains("damaged"), "{error}");
        noticed += 1;
        // Neither can a change give the page a fresh checksum.
        if noticed % 5 == 0 {
            assert!(
                answer(&fixture, "DELETE FROM t WHERE id % 25 = 3")
                    .await
                    .is_err()
            );
            let fault = answer(&fixture, "CALL system.verify_table('t')")
                .await
                .unwrap_err();
            assert!(fault.contains(path.to_str().unwrap()), "{fault}");
        }
    }
    assert!(noticed >= 95, "{noticed}");
}

#[tokio::test]
async fn verify_table_notices_damage_to_each_kind_of_file() {
    let fixture = table("").await;
    fixture
        .run("CREATE INDEX ON t (id); DELETE FROM t WHERE id = 3")
        .await;
    let verify = "CALL system.verify_table('t')";
    let watched = fixture.other().await;
    assert_eq!(watched.rows(verify).await, "1 0 199 32 32 1");
    let (mut rng, needed) = (StdRng::seed_from_u64(7), watched.probe.take_read(""));
    assert!(needed.iter().any(|file| file.contains("_inlay")) && needed.len() > 5);
    for location in needed {
        let path = location.trim_start_matches("file://");
        let whole = fs::read(path).unwrap();
        fs::write(path, &whole[..whole.len() / 2]).unwrap();
        let fault = answer(&fixture, verify).await.unwrap_err();
        assert!(fault.contains(path), "{fault}");
        // Metadata has no checksums, so these may go unnoticed. They must not panic.
        for _ in 0..12 {
            let mut bytes = whole.clone();
            *bytes.choose_mut(&mut rng).unwrap() = rng.random();
            fs::write(path, bytes).unwrap();
            for sql in [verify, "SELECT name FROM t WHERE id = 77"] {
                let error = answer(&fixture, sql).await.err().unwrap_or_default();
                assert!(!error.contains("panic"), "{error}");
            }
        }
        fs::write(path, whole).unwrap();
    }
}

#[tokio::test]
async fn verify_table_notices_rows_that_belie_the_manifest_or_the_index() {
    let cases = [
        (
            "INSERT INTO u VALUES (1, 1), (4, 1)",
            "outside the bounds in the manifest",
        ),
        (
            "INSERT INTO u VALUES (3, 1), (1, 1)",
            "does not have its keys",
        ),
    ];
    for (impostor, fault) in cases {
        let fixture = Fixture::new(&format!(
            "CREATE TABLE t (id INT, v INT); CREATE TABLE u (id INT, v INT); CREATE INDEX ON t (id);
             INSERT INTO t VALUES (1, 1), (3, 1); {impostor}"
        ))
        .await;
        let other = fixture.rows("SELECT file_path FROM u.files").await;
        fs::copy(
            other.trim_start_matches("file://"),
            data_file(&fixture).await,
        )
        .unwrap();
        let error = fixture
            .try_run("CALL system.verify_table('t')")
            .await
            .unwrap_err();
        assert!(error_message(&error).contains(fault), "{error}");
    }
}

#[tokio::test]
async fn an_erased_value_is_in_no_file_that_the_change_writes() {
    for erase in [false, true] {
        let fixture = table(&format!(
            ", 'write.parquet.compression-codec' = 'uncompressed', 'write.avro.compression-codec' = 'uncompressed',
            'inlay.erase-removed-values' = '{erase}'"
        ))
        .await;
        let before = fixture.files();
        let plan = fixture
            .rows("EXPLAIN ANALYZE DELETE FROM t WHERE id = 77")
            .await;
        assert_eq!(plan.contains("removed values are erased"), erase, "{plan}");
        let holds = |path: &&PathBuf| {
            fs::read(path)
                .unwrap()
                .windows(6)
                .any(|bytes| bytes == b"secret")
        };
        // Otherwise it stays in the dictionary, and in the bounds of the file that was removed.
        assert_eq!(
            fixture.files().difference(&before).filter(holds).count(),
            if erase { 0 } else { 2 }
        );
    }
}

#[tokio::test]
async fn mangled_statements_give_errors_and_no_panic() {
    let statements = [
        "MERGE WITH SCHEMA EVOLUTION INTO t USING t s ON t . id = s . id WHEN MATCHED AND s . x > 1 THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
        "CREATE OR REPLACE TABLE u ( a STRUCT < b ARRAY < INT > > , c DECIMAL ( 9 , 2 ) ) PARTITIONED BY ( bucket ( 4 , c ) ) TBLPROPERTIES ( 'k' = 'v' )",
        "ALTER TABLE t CREATE OR REPLACE TAG a AS OF VERSION 1",
        "INSERT OVERWRITE t PARTITION ( id = 1 ) SELECT * FROM t FOR VERSION AS OF 'main'",
        "CALL system . rollback_to_snapshot ( table => 't' , snapshot_id => 1 )",
        "UPDATE t a SET pair = [ 1 ] FROM iceberg_scan ( '' ) WHERE a . id = 1",
    ];
    let odd = [
        "'",
        "\"",
        "/*",
        "--",
        "$$",
        ";",
        "(",
        "é",
        "\0",
        "99999999999999999999",
        "-1",
    ];
    let (fixture, mut rng, mut refused) = (table("").await, StdRng::seed_from_u64(8), 0);
    for _ in 0..600 {
        let mut words: Vec<_> = statements.choose(&mut rng).unwrap().split(' ').collect();
        let (at, other) = (
            rng.random_range(0..words.len()),
            *words.choose(&mut rng).unwrap(),
        );
        match rng.random_range(0..4) {
            0 => words.truncate(at),
            1 => drop(words.remove(at)),
            2 => words[at] = other,
            _ => words.insert(at, odd.choose(&mut rng).unwrap()),
        }
        for statement in split_statements(&words.join(" ")) {
            refused += usize::from(fixture.session.sql(statement.text).await.is_err());
        }
    }
    assert!(refused > 400, "{refused}");
}
