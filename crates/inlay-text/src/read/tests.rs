//! On random awkward files, the quick ways of reading give what the general way gives.

use std::fmt::Arguments;
use std::io::{self, Cursor};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field};
use parking_lot::Mutex;
use rand::prelude::*;

use super::Reader;
use crate::{Bytes, File, Options, Result, Target, TextFormat};

/// A column takes its values from one of these, and now and then from another.
const NUMBERS: [&[&str]; 8] = [
    &["0", "7", "-12", "2451813", "-1", "2147483648"],
    &["10.68", "-0.5", "0.00", "3", "123456789012.345"],
    &["1.250", "-12.500", "999.000", "4"],
    &["0.125", "1234.567", "1.250"],
    &[
        "9007199254740993",
        "123456789012345678",
        "-9223372036854775809",
        "5",
    ],
    &["0.12345678901234567", "1.000000000000001", "0.1"],
    &["-0", "-0.0", "1e5", "1.5E-3", "2"],
    &["20260403", "20261231"],
];
const FIELDS: [&[&str]; 7] = [
    &["1,5", "1.234,5", "1,234", "01234", "+47", "1.", ".5", "-"],
    &["03/04/2026", "13/04/2026", "2026-04-03"],
    &["", " ", "\\N", "NULL", "NaN", " 12 ", "total"],
    &["tea", "été", "5\" nail", "a\\tb", "true"],
    &[
        "\"12\"",
        "\"\"",
        "\"a,b;c\"",
        "\"say \"\"hi\"\"\"",
        "\"\"\"\"",
    ],
    &["\"two\nlines\"", "\"a\r\nb\rc\"", " \"x\" ", "\"a\\\\b\""],
    &["\"open", "\"a\"b", "\"a\\\"b\"", "\u{feff}x", ",", ";"],
];
const MEMBERS: [&[&str]; 7] = [
    &["null", "true", "false", "NaN", "-Infinity"],
    &[
        r#""tea""#,
        r#""""#,
        r#""été""#,
        r#""12""#,
        r#""a\"\n\u00e9""#,
    ],
    &[r#""2026-04-03""#, r#""03/04/2026""#, r#"" ""#],
    &[r#""}""#, r#""},""#, r#""}}[""#, r#""} {""#],
    &[
        r#"{"x":1}"#,
        r#"{"x":{"y":2.5},"z":null}"#,
        "{}",
        "{\"x\":\n1}",
    ],
    &[
        "[1, 2]",
        "[]",
        r#"[{"x":1},{"x":2}]"#,
        "[{\"x\":1},\n{\"x\":2}]",
    ],
    &[
        "01",
        "1.",
        "nul",
        r#""\ud800""#,
        r#"["\ud800"]"#,
        "\"a\tb\"",
        "\"open",
        "{\"x\":1",
        "1}",
        "",
    ],
];
const OPTIONS: [(&str, &str); 16] = [
    ("decimal", ","),
    ("decimal", "."),
    ("date_format", "%Y%m%d"),
    ("date_format", "mdy"),
    ("null", "-1"),
    ("null", "tea"),
    ("all_text", "true"),
    ("sample_rows", "1"),
    ("quote", ""),
    ("escape", "\\"),
    ("header", "false"),
    ("footer", "2"),
    ("trim", "false"),
    ("pad_rows", "true"),
    ("keep_empty_rows", "true"),
    ("delimiter", "."),
];
const TYPES: [DataType; 7] = [
    DataType::Int32,
    DataType::Int64,
    DataType::Float32,
    DataType::Float64,
    DataType::Decimal128(9, 2),
    DataType::Decimal128(38, 20),
    DataType::Utf8,
];

#[derive(Debug)]
struct Text(String, Mutex<Vec<String>>);

impl File for Text {
    fn name(&self) -> &str {
        "text"
    }

    fn bytes(&self) -> io::Result<Bytes> {
        Ok(Box::new(Cursor::new(self.0.clone())))
    }

    fn warn(&self, warning: Arguments<'_>) {
        self.1.lock().push(warning.to_string());
    }
}

fn read(reader: &Reader, file: &Arc<Text>) -> Result<Vec<RecordBatch>> {
    let (mut survey, mut blocks) = reader.start_survey(file.clone())?;
    while let Some(block) = blocks.next_block()?
        && survey.add(reader.survey_block(&**file, &block)?)?
    {}
    let files = reader.settle(vec![survey])?;
    let columns = Vec::from_iter(0..files.schema().fields().len());
    let mut batches = vec![RecordBatch::new_empty(files.schema())];
    for file in 0..files.count() {
        let mut blocks = files.blocks(file)?;
        while let Some(block) = blocks.next_block()? {
            batches.push(files.batch(file, &block, &columns, files.schema())?);
        }
    }
    Ok(batches)
}

/// Compares the rows and the warnings, or else the errors. Returns whether the file was read.
fn check(text: &str, format: TextFormat, options: &Options, target: Option<&Target>) -> bool {
    let [quick, general] = [false, true].map(|is_general| {
        let options = Options {
            is_general,
            ..options.clone()
        };
        let reader = Reader::new(format, options, target.cloned(), Field::to_string);
        let file = Arc::new(Text(text.into(), Mutex::default()));
        let batches = read(&reader, &file).map_err(|error| error.to_string());
        batches.map(|batches| (batches, file.1.lock().clone()))
    });
    let start: String = text.chars().take(2000).collect();
    assert_eq!(quick, general, "{start:?} with {options:?} and {target:?}");
    quick.is_ok()
}

fn pick<T: Copy>(random: &mut StdRng, among: &[T]) -> T {
    *among.choose(random).unwrap()
}

/// Checks some files, whose rows `spell` makes of numbers and other values.
fn check_random(
    format: TextFormat,
    others: &[&[&str]],
    spell: fn(&mut StdRng, &[Vec<&str>], &mut Options) -> String,
) {
    let seeds = std::env::var("INLAY_TEXT_SEEDS").map_or(600, |count| count.parse().unwrap());
    let all = [&NUMBERS[..], others].concat();
    let is_read = |&seed: &u64| {
        let random = &mut StdRng::seed_from_u64(seed);
        // The last kind has the faults.
        let kinds = Vec::from_iter(
            (0..random.random_range(1..5)).map(|_| pick(random, &all[..all.len() - 1])),
        );
        let rows = Vec::from_iter((0..random.random_range(1..12)).map(|_| {
            Vec::from_iter(kinds.iter().map(|&own| {
                let kind = if random.random_ratio(1, 12) {
                    pick(random, &all)
                } else {
                    own
                };
                pick(random, kind)
            }))
        }));
        let mut options = Options::default();
        for _ in 0..random.random_range(0..3) {
            let (name, value) = pick(random, &OPTIONS);
            options.set(name, value).unwrap();
        }
        let target = random.random_ratio(1, 3).then(|| {
            let field = |place| {
                let data_type = TYPES.choose(random).unwrap().clone();
                Field::new(format!("c{place}"), data_type, random.random_ratio(4, 5))
            };
            Target {
                columns: (0..kinds.len()).map(field).collect(),
                is_listed: false,
                evolves: false,
            }
        });
        let text = spell(random, &rows, &mut options);
        check(&text, format, &options, target.as_ref())
    };
    let read = (0..seeds).filter(is_read).count() as u64;
    assert!(
        (seeds / 4..seeds * 9 / 10).contains(&read),
        "{read} were read"
    );
}

/// What follows a row: mostly the first, and at times one of the others.
fn gap(random: &mut StdRng, usual: &'static str, others: &[&'static str]) -> &'static str {
    if random.random_ratio(1, 15) {
        pick(random, others)
    } else {
        usual
    }
}

