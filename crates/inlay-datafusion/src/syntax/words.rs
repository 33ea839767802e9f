//! Small steps of parsing. They go by a word's text, since sqlparser lacks some of our keywords.

use std::collections::HashMap;

use datafusion::sql::sqlparser::ast::{Ident, ObjectName};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use itertools::Itertools;

use super::ast::Path;

pub(super) type Parsed<T> = Result<T, ParserError>;

pub(super) fn is_word(token: &Token, text: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(text))
}

/// Whether it is white space or a comment.
pub(super) fn is_blank(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Whitespace(_))
}

pub(super) trait Words: Sized {
    /// Whether the next words are these, which are separated by spaces.
    fn sees(&self, words: &str) -> bool;
    /// Takes these words if they come next.
    fn takes(&mut self, words: &str) -> bool;
    /// The first of these phrases that comes next.
    fn sees_any<'p>(&self, phrases: &[&'p str]) -> Option<&'p str> {
        phrases.iter().copied().find(|words| self.sees(words))
    }
    /// Takes the first of these phrases that comes next.
    fn takes_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|words| self.takes(words))
    }
    /// Parses what follows these words, if they come next.
    fn after<T>(&mut self, words: &str, parse: fn(&mut Self) -> Parsed<T>) -> Parsed<Option<T>> {
        self.takes(words).then(|| parse(self)).transpose()
    }
    fn needs(&mut self, words: &str) -> Parsed<()>;
    fn wanted<T>(&self, what: &str) -> Parsed<T>;
    fn path(&mut self) -> Parsed<Path>;
    /// Items between parentheses, with commas between them.
    fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>>;
    /// Items with commas between them.
    fn items<T, E>(&mut self, item: impl FnMut(&mut Self) -> Result<T, E>) -> Result<Vec<T>, E>;
    fn string(&mut self) -> Parsed<String>;
    /// Names with commas between them, in parentheses or not.
    fn names(&mut self) -> Parsed<Vec<Ident>>;

    fn name(&mut self) -> Parsed<ObjectName> {
        self.path().map(ObjectName::from)
    }

    fn property_key(&mut self) -> Parsed<String> {
        Ok(self.path()?.into_iter().map(|part| part.value).join("."))
    }

    fn property_value(&mut self) -> Parsed<String>;
    fn properties(&mut self) -> Parsed<HashMap<String, String>>;
}

impl Words for Parser<'_> {
    fn sees(&self, words: &str) -> bool {
        words
            .split(' ')
            .enumerate()
            .all(|(i, word)| is_word(&self.peek_nth_token_ref(i).token, word))
    }

    fn takes(&mut self, words: &str) -> bool {
        let seen = self.sees(words);
        if seen {
            words.split(' ').for_each(|_| self.advance_token());
        }
        seen
    }

    fn needs(&mut self, words: &str) -> Parsed<()> {
        let missing = words.split(' ').find(|word| !self.takes(word));
        missing.map_or(Ok(()), |word| self.wanted(word))
    }

    fn wanted<T>(&self, what: &str) -> Parsed<T> {
        self.expected_ref(what, self.peek_token_ref())
    }

    fn path(&mut self) -> Parsed<Path> {
        let mut parts = vec![self.parse_identifier()?];
        while self.consume_token(&Token::Period) {
            parts.push(self.parse_identifier()?);
        }
        Ok(parts)
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.parse_parenthesized(|parser| parser.items(&mut item))
    }

    fn items<T, E>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, E>,
    ) -> Result<Vec<T>, E> {
        let mut items = vec![item(self)?];
        while self.consume_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn names(&mut self) -> Parsed<Vec<Ident>> {
        match self.peek_token_ref().token {
            Token::LParen => self.list(Parser::parse_identifier),
            _ => self.items(Parser::parse_identifier),
        }
    }

    fn string(&mut self) -> Parsed<String> {
        match self.peek_token_ref().token {
            Token::SingleQuotedString(_) => self.parse_literal_string(),
            _ => self.wanted("a string in single quotes"),
        }
    }

    fn property_value(&mut self) -> Parsed<String> {
        match self.next_token().token {
            Token::SingleQuotedString(text) | Token::Number(text, _) => Ok(text),
            Token::Word(word) => Ok(word.value),
            _ => self.expected_ref("the value of a property", self.get_current_token()),
        }
    }

    fn properties(&mut self) -> Parsed<HashMap<String, String>> {
        let mut properties = HashMap::new();
        self.list(|parser| {
            let key = parser.property_key()?;
            parser.expect_token(&Token::Eq)?;
            match properties.insert(key.clone(), parser.property_value()?) {
                Some(_) => Err(ParserError::ParserError(format!(
                    "the property {key} is given twice"
                ))),
                None => Ok(()),
            }
        })?;
        Ok(properties)
    }
}
