//! The spellings of nested types that have parentheses, as in DuckDB and Trino.

use datafusion::sql::sqlparser::ast::{
    ArrayElemTypeDef, CastKind, DataType, Expr, StructBracketKind, StructField,
};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::words::{Parsed, Words};

const NESTED: [&str; 4] = ["STRUCT", "ROW", "MAP", "ARRAY"];

pub(super) fn data_type(parser: &mut Parser<'_>) -> Parsed<DataType> {
    let Some(kind) = before_parenthesis(parser, &NESTED) else {
        return parser.parse_data_type();
    };
    parser.advance_token();
    let mut nested = parser.parse_parenthesized(|parser| {
        Ok(match kind {
            "ARRAY" => list_of(data_type(parser)?),
            "MAP" => {
                let key = data_type(parser)?;
                parser.expect_token(&Token::Comma)?;
                DataType::Map(Box::new(key), Box::new(data_type(parser)?))
            }
            _ => DataType::Struct(parser.items(field)?, StructBracketKind::AngleBrackets),
        })
    })?;
    while parser.consume_tokens(&[Token::LBracket, Token::RBracket]) {
        nested = list_of(nested);
    }
    Ok(nested)
}

fn before_parenthesis<'w>(parser: &Parser<'_>, words: &[&'w str]) -> Option<&'w str> {
    (parser.peek_nth_token_ref(1).token == Token::LParen).then(|| parser.sees_any(words))?
}

fn list_of(element: DataType) -> DataType {
    DataType::Array(ArrayElemTypeDef::AngleBracket(Box::new(element)))
}

fn field(parser: &mut Parser<'_>) -> Parsed<StructField> {
    Ok(StructField {
        field_name: Some(parser.parse_identifier()?),
        field_type: data_type(parser)?,
        options: None,
    })
}

/// Parses `CAST(value AS type)` or `TRY_CAST`, if that comes next.
pub(super) fn cast(parser: &mut Parser<'_>) -> Option<Parsed<Expr>> {
    let kind = match before_parenthesis(parser, &["CAST", "TRY_CAST"])? {
        "CAST" => CastKind::Cast,
        _ => CastKind::TryCast,
    };
    parser.advance_token();
    Some(parser.parse_parenthesized(|parser| {
        Ok(Expr::Cast {
            kind: kind.clone(),
            expr: Box::new(parser.parse_expr()?),
            data_type: parser.needs("AS").and_then(|()| data_type(parser))?,
            array: parser.takes("ARRAY"),
            format: parser.parse_optional_cast_format()?,
        })
    }))
}

/// Parses `::` and a type, if they come next.
pub(super) fn cast_of(parser: &mut Parser<'_>, value: &Expr) -> Option<Parsed<Expr>> {
    let of_type = (parser.consume_token(&Token::DoubleColon)).then(|| data_type(parser))?;
    Some(of_type.map(|data_type| Expr::Cast {
        kind: CastKind::DoubleColon,
        expr: Box::new(value.clone()),
        data_type,
        array: false,
        format: None,
    }))
}
