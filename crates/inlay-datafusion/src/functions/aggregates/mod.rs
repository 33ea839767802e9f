//! Aggregate functions. As the SQL is planned, each call becomes one of DataFusion's, or one of these:
//!
//! - [`extremes`]: `max_by` and its kin.
//! - [`counted`]: `mode` and `quantile_disc`.
//!
//! Both keep values of any type as [`sortable`] bytes.

mod counted;
mod extremes;
mod sortable;

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::utils::normalize_float_zero;
use datafusion::common::{ScalarValue, plan_err};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_aggregate as own;
use datafusion::functions_nested::expr_fn::{array_slice, make_array};
use datafusion::functions_window::nth_value::{first_value_udwf, last_value_udwf};
use datafusion::logical_expr::expr::{
    AggregateFunction, NullTreatment, WindowFunction, WindowFunctionParams,
};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawAggregateExpr, RawWindowExpr,
};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Documentation, Expr, Signature, SortExpr,
    Volatility, WindowFrame, WindowFunctionDefinition, cast, lit,
};

use self::counted::Counted;
use self::extremes::Extreme;
use super::{json, text_field, texts};
use crate::Result;
use crate::error::unsupported;
use crate::semantics::expansion::Usage;
use crate::semantics::kernel::{Kernel, as_first, map_values};
use crate::semantics::risk::only_if;

#[derive(Debug)]
struct Definition {
    usage: Usage,
    rewrite: fn(Call) -> Result<Expr>,
}

const fn define(
    names: &'static str,
    parameters: &'static str,
    description: &'static str,
    rewrite: fn(Call) -> Result<Expr>,
) -> Definition {
    let usage = Usage {
        names,
        parameters,
        description,
    };
    Definition { usage, rewrite }
}

static DEFINITIONS: &[Definition] = &[
    define(
        "count_if countif",
        "condition",
        "The number of rows for which the condition is true.",
        |mut call| {
            call.refuse_distinct()?;
            call.args = vec![only_if(call.args.swap_remove(0), lit(true))];
            call.of(own::count::count_udaf())
        },
    ),
    define(
        "max_by min_by",
        "value, key [, count]",
        "The value in the row with the greatest or the least key. With a count, a list of the values in so many rows.",
        extreme,
    ),
    define(
        "arg_max arg_min argmax argmin",
        "value, key [, count]",
        "As max_by and min_by, but among the rows whose value is not NULL.",
        extreme,
    ),
    define(
        "first last",
        "value [, skips_nulls]",
        "The value in the first or the last row, as first_value and last_value.",
        first_or_last,
    ),
    define(
        "arbitrary",
        "value",
        "Any value that is not NULL, as any_value.",
        |call| call.of(own::any_value::any_value_udaf()),
    ),
    define(
        "every booland_agg",
        "condition",
        "Whether the condition is true in every row, as bool_and.",
        |call| call.of(own::bool_and_or::bool_and_udaf()),
    ),
    define(
        "any some boolor_agg",
        "condition",
        "Whether the condition is true in any row, as bool_or.",
        |call| call.of(own::bool_and_or::bool_or_udaf()),
    ),
    define(
        "list",
        "value",
        "A list of the values, as array_agg.",
        |call| call.of(own::array_agg::array_agg_udaf()),
    ),
    define(
        "collect_list collect_set",
        "value",
        "A list of the values, or of the different values, that are not NULL. It is empty if there are none.",
        |mut call| {
            call.distinct |= call.name == "collect_set";
            call.null_treatment = call.null_treatment.or(Some(NullTreatment::IgnoreNulls));
            let list = call.of(own::array_agg::array_agg_udaf())?;
            Ok(coalesce(vec![list, make_array(Vec::new())]))
        },
    ),
    define(
        "listagg",
        "value [, separator]",
        "The values as one text. By default nothing separates them.",
        |call| joined(call, ""),
    ),
    define(
        "group_concat",
        "value [, separator]",
        "The values as one text. By default a comma separates them.",
        |call| joined(call, ","),
    ),
    define(
        "mode",
        "value",
        "The most frequent value that is not NULL. Of several, it is the least.",
        |mut call| {
            call.refuse_distinct()?;
            call.order_by.clear();
            call.of(Counted::Mode.function())
        },
    ),
    define(
        "quantile_disc quantile percentile_disc",
        "value, fraction",
        "The first value in order at or below which lies that fraction of the values.",
        |call| {
            call.refuse_distinct()?;
            for_each_fraction(call, |mut call| {
                let is_descending = call.order_by.drain(..).any(|key| !key.asc);
                call.args.push(lit(is_descending));
                call.of(Counted::Quantile.function())
            })
        },
    ),
    define(
        "percentile",
        "value, fraction",
        "The interpolated quantile, as percentile_cont.",
        |call| {
            for_each_fraction(call, |call| {
                call.of(own::percentile_cont::percentile_cont_udaf())
            })
        },
    ),
    define(
        "approx_percentile approx_quantile percentile_approx",
        "value, fraction",
        "An estimate of the quantile, as approx_percentile_cont.",
        |call| {
            let function = own::approx_percentile_cont::approx_percentile_cont_udaf;
            for_each_fraction(call, |call| call.of(function()))
        },
    ),
    define(
        "approx_count_distinct",
        "value",
        "An estimate of the number of different values, as approx_distinct.",
        |mut call| {
            call.args[0] = HASHABLE.call([call.args[0].clone()]);
            Ok(cast(
                call.of(own::approx_distinct::approx_distinct_udaf())?,
                DataType::Int64,
            ))
        },
    ),
    define(
        "json_group_array json_agg",
        "value",
        "The values as a JSON array.",
        |call| Ok(json::PRINT.call([call.of(own::array_agg::array_agg_udaf())?])),
    ),
    define(
        "variance",
        "number",
        "The sample variance, as var_samp.",
        |call| call.of(own::variance::var_samp_udaf()),
    ),
    define(
        "std",
        "number",
        "The sample standard deviation, as stddev.",
        |call| call.of(own::stddev::stddev_udaf()),
    ),
];

