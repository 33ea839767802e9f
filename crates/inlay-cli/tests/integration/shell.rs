//! Flags, streams, exit codes and warehouses.

use std::fs;
use std::io::{BufRead, BufReader};

use tempfile::tempdir;

use crate::process::{command, finish, inlay, write_file};

#[test]
fn commands_files_and_standard_input_run_in_the_order_given() {
    let folder = tempdir().unwrap();
    let file = write_file(folder.path(), "two.sql", "SELECT 2 AS n");
    let mut command = command(&["--format", "csv", "--threads", "1"]);
    command.args(["-c", "SELECT 1 AS n", "-f", &file]);
    command.args(["-c", "-- a comment\nSELECT 3 AS n;", "-f", "-"]);
    finish(&mut command, "SELECT 4 AS n; SELECT ';' AS n")
        .exits_with(0)
        .prints("n\n1\nn\n2\nn\n3\nn\n4\nn\n;\n");
}

#[test]
fn a_piped_script_may_come_from_windows() {
    let script = "\u{feff}-- first\r\nSELECT 1 AS n;\r\nSELECT\r\n2 AS n;\r\n";
    finish(&mut command(&["--format", "csv"]), script)
        .exits_with(0)
        .prints("n\n1\nn\n2\n");
}

#[test]
fn writes_report_on_standard_error_only() {
    let script = "CREATE TABLE t (id INT, v INT);
        INSERT INTO t VALUES (1, 0), (2, 0);
        UPDATE t SET v = 1 WHERE id = 2;
        DELETE FROM t WHERE id = 9;";
    let folder = tempdir().unwrap();
    let run = inlay(&[folder.path().to_str().unwrap(), "-c", script])
        .exits_with(0)
        .prints("");
    let mut summaries = Vec::new();
    for line in run.stderr.lines() {
        let (summary, time) = line.rsplit_once(" · ").unwrap();
        assert!(
            time.strip_suffix(" s").unwrap().parse::<f64>().is_ok(),
            "{line}"
        );
        summaries.push(summary);
    }
    let expected = [
        "CREATE TABLE",
        "INSERT 2 · 1 file",
        "UPDATE 1 · 1 file · 1 of 2 pages rewritten",
        "DELETE 0 · 0 files",
    ];
    assert_eq!(summaries, expected);
}

#[test]
fn a_script_stops_at_its_first_error_and_names_the_line() {
    let folder = tempdir().unwrap();
    let script = "SELECT 1 AS n;\n\n-- next\nSELECT *\nFROM absent;\nSELECT 2 AS n;\n";
    let file = write_file(folder.path(), "load.sql", script);
    inlay(&["--format", "csv", "-f", &file, "-c", "SELECT 3 AS n"])
        .exits_with(1)
        .prints("n\n1\n")
        .says(&format!("error: {file}:4: "))
        .says("absent");
}

#[test]
fn a_query_that_fails_while_it_runs_prints_no_header() {
    inlay(&["--format", "csv", "-c", "SELECT 1 / value FROM range(3)"])
        .exits_with(1)
        .prints("")
        .says("zero");
}

#[test]
fn wrong_usage_exits_with_2_before_anything_runs() {
    let folder = tempdir().unwrap();
    let binary = write_file(folder.path(), "binary.sql", b"\xff\xfe");
    let cases: [(&[&str], &str); 8] = [
        (&["--frobnicate"], "--frobnicate"),
        (&["--format", "xml"], "xml"),
        (&["--threads", "0"], "--threads"),
        (&["--memory-limit", "2"], "such as 512MB"),
        (&["--memory-limit", "1MB"], "at least 32MB"),
        (&[""], "WAREHOUSE"),
        (
            &["-c", "SELECT 1", "-f", "absent.sql"],
            "cannot read absent.sql",
        ),
        (&["-f", &binary], "UTF-8"),
    ];
    for (args, cause) in cases {
        inlay(args).exits_with(2).prints("").says(cause);
    }
}

