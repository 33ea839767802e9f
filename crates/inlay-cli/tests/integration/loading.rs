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
    let tsv = inlay(&["--format", "tsv", "-c", &format!("{values} WHERE n <> 2")]).stdout;
    run(
        "a.tsv",
        tsv,
        "FROM read_file({}, escape => '\\', trim => false)",
    )
    .prints(&clean.replace("\"\",2\n", ""));
}
