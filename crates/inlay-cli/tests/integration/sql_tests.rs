//! The suite in `sql-tests/`, and `inlay test` itself.

use std::fs;

use tempfile::tempdir;

use crate::process::{Finished, inlay, write_file};

fn run_suite(properties: &[&str]) {
    let flags = properties
        .iter()
        .flat_map(|property| ["--table-property", property]);
    inlay(&Vec::from_iter(
        ["test", "sql-tests"].into_iter().chain(flags),
    ))
    .exits_with(0)
    .says(" passed, 0 failed");
}

fn run_text(text: &str, flags: &[&str]) -> Finished {
    let folder = tempdir().unwrap();
    let file = write_file(folder.path(), "case.slt", text);
    inlay(&[&["test", file.as_str()][..], flags].concat())
}

#[test]
fn the_suite_passes_when_pages_are_rewritten() {
    run_suite(&["inlay.rewrite=pages"]);
}

#[test]
fn the_suite_passes_when_files_are_rewritten() {
    run_suite(&["inlay.rewrite=files"]);
}

#[test]
fn the_suite_passes_when_changes_are_deferred_in_format_3() {
    run_suite(&[
        "inlay.rewrite=auto",
        "inlay.defer-from-bytes=0",
        "inlay.fold-at-share=0.5",
        "format-version=3",
    ]);
}

#[test]
fn every_kind_of_wrong_expectation_fails() {
    let cases = [
        "query I\nSELECT 1\n----\n2\n",
        "statement count 2\nCREATE TABLE t AS SELECT 1 AS id\n",
        "query I\nCREATE TABLE t AS SELECT 1 AS id\n----\n2\n",
        "statement ok\nSELECT * FROM absent\n",
        "statement error\nSELECT 1\n",
        "statement error some other cause\nSELECT * FROM absent\n",
        "no such record\n",
    ];
    for case in cases {
        run_text(case, &[])
            .exits_with(1)
            .says("case.slt:1")
            .says("0 passed, 1 failed");
    }
}

#[test]
fn complete_fills_in_results_that_then_pass() {
    let before = "\
# A comment stays.
statement count 0
CREATE TABLE t AS SELECT value AS id FROM range(3)

query
DELETE FROM t WHERE id = 0

query
SELECT id, '' AS e, NULL AS n, id = 1 AS b FROM t ORDER BY id

query T
SELECT 'two' || chr(10) || 'lines'
";
    let after = "\
# A comment stays.
statement count 3
CREATE TABLE t AS SELECT value AS id FROM range(3)

query I
DELETE FROM t WHERE id = 0
----
1

query IT?B
SELECT id, '' AS e, NULL AS n, id = 1 AS b FROM t ORDER BY id
----
1 (empty) NULL true
2 (empty) NULL false

query T
SELECT 'two' || chr(10) || 'lines'
----
two
lines
";
    let folder = tempdir().unwrap();
    let file = write_file(folder.path(), "case.slt", before);
    inlay(&["test", &file, "--complete"]).exits_with(0);
    assert_eq!(fs::read_to_string(&file).unwrap(), after);
    inlay(&["test", &file]).exits_with(0);
}

#[test]
fn table_properties_are_labels() {
    let text = "\
skipif inlay
statement ok
not SQL

onlyif inlay.rewrite=pages
statement ok
not SQL
";
    run_text(text, &["--table-property", "inlay.rewrite=files"]).exits_with(0);
    run_text(text, &["--table-property", "inlay.rewrite=pages"])
        .exits_with(1)
        .says("case.slt:6");
}

#[test]
fn a_file_has_a_folder_of_its_own_to_write_to() {
    let text = "\
control substitution on

statement count 1
COPY (SELECT 7 AS n) TO '${__TEST_DIR__}/out.parquet'

query I
SELECT n FROM '${__TEST_DIR__}/out.parquet'
----
7
";
    run_text(text, &[]).exits_with(0).says("1 passed");
}

#[test]
fn each_file_below_a_folder_runs_in_a_fresh_warehouse() {
    let folder = tempdir().unwrap();
    let create = "statement ok\nCREATE TABLE t (id INT)\n";
    write_file(folder.path(), "a.slt", b"\xff is not UTF-8");
    write_file(folder.path(), "b.slt", create);
    write_file(folder.path(), "deeper/c.slt", create);
    write_file(folder.path(), "notes.txt", "not a test");
    inlay(&["test", folder.path().to_str().unwrap()])
        .exits_with(1)
        .prints("")
        .says("2 passed, 1 failed");
}

#[test]
fn having_nothing_to_run_is_wrong_usage() {
    let folder = tempdir().unwrap();
    inlay(&["test"]).exits_with(2);
    inlay(&["test", "absent.slt"])
        .exits_with(2)
        .says("absent.slt");
    inlay(&["test", folder.path().to_str().unwrap()])
        .exits_with(2)
        .says("no .slt file");
    run_text("", &["--table-property", "no-value"])
        .exits_with(2)
        .says("KEY=VALUE");
}
