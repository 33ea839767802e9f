//! What each `--format` prints.

use crate::process::inlay;

const AWKWARD_TEXT: &str = "SELECT * FROM (VALUES (1, 'plain'), (2, ''), (3, NULL), \
    (4, 'a,\"b\"|' || chr(9) || chr(10) || chr(92))) v(id, note) ORDER BY id";
const NO_ROWS: &str = "SELECT 1 AS id, 'x' AS note WHERE false";
const NESTED: &str = "SELECT [1, NULL] AS l, named_struct('a', 'x') AS s, map([7], [true]) AS m";

#[track_caller]
fn check(format: &str, sql: &str, expected: &str) {
    inlay(&["--format", format, "-c", sql])
        .exits_with(0)
        .prints(expected);
}

#[test]
fn the_default_is_a_table_with_numbers_on_the_right() {
    let sql = "SELECT * FROM (VALUES (5, 'a' || chr(27)), (100, NULL)) v(id, note) ORDER BY id";
    inlay(&["-c", sql]).exits_with(0).prints(concat!(
        "┌─────┬─────────┐\n",
        "│  id │ note    │\n",
        "├─────┼─────────┤\n",
        "│   5 │ a\\u{1b} │\n",
        "│ 100 │ NULL    │\n",
        "└─────┴─────────┘\n",
    ));
}

#[test]
fn csv_and_tsv_keep_null_apart_from_the_empty_string() {
    check(
        "csv",
        AWKWARD_TEXT,
        "id,note\n1,plain\n2,\"\"\n3,\n4,\"a,\"\"b\"\"|\t\n\\\"\n",
    );
    check(
        "tsv",
        AWKWARD_TEXT,
        "id\tnote\n1\tplain\n2\t\n3\t\\N\n4\ta,\"b\"|\\t\\n\\\\\n",
    );
}

#[test]
fn markdown_keeps_each_row_on_one_line() {
    let expected = concat!(
        "| id | note |\n",
        "| ---: | --- |\n",
        "| 1 | plain |\n",
        "| 2 |  |\n",
        "| 3 | NULL |\n",
        "| 4 | a,\"b\"\\|\t<br>\\\\ |\n",
    );
    check("markdown", AWKWARD_TEXT, expected);
}

#[test]
fn json_is_an_array_and_jsonl_is_a_line_for_each_row() {
    let rows = [
        r#"{"id":1,"note":"plain"}"#,
        r#"{"id":2,"note":""}"#,
        r#"{"id":3,"note":null}"#,
        r#"{"id":4,"note":"a,\"b\"|\t\n\\"}"#,
    ];
    check(
        "json",
        AWKWARD_TEXT,
        &format!("[\n{}\n]\n", rows.join(",\n")),
    );
    check("jsonl", AWKWARD_TEXT, &format!("{}\n", rows.join("\n")));
}

#[test]
fn a_result_of_many_batches_is_one_document() {
    let sql = "SELECT value FROM range(20000)";
    let json = inlay(&["--format", "json", "-c", sql])
        .exits_with(0)
        .says("20,000 rows");
    let rows: Vec<serde_json::Value> = serde_json::from_str(&json.stdout).unwrap();
    assert_eq!(rows.len(), 20_000);
    let csv = inlay(&["--format", "csv", "-c", sql]).exits_with(0);
    assert_eq!(csv.stdout.lines().count(), 20_001);
}

#[test]
fn a_result_without_rows_is_still_well_formed() {
    check("csv", NO_ROWS, "id,note\n");
    check("tsv", NO_ROWS, "id\tnote\n");
    check("json", NO_ROWS, "[]\n");
    check("jsonl", NO_ROWS, "");
}

#[test]
fn nested_values_are_json_in_the_formats_that_programs_read() {
    check(
        "jsonl",
        NESTED,
        "{\"l\":[1,null],\"s\":{\"a\":\"x\"},\"m\":{\"7\":true}}\n",
    );
    check(
        "tsv",
        NESTED,
        "l\ts\tm\n[1,null]\t{\"a\":\"x\"}\t{\"7\":true}\n",
    );
    check(
        "csv",
        NESTED,
        "l,s,m\n\"[1,null]\",\"{\"\"a\"\":\"\"x\"\"}\",\"{\"\"7\"\":true}\"\n",
    );
}

#[test]
fn json_loses_no_number_and_no_column() {
    check(
        "jsonl",
        "SELECT 12345678901234567890.12 AS d, CAST('NaN' AS DOUBLE) AS n, CAST('-inf' AS DOUBLE) AS i",
        "{\"d\":12345678901234567890.12,\"n\":\"NaN\",\"i\":\"-Infinity\"}\n",
    );
    check(
        "jsonl",
        "SELECT a.id, b.id FROM (VALUES (1)) a(id), (VALUES (2)) b(id)",
        "{\"id\":1,\"id_1\":2}\n",
    );
}

#[test]
fn uuids_have_their_usual_form_in_every_format() {
    let uuid = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0";
    let sql = format!(
        "CREATE TABLE t (u UUID, l ARRAY<UUID>); \
         INSERT INTO t VALUES ('{uuid}', [CAST('{uuid}' AS UUID)]); SELECT * FROM t"
    );
    for format in ["table", "csv", "tsv", "json", "jsonl", "markdown"] {
        let run = inlay(&["--format", format, "-c", &sql]).exits_with(0);
        assert_eq!(run.stdout.matches(uuid).count(), 2, "{}", run.stdout);
    }
}
