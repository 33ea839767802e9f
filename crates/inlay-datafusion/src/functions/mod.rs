//! The functions that users of Spark, Trino, Snowflake and DuckDB expect, and that DataFusion lacks.
//!
//! Each scalar function is a [`Definition`]: its names, its line in the manual, and the expression
//! that it stands for. That is made of DataFusion's functions where they are right, and otherwise of
//! `datafusion-spark`'s or of a [`Kernel`].
//!
//! - [`conditionals`], [`dates`], [`strings`], [`regexes`], [`lists`] and [`json`]: the definitions, by topic.
//! - [`patterns`]: other engines' patterns for dates and for `format`.
//! - [`printf`]: values as text.
//! - [`aggregates`]: the aggregate functions.
//! - [`operators`]: `->`, `->>`, and an interval times a number.
//! - [`spelling`]: the syntax that DataFusion's planner lacks, such as a bare unit or a lambda.

mod aggregates;
mod conditionals;
mod dates;
mod json;
mod lists;
mod operators;
mod patterns;
mod printf;
mod regexes;
mod spelling;
mod strings;

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::functions::{encoding::decode, math::trunc, string::contains};
use datafusion::functions_nested::map_extract::map_extract_udf;
use datafusion::logical_expr::{Documentation, ScalarUDF};

use crate::Result;
use crate::semantics::expansion::Definition;
use crate::semantics::kernel::{Kernel, nullable};
use crate::semantics::time::cast;

pub(crate) use self::aggregates::computed as computed_aggregates;
pub(crate) use self::spelling::{respell, respell_values};

static TOPICS: [&[Definition]; 6] = [
    conditionals::DEFINITIONS,
    dates::DEFINITIONS,
    json::DEFINITIONS,
    lists::DEFINITIONS,
    regexes::DEFINITIONS,
    strings::DEFINITIONS,
];

/// Adds the functions to a session. A name that it already knows keeps its meaning.
pub(crate) fn install(builder: &mut SessionStateBuilder) {
    static SCALARS: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
        let definitions = TOPICS.iter().copied().flatten();
        (definitions.flat_map(Definition::functions).map(Arc::new)).collect()
    });
    // Our namesakes take more kinds of arguments, and hand the others to these.
    let widened = [contains(), decode(), map_extract_udf(), trunc()];
    let scalars = builder.scalar_functions().get_or_insert_default();
    scalars.retain(|function| !widened.contains(function));

    let taken = names_in(builder);
    let scalars = SCALARS.iter().filter(|own| !taken.contains(own.name()));
    (builder.scalar_functions().get_or_insert_default()).extend(scalars.cloned());
    let aggregates = aggregates::functions().filter(|own| !taken.contains(own.name()));
    (builder.aggregate_functions().get_or_insert_default()).extend(aggregates);

    let planners = builder.expr_planners().get_or_insert_default();
    planners.insert(0, Arc::new(operators::UuidOperands));
    planners.push(Arc::new(operators::Operators));
    planners.push(Arc::new(aggregates::Planner));
}

/// Those of every kind of function, since a scalar one would hide any other.
fn names_in(builder: &mut SessionStateBuilder) -> HashSet<String> {
    let mut names = HashSet::new();
    let mut add = |name: &str, aliases: &[String]| {
        names.insert(name.to_owned());
        names.extend(aliases.iter().cloned());
    };
    (builder.scalar_functions().iter().flatten()).for_each(|f| add(f.name(), f.aliases()));
    (builder.higher_order_functions().iter().flatten()).for_each(|f| add(f.name(), f.aliases()));
    (builder.aggregate_functions().iter().flatten()).for_each(|f| add(f.name(), f.aliases()));
    (builder.window_functions().iter().flatten()).for_each(|f| add(f.name(), f.aliases()));
    names
}

/// The functions that expansions put into plans, and that DataFusion's registry lacks.
pub(crate) fn kernels() -> impl Iterator<Item = ScalarUDF> {
    let own: [&[Kernel]; 5] = [
        aggregates::KERNELS,
        json::KERNELS,
        patterns::KERNELS,
        regexes::KERNELS,
        strings::KERNELS,
    ];
    let from_spark = strings::from_spark().into_iter().chain(lists::from_spark());
    let from_spark = from_spark.chain([datafusion_spark::function::datetime::next_day()]);
    (own.into_iter().flatten().copied().map(ScalarUDF::from))
        .chain(from_spark.map(Arc::unwrap_or_clone))
}

/// The name, the kind and one sentence for each function of a session, in order. Aliases have rows of their own.
pub(crate) fn listing(state: &SessionState) -> Vec<[String; 3]> {
    let mut rows = Vec::new();
    let mut add = |name: &str, kind: &str, about: Option<&Documentation>| {
        let line = about.and_then(|about| about.description.trim().lines().next());
        let sentence = line.and_then(|line| line.split_inclusive(". ").next());
        rows.push([name, kind, sentence.unwrap_or_default().trim()].map(str::to_owned));
    };
    (state.scalar_functions().iter()).for_each(|(name, f)| add(name, "SCALAR", f.documentation()));
    (state.higher_order_functions().iter())
        .for_each(|(name, f)| add(name, "SCALAR", f.documentation()));
    (state.aggregate_functions().iter())
        .for_each(|(name, f)| add(name, "AGGREGATE", f.documentation()));
    (state.window_functions().iter()).for_each(|(name, f)| add(name, "WINDOW", f.documentation()));
    (state.table_functions().keys()).for_each(|name| add(name, "TABLE", None));
    for (name, own) in spelling::OTHER_NAMES {
        if rows.iter().all(|[known, ..]| known != name) {
            let description = format!("Another name of {own}.");
            rows.push([name.to_owned(), "SCALAR".to_owned(), description]);
        }
    }
    rows.sort();
    rows
}

/// The values of a kernel's argument that is a string.
fn texts(values: &ArrayRef) -> Result<StringViewArray> {
    Ok(cast(values, &DataType::Utf8View)?.as_string_view().clone())
}

/// The field of a kernel that gives a string.
fn text_field(_: &[FieldRef]) -> Result<FieldRef> {
    nullable(DataType::Utf8View)
}

/// The field of a kernel that gives a list of strings.
fn texts_field(_: &[FieldRef]) -> Result<FieldRef> {
    let element = Field::new_list_field(DataType::Utf8, true);
    nullable(DataType::List(Arc::new(element)))
}
