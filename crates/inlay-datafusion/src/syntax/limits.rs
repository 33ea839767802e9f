//! Limits on a statement's size and depth.
//!
//! Trees are cloned, planned and dropped by recursion, and a full stack ends the process. So depth
//! is measured on the tokens, before there is a tree.

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::keywords::Keyword as K;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::position;
use super::words::is_blank;
use crate::Result;

const MOST_BYTES: usize = 32 << 20;
const MOST_NESTING: usize = 100;
const MOST_OPERATORS: usize = 1000;
const MOST_RELATIONS: usize = 500;
const MOST_TERMS: usize = 10_000;
const MOST_UNITED: usize = 5000;

/// The parser counts a subquery twice, and each level of precedence once.
pub(super) const PARSER_DEPTH: usize = 4 * MOST_NESTING;

/// How many operands the parser may try in a statement of so many tokens.
pub(super) fn most_operands(tokens: usize) -> usize {
    200_000 + 16 * tokens
}

/// A longer UNION is grouped.
const LONG_UNION: usize = 64;

pub(super) fn check_size(sql: &str) -> Result<()> {
    match sql.len() > MOST_BYTES {
        true => plan_err!(
            "the statement is over 32 MiB; put its rows in a file and load that with COPY"
        ),
        false => Ok(()),
    }
}

/// What lies between two brackets, or CASE and END.
#[derive(Default)]
struct Level {
    is_case: bool,
    /// Those of the current operand of AND or OR, and the most in any brackets within it.
    operators: usize,
    operators_within: usize,
    most_operators: usize,
    /// Joins, tables of a WITH, and set operations that cannot be grouped.
    relations: usize,
    relations_within: usize,
    terms: usize,
    /// Whether a comma adds a relation.
    lists_relations: bool,
    /// Where each set operator starts and ends, and whether it is UNION ALL.
    sets: Vec<(usize, usize, bool)>,
}

impl Level {
    fn end_operand(&mut self) {
        self.most_operators = self
            .most_operators
            .max(self.operators + self.operators_within);
        (self.operators, self.operators_within) = (0, 0);
    }

    fn all_relations(&self) -> usize {
        self.relations + self.relations_within
    }

    /// The places before which to put a parenthesis, so that a long UNION ALL is not as deep as it is long.
    fn groups(&self) -> Vec<(usize, Token)> {
        if self.sets.len() <= LONG_UNION || self.sets.iter().any(|(.., is_all)| !is_all) {
            return Vec::new();
        }
        let cuts: Vec<_> = self.sets.iter().step_by(self.sets.len().isqrt()).collect();
        cuts.windows(2)
            .flat_map(|pair| [(pair[0].1, Token::LParen), (pair[1].0, Token::RParen)])
            .collect()
    }
}

