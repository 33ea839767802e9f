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
fn the_status_line_tells_of_deferrals_and_folds() {
    let script = "CREATE TABLE t TBLPROPERTIES ('inlay.rewrite' = 'auto', 'inlay.defer-from-bytes' = '0') AS SELECT value id, 0 v FROM range(10000);
        DELETE FROM t WHERE id = 0; UPDATE t SET v = 1 WHERE id < 70; UPDATE t SET v = 2 WHERE id >= 9850";
    inlay(&["-c", script])
        .says("DELETE 1 · 1 file deferred, 1 row hidden")
        .says("UPDATE 69 · 1 file deferred, 0.7% hidden")
        .says("UPDATE 150 · 1 file folded · 2 of 2 pages rewritten");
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

#[test]
fn an_error_points_at_its_place_and_suggests_the_nearest_name() {
    for (sql, advice, marked) in [
        ("SELECT 'é', amont FROM orders", "amount", "amont"),
        ("SELECT id FROM ordres", "did you mean orders?", "ordres"),
        ("UPDATE ordres SET id = 1", "did you mean orders?", "ordres"),
        (
            "UPDATE orders SET amont = 1",
            "did you mean amount?",
            "amont",
        ),
        (
            "ALTER TABLE orders DROP COLUMN amont",
            "did you mean amount?",
            "amont",
        ),
        (
            "FROM orders.snapshot",
            "did you mean snapshots?",
            "orders.snapshot",
        ),
        ("USE defualt", "did you mean default?", "defualt"),
        ("SELECT id FORM orders", "did you mean FROM?", "FORM"),
        ("select * form orders", "did you mean FROM?", "form"),
        ("SELECT lenght('a')", "length", "lenght"),
        (
            "CALL system.verify_tabel('orders')",
            "did you mean system.verify_table?",
            "system.verify_tabel",
        ),
    ] {
        let script = format!("CREATE TABLE orders (id INT, amount INT);\n\n{sql}");
        let indent = " ".repeat(sql[..sql.find(marked).unwrap()].chars().count());
        let mark = format!("   │ {indent}{}\n", "^".repeat(marked.len()));
        inlay(&["-c", &script])
            .exits_with(1)
            .says(advice)
            .says(&format!(" 3 │ {}", &sql[..10]))
            .says(&mark);
    }
}

#[test]
fn commands_work_in_scripts() {
    let folder = tempfile::tempdir().unwrap();
    let inner = write_file(
        folder.path(),
        "it's.sql",
        "CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1 AS id;\n.mode csv\n",
    );
    let script = format!(
        ".timer off\n.read {inner}\n.tables\n\\d s.t\nFROM s.t; .mode line\nFROM s.t;\n.quit\nFROM absent"
    );
    finish(&mut command(&[]), &script)
        .exits_with(0)
        .prints("schema_name,table_name,kind\ns,t,table\ncolumn_name,data_type,is_nullable\nid,BIGINT,YES\nid\n1\nid = 1\n")
        .says("\n1 row\n");
    assert!(
        inlay(&["-f", &inner, "-c", ".schema"])
            .stdout
            .starts_with("CREATE TABLE s.t (\n  id BIGINT\n)")
    );
    assert!(
        inlay(&["-f", &inner, "-c", ".history s.t"])
            .stdout
            .ends_with(",append,1,1,main,1,0,0\n")
    );
    inlay(&["-c", ".tabels"])
        .exits_with(1)
        .says("did you mean .tables?");
    inlay(&["-c", "\\d t; DROP TABLE t"])
        .exits_with(1)
        .says("is not a name");
    let circle = folder.path().join("circle.sql").display().to_string();
    write_file(folder.path(), "circle.sql", format!(".read {circle}"));
    inlay(&["-f", &circle]).exits_with(1).says("in a circle");
}

#[test]
fn pages_draws_the_last_row_change_of_an_earlier_shell() {
    let folder = tempfile::tempdir().unwrap();
    let run = |sql: &str| inlay(&[folder.path().to_str().unwrap(), "-c", sql]);
    run(
        "CREATE TABLE t TBLPROPERTIES ('write.parquet.page-row-limit' = '10') AS SELECT value id, -value n FROM range(50)",
    );
    run(".pages t").exits_with(1).says("no UPDATE");
    run(
        "DELETE FROM t WHERE id = 0; UPDATE t SET n = 1 WHERE id IN (25, 49); INSERT INTO t VALUES (1, 1)",
    );
    let picture = run(".pages t").exits_with(0).stdout;
    assert!(
        picture.contains("2 of 10 pages rewritten")
            && picture.contains("\nid ····· 0/5\n n ··█·█ 2/5\n"),
        "{picture}"
    );
}

#[test]
fn a_large_table_is_printed_as_it_comes_and_widens() {
    let table = inlay(&["-c", "SELECT value n FROM range(10001)"]).stdout;
    assert!(table.starts_with("┌──────┐\n│    n │\n├──────┤\n│    0 │\n"));
    assert!(
        table.contains("│ 8191 │\n├───────┤\n│  8192 │\n")
            && table.ends_with("│ 10000 │\n└───────┘\n")
    );
}

#[test]
fn long_statements_run_and_deeper_ones_are_refused() {
    let list = |count: usize, between: &str, item: &dyn Fn(usize) -> String| {
        (0..count).map(item).collect::<Vec<_>>().join(between)
    };
    let run = |sql: &str| {
        finish(
            &mut command(&["--format", "csv"]),
            &format!("CREATE TABLE t (id INT); {sql}"),
        )
    };
    let sql = format!(
        "INSERT INTO t VALUES {}; DELETE FROM t WHERE id IN ({}); DELETE FROM t WHERE {}; SELECT count(*) n FROM (FROM t UNION ALL {})",
        list(100_000, ",", &|i| format!("({i})")),
        list(10_000, ",", &|i| (2 * i).to_string()),
        list(2000, " OR ", &|i| format!("id = {}", 2 * i + 1)),
        list(1000, " UNION ALL ", &|i| format!("SELECT {i}")),
    );
    run(&sql).prints("n\n89000\n");
    let nested = |depth: usize| format!("SELECT {}1{} n", "abs(".repeat(depth), ")".repeat(depth));
    let columns = list(600, ",", &|i| format!("id IS DISTINCT FROM {i} AS c{i}"));
    run(&format!("SELECT {columns} FROM t")).exits_with(0);
    run(&nested(100)).prints("n\n1\n");
    for (sql, cause) in [
        (nested(101), "over 100 levels"),
        (
            format!("SELECT 1{}", "+1".repeat(200_000)),
            "over 1,000 operators",
        ),
        (
            format!("SELECT true{}", " OR true".repeat(10_000)),
            "over 10,000 conditions",
        ),
        (
            format!("SELECT 1{}", " UNION SELECT 1".repeat(500)),
            "over 500 queries",
        ),
        (format!("FROM t{}", ", t".repeat(501)), "over 500 joins"),
        (
            format!("SELECT {}true", "NOT ".repeat(100_000)),
            "over 1,000 operators",
        ),
        (
            format!("SELECT 0{}", "+ CASE WHEN true THEN 1 END".repeat(30_000)),
            "over 1,000 operators",
        ),
        (format!("SELECT '{}'", "x".repeat(32 << 20)), "over 32 MiB"),
    ] {
        run(&sql).exits_with(1).says(cause);
    }
}

#[test]
fn completions_name_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            inlay(&["completions", shell])
                .exits_with(0)
                .stdout
                .contains("memory-limit")
        );
    }
}
