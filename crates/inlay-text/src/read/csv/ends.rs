//! Tells at which line breaks the records of CSV end, without reading their fields.

use super::layout::{DELIMITERS, Layout};
use super::records::Dialect;

/// Until it has learnt the dialect, any of the usual delimiters starts a field.
#[derive(Debug, Default)]
pub(crate) struct RecordEnds {
    dialect: Option<Dialect>,
    is_in_quotes: bool,
}

impl RecordEnds {
    /// Returns whether the dialect is new to it. It then starts again, at the start of a record.
    pub(crate) fn learn(&mut self, layout: &Layout) -> bool {
        let is_new = self.dialect.replace(layout.dialect).is_none();
        self.is_in_quotes &= !is_new;
        is_new
    }

    /// Takes the next line, and returns whether a record ends with it.
    pub(crate) fn ends_with(&mut self, line: &[u8]) -> bool {
        let (quote, escape) =
            (self.dialect).map_or((Some(b'"'), None), |own| (own.quote, own.escape));
        let is_delimiter = |byte: u8| match self.dialect {
            Some(dialect) => byte == dialect.delimiter,
            None => DELIMITERS.contains(&byte),
        };
        // A quote opens at the start of a field, and opens again right after it has closed.
        let (mut may_open, mut is_in_quotes, mut bytes) = (true, self.is_in_quotes, line.iter());
        while let Some(&byte) = bytes.next() {
            if Some(byte) == quote && (is_in_quotes || may_open) {
                (is_in_quotes, may_open) = (!is_in_quotes, true);
            } else if !is_in_quotes {
                may_open = is_delimiter(byte) || may_open && byte == b' ';
            } else if Some(byte) == escape {
                bytes.next();
            }
        }
        self.is_in_quotes = is_in_quotes;
        !is_in_quotes
    }
}
