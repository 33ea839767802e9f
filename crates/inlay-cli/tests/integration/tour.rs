//! The README's first command.

use crate::process::inlay;

/// The pages rewritten and the pages in all, from the status line that begins with `start`.
fn pages(stderr: &str, start: &str) -> (u64, u64) {
    let line = stderr.lines().find(|line| line.starts_with(start));
    assert!(line.is_some(), "no {start:?} in:\n{stderr}");
    let part = line.unwrap().split(" · ").nth(2).unwrap().replace(',', "");
    let counts = part.strip_suffix(" pages rewritten").unwrap();
    let (rewritten, total) = counts.split_once(" of ").unwrap();
    (rewritten.parse().unwrap(), total.parse().unwrap())
}

#[test]
fn the_tour_rewrites_few_pages() {
    let run = inlay(&["-f", "examples/tour.sql", "--format", "csv"]).exits_with(0);

    let (rewritten, total) = pages(&run.stderr, "UPDATE 1 · ");
    assert_eq!(rewritten, 1);
    assert!(total >= 100, "{total}");
    assert!(
        run.stdout.contains("\n271828,12 Harbour Street,"),
        "{}",
        run.stdout
    );

    // The batch assigns every column, but only `status` differs.
    let (rewritten, total) = pages(&run.stderr, "MERGE 2,500 · ");
    assert!((1..=2).contains(&rewritten), "{rewritten} of {total}");
    let statuses = "status,orders\ndelivered,490000\nplaced,8500\nshipped,2000\n";
    assert!(run.stdout.ends_with(statuses), "{}", run.stdout);
}
