use std::any::TypeId;
use std::cell::Cell;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::words::{Words, is_word};
use super::{limits, precedence, types};

/// DataFusion's usual dialect, with versions of tables and `MAP<...>`.
#[derive(Debug, Default)]
pub(super) struct InlayDialect {
    /// How many more operands may be parsed, if there is a limit.
    ///
    /// sqlparser tries a second reading where the first fails, which doubles its work at each level.
    operands_left: Cell<Option<usize>>,
}

impl InlayDialect {
    /// With a limit that suits a text of so many tokens.
    pub(super) fn for_tokens(count: usize) -> Self {
        let operands_left = Cell::new(Some(limits::most_operands(count)));
        Self { operands_left }
    }

    /// Fails if the limit was reached. What the parser has made of the text is then not what it says.
    pub(super) fn check_effort(&self) -> Result<(), ParserError> {
        match self.operands_left.get() {
            Some(0) => Err(ParserError::RecursionLimitExceeded),
            _ => Ok(()),
        }
    }
}

macro_rules! as_generic {
    ($($feature:ident)*) => {
        $(fn $feature(&self) -> bool {
            GenericDialect.$feature()
        })*
    };
}

fn chain(mut terms: Vec<Expr>, operator: &BinaryOperator) -> Option<Expr> {
    let join = |left, right| Expr::BinaryOp {
        left: Box::new(left),
        op: operator.clone(),
        right: Box::new(right),
    };
    if terms.len() <= 16 {
        return terms.into_iter().reduce(join);
    }
    let right = terms.split_off(terms.len() / 2);
    Some(join(chain(terms, operator)?, chain(right, operator)?))
}

/// Parses `[NOT] IN ((SELECT ...), ...)`. sqlparser would take the first item for the whole set.
fn list_of_subqueries(parser: &mut Parser<'_>, left: &Expr) -> Result<Option<Expr>, ParserError> {
    let negated = parser.sees("NOT IN");
    let ahead = |place: usize| {
        &parser
            .peek_nth_token_ref(place + usize::from(negated))
            .token
    };
    if !(is_word(ahead(0), "IN")
        && [ahead(1), ahead(2)] == [&Token::LParen; 2]
        && is_word(ahead(3), "SELECT"))
    {
        return Ok(None);
    }
    // The parentheses tell whether a comma follows the first item, so nothing is parsed twice.
    let (start, mut depth) = (parser.index(), 0);
    let mut tokens = (start..).map(|place| &parser.token_at(place).token);
    let end = tokens.find(|token| {
        depth += i32::from(matches!(
            token,
            Token::LParen | Token::LBracket | Token::LBrace
        ));
        let closes = matches!(token, Token::RParen | Token::RBracket | Token::RBrace);
        depth -= i32::from(closes);
        let continues_query = is_word(token, "SELECT") || is_word(token, "ORDER");
        **token == Token::EOF
            || closes && depth == 0
            || depth == 1 && (**token == Token::Comma || continues_query)
    });
    if end != Some(&Token::Comma) {
        return Ok(None);
    }
    (0..2 + usize::from(negated)).for_each(|_| parser.advance_token());
    let list = parser.parse_comma_separated(Parser::parse_expr)?;
    parser.expect_token(&Token::RParen)?;
    let expr = Box::new(left.clone());
    Ok(Some(Expr::InList {
        expr,
        list,
        negated,
    }))
}