#[test]
fn random_csv_is_read_alike() {
    check_random(TextFormat::Csv, &FIELDS, |random, rows, options| {
        let delimiter = pick(random, &[",", ";", "\t"]);
        // Detecting it would take most of the test's time.
        options.delimiter.get_or_insert(delimiter.as_bytes()[0]);
        let end = pick(random, &["\n", "\r\n", "\r"]);
        let names = Vec::from_iter((0..rows[0].len()).map(|place| format!("c{place}")));
        let mut text = names.join(delimiter) + end;
        for row in rows {
            text += &row.join(delimiter);
            text += gap(
                random,
                end,
                &["\n", "\r", "\n\n", "\n,,\n", "\n \n", ",\n", ";;\n", ""],
            );
        }
        text
    });
}

#[test]
fn random_json_is_read_alike() {
    check_random(TextFormat::JsonLines, &MEMBERS, |random, rows, _| {
        let (colon, comma) = pick(random, &[(":", ","), (": ", ", "), (" :\t", " ,")]);
        let (start, between, end) = pick(
            random,
            &[("", "\n", "\n"), ("", "\r\n", ""), ("[\n", ",\n  ", "\n]")],
        );
        let mut text = start.to_owned();
        for (number, row) in rows.iter().enumerate() {
            let mut members = Vec::from_iter(row.iter().enumerate().map(|(place, value)| {
                let c = gap(random, "c", &["c", "c", "\\u0063", "C", "other"]);
                format!("\"{c}{place}\"{colon}{value}")
            }));
            match random.random_range(0..40) {
                0..4 => members.shuffle(random),
                4..8 => drop(members.pop()),
                8 => members.push(members[0].clone()),
                _ => {}
            }
            text += &format!("{{{}}}", members.join(comma));
            text += match number + 1 == rows.len() {
                true => end,
                false => gap(
                    random,
                    between,
                    &["", ",\n", "\n\n", "\nnull\n", "][\n", "}\n", ",\"\n"],
                ),
            };
        }
        text
    });
}

/// The files are long enough for several blocks, and for rows that lie across two buffers.
#[test]
fn a_late_row_counts() {
    let long = |row: fn(usize) -> String| String::from_iter((0..8300).map(row));
    let csv = long(|n| format!("{n};{}.250;\"{}\r\n\"\r\n", n % 9 + 1, "x".repeat(120)));
    let json = long(|n| format!("{{\"id\":{n},\"note\":\"{}\"}}\n", "x".repeat(120)));
    for (format, text, is_read) in [
        (
            TextFormat::Csv,
            format!("id;price;note\n{csv}007;1,5;a\n1;1;a"),
            true,
        ),
        (
            TextFormat::Csv,
            format!("id;price;note\n{csv}1;2\n1;1;\"a"),
            false,
        ),
        (
            TextFormat::JsonLines,
            format!("{json}{{\"id\":0.5,\"new\":NaN}}\n{{}}"),
            true,
        ),
        (
            TextFormat::JsonLines,
            format!("{json}{{\"id\":01}}\n{{}} 7"),
            false,
        ),
    ] {
        assert_eq!(check(&text, format, &Options::default(), None), is_read);
    }
}

#[test]
fn line_breaks_of_all_kinds_are_counted() {
    let text = "id\r1\n2\r\n3\r4\n\"5";
    for is_general in [false, true] {
        let options = Options {
            is_general,
            ..Options::default()
        };
        let reader = Reader::new(TextFormat::Csv, options, None, Field::to_string);
        let file = Arc::new(Text(text.into(), Mutex::default()));
        let error = read(&reader, &file).unwrap_err().to_string();
        assert!(error.starts_with("text, line 6: field 1"), "{error}");
    }
}
