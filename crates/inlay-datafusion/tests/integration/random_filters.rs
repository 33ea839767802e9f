//! Random filters on randomly partitioned tables give the rows that they give with no pruning.

use std::sync::Arc;

use datafusion::datasource::MemTable;
use datafusion::prelude::SessionContext;
use inlay_datafusion::Session;
use rand::prelude::*;

use crate::fixture::{Fixture, text};

struct Column {
    name: &'static str,
    sql_type: &'static str,
    values: &'static [&'static str],
    transforms: &'static [&'static str],
    /// Expressions of the column that take the same values.
    forms: &'static [&'static str],
}

const COLUMNS: [Column; 6] = [
    Column {
        name: "n",
        sql_type: "INT",
        values: &["-11", "-10", "-1", "0", "1", "9", "10", "2147483600"],
        transforms: &["n", "bucket(3, n)", "truncate(10, n)"],
        forms: &["n", "CAST(n AS BIGINT)", "CAST(n AS DOUBLE)", "-n"],
    },
    Column {
        name: "x",
        sql_type: "DOUBLE",
        values: &[
            "'NaN'",
            "'-Infinity'",
            "'-0.0'",
            "0.0",
            "2.00000001",
            "2",
            "'Infinity'",
        ],
        transforms: &["x"],
        forms: &["x", "CAST(x AS FLOAT)"],
    },
    Column {
        name: "m",
        sql_type: "DECIMAL(9, 2)",
        values: &["-0.51", "-0.50", "0", "0.49", "0.50", "10.65"],
        transforms: &["m", "bucket(2, m)", "truncate(50, m)"],
        forms: &["m", "CAST(m AS DOUBLE)"],
    },
    Column {
        name: "s",
        sql_type: "STRING",
        values: &[
            "''",
            "'a'",
            "'ab'",
            "'abc'",
            "'é'",
            "repeat('y', 16)",
            "repeat('y', 200)",
            "repeat('y', 200) || 'z'",
            "repeat(chr(1114111), 20)",
        ],
        transforms: &["s", "bucket(4, s)", "truncate(2, s)"],
        forms: &["s"],
    },
    Column {
        name: "d",
        sql_type: "DATE",
        values: &[
            "'1900-02-28'",
            "'1969-01-01'",
            "'1969-12-31'",
            "'1970-01-01'",
            "'1970-02-01'",
            "'9999-12-31'",
        ],
        transforms: &["d", "years(d)", "months(d)", "days(d)", "bucket(2, d)"],
        forms: &["d"],
    },
    Column {
        name: "ts",
        sql_type: "TIMESTAMP",
        values: &[
            "'1968-12-31 23:59:59.999999'",
            "'1969-12-31 18:00:00'",
            "'1969-12-31 00:00:00'",
            "'1970-01-01 00:00:00'",
            "'1970-01-01 00:59:59'",
            "'1970-01-31 12:00:00'",
        ],
        transforms: &[
            "years(ts)",
            "months(ts)",
            "days(ts)",
            "hours(ts)",
            "bucket(3, ts)",
        ],
        forms: &[
            "ts",
            "CAST(ts AS DATE)",
            "date_trunc('day', ts)",
            "date_trunc('month', ts)",
            "date_trunc('hour', ts)",
        ],
    },
];

fn value(rng: &mut StdRng, column: &Column) -> String {
    let text = if rng.random_bool(0.1) {
        "NULL"
    } else {
        column.values.choose(rng).unwrap()
    };
    format!("CAST({text} AS {})", column.sql_type)
}

fn filter(rng: &mut StdRng, depth: usize) -> String {
    let column = COLUMNS.choose(rng).unwrap();
    let (form, not) = (
        column.forms.choose(rng).unwrap(),
        ["", "NOT "].choose(rng).unwrap(),
    );
    match rng.random_range(if depth < 2 { 0..12 } else { 4..12 }) {
        0 | 1 => format!(
            "({} AND {})",
            filter(rng, depth + 1),
            filter(rng, depth + 1)
        ),
        2 => format!("({} OR {})", filter(rng, depth + 1), filter(rng, depth + 1)),
        3 => format!("NOT ({})", filter(rng, depth + 1)),
        4 => format!("{form} IS {not}NULL"),
        5 => format!(
            "{form} {not}BETWEEN {} AND {}",
            value(rng, column),
            value(rng, column)
        ),
        6 => {
            let items: Vec<_> = (0..rng.random_range(1..6))
                .map(|_| value(rng, column))
                .collect();
            format!("{form} {not}IN ({})", items.join(", "))
        }
        7 => format!(
            "s {not}LIKE '{}%'",
            ["a", "ab", "é", "yyyyyyyyyyyyyyyyyyyy", ""]
                .choose(rng)
                .unwrap()
        ),
        _ => {
            let op = [
                "=",
                "<>",
                "<",
                "<=",
                ">",
                ">=",
                "IS DISTINCT FROM",
                "IS NOT DISTINCT FROM",
            ]
            .choose(rng)
            .unwrap();
            format!("({form} {op} {})", value(rng, column))
        }
    }
}

