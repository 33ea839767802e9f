//! Cuts what is being typed into pieces. Unlike SQL's tokenizer, it takes text that is not finished.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Word,
    Number,
    /// In single quotes.
    String,
    /// In double quotes or backticks.
    Quoted,
    Comment,
    Other,
}

pub(crate) fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// The pieces make up all of the text.
pub(crate) fn pieces(mut text: &str) -> impl Iterator<Item = (Kind, &str)> {
    std::iter::from_fn(move || {
        let first = text.chars().next()?;
        let through = |start: usize, end: &str| {
            text[start..]
                .find(end)
                .map_or(text.len(), |at| start + at + end.len())
        };
        let run = |is_in: fn(char) -> bool| text.find(|c| !is_in(c)).unwrap_or(text.len());
        let (kind, length) = match first {
            '\'' => (Kind::String, through(1, "'")),
            '"' | '`' => (Kind::Quoted, through(1, &text[..1])),
            _ if text.starts_with("--") => (Kind::Comment, run(|c| c != '\n')),
            _ if text.starts_with("/*") => (Kind::Comment, through(2, "*/")),
            '0'..='9' => (Kind::Number, run(|c| is_in_word(c) || c == '.')),
            _ if is_in_word(first) => (Kind::Word, run(is_in_word)),
            _ => (Kind::Other, first.len_utf8()),
        };
        let piece;
        (piece, text) = text.split_at(length);
        Some((kind, piece))
    })
}
