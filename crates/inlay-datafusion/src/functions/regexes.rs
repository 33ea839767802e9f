//! Regular expressions, in the syntax of the `regex` crate, which DataFusion uses too.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, ListBuilder, StringBuilder, StringViewBuilder,
};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, exec_datafusion_err, exec_err};
use datafusion::functions::regex::expr_fn::regexp_like;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};
use regex::Regex;

use super::strings::from_position;
use super::{text_field, texts, texts_field};
use crate::Result;
use crate::semantics::expansion::{Call, Definition, define};
use crate::semantics::kernel::{Kernel, on_arrays};
use crate::semantics::time::cast;

pub(super) static DEFINITIONS: &[Definition] = &[
    define(
        "regexp_matches rlike regexp",
        "text, pattern [, flags]",
        "Whether the pattern matches anywhere in the text, as regexp_like.",
        |call| matches(call, call.text(1)?),
    ),
    define(
        "regexp_full_match",
        "text, pattern [, flags]",
        "Whether the pattern matches the whole text.",
        |call| matches(call, joined([lit(r"\A(?:"), call.text(1)?, lit(r")\z")])),
    ),
    define(
        "regexp_extract",
        "text, pattern [, group]",
        "The first match, or one of its groups. It is empty if there is none.",
        |call| Ok(EXTRACT.call(with_group(call)?)),
    ),
    define(
        "regexp_extract_all",
        "text, pattern [, group]",
        "All matches, or one group of each, as a list.",
        |call| Ok(EXTRACT_ALL.call(with_group(call)?)),
    ),
    define(
        "regexp_substr",
        "text, pattern [, from, occurrence, flags, group]",
        "A match, or NULL if there is none. With the flag 'e', its first group.",
        substring,
    ),
    define(
        "regexp_split_to_array regexp_split string_split_regex",
        "text, pattern",
        "The parts of the text between the matches, as a list.",
        |call| Ok(SPLIT.call([call.text(0)?, call.text(1)?, lit(0i64)])),
    ),
];

/// The arguments of each are a text, a pattern and a group.
pub(super) static KERNELS: &[Kernel] = &[EXTRACT, EXTRACT_ALL, SPLIT, SUBSTRING];

const EXTRACT: Kernel = Kernel::of_call("regexp_extract", text_field, |call| {
    on_arrays(&call, extract)
});

const EXTRACT_ALL: Kernel = Kernel::of_call("regexp_extract_all", texts_field, |call| {
    on_arrays(&call, extract_all)
});

const SPLIT: Kernel = Kernel::of_call("regexp_split", texts_field, |call| on_arrays(&call, split));

/// It also takes a position and an occurrence.
const SUBSTRING: Kernel = Kernel::of_call("regexp_substr", text_field, |call| {
    on_arrays(&call, nth_match)
});

fn joined<const N: usize>(parts: [Expr; N]) -> Expr {
    let join = |left, right| binary_expr(left, Operator::StringConcat, right);
    parts.into_iter().reduce(join).unwrap_or_default()
}

fn matches(call: &Call<'_>, pattern: Expr) -> Result<Expr> {
    let flags = call.has(2).then(|| call.text(2)).transpose()?;
    Ok(regexp_like(call.text(0)?, pattern, flags))
}

fn with_group(call: &Call<'_>) -> Result<[Expr; 3]> {
    Ok([call.text(0)?, call.text(1)?, call.integer_or(2, 0)?])
}

/// Stands for the first group if the pattern has one, and otherwise for the whole match.
const FIRST_IF_ANY: i64 = i64::MIN;

fn substring(call: &Call<'_>) -> Result<Expr> {
    let flags = if call.has(4) { call.constant(4)? } else { "" };
    let (mut pattern, mut group) = (call.text(1)?, 0);
    // Of `c` and `i`, the later one counts.
    for flag in flags.chars().rev() {
        match flag {
            'e' => group = FIRST_IF_ANY,
            'c' => pattern = joined([lit("(?-i)"), pattern]),
            'i' | 'm' | 's' => pattern = joined([lit(format!("(?{flag})")), pattern]),
            _ => return call.refuse(4, "may only have the flags c, i, m, s and e"),
        }
    }
    Ok(SUBSTRING.call([
        call.text(0)?,
        pattern,
        call.integer_or(5, group)?,
        call.integer_or(2, 1)?,
        call.integer_or(3, 1)?,
    ]))
}

