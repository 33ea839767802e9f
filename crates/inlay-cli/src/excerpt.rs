//! The line of a statement that an error is in, with a mark under the place.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use crate::style::{Colour, Style, printable};

/// The characters that are shown on each side of the place.
const CONTEXT: usize = 36;

/// `first_line` is the number of the statement's first line in its script.
pub(crate) fn excerpt(
    sql: &str,
    first_line: usize,
    place: Range<usize>,
    style: Style,
) -> Option<String> {
    let (before, rest) = sql.split_at_checked(place.start)?;
    let number = (first_line + before.matches('\n').count()).to_string();
    let before = before.rsplit('\n').next()?;
    let rest = rest.lines().next().unwrap_or_default();
    let (marked, after) = rest.split_at_checked(place.len().min(rest.len()))?;
    let start = before
        .char_indices()
        .rev()
        .nth(CONTEXT)
        .map_or(before.to_owned(), |(at, _)| format!("…{}", &before[at..]));
    let cut = |text: &str| {
        text.char_indices()
            .nth(CONTEXT)
            .map_or(text.to_owned(), |(at, _)| format!("{}…", &text[..at]))
    };
    let [start, marked, after] =
        [start, cut(marked), cut(after)].map(|text| printable(&text.replace('\t', " ")));
    let margin = |label: &str| {
        style.paint(
            Colour::Grey,
            format_args!(" {label:>width$} │", width = number.len()),
        )
    };
    let mark = style.paint(Colour::Red, "^".repeat(marked.width().max(1)));
    Some(format!(
        "{} {start}{marked}{after}\n{} {}{mark}",
        margin(&number),
        margin(""),
        " ".repeat(start.width())
    ))
}
