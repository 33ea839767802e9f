//! Files as people save them.

use crate::process::{Finished, inlay, write_file};

const TABLE: &str = "CREATE TABLE t (order_id INT NOT NULL, city STRING, zip STRING, amount DECIMAL(9, 2), placed DATE)";
const CLEAN: &str = "order_id,city,zip,amount,placed\n1,Zürich,08001,1234.5,2026-04-03\n2,\"Aix, Provence\",13100,-7.25,2026-04-13\n";

/// `{}` stands for the file.
fn run(name: &str, content: impl AsRef<[u8]>, sql: &str) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    let file = write_file(folder.path(), name, content);
    inlay(&[
        "--format",
        "csv",
        "-c",
        &sql.replace("{}", &format!("'{file}'")),
    ])
}

fn load(name: &str, content: impl AsRef<[u8]>, options: &str) -> Finished {
    run(
        name,
        content,
        &format!("{TABLE}; COPY t FROM {{}} {options}; FROM t"),
    )
}

fn types(name: &str, content: &str) -> String {
    let described = run(name, content, "DESCRIBE {}").exits_with(0).stdout;
    let lines = described.lines().skip(1).map(|line| {
        line.trim_end_matches(",YES")
            .replacen(',', " ", 1)
            .replace('"', "")
    });
    lines.collect::<Vec<_>>().join("; ")
}

