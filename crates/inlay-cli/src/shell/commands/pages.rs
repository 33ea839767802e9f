//! `.pages`: the last row change as a picture, with a line for each column and a cell for each page.

use std::io;

use inlay_datafusion::Session;
use unicode_width::UnicodeWidthStr;

use super::texts;
use crate::failure::Failure;
use crate::output;
use crate::status::{counted, grouped};
use crate::style::{self, Colour, Style, printable};

const MOST_FILES: usize = 3;
const LONGEST_NAME: usize = 28;

/// A row of `TABLE.pages`.
struct Page {
    file: String,
    column: String,
    size: u64,
    is_rewritten: bool,
}

pub(super) async fn draw(session: &Session, table: &str) -> Result<(), Failure> {
    // This names a missing table as one, and not as a missing schema.
    session.sql(&format!("DESCRIBE {table}")).await?;
    let rows = texts(session, &format!("SELECT snapshot_id, file_path, column_name, size_in_bytes, is_rewritten FROM {table}.pages")).await?;
    let Some(first) = rows.first() else {
        return Err(Failure::new(format!(
            "no UPDATE, DELETE or MERGE in the history of {table} left a record of its pages"
        )));
    };
    let page = |row: &Vec<String>| Page {
        file: row[1].clone(),
        column: row[2].clone(),
        size: row[3].parse().unwrap_or(0),
        is_rewritten: row[4] == "true",
    };
    let pages: Vec<_> = rows.iter().map(page).collect();
    let (style, files): (_, Vec<_>) = (
        Style::of(io::stdout()),
        pages.chunk_by(|a, b| a.file == b.file).collect(),
    );
    let mut out = format!("Snapshot {}: {}\n", first[0], summary(&pages));
    for file in files.iter().take(MOST_FILES) {
        out += &picture(file, style::width().unwrap_or(100), style);
    }
    if files.len() > MOST_FILES {
        out += &format!(
            "\n… and {} more in {table}.pages\n",
            grouped((files.len() - MOST_FILES) as u64)
        );
    }
    let [copied, mixed, rewritten] = [0, 1, 2].map(|count| cell(count, 2, style));
    output::write(&format!(
        "{out}\n{copied} copied   {mixed} some of each   {rewritten} rewritten\n"
    ))
    .map(drop)
}

fn summary(pages: &[Page]) -> String {
    let rewritten = || pages.iter().filter(|page| page.is_rewritten);
    let share = rewritten().map(|page| page.size).sum::<u64>() as f64
        / pages.iter().map(|page| page.size).sum::<u64>().max(1) as f64;
    format!(
        "{} of {} rewritten, {:.2}% of their bytes",
        grouped(rewritten().count() as u64),
        counted(pages.len() as u64, "page"),
        100.0 * share
    )
}

fn cell(rewritten: usize, of: usize, style: Style) -> String {
    match rewritten {
        0 => style.paint(Colour::Grey, '·'),
        _ if rewritten < of => style.paint(Colour::Yellow, '▒'),
        _ => style.paint(Colour::Red, '█'),
    }
}

fn picture(file: &[Page], width: usize, style: Style) -> String {
    let columns: Vec<_> = file.chunk_by(|a, b| a.column == b.column).collect();
    let label = |pages: &[Page]| {
        printable(&pages[0].column)
            .chars()
            .take(LONGEST_NAME)
            .collect::<String>()
    };
    let margin = columns
        .iter()
        .map(|pages| label(pages).width())
        .max()
        .unwrap_or(0);
    let longest = columns.iter().map(|pages| pages.len()).max().unwrap_or(1);
    let per_cell = longest.div_ceil(
        width
            .saturating_sub(margin + 4 + 2 * longest.to_string().len())
            .max(8),
    );
    let name = file[0].file.rsplit('/').next().unwrap_or_default();
    let mut out = format!("\n{name}, {} to a cell\n", counted(per_cell as u64, "page"));
    for pages in columns {
        let count = |pages: &[Page]| pages.iter().filter(|page| page.is_rewritten).count();
        let cells: String = pages
            .chunks(per_cell)
            .map(|some| cell(count(some), some.len(), style))
            .collect();
        let name = label(pages);
        let gap = " ".repeat(longest.div_ceil(per_cell) - pages.len().div_ceil(per_cell));
        out += &format!(
            "{}{name} {cells}{gap} {}/{}\n",
            " ".repeat(margin - name.width()),
            count(pages),
            pages.len()
        );
    }
    out
}