#[test]
fn the_memory_limit_reaches_a_write() {
    let merge = "CREATE TABLE t AS SELECT 1 AS id, '' AS text;
        EXPLAIN ANALYZE MERGE INTO t USING (SELECT value AS id, repeat('x', 100) AS text FROM range(100000)) s
        ON t.id = s.id WHEN MATCHED THEN UPDATE SET *";
    for (limit, spills) in [("32mb", true), ("0.5 GB", false)] {
        let finished =
            inlay(&["--memory-limit", limit, "--format", "csv", "-c", merge]).exits_with(0);
        assert_eq!(finished.stdout.contains("passes="), spills, "{finished:?}");
    }
}

#[test]
fn a_lost_index_file_is_a_warning() {
    let folder = tempdir().unwrap();
    let run = |sql| {
        inlay(&[
            folder.path().to_str().unwrap(),
            "--format",
            "csv",
            "-c",
            sql,
        ])
        .exits_with(0)
    };
    run("CREATE TABLE t AS SELECT 1 AS id; CREATE INDEX ON t (id)");
    let table = std::fs::read_dir(folder.path().join("default"))
        .unwrap()
        .next();
    std::fs::remove_dir_all(table.unwrap().unwrap().path().join("_inlay")).unwrap();
    run("SELECT id FROM t WHERE id = 1")
        .prints("id\n1\n")
        .says("warning: a part of an index of default.t cannot be read");
}

#[test]
fn tables_outlive_the_process_whatever_the_folder_is_called() {
    let folder = tempdir().unwrap();
    let names = ["100% #1?", "a%20b", "entrepôt 倉庫", "plain", "with space"];
    for name in names {
        let run = |sql: &str| {
            let mut command = command(&[name, "--format", "csv", "-c", sql]);
            finish(command.current_dir(folder.path()), "").exits_with(0)
        };
        run("CREATE TABLE t AS SELECT value AS id FROM range(3)");
        run("UPDATE t SET id = 7 WHERE id = 1");
        run("SELECT id FROM t ORDER BY id").prints("id\n0\n2\n7\n");
        assert!(folder.path().join(name).join("catalog.db").is_file());
    }
    // A name that was cut at `#` or percent-decoded would leave a second folder.
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), names.len());
}

#[test]
fn a_warehouse_that_is_a_file_is_an_error() {
    let folder = tempdir().unwrap();
    let file = write_file(folder.path(), "orders.csv", "id\n");
    inlay(&[&file, "-c", "SELECT 1"])
        .exits_with(1)
        .says("orders.csv");
}

#[cfg(unix)]
#[test]
fn the_temporary_warehouse_is_announced_and_removed() {
    let folder = tempdir().unwrap();
    let mut command = command(&["-c", "CREATE TABLE t AS SELECT 1 AS id"]);
    finish(command.env("TMPDIR", folder.path()), "")
        .exits_with(0)
        .says(&format!("temporary folder {}", folder.path().display()));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_closed_pipe_ends_the_query_but_not_the_script() {
    let script = "SELECT value FROM range(1000000000000); CREATE TABLE t (id INT)";
    let mut child = command(&["--format", "csv", "-c", script]).spawn().unwrap();
    let mut header = String::new();
    BufReader::new(child.stdout.take().unwrap())
        .read_line(&mut header)
        .unwrap();
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(header, "value\n");
    assert_eq!(output.status.code(), Some(0), "{stderr}");
    assert!(stderr.contains("CREATE TABLE"), "{stderr}");
}

#[cfg(unix)]
#[test]
fn an_interrupt_exits_with_130() {
    let script = "SELECT 1 AS started; SELECT max(value % 7) FROM range(1000000000000)";
    let mut child = command(&["--format", "csv", "-c", script]).spawn().unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    stdout.read_line(&mut String::new()).unwrap();
    let signal = format!("kill -INT {}", child.id());
    let sent = std::process::Command::new("sh")
        .args(["-c", &signal])
        .status()
        .unwrap();
    let status = child.wait().unwrap();
    assert!(sent.success());
    assert_eq!(status.code(), Some(130));
}