/// Refuses what is too deep, and groups the long unions.
pub(super) fn check_depth(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let (mut outer, mut level, mut groups) = (Vec::<Level>::new(), Level::default(), Vec::new());
    let keyword = |token: &Token| match token {
        Token::Word(word) => word.keyword,
        _ => K::NoKeyword,
    };
    let mut solid = tokens
        .iter()
        .enumerate()
        .filter(|(_, token)| !is_blank(token))
        .peekable();
    let mut before = &Token::EOF;
    while let Some((at, token)) = solid.next() {
        let previous = std::mem::replace(&mut before, &token.token);
        let word = match (keyword(&token.token), previous) {
            (_, Token::Period) => K::NoKeyword,
            (K::FROM, _) if keyword(previous) == K::DISTINCT => K::NoKeyword,
            (K::END, _) if !level.is_case => K::NoKeyword,
            (word, _) => word,
        };
        let next = solid.peek().map(|(_, next)| keyword(&next.token));
        match (&token.token, word) {
            (Token::LParen | Token::LBracket | Token::LBrace, _) | (_, K::CASE) => {
                level.operators += usize::from(token.token == Token::LBracket);
                outer.push(std::mem::take(&mut level));
                level.is_case = word == K::CASE;
            }
            (_, K::NOT) => level.operators += usize::from(next == Some(K::NOT)),
            (Token::RParen | Token::RBracket | Token::RBrace, _) | (_, K::END)
                if let Some(parent) = outer.pop() =>
            {
                let mut inner = std::mem::replace(&mut level, parent);
                inner.end_operand();
                level.operators_within = level.operators_within.max(inner.most_operators);
                level.relations_within = level.relations_within.max(inner.all_relations());
                groups.extend(inner.groups());
            }
            (Token::Comma, _) => {
                level.relations += usize::from(level.lists_relations);
                level.terms = 0;
                level.end_operand();
            }
            (_, K::AND | K::OR) => {
                level.terms += 1;
                level.end_operand();
            }
            (_, K::WHEN | K::THEN | K::ELSE) => {
                level.terms = 0;
                level.end_operand();
            }
            (_, K::UNION | K::EXCEPT | K::INTERSECT) => {
                let all = solid.next_if(|(_, next)| {
                    keyword(&next.token) == K::ALL && keyword(&token.token) == K::UNION
                });
                let is_plain = all.is_some()
                    && solid
                        .peek()
                        .is_some_and(|(_, next)| keyword(&next.token) != K::BY);
                level
                    .sets
                    .push((at, all.map_or(at, |(at, _)| at) + 1, is_plain));
                level.relations_within = level
                    .relations_within
                    .max(std::mem::take(&mut level.relations));
                level.terms = 0;
                level.end_operand();
            }
            (_, K::JOIN) | (Token::VerticalBarRightAngleBracket, _) => {
                level.relations += 1;
                level.end_operand();
            }
            (_, word @ (K::FROM | K::WITH)) => {
                level.lists_relations |=
                    word == K::FROM || next.is_some_and(|next| next != K::TIME);
            }
            (_, K::SELECT | K::VALUES | K::WHERE | K::GROUP | K::ORDER | K::SET | K::HAVING) => {
                level.lists_relations = false;
                level.end_operand();
            }
            (
                _,
                K::IS
                | K::LIKE
                | K::ILIKE
                | K::IN
                | K::BETWEEN
                | K::AT
                | K::COLLATE
                | K::XOR
                | K::DIV
                | K::REGEXP
                | K::RLIKE
                | K::OVERLAPS
                | K::SIMILAR,
            ) => level.operators += 1,
            (
                Token::Word(_)
                | Token::Number(..)
                | Token::SingleQuotedString(_)
                | Token::Period
                | Token::Placeholder(_),
                _,
            ) => {}
            _ => level.operators += 1,
        }
        let ungrouped = || level.sets.iter().any(|(.., is_all)| !is_all);
        let is_new_set = level.sets.last().is_some_and(|set| set.0 == at);
        let excess = match () {
            () if outer.len() > MOST_NESTING => {
                "is nested too deeply: over 100 levels of parentheses and CASE"
            }
            () if level.operators + level.operators_within > MOST_OPERATORS => {
                "has over 1,000 operators in one expression, AND and OR apart"
            }
            () if level.terms >= MOST_TERMS => {
                "has over 10,000 conditions in one chain of AND and OR; use IN, or a join"
            }
            () if level.all_relations() > MOST_RELATIONS => {
                "has over 500 joins and tables of WITH on top of each other"
            }
            () if level.sets.len() >= MOST_UNITED => {
                "has over 5,000 queries in one UNION ALL; use VALUES"
            }
            () if is_new_set && level.sets.len() >= MOST_RELATIONS && ungrouped() => {
                "has over 500 queries in one UNION, EXCEPT or INTERSECT; UNION ALL takes more"
            }
            () => continue,
        };
        return plan_err!("the statement {excess}")
            .map_err(|error| position::at(error, token.span));
    }
    groups.extend(level.groups());
    if groups.is_empty() {
        return Ok(tokens);
    }
    groups.sort_by_key(|(at, _)| *at);
    let mut groups = groups.into_iter().peekable();
    let mut grouped = Vec::with_capacity(tokens.len());
    for (at, token) in tokens.into_iter().enumerate() {
        while let Some((_, parenthesis)) = groups.next_if(|(place, _)| *place == at) {
            grouped.push(TokenWithSpan::new(parenthesis, token.span));
        }
        grouped.push(token);
    }
    Ok(grouped)
}
