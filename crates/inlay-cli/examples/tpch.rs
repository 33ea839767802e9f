//! Times TPC-H queries on Inlay tables, and in plain DataFusion on the same Parquet files.
//!
//! `benches/run --suite tpch` loads the tables, runs this, and reports. It is a program of its own
//! because the shell's context has Inlay's rules, and any other DataFusion is another build.
//!
//! Each `.sql` file gives one line of JSON, with the time of every run in seconds:
//! `{"query": "q01", "rows": 4, "inlay": [0.51, 0.5], "datafusion": [0.49, 0.5]}`.

use std::collections::BTreeSet;
use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use inlay_datafusion::{Session, Warehouse};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TABLES: [&str; 8] = [
    "customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier",
];

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Rows as text, sorted. Text hides differences of encoding, such as a string and a string view.
type Rows = Vec<Vec<String>>;

enum Engine {
    Inlay(Box<Session>),
    Plain(Box<SessionContext>),
}

impl Engine {
    /// Returns the rows, and the seconds that planning and running took.
    async fn run(&self, sql: &str) -> Result<(Rows, f64)> {
        let started = Instant::now();
        let frame = match self {
            Self::Inlay(session) => session.sql(sql).await?,
            Self::Plain(context) => context.sql(sql).await?,
        };
        let batches = frame.collect().await?;
        let seconds = started.elapsed().as_secs_f64();
        Ok((sorted_rows(&batches)?, seconds))
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // If standard error is closed, the exit code still tells.
            let _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [warehouse, queries, runs] = arguments.as_slice() else {
        return Err("usage: tpch WAREHOUSE QUERY_FOLDER RUNS".into());
    };
    let runs: usize = runs.parse()?;

    let session = Session::new(Warehouse::open(warehouse).await?, SessionConfig::new())?;
    let inlay = Engine::Inlay(Box::new(session));
    let plain = on_the_same_files(&inlay).await?;
    let engines = [("Inlay", inlay), ("DataFusion", plain)];

    for path in query_files(queries)? {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let (rows, [inlay, plain]) = measure(&engines, &fs::read_to_string(&path)?, runs)
            .await
            .map_err(|error| format!("{name}: {error}"))?;
        let line =
            serde_json::json!({"query": name, "rows": rows, "inlay": inlay, "datafusion": plain});
        writeln!(io::stdout(), "{line}")?;
    }
    Ok(())
}

/// A context that knows nothing of Inlay, in which each table is the folder of its data files.
async fn on_the_same_files(inlay: &Engine) -> Result<Engine> {
    let mut config = SessionConfig::new();
    // Inlay's literals are exact, and both sides have to do the same arithmetic.
    config.options_mut().sql_parser.parse_float_as_decimal = true;
    let context = SessionContext::new_with_config(config);
    for table in TABLES {
        let sql = format!("SELECT file_path FROM {table}.files");
        let (files, _) = inlay.run(&sql).await?;
        let mut folders: BTreeSet<&str> = files
            .iter()
            .flatten()
            .filter_map(|file| file.rsplit_once('/').map(|(folder, _)| folder))
            .collect();
        let (Some(folder), None) = (folders.pop_first(), folders.pop_first()) else {
            return Err(format!("the data files of {table} are not in one folder").into());
        };
        context
            .register_parquet(table, format!("{folder}/"), ParquetReadOptions::default())
            .await?;
    }
    Ok(Engine::Plain(Box::new(context)))
}

fn query_files(folder: &str) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|ending| ending == "sql") {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

/// Returns the number of rows, and each engine's times. Every run has to give the same rows.
async fn measure(
    engines: &[(&str, Engine); 2],
    sql: &str,
    runs: usize,
) -> Result<(usize, [Vec<f64>; 2])> {
    let mut first: Option<Rows> = None;
    let mut times = [Vec::new(), Vec::new()];
    // Round 0 warms the caches. Engines take turns, so that a slow spell falls on both.
    for round in 0..=runs {
        for ((name, engine), own_times) in engines.iter().zip(&mut times) {
            let (rows, seconds) = engine
                .run(sql)
                .await
                .map_err(|error| format!("{name} failed: {error}"))?;
            let expected = first.get_or_insert_with(|| rows.clone());
            if let Some(difference) = difference(expected, &rows) {
                return Err(format!("{name} differs from the first run: {difference}").into());
            }
            if round > 0 {
                own_times.push(seconds);
            }
        }
    }
    Ok((first.map_or(0, |rows| rows.len()), times))
}

fn difference(expected: &[Vec<String>], found: &[Vec<String>]) -> Option<String> {
    if expected.len() != found.len() {
        return Some(format!("{} rows for {}", found.len(), expected.len()));
    }
    let agree = |a: &[String], b: &[String]| a.iter().zip(b).all(|(a, b)| is_same_value(a, b));
    let (expected, found) = expected.iter().zip(found).find(|(a, b)| !agree(a, b))?;
    Some(format!("{found:?} for {expected:?}"))
}

/// Inlay rounds a quotient of decimals where DataFusion cuts it, so their last digits may differ.
/// A quotient of TPC-H's numbers has at least six places.
fn is_same_value(a: &str, b: &str) -> bool {
    let quotient = |text: &str| {
        let (whole, places) = text.split_once('.').filter(|parts| parts.1.len() >= 6)?;
        let units: i128 = format!("{whole}{places}").parse().ok()?;
        Some((places.len(), units))
    };
    a == b
        || (quotient(a).zip(quotient(b))).is_some_and(|(a, b)| a.0 == b.0 && a.1.abs_diff(b.1) == 1)
}

fn sorted_rows(batches: &[RecordBatch]) -> Result<Rows> {
    let options = FormatOptions::default().with_null("NULL");
    let mut rows = Rows::new();
    for batch in batches {
        let mut columns = Vec::new();
        for column in batch.columns() {
            columns.push(ArrayFormatter::try_new(column.as_ref(), &options)?);
        }
        for row in 0..batch.num_rows() {
            let values = columns.iter().map(|column| column.value(row).to_string());
            rows.push(values.collect());
        }
    }
    rows.sort_unstable();
    Ok(rows)
}