pub(super) fn invalid(cause: &regex::Error) -> DataFusionError {
    exec_datafusion_err!("this is not a regular expression: {cause}")
}

fn integers(values: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(values, &DataType::Int64)?.as_primitive().clone())
}

/// The text, the pattern and the group of one row.
struct Search<'a> {
    text: &'a str,
    regex: &'a Regex,
    group: usize,
}

impl<'a> Search<'a> {
    /// The group in each match. It is `None` where it takes no part.
    fn found(self) -> impl Iterator<Item = Option<&'a str>> {
        let Self { text, regex, group } = self;
        // Finding the groups takes a slower engine.
        match group {
            0 => itertools::Either::Left(regex.find_iter(text).map(|all| Some(all.as_str()))),
            _ => itertools::Either::Right(
                (regex.captures_iter(text)).map(move |groups| Some(groups.get(group)?.as_str())),
            ),
        }
    }
}

/// Calls `each` for every row, with `None` if one of its first three arguments is NULL.
fn search(
    args: &[ArrayRef],
    mut each: impl FnMut(usize, Option<Search<'_>>) -> Result<()>,
) -> Result<()> {
    const MOST_KEPT: usize = 64;
    let (wholes, patterns, groups) = (texts(&args[0])?, texts(&args[1])?, integers(&args[2])?);
    let mut compiled = HashMap::new();
    for (row, values) in wholes.iter().zip(&patterns).zip(&groups).enumerate() {
        let ((Some(text), Some(pattern)), Some(group)) = values else {
            each(row, None)?;
            continue;
        };
        if compiled.len() > MOST_KEPT {
            compiled.clear();
        }
        let regex = &*match compiled.entry(pattern) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Regex::new(pattern).map_err(|cause| invalid(&cause))?),
        };
        let group = match usize::try_from(group) {
            _ if group == FIRST_IF_ANY => usize::from(regex.captures_len() > 1),
            Ok(group) if group < regex.captures_len() => group,
            _ => return exec_err!("the pattern '{pattern}' has no group {group}"),
        };
        each(row, Some(Search { text, regex, group }))?;
    }
    Ok(())
}

fn extract(args: &[ArrayRef]) -> Result<ArrayRef> {
    let mut found = StringViewBuilder::new();
    search(args, |_, one| {
        found.append_option(one.map(|one| one.found().next().flatten().unwrap_or_default()));
        Ok(())
    })?;
    Ok(Arc::new(found.finish()))
}

fn extract_all(args: &[ArrayRef]) -> Result<ArrayRef> {
    let mut lists = ListBuilder::new(StringBuilder::new());
    search(args, |_, one| {
        lists.append_option(one.map(Search::found));
        Ok(())
    })?;
    Ok(Arc::new(lists.finish()))
}

fn nth_match(args: &[ArrayRef]) -> Result<ArrayRef> {
    let (starts, occurrences) = (integers(&args[3])?, integers(&args[4])?);
    let mut found = StringViewBuilder::new();
    search(args, |row, one| {
        let Some(one) = one.filter(|_| starts.is_valid(row) && occurrences.is_valid(row)) else {
            found.append_null();
            return Ok(());
        };
        let (start, occurrence) = (starts.value(row), occurrences.value(row));
        if start < 1 || occurrence < 1 {
            return exec_err!("regexp_substr counts its position and its occurrence from 1");
        }
        let rest = from_position(one.text, start).map(|text| Search { text, ..one });
        found.append_option(rest.and_then(|rest| rest.found().nth(occurrence as usize - 1)?));
        Ok(())
    })?;
    Ok(Arc::new(found.finish()))
}

/// As in PostgreSQL, an empty match at either end of the text cuts nothing off.
fn split(args: &[ArrayRef]) -> Result<ArrayRef> {
    let mut lists = ListBuilder::new(StringBuilder::new());
    search(args, |_, one| {
        if let Some(Search { text, regex, .. }) = one {
            let mut done = 0;
            for cut in regex.find_iter(text) {
                if !cut.is_empty() || (1..text.len()).contains(&cut.start()) {
                    lists.values().append_value(&text[done..cut.start()]);
                    done = cut.end();
                }
            }
            lists.values().append_value(&text[done..]);
        }
        lists.append(one.is_some());
        Ok(())
    })?;
    Ok(Arc::new(lists.finish()))
}