#[test]
fn a_file_as_it_was_saved_gives_the_same_table_as_a_clean_one() {
    let german = "order_id;city;zip;amount;placed\n1;Zürich;08001;1.234,50;03.04.2026\n2;Aix, Provence;13100;-7,25;13.04.2026\n";
    let texts = [
        CLEAN.to_owned(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        german.to_owned(),
        format!("sep=;\n{german}"),
        german.replace(';', "\t"),
        format!("Orders of April,,,,\n,,,,\n{CLEAN},,,,\n"),
        format!(
            "# Exported on Monday\n\n{}",
            CLEAN.replace("\n2", "\n  \n\n2")
        ),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace(',', ", ").replace(",  P", ", P"),
        CLEAN
            .replace("2026-04-03", "03/04/2026")
            .replace("2026-04-13", "13/04/2026"),
        CLEAN
            .replace("2026-04-03", "4/3/2026")
            .replace("2026-04-13", "4/13/2026"),
        CLEAN
            .replace("2026-04-03", "3 Apr 2026")
            .replace("1234.5", "\"1,234.5\""),
    ];
    let utf16 = |order: fn(u16) -> [u8; 2], text: &str| {
        text.encode_utf16().flat_map(order).collect::<Vec<_>>()
    };
    let encoded = [
        utf16(u16::to_le_bytes, &format!("\u{feff}{CLEAN}")),
        utf16(u16::to_be_bytes, CLEAN),
        CLEAN.chars().map(|c| c as u8).collect(),
    ];
    let loaded = CLEAN.replace("1234.5", "1234.50");
    for content in texts.map(String::into_bytes).into_iter().chain(encoded) {
        run("a.csv", &content, "FROM {}").prints(CLEAN);
        load("a.csv", &content, "").prints(&loaded);
    }
    load("a.CSV", CLEAN.replace("order_id,city", "Order ID,CITY"), "").prints(&loaded);
    load("a.txt", CLEAN.split_once('\n').unwrap().1, "").prints(&loaded);
    let json = r#"{"placed": "3.4.2026", "Order_Id": 1, "city": "Z\u00fcrich", "zip": "08001", "amount": "1234.5"}
        {"Order_Id": 2.0, "city": "Aix, Provence", "zip": 13100, "amount": -725e-2, "placed": "2026-04-13"}"#;
    load("a.jsonl", json, "").prints(&loaded);
    load("a.json", format!("[\n{}\n]", json.replace('\n', ",\n")), "").prints(&loaded);
}

#[test]
fn a_column_gets_the_narrowest_type_that_loses_nothing() {
    let csv = "zip,phone,n,x,id,exact,ip,ok,at,tz,time,none\n\
        01234,+4712,1,1,123456789012345678901,0.12345678901234567891,192.168.100.200,TRUE,2026-01-01,2026-01-01T00:00Z,01:02:03,\n\
        99999,+4713,NULL,NaN,2,1,192.168.100.201,false,2026-01-01 10:00,2026-01-01 00:00:00+01,23:59:59.5,\n";
    assert_eq!(
        types("a.csv", csv),
        "zip STRING; phone STRING; n BIGINT; x DOUBLE; id DECIMAL(38, 0); exact DECIMAL(38, 20); ip STRING; \
         ok BOOLEAN; at TIMESTAMP; tz TIMESTAMPTZ; time TIME; none STRING"
    );
    assert_eq!(
        types(
            "a.json",
            r#"{"a": {"b": [1, 2.5]}, "c": "12", "d": 1} {"a": {"e": "2026-01-01"}, "d": "x"}"#
        ),
        "a STRUCT<b ARRAY<DOUBLE>, e DATE>; c STRING; d STRING"
    );
    assert_eq!(
        types("a.csv", "country,2025,2026\nNO,1,2\n"),
        "country STRING; 2025 BIGINT; 2026 BIGINT"
    );
    assert_eq!(
        types("a.csv", ",a,A\n0,x,y\n"),
        "column1 BIGINT; a STRING; A_1 STRING"
    );
    assert_eq!(types("a.csv", "amount\n1,5\n2,25\n"), "amount DOUBLE");
}

#[test]
fn a_value_far_into_the_file_still_counts() {
    let mut late =
        format!("zip,day,city\n{}", "12345,03/04/2026,Oslo\n".repeat(30_000)).into_bytes();
    late.extend(b"01234,04/13/2026,Bod\xf8\n");
    run(
        "a.csv",
        late,
        "SELECT min(zip) z, min(day) d, min(city) c FROM {}",
    )
    .prints("z,d,c\n01234,2026-03-04,Bodø\n")
    .says("windows-1252");
}

#[test]
fn what_is_ambiguous_names_the_option_that_settles_it() {
    for (content, option, value) in [
        ("v\n03/04/2026\n", "date_format 'dmy'", "2026-04-03"),
        ("v\n03/04/2026\n", "date_format 'mdy'", "2026-03-04"),
        ("v;w\n1.234;a\n", "decimal ','", "1234"),
        ("v,w\n\"1,234\",a\n", "decimal '.'", "1234"),
        ("v,w\nOslo,1\nTotal,1\n", "footer 1", "Oslo"),
    ] {
        run("a.csv", content, "SELECT v FROM {}")
            .exits_with(1)
            .says("a.csv, line")
            .says(option);
        let settled = format!(
            "SELECT v FROM read_file({{}}, {})",
            option.replace(' ', " => ")
        );
        run("a.csv", content, &settled).prints(&format!("v\n{value}\n"));
    }
}

#[test]
fn a_bad_value_names_its_file_line_and_column_and_nothing_is_loaded() {
    let two_lines = CLEAN.replace("Aix, ", "Aix\r\n");
    for (row, cause) in [
        (
            "3,a,b,n/a,",
            "line 5, column amount: 'n/a' is not a value of type DECIMAL(9, 2); if it stands for no value, add the option null 'n/a'",
        ),
        ("3,a,b,12345678,", "line 5, column amount: '12345678'"),
        ("3.5,a,b,1,", "line 5, column order_id: '3.5'"),
        (",a,b,1,", "line 5, column order_id: there is no value"),
        ("3,a,b,1,2026-02-30", "line 5, column placed"),
        ("3,a,b,1,2026-02-03 10:00", "line 5, column placed"),
        ("3,a,b", "line 5: this row has 3 fields, but line 1 has 5"),
        ("3,a,b,1,,x", "line 5: this row has 6 fields"),
        (
            "3,\"a,b,1,\n4,a,b,1,\n",
            "line 5: field 2 opens with a quote",
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let (file, warehouse) = (
            write_file(folder.path(), "a.csv", format!("{two_lines}{row}")),
            folder.path().to_str().unwrap(),
        );
        inlay(&[warehouse, "-c", &format!("{TABLE}; COPY t FROM '{file}'")])
            .exits_with(1)
            .says(&format!("a.csv, {cause}"));
        inlay(&[
            warehouse,
            "--format",
            "csv",
            "-c",
            "SELECT count(*) n FROM t",
        ])
        .prints("n\n0\n");
    }
    for (json, cause) in [
        (
            "[{\"order_id\": 1},\n{\"order_id\": 2,\n\"amount\": true}]",
            "line 3, column amount: 'true'",
        ),
        (
            "{\"order_id\": 1}\n{\"order_id\": 2,}\n{}",
            "line 2: this is not JSON",
        ),
        (
            "{\"order_id\": 1}\n{\"order_id\": 2",
            "line 2: the file ends inside",
        ),
        (
            "[{\"order_id\": 1}",
            "line 1: the file ends inside its array",
        ),
        (
            "{\"order_id\": 1, \"order_id\": 2}",
            "line 1: the key \"order_id\" is in one object twice",
        ),
    ] {
        load("a.json", json, "")
            .exits_with(1)
            .says(&format!("a.json, {cause}"));
    }
    let damaged = [CLEAN.as_bytes(), "3,é,".as_bytes(), b"\xff,1,\n"].concat();
    load("a.csv", damaged, "")
        .exits_with(1)
        .says("line 4: this is not UTF-8");
}

#[test]
fn columns_go_by_name_and_what_is_left_out_is_told() {
    let one = "order_id,city,zip,amount,placed\n1,Oslo,,,\n";
    load("a.csv", "city,order_id\nOslo,1\n", "")
        .prints(one)
        .says("it has no zip, amount, placed");
    load(
        "a.csv",
        "order_id,city,zip,amount,placed,note\n1,Oslo,,,,x\n",
        "",
    )
    .prints(one)
    .says("left out note");
    load("a.csv", CLEAN.replace("amount", "amuont"), "")
        .exits_with(1)
        .says("did you mean amount?");
    load("a.csv", "a,b,c,d,e\n1,Oslo,,,\n", "")
        .exits_with(1)
        .says("header true");
    load("a.csv", "a,b,c,d,e\n1,Oslo,,,\n", "(header)").prints(one);
    load("a.csv", "1|Oslo|-\n", "(header false, pad_rows true)")
        .exits_with(1)
        .says("3 columns");
    run(
        "a.csv",
        "1|Oslo|-\n",
        &format!("{TABLE}; COPY t (order_id, city, amount) FROM {{}} (null '-'); FROM t"),
    )
    .prints(one);
}

#[test]
fn a_glob_unites_files_of_different_dialects_and_columns() {
    let folder = tempfile::tempdir().unwrap();
    write_file(folder.path(), "in/a/1.csv", "id,x\n1,1\n");
    write_file(folder.path(), "in/b/2.csv", "X;ID;note\n2.5;2;new\n");
    write_file(folder.path(), "in/b/3.csv", "");
    let sql = format!("FROM '{}/in/**/*.csv'", folder.path().display());
    inlay(&["--format", "csv", "-c", &sql])
        .prints("id,x,note\n1,1.0,\n2,2.5,new\n")
        .says("3.csv: it is empty");
}

#[test]
fn what_the_shell_prints_loads_again() {
    let values = "SELECT * FROM (VALUES (' a\t\\n', 1), ('', 2), (NULL, 3), ('\\N', 4)) v(s, n)";
    let clean = inlay(&["--format", "csv", "-c", values]).stdout;
    run("a.csv", &clean, "FROM {}").prints(&clean);
    let tsv = inlay(&["--format", "tsv", "-c", values]).stdout;
    run(
        "a.tsv",
        tsv,
        "FROM read_file({}, escape => '\\', trim => false)",
    )
    .prints(&clean);
}

#[test]
fn a_file_that_invites_a_misreading_is_read_right() {
    let python = r#"{"s": "\" NaN", "x": NaN} {"x": -Infinity} {"x": 1}"#;
    run(
        "a.json",
        python,
        "SELECT length(s) n, isnan(x) nan, x < 0 below FROM {} LIMIT 1 OFFSET 1",
    )
    .prints("n,nan,below\n,false,true\n");
    run(
        "a.json",
        python,
        "SELECT length(s) n FROM {} WHERE isnan(x)",
    )
    .prints("n\n5\n");
    let pounds = [&b"p\n"[..], &b"\xa31.99\n".repeat(200)].concat();
    run("a.csv", pounds, "SELECT DISTINCT p FROM {}").prints("p\n£1.99\n");
    for (content, options, expected) in [
        (
            "Apfel;1,50\nBirne;2,30\n",
            "",
            "column1,column2\nApfel,1.5\nBirne,2.3\n",
        ),
        (
            "a\tb\n\"Foo\" and \"Bar\"\tx\n",
            "",
            "a,b\n\"\"\"Foo\"\" and \"\"Bar\"\"\",x\n",
        ),
        ("a\tb\n1\t\"\n2\t\"\n", "", "a,b\n1,\"\"\"\"\n2,\"\"\"\"\n"),
        (
            "a,b\n1,\"x \\\"y\\\"\"\n",
            ", escape => '\\'",
            "a,b\n1,\"x \"\"y\"\"\"\n",
        ),
        (
            "1,Ann,\\N\n2,Bob,5\n",
            "",
            "column1,column2,column3\n1,Ann,\n2,Bob,5\n",
        ),
        (
            "Ann,1985,2010\nBob,1990,2015\n",
            "",
            "column1,column2,column3\nAnn,1985,2010\nBob,1990,2015\n",
        ),
        (
            "name\nSmith, John\nDoe, Jane\n",
            "",
            "name\n\"Smith, John\"\n\"Doe, Jane\"\n",
        ),
        (
            ",name,score\nr1,Ann,NA\nr2,Bob,5\n",
            ", null => 'NA'",
            "column1,name,score\nr1,Ann,\nr2,Bob,5\n",
        ),
        (
            "Konto;12345\nVom;01.01.2026\n\nTag;Text;Betrag\n2.1.2026;a;1,5\n",
            "",
            "Tag,Text,Betrag\n2026-01-02,a,1.5\n",
        ),
        (
            "d,e\n04.03.2026,4/3/26\n",
            ", date_format => 'mdy'",
            "d,e\n2026-04-03,2026-04-03\n",
        ),
        (
            "d\n03/04/26\n",
            ", date_format => '%d/%m/%Y'",
            "d\n03/04/26\n",
        ),
        ("a,b\n1,\"n/a\"\n2,3\n", ", null => 'n/a'", "a,b\n1,\n2,3\n"),
        ("{\"v\": -999, \"w\": 1}", ", null => '-999'", "v,w\n,1\n"),
        (
            "id,code,account\n9007199254740993,1E5,4000.10.01\nNaN,12,4000.10.02\n",
            "",
            "id,code,account\n9007199254740993,1E5,4000.10.01\nNaN,12,4000.10.02\n",
        ),
        (
            "ip;n\n192.168.100.200;1.234.567\n",
            "",
            "ip,n\n192.168.100.200,1234567\n",
        ),
    ] {
        run("a.txt", content, &format!("FROM read_file({{}}{options})")).prints(expected);
    }
}

#[test]
fn a_file_that_could_be_misread_is_refused() {
    let late = format!("a\n{}01234\n", "1\n".repeat(20_000));
    let late_key = format!("{}{{\"b\": 1}}", "{\"a\": \"x\"}\n".repeat(20_000));
    let copy = "CREATE TABLE t (a STRING, b INT, m MAP<STRING, INT>); COPY t";
    for (content, sql, cause) in [
        (
            "a,b\n1,\"He said \\\"hi\\\"\"\n",
            "FROM {}",
            "line 2: field 2 opens with a quote",
        ),
        (
            "a,b\n1,\"The \"Best\" Shop\"\n",
            "FROM {}",
            "line 2: field 2 opens with a quote",
        ),
        (
            "kg,sizes\n1.250,\"1,2\"\n",
            "FROM {}",
            "add the option decimal",
        ),
        (
            "a,b\nAnn,ok\nCy,fine\nBob,good, fast, cheap\n",
            "FROM {}",
            "line 4: this row has 4",
        ),
        ("id,a,n\n1,x,5\n,Total sales,5\n", "FROM {}", "footer 1"),
        (
            &late,
            "FROM read_file({}, sample_rows => 10)",
            "line 20002, column a: '01234'",
        ),
        (
            &late_key,
            &format!("{copy} FROM {{}} (sample_rows 10)"),
            "\"b\" is not in the sample",
        ),
        (
            "a,2025\nNorth,5\n",
            &format!("{copy} (a, b) FROM {{}}"),
            "no column b, but has 2025",
        ),
        (
            "{\"m\": {\"k\": 1, \"k\": 2}}",
            &format!("{copy} FROM {{}}"),
            "in one object twice",
        ),
    ] {
        run("a.txt", content, sql).exits_with(1).says(cause);
    }
}

#[test]
fn a_folder_is_read_whole_and_each_file_in_its_own_way() {
    let folder = tempfile::tempdir().unwrap();
    let run = |sql: &str| {
        inlay(&[
            "--format",
            "csv",
            "-c",
            &sql.replace('@', folder.path().to_str().unwrap()),
        ])
    };
    write_file(folder.path(), "in/us.csv", "d,n\n03/04/2026,1\n");
    write_file(folder.path(), "in/2026/us.csv", "d,n\n03/14/2026,2\n");
    write_file(folder.path(), "in/_temporary/us.csv", "d,n\n03/14/2026,2\n");
    run("FROM '@/in' ORDER BY n").prints("d,n\n2026-03-04,1\n2026-03-14,2\n");
    write_file(folder.path(), "in/de.csv", "d;n\n03/04/2026;3\n");
    run("FROM '@/in'")
        .exits_with(1)
        .says("de.csv, line 2")
        .says("date_format");
    write_file(folder.path(), "in/metadata/v1.metadata.json", "{}");
    run("FROM '@/in'").exits_with(1).says("iceberg_scan");

    for ending in ["avro", "parquet"] {
        run(&format!(
            "COPY (SELECT 1.75::DOUBLE x, 1::INT n) TO '@/{ending}/a.{ending}'; \
             COPY (SELECT 2::INT x, 5000000000 n, 'new' s) TO '@/{ending}/b.{ending}'; FROM '@/{ending}' ORDER BY x"
        ))
        .prints("x,n,s\n1.75,1,\n2.0,5000000000,new\n");
        run(&format!(
            "COPY (SELECT 'a' x) TO '@/{ending}/c.{ending}'; FROM '@/{ending}'"
        ))
        .exits_with(1)
        .says("x is STRING here, but DOUBLE");
    }
}

#[test]
fn an_export_is_whole_or_absent_and_half_a_file_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for ending in ["csv", "parquet", "avro"] {
        let file = folder.path().join(format!("a.{ending}"));
        let run = |sql: &str| {
            inlay(&[
                "--format",
                "csv",
                "-c",
                &sql.replace("{}", &format!("'{}'", file.display())),
            ])
        };
        run("COPY (SELECT value n FROM range(30000)) TO {}")
            .exits_with(0)
            .says("1 file");
        run("COPY (SELECT 1 / (value - 50000) n FROM range(60000)) TO {}").exits_with(1);
        run("SELECT count(n) n FROM {}").prints("n\n30000\n");
        if ending != "csv" {
            let bytes = std::fs::read(&file).unwrap();
            std::fs::write(&file, &bytes[..bytes.len() * 2 / 3]).unwrap();
            run("SELECT count(n) FROM {}")
                .exits_with(1)
                .says(&format!("a.{ending}"));
        }
    }
}

#[cfg(unix)]
#[test]
fn an_export_keeps_a_link_and_the_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let (file, link) = (
        write_file(folder.path(), "a.csv", "old"),
        folder.path().join("link.csv"),
    );
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
    symlink(&file, &link).unwrap();
    inlay(&["-c", &format!("COPY (SELECT 1 n) TO '{}'", link.display())]).exits_with(0);
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "n\n1\n");
    assert_eq!(
        std::fs::metadata(&file).unwrap().permissions().mode() & 0o777,
        0o600
    );
}