pub(super) static KERNELS: &[Kernel] = &[HASHABLE];

/// The same values, but floats as their text, since `approx_distinct` takes none.
const HASHABLE: Kernel = Kernel::of_call(
    "hashable",
    |arguments| match arguments[0].data_type().is_floating() {
        true => text_field(arguments),
        false => as_first(arguments),
    },
    |call| {
        map_values(&call.args[0], |values| {
            match values.data_type().is_floating() {
                true => Ok(Arc::new(texts(&normalize_float_zero(values))?)),
                false => Ok(values.clone()),
            }
        })
    },
);

/// What a session knows by these names.
pub(super) fn functions() -> impl Iterator<Item = Arc<AggregateUDF>> {
    DEFINITIONS.iter().flat_map(|definition| {
        definition.usage.names.split(' ').map(move |name| {
            let documentation = definition.usage.documentation(name);
            Arc::new(
                Named {
                    name,
                    definition,
                    documentation,
                }
                .into(),
            )
        })
    })
}

/// The aggregates that plans call, and that DataFusion's registry lacks.
pub(crate) fn computed() -> impl Iterator<Item = Arc<AggregateUDF>> {
    let counted = [Counted::Mode, Counted::Quantile].map(Counted::function);
    (Extreme::ALL.map(Extreme::function).into_iter()).chain(counted)
}

/// A call, in a group or over a window.
#[derive(Clone)]
struct Call {
    name: &'static str,
    args: Vec<Expr>,
    distinct: bool,
    filter: Option<Box<Expr>>,
    order_by: Vec<SortExpr>,
    null_treatment: Option<NullTreatment>,
    over: Option<Over>,
}

#[derive(Clone)]
struct Over {
    partition_by: Vec<Expr>,
    order_by: Vec<SortExpr>,
    frame: WindowFrame,
}

impl Call {
    /// The same call of another function.
    fn of(self, function: Arc<AggregateUDF>) -> Result<Expr> {
        if self.null_treatment.is_some() && !function.supports_null_handling_clause() {
            return unsupported(format!("IGNORE NULLS or RESPECT NULLS in {}", self.name));
        }
        Ok(self.unchecked(function))
    }

    fn unchecked(mut self, function: Arc<AggregateUDF>) -> Expr {
        match self.over.take() {
            Some(over) => self.windowed(function.into(), over),
            None => Expr::AggregateFunction(AggregateFunction::new_udf(
                function,
                self.args,
                self.distinct,
                self.filter,
                self.order_by,
                self.null_treatment,
            )),
        }
    }

    fn windowed(self, fun: WindowFunctionDefinition, over: Over) -> Expr {
        let params = WindowFunctionParams {
            args: self.args,
            partition_by: over.partition_by,
            order_by: over.order_by,
            window_frame: over.frame,
            filter: self.filter,
            null_treatment: self.null_treatment,
            distinct: self.distinct,
        };
        Expr::WindowFunction(Box::new(WindowFunction { fun, params }))
    }

    fn refuse_distinct(&self) -> Result<()> {
        match self.distinct {
            true => unsupported(format!("DISTINCT in {}", self.name)),
            false => Ok(()),
        }
    }
}

fn extreme(mut call: Call) -> Result<Expr> {
    let extreme = Extreme {
        is_greatest: call.name.contains("max"),
        skips_nulls: call.name.starts_with("arg"),
    };
    call.refuse_distinct()?;
    let [value, key, count] = &call.args.clone()[..] else {
        return call.of(extreme.function());
    };
    if call.over.is_some() {
        return unsupported(format!("{} with a count over a window", call.name));
    }
    let required = [Some(key), extreme.skips_nulls.then_some(value)];
    let tests = required
        .into_iter()
        .flatten()
        .map(|one| one.clone().is_not_null());
    call.filter = (tests.chain(call.filter.map(|own| *own)).reduce(Expr::and)).map(Box::new);
    (call.order_by).insert(0, key.clone().sort(!extreme.is_greatest, false));
    call.args.truncate(1);
    if !matches!(count.as_literal(), Some(ScalarValue::Int64(Some(1..)))) {
        return plan_err!("the count of {} must be a positive constant", call.name);
    }
    let list = call.of(own::array_agg::array_agg_udaf())?;
    Ok(array_slice(list, lit(1i64), count.clone(), None))
}

