//! Damaged and random files give rows or an error, and never a panic.

use datafusion::prelude::SessionConfig;
use inlay_datafusion::{Session, Warehouse};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const PIECES: [&str; 30] = [
    ",",
    ";",
    "\t",
    "\"",
    "\"\"",
    "\n",
    "\r",
    " ",
    "\\",
    "\\N",
    "é",
    "\u{feff}",
    "\0",
    "a",
    "1",
    "-",
    ".",
    "e9",
    "99999999999999999999",
    "03/04/2026",
    "2026-01-01",
    "T10:00",
    ":",
    "+",
    "{",
    "}",
    "[",
    "]",
    "\"k\":",
    "null",
];

#[tokio::test(flavor = "multi_thread")]
async fn no_file_causes_a_panic() {
    let folder = tempfile::tempdir().unwrap();
    let place = folder.path().to_str().unwrap();
    let session =
        Session::new(Warehouse::open(place).await.unwrap(), SessionConfig::new()).unwrap();
    let rows = "SELECT value n, 'é, \"' || value s, value / 3.0 x, DATE '2026-01-01' d, {a: [value]} nested FROM range(4)";
    let (mut random, mut outcomes) = (StdRng::seed_from_u64(8), [0; 2]);
    for name in ["a.csv", "a.tsv", "a.jsonl", "a.csv.gz", "a.avro"] {
        let file = format!("{place}/{name}");
        let options = if name == "a.avro" {
            "(compression 'none')"
        } else {
            ""
        };
        session
            .sql(&format!("COPY ({rows}) TO '{file}' {options}"))
            .await
            .unwrap();
        let sound = std::fs::read(&file).unwrap();
        for _ in 0..120 {
            let mut bytes = sound.clone();
            for _ in 0..random.random_range(1..6) {
                let at = random.random_range(0..bytes.len());
                let end = (at + random.random_range(0..3)).min(bytes.len());
                bytes.splice(
                    at..end,
                    PIECES[random.random_range(0..PIECES.len())].bytes(),
                );
            }
            std::fs::write(&file, &bytes).unwrap();
            let read = async {
                session
                    .sql(&format!("FROM '{file}'"))
                    .await?
                    .collect()
                    .await
            };
            let error = read.await.err().map(|error| error.to_string());
            assert!(
                error.as_ref().is_none_or(|text| text.contains(name)),
                "{error:?} for {:?}",
                String::from_utf8_lossy(&bytes)
            );
            outcomes[usize::from(error.is_some())] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 30), "{outcomes:?}");
}
