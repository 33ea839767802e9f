//! A long VALUES of literals, which is built straight into arrays, gives what its cells give as expressions.

use inlay_datafusion::error_message;
use rand::prelude::*;

use crate::fixture::Fixture;

const NUMBERS: &[&str] = &[
    "0", "-7", "007", "1_000", "2.5", "-2.50", ".005", "-0.0", "3.", "0.125", "1e2", "-2.5E-1",
    "'12'",
];
const LARGE: &[&str] = &[
    "2147483648",
    "-9223372036854775808",
    "9223372036854775808",
    "0.1234567890123456789012345678901234567",
    "123456789012345678901234567890123456789.5",
    "1e300",
    "1e999",
];
const MOMENTS: &[&str] = &[
    "'2026-03-29'",
    "'2026-03-29 02:30:00'",
    "'2026-10-25T23:30:00.5-03:00'",
    "DATE '2026-02-28'",
    "TIMESTAMP '2026-10-25 02:30:00'",
    "TIMESTAMP '9999-12-31 23:00:00+02:00'",
    "TIMESTAMPTZ '2026-06-30 23:30:00'",
];
const TIMES: &[&str] = &["'10:11:12.5'", "TIME '23:59:59'"];
const TRUTHS: &[&str] = &["TRUE", "false", "'yes'"];
const TEXTS: &[&str] = &["''", "'it''s'", "'été'", "'NaN'", "DATE 'soon'"];
const UUIDS: &[&str] = &["'123e4567-e89b-12d3-a456-426614174000'"];
const ALL: [&[&str]; 7] = [NUMBERS, LARGE, MOMENTS, TIMES, TRUTHS, TEXTS, UUIDS];

/// Each with the literals that it takes.
const COLUMNS: [(&str, &[&[&str]]); 14] = [
    ("INT", &[NUMBERS]),
    ("BIGINT", &[NUMBERS]),
    ("DECIMAL(9, 2)", &[NUMBERS]),
    ("DECIMAL(38, 10)", &[NUMBERS]),
    ("FLOAT", &[NUMBERS, &["'NaN'"]]),
    ("DOUBLE", &[NUMBERS, &["0.1234567890123456789012345"]]),
    ("STRING", &[NUMBERS, MOMENTS, TIMES, TRUTHS, &["'it''s'"]]),
    ("BOOLEAN", &[TRUTHS]),
    ("DATE", &[MOMENTS]),
    ("TIME", &[TIMES]),
    ("TIMESTAMP", &[MOMENTS]),
    ("TIMESTAMPTZ", &[MOMENTS]),
    ("UUID", &[UUIDS]),
    ("ARRAY<INT>", &[&["NULL"]]),
];

/// The rows that an INSERT leaves, or its error.
async fn outcome(fixture: &Fixture, insert: &str) -> Result<String, String> {
    fixture.run("BEGIN").await;
    let outcome = match fixture.try_run(insert).await {
        Ok(()) => Ok(fixture.rows("FROM t").await),
        Err(error) => Err(error_message(&error)),
    };
    fixture.run("ROLLBACK").await;
    outcome
}

#[tokio::test]
async fn literals_give_the_rows_and_the_errors_of_expressions() {
    let columns = COLUMNS.iter().enumerate();
    let columns = Vec::from_iter(columns.map(|(i, (of, _))| format!("c{i} {of}")));
    let fixture = Fixture::new(&format!("CREATE TABLE t ({})", columns.join(", "))).await;
    for seed in 0..12 {
        let random = &mut StdRng::seed_from_u64(seed);
        if seed == 6 {
            fixture.run("SET TimeZone = 'Europe/Oslo'").await;
        }
        let mut rows = Vec::from_iter((0..20).map(|_| {
            COLUMNS.map(|(_, kinds)| match random.random_range(0..12) {
                0 => "NULL",
                1 => "default",
                _ => kinds.choose(random).unwrap().choose(random).unwrap(),
            })
        }));
        let is_tame = seed % 3 == 0;
        for _ in (0..2).filter(|_| !is_tame) {
            let any = ALL.choose(random).unwrap().choose(random).unwrap();
            *rows.choose_mut(random).unwrap().choose_mut(random).unwrap() = any;
        }
        let rows = Vec::from_iter(rows.iter().map(|row| format!("({})", row.join(", "))));
        let insert = |rows: String| format!("INSERT INTO t VALUES {rows}");
        // A row with a keyword before it is left to the parser of expressions.
        let (quick, general) = (insert(rows.join(", ")), insert(rows.join(", ROW")));
        let expected = outcome(&fixture, &general).await;
        assert_eq!(outcome(&fixture, &quick).await, expected, "{quick}");
        if is_tame {
            assert!(expected.is_ok(), "{expected:?}");
            let plan = fixture
                .rows(&format!("EXPLAIN FORMAT INDENT {quick}"))
                .await;
            assert!(plan.contains("TableScan: values"), "{plan}");
        }
    }
}

#[tokio::test]
async fn literals_serve_every_kind_of_insert() {
    let fixture = Fixture::new(
        "CREATE TABLE t (id INT NOT NULL, kind STRING DEFAULT 'new', n INT) TBLPROPERTIES ('format-version' = '3')",
    )
    .await;
    let rows = |ids: std::ops::Range<u32>, rest: &str| {
        Vec::from_iter(ids.map(|id| format!("({id}, {rest})"))).join(",\n")
    };
    let script = format!(
        "INSERT INTO t VALUES {}; INSERT INTO t (id, n) VALUES {} ON CONFLICT (id) DO UPDATE SET n = t.n + excluded.n",
        rows(0..20, "DEFAULT, 1"),
        rows(10..30, "-5")
    );
    fixture.run(&script).await;
    let counts = "SELECT kind, n, count(*) FROM t GROUP BY kind, n ORDER BY n";
    assert_eq!(fixture.rows(counts).await, "new -5 10; new -4 10; new 1 10");
    for (rest, cause) in [
        (", (NULL, 'a', 1)", "id"),
        (
            ", (1, 'a')",
            "needs 3 values in a row (id, kind, n), but gets 2",
        ),
        (
            ", (1, 'a', 'b')",
            "column n is INT and cannot take this value",
        ),
        (" OUTPUT id", "OUTPUT in a write"),
    ] {
        let insert = format!("INSERT INTO t VALUES {}{rest}", rows(0..20, "'a', 1"));
        let error = outcome(&fixture, &insert).await.unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    let limited = format!(
        "INSERT OVERWRITE t VALUES {} LIMIT 2",
        rows(0..20, "'a', 1")
    );
    assert_eq!(outcome(&fixture, &limited).await.unwrap(), "0 a 1; 1 a 1");
}
