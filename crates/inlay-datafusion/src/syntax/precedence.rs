//! How tightly operators bind, where sqlparser differs from PostgreSQL and DuckDB.

use datafusion::sql::sqlparser::ast::{Expr, UnaryOperator};
use datafusion::sql::sqlparser::dialect::Precedence;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::words::{Parsed, Words, is_word};

/// From the loosest to the tightest. sqlparser has IN and LIKE no tighter than `=`.
pub(super) fn value(precedence: Precedence) -> u8 {
    match precedence {
        Precedence::Or => 5,
        Precedence::And => 10,
        Precedence::UnaryNot => 15,
        Precedence::Is => 17,
        Precedence::Eq => 18,
        Precedence::Between | Precedence::Like => 19,
        Precedence::PgOther => 20,
        Precedence::Pipe | Precedence::Colon => 21,
        Precedence::Caret => 22,
        Precedence::Ampersand => 23,
        Precedence::Xor => 24,
        Precedence::PlusMinus => 30,
        Precedence::MulDivModOp => 40,
        Precedence::AtTz => 41,
        Precedence::DoubleColon => 50,
        Precedence::Period => 100,
    }
}

/// The precedence of an operator that sqlparser puts in the wrong class.
pub(super) fn of_token(token: &Token) -> Option<u8> {
    Some(match token {
        _ if is_word(token, "ISNULL") || is_word(token, "NOTNULL") => value(Precedence::Is),
        Token::StringConcat | Token::Arrow | Token::LongArrow => value(Precedence::PlusMinus) - 1,
        Token::ShiftLeft | Token::ShiftRight => value(Precedence::Ampersand),
        Token::Tilde
        | Token::TildeAsterisk
        | Token::ExclamationMarkTilde
        | Token::ExclamationMarkTildeAsterisk
        | Token::DoubleTilde
        | Token::DoubleTildeAsterisk
        | Token::ExclamationMarkDoubleTilde
        | Token::ExclamationMarkDoubleTildeAsterisk => value(Precedence::PgOther),
        _ => return None,
    })
}

/// Parses `IS [NOT] DISTINCT FROM`, if that comes next.
///
/// sqlparser takes all the rest of the condition for its right side (datafusion#23692).
pub(super) fn distinct_from(parser: &mut Parser<'_>, left: &Expr) -> Option<Parsed<Expr>> {
    let test = if parser.takes("IS DISTINCT FROM") {
        Expr::IsDistinctFrom
    } else if parser.takes("IS NOT DISTINCT FROM") {
        Expr::IsNotDistinctFrom
    } else {
        return None;
    };
    let right = parser.parse_subexpr(value(Precedence::Is));
    Some(right.map(|right| test(Box::new(left.clone()), Box::new(right))))
}

/// Parses `ISNULL` or `NOTNULL`, if that comes next. sqlparser would take the word for an alias.
pub(super) fn null_test(parser: &mut Parser<'_>, left: &Expr) -> Option<Expr> {
    let test = if parser.takes("ISNULL") {
        Expr::IsNull
    } else if parser.takes("NOTNULL") {
        Expr::IsNotNull
    } else {
        return None;
    };
    Some(test(Box::new(left.clone())))
}

/// Parses `NOT EXISTS`, if that comes next. sqlparser would apply an `IS NULL` after it to both words.
pub(super) fn not_exists(parser: &mut Parser<'_>) -> Option<Parsed<Expr>> {
    if !parser.sees("NOT EXISTS") || !parser.takes("NOT") {
        return None;
    }
    let operand = parser.parse_subexpr(value(Precedence::UnaryNot));
    Some(operand.map(|operand| match operand {
        Expr::Exists { subquery, negated } => Expr::Exists {
            subquery,
            negated: !negated,
        },
        other => Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr: Box::new(other),
        },
    }))
}