fn first_or_last(mut call: Call) -> Result<Expr> {
    match call.args.drain(1..).next() {
        None | Some(Expr::Literal(ScalarValue::Boolean(Some(false)), _)) => {}
        Some(Expr::Literal(ScalarValue::Boolean(Some(true)), _)) => {
            call.null_treatment = Some(NullTreatment::IgnoreNulls);
        }
        Some(_) => return plan_err!("argument 2 of {} must be true or false", call.name),
    }
    match (call.over.take(), call.name) {
        (Some(_), _) if call.filter.is_some() || call.distinct => {
            unsupported(format!("FILTER or DISTINCT in {} over a window", call.name))
        }
        (Some(over), "first") => Ok(call.windowed(first_value_udwf().into(), over)),
        (Some(over), _) => Ok(call.windowed(last_value_udwf().into(), over)),
        (None, "first") => call.of(own::first_last::first_value_udaf()),
        (None, _) => call.of(own::first_last::last_value_udaf()),
    }
}

fn joined(mut call: Call, separator: &str) -> Result<Expr> {
    // With DISTINCT, the keys of the order must be the value as it is.
    if !call.distinct || call.order_by.is_empty() {
        call.args[0] = cast(call.args[0].clone(), DataType::Utf8);
    }
    call.args.resize(2, lit(separator));
    call.of(own::string_agg::string_agg_udaf())
}

/// A list of fractions gives a list of quantiles.
fn for_each_fraction(call: Call, quantile: impl Fn(Call) -> Result<Expr>) -> Result<Expr> {
    let one = |fraction: &Expr| {
        let mut call = call.clone();
        call.args[1] = cast(fraction.clone(), DataType::Float64);
        quantile(call)
    };
    match call.args[1].clone().unalias() {
        Expr::ScalarFunction(list) if ["make_array", "array"].contains(&list.name()) => Ok(
            make_array(list.args.iter().map(one).collect::<Result<_>>()?),
        ),
        fraction => one(&fraction),
    }
}

/// Replaces the calls of [`functions`]. Each result keeps the name of the call as it was written.
#[derive(Debug)]
pub(super) struct Planner;

impl ExprPlanner for Planner {
    fn plan_aggregate(&self, raw: RawAggregateExpr) -> Result<PlannerResult<RawAggregateExpr>> {
        let Some(named) = raw.func.inner().downcast_ref::<Named>() else {
            return Ok(PlannerResult::Original(raw));
        };
        let call = Call {
            name: named.name,
            args: raw.args,
            distinct: raw.distinct,
            filter: raw.filter,
            order_by: raw.order_by,
            null_treatment: raw.null_treatment,
            over: None,
        };
        named.rewrite(call, &raw.func).map(PlannerResult::Planned)
    }

    fn plan_window(&self, raw: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        let WindowFunctionDefinition::AggregateUDF(function) = &raw.func_def else {
            return Ok(PlannerResult::Original(raw));
        };
        let Some(named) = function.inner().downcast_ref::<Named>() else {
            return Ok(PlannerResult::Original(raw));
        };
        let over = Over {
            partition_by: raw.partition_by,
            order_by: raw.order_by,
            frame: raw.window_frame,
        };
        let call = Call {
            name: named.name,
            args: raw.args,
            distinct: raw.distinct,
            filter: raw.filter,
            order_by: Vec::new(),
            null_treatment: raw.null_treatment,
            over: Some(over),
        };
        named.rewrite(call, function).map(PlannerResult::Planned)
    }
}

/// One name of a definition.
#[derive(Debug)]
struct Named {
    name: &'static str,
    definition: &'static Definition,
    documentation: Documentation,
}

impl Named {
    fn rewrite(&self, call: Call, function: &Arc<AggregateUDF>) -> Result<Expr> {
        (self.definition.usage).check_count(self.name, call.args.len())?;
        let written = call.clone().unchecked(function.clone());
        Ok((self.definition.rewrite)(call)?.alias(written.schema_name().to_string()))
    }
}

impl AggregateUDFImpl for Named {
    fn name(&self) -> &str {
        self.name
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> =
            LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &ANY
    }

    fn supports_null_handling_clause(&self) -> bool {
        true
    }

    fn supports_within_group_clause(&self) -> bool {
        ["mode", "percentile_disc"].contains(&self.name)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        unsupported(format!("{} outside SQL", self.name))
    }

    fn accumulator(&self, _: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        unsupported(format!("{} outside SQL", self.name))
    }
}

impl PartialEq for Named {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Named {}

impl Hash for Named {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
