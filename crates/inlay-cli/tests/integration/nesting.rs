//! Statements that would never end, or run out of memory, if their cost doubled with each level.

use crate::process::{Finished, command, finish};

const LEVELS: usize = 28;

/// Puts `core` in the place of `@`, and then the result again. `#` is the level, from 1 at the core.
fn nest(levels: usize, template: &str, core: &str) -> String {
    (1..=levels).fold(core.to_owned(), |inner, level| {
        let numbered = template.replace('#', &level.to_string());
        numbered.replace('@', &inner)
    })
}

fn run(sql: &str) -> Finished {
    let table = "CREATE TABLE t AS FROM (VALUES (1, 1), (2, NULL), (3, 3)) AS rows(id, n)";
    let mut shell = command(&["--format", "csv", "--threads", "2"]);
    finish(&mut shell, &format!("{table}; {sql}"))
}

/// What a query of one column prints for these values.
fn column(values: &str) -> String {
    format!("v\n{}\n", values.replace(' ', "\n"))
}

#[test]
fn deep_expressions_have_their_values() {
    for (template, core, values) in [
        ("CASE WHEN id = # THEN 10 * # ELSE @ END", "0", "10 20 30"),
        ("CASE WHEN id <> # + 2 THEN @ ELSE # END", "7", "7 7 1"),
        ("CASE WHEN id < 3 THEN @ + 1 ELSE 0 END", "id", "29 30 0"),
        ("CASE id WHEN 1 THEN abs(@) ELSE # END", "-5", "5 28 28"),
        ("CASE WHEN @ > 1 THEN n ELSE id END", "id", "1 2 3"),
        ("coalesce(@, #)", "n", "1 1 3"),
        ("coalesce(@ + 1, 0)", "n", "29 27 31"),
        ("coalesce(n, @ + 1, 0)", "id", "1 30 3"),
        ("ifnull(nullif(@, 1), id + 5)", "n", "6 7 3"),
        ("(@ BETWEEN 1 AND 2)::INT", "id", "1 1 0"),
        ("(@ IN (0, 2))::INT", "id", "1 0 1"),
        ("length(repeat('a', @))", "id", "1 2 3"),
        // A branch that no row takes is not worked out.
        (
            "CASE WHEN id > 1 THEN 1 + @ ELSE 0 END",
            "6 / (id - 1)",
            "0 34 31",
        ),
        ("coalesce(id, 1 + @, 0)", "6 / (id - 1)", "1 2 3"),
    ] {
        let value = nest(LEVELS, template, core);
        run(&format!("SELECT {value} AS v FROM t ORDER BY id")).prints(&column(values));
    }
}

#[test]
fn deep_conditions_choose_their_rows() {
    let first = nest(LEVELS, "CASE WHEN id = # THEN # ELSE @ END", "0");
    let second = nest(LEVELS, "CASE WHEN id <> # + 2 THEN @ ELSE # END", "7");
    for (condition, values) in [
        (format!("{first} > 1"), "2 3"),
        (format!("{second} > 1"), "1 2"),
        (
            nest(LEVELS, "CASE WHEN @ THEN id > 0 ELSE id < 0 END", "n > 1"),
            "3",
        ),
        (nest(LEVELS, "coalesce(NOT @, id = 2)", "n > 1"), "3"),
        (
            nest(LEVELS, "(@ BETWEEN true AND (id > 0))", "(id > 1)"),
            "2 3",
        ),
    ] {
        run(&format!(
            "SELECT id AS v FROM t WHERE {condition} ORDER BY id"
        ))
        .prints(&column(values));
    }
}

#[test]
fn writes_take_deep_expressions_and_subqueries() {
    let value = nest(LEVELS, "coalesce(@ + 1, 0)", "n");
    let last = nest(LEVELS, "(SELECT @)", "max(id) FROM t");
    run(&format!(
        "UPDATE t SET n = {value} WHERE {value} > 27;
         MERGE INTO t USING (SELECT 2 AS key) s ON id = key
         WHEN MATCHED AND {value} = 27 THEN UPDATE SET n = {value} + {last};
         DELETE FROM t WHERE id = {last};
         SELECT n AS v FROM t ORDER BY id"
    ))
    .prints(&column("29 30"));
}

