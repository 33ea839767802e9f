//! Cuts a script into statements.

use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};

use super::dialect::InlayDialect;

/// One statement of a script.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScriptStatement<'a> {
    /// Its text, without the semicolon.
    pub text: &'a str,
    /// The line on which it starts, counted from 1.
    pub line: usize,
    /// Whether a semicolon ends it. At a prompt, a statement without one is not complete.
    pub terminated: bool,
}

/// Finds the statements of a script, and leaves out pieces that are only blanks and comments.
///
/// If a quote or a comment is never closed, the rest is one statement, which fails when it is run.
///
/// ```
/// let statements = inlay_datafusion::split_statements("SELECT ';'; -- a note\nSELECT 2");
/// assert_eq!(statements.len(), 2);
/// assert_eq!(statements[0].text, "SELECT ';'");
/// ```
pub fn split_statements(script: &str) -> Vec<ScriptStatement<'_>> {
    let mut tokens = Vec::new();
    let complete = Tokenizer::new(&InlayDialect, script)
        .tokenize_with_location_into_buf(&mut tokens)
        .is_ok();
    let (mut cursor, mut statements, mut start) = (Cursor::new(script), Vec::new(), None);
    for token in &tokens {
        match token.token {
            Token::Whitespace(_) => {}
            Token::SemiColon => {
                statements.extend(start.take().map(|(from, line)| ScriptStatement {
                    text: script[from..cursor.seek(token.span.start)].trim_end(),
                    line,
                    terminated: true,
                }))
            }
            _ => drop(start.get_or_insert_with(|| {
                (
                    cursor.seek(token.span.start),
                    token.span.start.line as usize,
                )
            })),
        }
    }
    let stuck = tokens
        .last()
        .map_or(Location::new(1, 1), |token| token.span.end);
    let rest = start.or_else(|| (!complete).then(|| (cursor.seek(stuck), stuck.line as usize)));
    statements.extend(rest.map(|(from, line)| ScriptStatement {
        text: script[from..].trim_end(),
        line,
        terminated: false,
    }));
    statements
}

/// Turns the tokenizer's lines and columns into byte offsets. It only moves forwards.
pub(crate) struct Cursor<'a> {
    rest: std::str::CharIndices<'a>,
    at: Location,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self {
            rest: text.char_indices(),
            at: Location::new(1, 1),
        }
    }

    pub(crate) fn seek(&mut self, to: Location) -> usize {
        while self.at < to
            && let Some((_, passed)) = self.rest.next()
        {
            let Location { line, column } = self.at;
            self.at = if passed == '\n' {
                Location::new(line + 1, 1)
            } else {
                Location::new(line, column + 1)
            };
        }
        self.rest.offset()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let found = split_statements("-- a;\nSELECT 'é;' /* ; */;;\n\n SELECT \"x;\"; -- end");
        let found: Vec<_> = found
            .iter()
            .map(|one| (one.text, one.line, one.terminated))
            .collect();
        assert_eq!(
            found,
            [("SELECT 'é;' /* ; */", 2, true), ("SELECT \"x;\"", 4, true)]
        );
    }

    #[test]
    fn an_open_quote_or_comment_takes_the_rest() {
        for rest in ["SELECT 'a; b;", "/* a; b;", "SELECT 2"] {
            let script = format!("SELECT 1;\n{rest}");
            let expected = ScriptStatement {
                text: rest,
                line: 2,
                terminated: false,
            };
            assert_eq!(split_statements(&script)[1..], [expected]);
        }
    }
}
