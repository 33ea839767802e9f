//! The rows of a long VALUES that has only literals, taken straight from its tokens.
//!
//! The parser of expressions tries many things at each literal, and its tree is twenty times the size.

use std::ops::Range;

use datafusion::sql::sqlparser::ast::{
    DataType, Expr, Ident, Parens, Query, SetExpr, TimezoneInfo, TypedString, UnaryOperator, Value,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::dialect::InlayDialect;
use super::words::{Parsed, is_blank, is_word};

/// With fewer there is nothing to gain.
const FEWEST_ROWS: usize = 16;

/// Rows of the same width.
#[derive(Debug, Default)]
pub(crate) struct LiteralRows {
    pub(crate) width: usize,
    /// Row by row, each with its place in `text`.
    cells: Vec<(Literal, Range<usize>)>,
    text: String,
}

/// The kind of a literal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Literal {
    Null,
    Default,
    Boolean(bool),
    /// Its text has any minus.
    Number,
    String,
    /// A string with a type's name before it.
    Typed(TypeName),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum TypeName {
    Date,
    Time,
    Timestamp,
    Timestamptz,
}

impl LiteralRows {
    /// Takes them if they come next, and are the whole query.
    pub(super) fn take(parser: &mut Parser<'_>) -> Option<Self> {
        let places = (parser.index()..).filter(|&at| !is_blank(parser.token_at(at)));
        let mut tokens = places.map(|at| (at, &parser.token_at(at).token));
        let mut rows = Self::default();
        tokens
            .next()
            .filter(|(_, first)| is_word(first, "VALUES"))?;
        let end = loop {
            rows.row(&mut tokens.by_ref().map(|(_, token)| token))?;
            match tokens.next()? {
                (_, Token::Comma) => {}
                (at, Token::EOF | Token::SemiColon) => break at,
                (at, next) if is_word(next, "ON") => break at,
                _ => return None,
            }
        };
        (rows.count() >= FEWEST_ROWS).then(|| {
            while parser.index() < end {
                parser.next_token_no_skip();
            }
            rows
        })
    }

    fn row<'t>(&mut self, tokens: &mut impl Iterator<Item = &'t Token>) -> Option<()> {
        let before = self.cells.len();
        let mut mark = tokens.next().filter(|first| **first == Token::LParen)?;
        while *mark != Token::RParen {
            let start = self.text.len();
            let literal = self.literal(tokens)?;
            self.cells.push((literal, start..self.text.len()));
            mark = (tokens.next()).filter(|next| matches!(next, Token::Comma | Token::RParen))?;
        }
        if before == 0 {
            self.width = self.cells.len();
        }
        (self.cells.len() - before == self.width).then_some(())
    }

    fn literal<'t>(&mut self, tokens: &mut impl Iterator<Item = &'t Token>) -> Option<Literal> {
        let first = tokens.next()?;
        let (literal, text) = match first {
            Token::Number(..) => (Literal::Number, first),
            Token::SingleQuotedString(_) => (Literal::String, first),
            Token::Minus => {
                self.text.push('-');
                (Literal::Number, tokens.next()?)
            }
            Token::Word(word) => {
                let name = match word.keyword {
                    Keyword::NULL => return Some(Literal::Null),
                    Keyword::DEFAULT => return Some(Literal::Default),
                    Keyword::TRUE => return Some(Literal::Boolean(true)),
                    Keyword::FALSE => return Some(Literal::Boolean(false)),
                    Keyword::DATE => TypeName::Date,
                    Keyword::TIME => TypeName::Time,
                    Keyword::TIMESTAMP => TypeName::Timestamp,
                    Keyword::TIMESTAMPTZ => TypeName::Timestamptz,
                    _ => return None,
                };
                (Literal::Typed(name), tokens.next()?)
            }
            _ => return None,
        };
        match (literal, text) {
            (Literal::Number, Token::Number(text, false))
            | (Literal::String | Literal::Typed(_), Token::SingleQuotedString(text)) => {
                self.text.push_str(text);
                Some(literal)
            }
            _ => None,
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.cells.len() / self.width
    }

    /// Its literals, each with its text.
    pub(crate) fn column(&self, place: usize) -> impl Iterator<Item = (Literal, &str)> {
        let cells = self.cells.iter().skip(place).step_by(self.width);
        cells.map(|(literal, text)| (*literal, &self.text[text.clone()]))
    }

    /// The same rows, as the parser of expressions gives them.
    pub(crate) fn query(&self) -> Parsed<Box<Query>> {
        let dialect = InlayDialect::default();
        let parser = Parser::new(&dialect).try_with_sql("VALUES (0)");
        let mut query = parser?.parse_query()?;
        if let SetExpr::Values(values) = &mut *query.body {
            let cell = |(literal, text): &(Literal, Range<usize>)| {
                literal.expression(&self.text[text.clone()])
            };
            let row = |cells: &[_]| Parens::with_empty_span(cells.iter().map(cell).collect());
            values.rows = self.cells.chunks(self.width).map(row).collect();
        }
        Ok(query)
    }
}

impl Literal {
    pub(crate) fn expression(self, text: &str) -> Expr {
        let string = || Value::SingleQuotedString(text.into());
        match self {
            Self::Null => Expr::value(Value::Null),
            Self::Default => Expr::Identifier(Ident::new("DEFAULT")),
            Self::Boolean(value) => Expr::value(Value::Boolean(value)),
            Self::Number => match text.strip_prefix('-') {
                Some(digits) => Expr::UnaryOp {
                    op: UnaryOperator::Minus,
                    expr: Box::new(self.expression(digits)),
                },
                None => Expr::value(Value::Number(text.into(), false)),
            },
            Self::String => Expr::value(string()),
            Self::Typed(name) => Expr::TypedString(TypedString {
                data_type: match name {
                    TypeName::Date => DataType::Date,
                    TypeName::Time => DataType::Time(None, TimezoneInfo::None),
                    TypeName::Timestamp => DataType::Timestamp(None, TimezoneInfo::None),
                    TypeName::Timestamptz => DataType::Timestamp(None, TimezoneInfo::Tz),
                },
                value: string().into(),
                uses_odbc_syntax: false,
            }),
        }
    }
}
