//! Cuts a script into statements.

use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::dialect::InlayDialect;

/// Tokens take up to a hundred times the memory of their text, so a script is read in pieces.
const PIECE_BYTES: usize = 64 << 10;

/// So many tokens at the end of a piece may be other ones in the whole text.
const UNSURE_TOKENS: usize = 8;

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
    split_by_pieces(script, PIECE_BYTES)
}

fn split_by_pieces(script: &str, piece_bytes: usize) -> Vec<ScriptStatement<'_>> {
    let (mut statements, mut start) = (Vec::new(), None);
    let (mut offset, mut lines_before) = (0, 0);
    loop {
        let rest = &script[offset..];
        let (tokens, ending) = first_tokens(rest, piece_bytes);
        let mut cursor = Cursor::new(rest);
        let mut place = |at: Location| (offset + cursor.seek(at), lines_before + at.line as usize);
        for token in &tokens {
            match token.token {
                Token::Whitespace(_) => {}
                Token::SemiColon => {
                    statements.extend(start.take().map(|(from, line)| ScriptStatement {
                        text: script[from..place(token.span.start).0].trim_end(),
                        line,
                        terminated: true,
                    }));
                }
                _ => start = start.or_else(|| Some(place(token.span.start))),
            }
        }
        let end = (tokens.last()).map_or(Location::new(1, 1), |token| token.span.end);
        let (end, line) = place(end);
        match ending {
            Ending::Piece => (offset, lines_before) = (end, line - 1),
            Ending::Fault | Ending::Script => {
                let rest = start.or((ending == Ending::Fault).then_some((end, line)));
                statements.extend(rest.map(|(from, line)| ScriptStatement {
                    text: script[from..].trim_end(),
                    line,
                    terminated: false,
                }));
                return statements;
            }
        }
    }
}

/// What comes after some tokens.
#[derive(PartialEq, Eq)]
enum Ending {
    Piece,
    Fault,
    Script,
}

/// The tokens in about the first `bytes` of a text, up to a place where the tokenizer can start anew.
fn first_tokens(text: &str, mut bytes: usize) -> (Vec<TokenWithSpan>, Ending) {
    loop {
        let piece = &text[..text.floor_char_boundary(bytes)];
        let (mut tokens, ending) = all_tokens(piece);
        if piece.len() == text.len() {
            return (tokens, ending);
        }
        // A period is read by whether a word stands before it.
        let sure = &tokens[..tokens.len().saturating_sub(UNSURE_TOKENS)];
        let is_word = |token: &TokenWithSpan| matches!(token.token, Token::Word(_));
        let can_cut = |pair: &[TokenWithSpan]| !is_word(&pair[0]) || pair[1].token != Token::Period;
        if let Some(last) = sure.windows(2).rposition(can_cut) {
            tokens.truncate(last + 1);
            // A comment of this kind is taken apart, and no cut may fall among its tokens.
            let kept = || &piece[..Cursor::new(piece).seek(tokens[last].span.end)];
            if !piece.contains("/*!") || all_tokens(kept()).0 == tokens {
                return (tokens, Ending::Piece);
            }
        }
        bytes *= 2;
    }
}

fn all_tokens(text: &str) -> (Vec<TokenWithSpan>, Ending) {
    let (dialect, mut tokens) = (InlayDialect::default(), Vec::new());
    let outcome = Tokenizer::new(&dialect, text).tokenize_with_location_into_buf(&mut tokens);
    (tokens, outcome.map_or(Ending::Fault, |()| Ending::Script))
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
    fn the_size_of_the_pieces_changes_nothing() {
        let text = "SELECT t._a, 1.5e+3, 'é;''\n;' /* a; /* b */ ; */ FROM \"t;\" t;\r\n-- c; 'd\n\
                    SELECT $x$ ; $ $x$, U&'a;', a.b.c.d /*! 1 + 'a;b' + 2 */ ;;\n";
        for end in ["", "SELECT 1", "SELECT 'a; b;", "/* a; b;"] {
            let script = text.repeat(3) + end;
            let whole = split_by_pieces(&script, script.len());
            assert_eq!(whole.len(), 6 + usize::from(!end.is_empty()));
            for bytes in 1..script.len() {
                assert_eq!(split_by_pieces(&script, bytes), whole, "{bytes} bytes");
            }
        }
    }

    #[test]
    fn a_long_statement_is_never_tokenized_whole() {
        let long = "1+".repeat(4 * PIECE_BYTES);
        assert!(first_tokens(&long, PIECE_BYTES).0.len() <= PIECE_BYTES);
        assert_eq!(split_statements(&long)[0].text, long);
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
