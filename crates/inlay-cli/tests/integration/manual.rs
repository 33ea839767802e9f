//! The examples of the README and the recipes run, and print what they show.

use std::fs;

use crate::process::{command, finish, repository, write_file};

/// Each fenced block's language and text, with the last line of prose before it.
fn blocks(markdown: &str) -> Vec<(&str, &str, &str)> {
    let parts: Vec<_> = markdown.split("```").collect();
    let found = parts.chunks_exact(2).map(|pair| {
        let (language, text) = pair[1].split_once('\n').unwrap();
        (
            language,
            text,
            pair[0].trim_end().lines().last().unwrap_or_default(),
        )
    });
    found.collect()
}

/// Runs the `sql` blocks in one warehouse. A `csv` or `json` block is the file named last before it,
/// and a `text` block is the end of what the SQL before it prints. Returns the number of those.
fn check(section: &str) -> usize {
    let (folder, mut printed, mut checked) = (tempfile::tempdir().unwrap(), String::new(), 0);
    fs::create_dir(folder.path().join("examples")).unwrap();
    fs::copy(
        repository().join("examples/orders.csv"),
        folder.path().join("examples/orders.csv"),
    )
    .unwrap();
    for (language, text, before) in blocks(section) {
        match language {
            "csv" | "json" => drop(write_file(
                folder.path(),
                before.rsplit('`').nth(1).unwrap(),
                text,
            )),
            "sql" => {
                printed = finish(command(&["warehouse"]).current_dir(folder.path()), text)
                    .exits_with(0)
                    .stdout
            }
            "text" => {
                assert!(printed.ends_with(text), "it printed:\n{printed}");
                checked += 1;
            }
            _ => {}
        }
    }
    checked
}

#[test]
fn the_readme_runs() {
    assert!(check(&fs::read_to_string(repository().join("README.md")).unwrap()) > 0);
}

#[test]
fn the_page_on_debezium_runs() {
    assert!(check(&fs::read_to_string(repository().join("docs/debezium.md")).unwrap()) > 0);
}

#[test]
fn each_recipe_runs_in_a_fresh_warehouse() {
    let recipes = fs::read_to_string(repository().join("docs/recipes.md")).unwrap();
    let checked: Vec<_> = recipes.split("\n## ").skip(1).map(check).collect();
    assert!(checked.len() >= 6 && !checked.contains(&0), "{checked:?}");
}

#[test]
fn the_pages_whose_examples_are_whole_run() {
    for page in [
        "docs/small-changes.md",
        "docs/format-3.md",
        "docs/apply-changes.md",
        "docs/change-feed.md",
        "docs/publishing.md",
    ] {
        assert!(check(&fs::read_to_string(repository().join(page)).unwrap()) > 0);
    }
}