impl Dialect for InlayDialect {
    /// The parser also asks for dialects by type.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        precedence::value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser<'_>) -> Option<Result<u8, ParserError>> {
        precedence::of_token(&parser.peek_token_ref().token).map(Ok)
    }

    fn parse_prefix(&self, parser: &mut Parser<'_>) -> Option<Result<Expr, ParserError>> {
        if let Err(error) = self.check_effort() {
            return Some(Err(error));
        }
        self.operands_left.update(|left| left.map(|left| left - 1));
        precedence::not_exists(parser).or_else(|| types::cast(parser))
    }

    /// A long chain of AND or OR becomes a balanced tree, and not one as deep as it is long.
    fn parse_infix(
        &self,
        parser: &mut Parser<'_>,
        first: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        if let Some(cast) = types::cast_of(parser, first) {
            return Some(cast);
        }
        if let Some(test) = precedence::distinct_from(parser, first) {
            return Some(test);
        }
        if let Some(test) = precedence::null_test(parser, first) {
            return Some(Ok(test));
        }
        if let Some(test) = list_of_subqueries(parser, first).transpose() {
            return Some(test);
        }
        let (word, operator) = [("AND", BinaryOperator::And), ("OR", BinaryOperator::Or)]
            .into_iter()
            .find(|(word, _)| parser.sees(word))?;
        let rest =
            std::iter::from_fn(|| parser.takes(word).then(|| parser.parse_subexpr(precedence)));
        let terms: Result<Vec<_>, _> = [Ok(first.clone())].into_iter().chain(rest).collect();
        terms.map(|terms| chain(terms, &operator)).transpose()
    }

    /// The word itself is already taken.
    fn is_select_item_alias(
        &self,
        explicit: bool,
        word: &Keyword,
        parser: &mut Parser<'_>,
    ) -> bool {
        let is_on_conflict = *word == Keyword::ON && parser.sees("CONFLICT");
        explicit || !is_on_conflict && GenericDialect.is_select_item_alias(explicit, word, parser)
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }

    fn supports_select_expr_star(&self) -> bool {
        true
    }

    fn supports_table_versioning(&self) -> bool {
        true
    }

    fn supports_map_literal_with_angle_brackets(&self) -> bool {
        true
    }

    fn is_delimited_identifier_start(&self, first: char) -> bool {
        GenericDialect.is_delimited_identifier_start(first)
    }

    fn is_identifier_start(&self, first: char) -> bool {
        GenericDialect.is_identifier_start(first)
    }

    fn is_identifier_part(&self, next: char) -> bool {
        GenericDialect.is_identifier_part(next)
    }

    as_generic! {
        supports_unicode_string_literal supports_partition_by_after_order_by
        supports_array_join_syntax supports_group_by_expr supports_group_by_with_modifier
        supports_left_associative_joins_without_parens supports_connect_by
        supports_match_recognize supports_pipe_operator supports_start_transaction_modifier
        supports_window_function_null_treatment_arg supports_dictionary_syntax
        supports_window_clause_named_window_reference supports_parenthesized_set_variables
        supports_select_wildcard_except support_map_literal_syntax allow_extract_custom
        allow_extract_single_quotes supports_extract_comma_syntax
        supports_create_view_comment_syntax supports_parens_around_table_factor
        supports_values_as_table_factor supports_create_index_with_clause
        supports_explain_with_utility_options supports_limit_comma supports_update_order_by
        supports_from_first_select supports_projection_trailing_commas
        supports_asc_desc_in_column_definition supports_try_convert
        supports_bitwise_shift_operators supports_comment_on supports_load_extension
        supports_named_fn_args_with_assignment_operator supports_struct_literal
        supports_empty_projections supports_nested_comments supports_multiline_comment_hints
        supports_user_host_grantee supports_string_escape_constant
        supports_array_typedef_with_brackets supports_match_against supports_set_names
        supports_comma_separated_set_assignments supports_filter_during_aggregation
        supports_select_wildcard_exclude supports_data_type_signed_suffix
        supports_interval_options supports_quote_delimited_string
        supports_select_wildcard_replace supports_select_wildcard_ilike
        supports_select_wildcard_rename supports_optimize_table supports_install
        supports_detach supports_prewhere supports_with_fill supports_limit_by
        supports_interpolate supports_settings supports_select_format
        supports_comment_optimizer_hint supports_constraint_keyword_without_name
        supports_key_column_option supports_comma_separated_trim supports_cte_without_as
        supports_select_item_multi_column_alias supports_xml_expressions
    }
}
