//! Colours for what is being typed.

use std::borrow::Cow;

use inlay_datafusion::KEYWORDS;

use crate::style::{Colour, Style};
use crate::words::{Kind, pieces};

/// Longer text was pasted, and drawing it again after each key would lag.
pub(super) const MOST_BYTES: usize = 16 << 10;

pub(super) fn highlight(text: &str, style: Style) -> Cow<'_, str> {
    if !style.has_colour() || text.len() > MOST_BYTES || text.starts_with(['.', '\\']) {
        return text.into();
    }
    let painted = pieces(text).map(|(kind, piece)| match kind {
        Kind::Word if KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(piece)) => {
            style.paint(Colour::Blue, piece)
        }
        Kind::String => style.paint(Colour::Yellow, piece),
        Kind::Number => style.paint(Colour::Magenta, piece),
        Kind::Comment => style.paint(Colour::Grey, piece),
        _ => piece.to_owned(),
    });
    painted.collect()
}