#[test]
fn a_column_is_defined_by_itself_many_times() {
    for (template, values) in [
        ("SELECT id, n + n - n AS n FROM (@) q", "1 3"),
        (
            "SELECT max(id) AS id, n + n - n AS n FROM (@) q GROUP BY n + n - n",
            "1 3",
        ),
        (
            "SELECT id, CASE WHEN id > 1 THEN n + 1 END AS n FROM (@) q",
            "31",
        ),
        (
            "SELECT id, CASE WHEN id > 1 THEN n + 1 END AS n FROM (@)",
            "31",
        ),
        ("SELECT id, (n > 0)::INT AS n FROM (@) q", "1 1"),
    ] {
        let rows = nest(LEVELS, template, "FROM t");
        run(&format!(
            "SELECT n AS v FROM ({rows}) q WHERE n > 0 ORDER BY id"
        ))
        .prints(&column(values));
    }
}

#[test]
fn subqueries_that_can_run_on_their_own_have_no_limit_of_their_own() {
    let correlated = "EXISTS (SELECT 1 FROM t u WHERE u.n = t.id)";
    for (template, core, values) in [
        ("id IN (SELECT id FROM t WHERE @)", correlated, "1 3"),
        ("id = (SELECT max(id) FROM t WHERE @)", "id < 3", "2"),
        ("id NOT IN (SELECT id FROM t WHERE @)", "id = 1", "1"),
    ] {
        let condition = nest(LEVELS, template, core);
        run(&format!(
            "SELECT id AS v FROM t WHERE {condition} ORDER BY id"
        ))
        .prints(&column(values));
    }
    let [one, two] = ["1", "2"].map(|core| nest(11, "(SELECT @)", core));
    run(&format!("SELECT 10 * {one} + {two} AS v")).prints(&column("12"));

    let chain = "EXISTS (SELECT 1 FROM t t# WHERE t#.id = outer_row.id AND @)";
    let chain = (1..=LEVELS).fold("true".to_owned(), |inner, level| {
        (chain.replace("outer_row", &format!("t{}", level + 1)))
            .replace('#', &level.to_string())
            .replace('@', &inner)
    });
    run(&format!("SELECT id FROM t t{} WHERE {chain}", LEVELS + 1))
        .exits_with(1)
        .says("over 20 levels of subqueries");
}

/// `c1` and so on, each of which reads the one before it twice, and adds one to `n`.
fn doubling(levels: usize) -> impl Iterator<Item = (String, String)> {
    (1..=levels).map(|level| {
        let last = level - 1;
        let query =
            format!("SELECT a.id, b.n + 1 AS n FROM c{last} a JOIN c{last} b ON a.id = b.id");
        (format!("c{level}"), query)
    })
}

#[test]
fn each_query_of_a_with_reads_the_last_twice() {
    let queries: String = doubling(24)
        .map(|(name, query)| format!(", {name} AS ({query})"))
        .collect();
    run(&format!(
        "WITH c0 AS (FROM t){queries} UPDATE t SET n = c.n FROM c24 c WHERE t.id = c.id;
         SELECT n AS v FROM t WHERE n > 0 ORDER BY id"
    ))
    .prints(&column("25 27"));

    let queries: String = doubling(24)
        .map(|(name, query)| format!(", {name} AS ({query})"))
        .collect();
    run(&format!(
        "WITH c0 AS (SELECT id, random() AS n FROM t){queries} FROM c24"
    ))
    .exits_with(1)
    .says("over 20,000 times");
}

#[test]
fn each_view_reads_the_last_twice() {
    let views: String = doubling(22)
        .map(|(name, query)| format!("CREATE VIEW {name} AS {query};"))
        .collect();
    run(&format!(
        "CREATE VIEW c0 AS FROM t; {views} UPDATE t SET n = 0 WHERE id = 2;
         SELECT n AS v FROM c22 ORDER BY id"
    ))
    .prints(&column("23 22 25"));
}

#[test]
fn the_parser_does_not_try_every_reading() {
    for template in ["CAST(@ AS INT)", "NOT (@)"] {
        run(&format!("SELECT {}", nest(LEVELS, template, "1 + +, 2")))
            .exits_with(1)
            .says("Expected: an expression");
    }
    let joins = "SELECT q.id FROM ((@) q JOIN t ON q.id = t.id)";
    run(&nest(LEVELS, joins, "FROM t"))
        .exits_with(1)
        .says("nested too deeply");
}
