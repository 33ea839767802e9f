//! Spellings that sqlparser lacks, turned into ones that it has.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::words::{Parsed, is_blank, is_word};

/// Applies each respelling below.
pub(super) fn all(tokens: Vec<TokenWithSpan>) -> Parsed<Vec<TokenWithSpan>> {
    Ok(versions(bare_from(materialized(numbers(tokens)?))))
}

/// Takes the underscores out of numbers, and refuses letters right after one.
///
/// sqlparser would read `10k` or `0b101` as a number with an alias.
pub(super) fn numbers(mut tokens: Vec<TokenWithSpan>) -> Parsed<Vec<TokenWithSpan>> {
    for pair in tokens.windows(2) {
        if let (Token::Number(digits, _), Token::Word(word)) = (&pair[0].token, &pair[1].token)
            && word.quote_style.is_none()
            && word.keyword == Keyword::NoKeyword
        {
            return Err(ParserError::ParserError(format!(
                "{digits}{word} is not a number; if {word} is a name, put a space before it{}",
                pair[0].span.start
            )));
        }
    }
    for token in &mut tokens {
        if let Token::Number(digits, _) | Token::HexStringLiteral(digits) = &mut token.token {
            digits.retain(|digit| digit != '_');
        }
    }
    Ok(tokens)
}

/// sqlparser knows `AS [NOT] MATERIALIZED (...)` only in PostgreSQL's dialect. The words go, and the
/// parenthesis that closes a materialized query loses its place in the text, by which the binder knows it.
fn materialized(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    if !(tokens.iter()).any(|token| is_word(&token.token, "MATERIALIZED")) {
        return tokens;
    }
    let (mut out, mut open) = (Vec::<TokenWithSpan>::new(), Vec::new());
    let mut tokens = (tokens.into_iter())
        .filter(|token| !is_blank(token))
        .peekable();
    while let Some(mut token) = tokens.next() {
        let follows = |words: &[&str]| {
            let mut before = out.iter().rev();
            (words.iter().rev()).all(|word| before.next().is_some_and(|t| is_word(&t.token, word)))
        };
        match token.token {
            Token::LParen => {
                let opens_query = tokens.peek().is_some_and(|next| {
                    let starts = ["SELECT", "FROM", "WITH", "VALUES"];
                    next.token == Token::LParen || starts.iter().any(|w| is_word(&next.token, w))
                });
                let is_materialized = opens_query && follows(&["AS", "MATERIALIZED"]);
                let words = match opens_query && follows(&["AS", "NOT", "MATERIALIZED"]) {
                    true => 2,
                    false => usize::from(is_materialized),
                };
                out.truncate(out.len() - words);
                open.push(is_materialized);
            }
            Token::RParen if open.pop() == Some(true) => token.span = Span::empty(),
            _ => {}
        }
        out.push(token);
    }
    out
}

/// sqlparser takes no clause after a FROM that has no SELECT, so such a query gets `SELECT *`.
fn bare_from(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let is_any = |token: &Token, words: &[&str]| words.iter().any(|word| is_word(token, word));
    let first = tokens.iter().find(|token| !is_blank(token));
    let is_create = first.is_some_and(|first| is_word(&first.token, "CREATE"));
    // Whether this is an INSERT whose query has not begun.
    let mut wants_rows = first.is_some_and(|first| is_word(&first.token, "INSERT"));
    // For each open parenthesis, the FROM that begins a query and has met no SELECT yet.
    let (mut open, mut bare, mut before) = (vec![None], Vec::new(), [&Token::EOF; 2]);
    for (at, token) in tokens.iter().map(|token| &token.token).enumerate() {
        let begins_query = || match before {
            [function, Token::LParen] => !is_word(function, "TRIM"),
            [_, last] => {
                *last == Token::EOF
                    || is_any(
                        last,
                        &["EXPLAIN", "ANALYZE", "UNION", "EXCEPT", "INTERSECT"],
                    )
            }
        };
        let begins_rows = wants_rows
            && open.len() == 1
            && is_any(
                token,
                &["FROM", "SELECT", "VALUES", "WHERE", "ON", "RETURNING"],
            );
        wants_rows &= !begins_rows;
        match (token, open.last_mut()) {
            (Token::Whitespace(_), _) => continue,
            (Token::LParen, _) => open.push(None),
            (Token::RParen, _) => bare.extend(open.pop().flatten()),
            (_, Some(from)) if is_word(token, "FROM") => {
                let is_after =
                    |words: [&str; 2]| is_word(before[0], words[0]) && is_word(before[1], words[1]);
                let defines = is_word(before[1], "AS") && is_create;
                if begins_rows || begins_query() || is_after(["UNION", "ALL"]) || defines {
                    bare.extend(from.replace(at));
                }
            }
            (Token::VerticalBarRightAngleBracket, Some(from)) => bare.extend(from.take()),
            (_, Some(from)) if is_any(token, &["UNION", "EXCEPT", "INTERSECT"]) => {
                bare.extend(from.take())
            }
            (_, Some(from)) if is_word(token, "SELECT") => *from = None,
            _ => {}
        }
        before = [before[1], token];
    }
    bare.extend(open.into_iter().flatten());
    if bare.is_empty() {
        return tokens;
    }
    bare.sort_unstable();
    let mut spelled = Vec::with_capacity(tokens.len());
    for (at, token) in tokens.into_iter().enumerate() {
        if bare.binary_search(&at).is_ok() {
            let select = [Token::make_keyword("SELECT"), Token::Mul];
            spelled.extend(select.map(|word| TokenWithSpan::new(word, token.span)));
        }
        spelled.push(token);
    }
    spelled
}

/// sqlparser reads only two spellings of a version with a free expression. All spellings of a
/// time become `TIMESTAMP AS OF`, and `FOR SYSTEM_TIME AS OF` stands in for a snapshot or a ref.
fn versions(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut out: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for token in tokens {
        // The last three tokens that are not blank, nearest first.
        let mut before = out
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, token)| !is_blank(token));
        if is_word(&token.token, "OF")
            && before
                .next()
                .is_some_and(|(_, word)| is_word(&word.token, "AS"))
            && let Some((start, kind)) = before.next()
        {
            let is = |words: [&str; 2]| words.iter().any(|word| is_word(&kind.token, word));
            let words: &[&str] = if is(["VERSION", "SYSTEM_VERSION"]) {
                &["FOR", "SYSTEM_TIME", "AS"]
            } else if is(["TIMESTAMP", "SYSTEM_TIME"]) {
                &["TIMESTAMP", "AS"]
            } else {
                &[]
            };
            if !words.is_empty() {
                let span = kind.span;
                let start = before
                    .next()
                    .filter(|(_, word)| is_word(&word.token, "FOR"))
                    .map_or(start, |(at, _)| at);
                out.truncate(start);
                for word in words {
                    out.push(TokenWithSpan::new(Token::make_keyword(word), span));
                }
            }
        }
        out.push(token);
    }
    out
}