/// Returns the same rows in memory, where nothing is pruned, and in a table of several specs.
async fn tables(rng: &mut StdRng) -> (Fixture, Session) {
    let columns: Vec<_> = COLUMNS
        .iter()
        .map(|column| format!("{} {}", column.name, column.sql_type))
        .collect();
    let metrics = ["none", "counts", "truncate(2)", "full"]
        .choose(rng)
        .unwrap();
    let properties = format!(
        "'write.parquet.page-row-limit' = '2', 'write.parquet.row-group-limit' = '4', 'write.metadata.metrics.default' = '{metrics}'"
    );
    let fixture = Fixture::new(&format!(
        "CREATE TABLE t (id INT, {}) TBLPROPERTIES ({properties})",
        columns.join(", ")
    ))
    .await;
    for (batch, column) in COLUMNS.sample(rng, 3).enumerate().collect::<Vec<_>>() {
        let rows = (0..10).map(|row| {
            let values: Vec<_> = COLUMNS.iter().map(|column| value(rng, column)).collect();
            format!("({}, {})", batch * 10 + row, values.join(", "))
        });
        let rows = rows.collect::<Vec<_>>().join(", ");
        let field = column.transforms.choose(rng).unwrap();
        let partition = format!("ALTER TABLE t ADD PARTITION FIELD {field}");
        fixture.run(&format!("{partition}; INSERT INTO t VALUES {rows}; ALTER TABLE t DROP PARTITION FIELD {field}")).await;
    }
    let rows = fixture
        .session
        .sql("SELECT * FROM t")
        .await
        .unwrap()
        .collect()
        .await
        .unwrap();
    let ctx = SessionContext::new();
    ctx.register_table(
        "t",
        Arc::new(MemTable::try_new(rows[0].schema(), vec![rows]).unwrap()),
    )
    .unwrap();
    let in_memory = Session::attach(&ctx, fixture.warehouse.clone()).unwrap();
    (fixture, in_memory)
}

#[tokio::test(flavor = "multi_thread")]
async fn pruning_never_changes_the_rows_of_a_query_or_a_delete() {
    let mut pruned = 0;
    for seed in 0..10 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (fixture, in_memory) = tables(rng).await;
        let expected = async |sql: &str| {
            text(in_memory.sql(sql).await.unwrap())
                .await
                .unwrap_or_else(|error| panic!("{sql}: {error}"))
        };
        let all_files: usize = fixture
            .rows("SELECT count(*) FROM t.files")
            .await
            .parse()
            .unwrap();
        for round in 0..30 {
            let filter = filter(rng, 0);
            for columns in ["id FROM t WHERE", "count(*) FROM t WHERE"] {
                let query = format!("SELECT {columns} {filter} ORDER BY 1");
                fixture.probe.take();
                assert_eq!(
                    fixture.rows(&query).await,
                    expected(&query).await,
                    "seed {seed}: {query}"
                );
                pruned += usize::from(fixture.probe.take_read(".parquet").len() < all_files);
            }
            if round % 3 == 0 {
                fixture
                    .run(&format!("BEGIN; DELETE FROM t WHERE {filter}"))
                    .await;
                let kept = expected(&format!(
                    "SELECT id FROM t WHERE ({filter}) IS NOT TRUE ORDER BY id"
                ))
                .await;
                assert_eq!(
                    fixture.rows("SELECT id FROM t ORDER BY id").await,
                    kept,
                    "seed {seed}: DELETE WHERE {filter}"
                );
                fixture.run("ROLLBACK").await;
            }
        }
    }
    assert!(pruned > 300, "only {pruned} of 600 queries skipped a file");
}
