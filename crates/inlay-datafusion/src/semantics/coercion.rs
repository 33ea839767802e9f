//! Chooses the type in which values meet, where DataFusion's choice would lose something.
//!
//! It would compare a timestamp with a string or a date in nanoseconds, which end in 2262, and a
//! float with a decimal as decimals, which have no NaN and few digits. It knows nothing of UUIDs.

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, LogicalPlan, Operator, cast};
use datafusion::optimizer::AnalyzerRule;
use inlay_iceberg::types::is_uuid;

use super::convert::convert;
use super::rewrite_expressions;
use super::store::convert_to;
use super::types::WRITTEN;
use crate::Result;

/// Runs before DataFusion's type coercion, and leaves it nothing to decide in these cases.
#[derive(Debug)]
pub(crate) struct LosslessCoercion;

impl AnalyzerRule for LosslessCoercion {
    fn name(&self) -> &str {
        "inlay_lossless_coercion"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        rewrite_expressions(plan, |mut expr, schema| {
            let mut changed = false;
            for peers in peers(&mut expr) {
                changed |= align(peers, schema);
            }
            Ok(match &expr {
                Expr::Cast(cast) => exact_cast(cast, schema).map_or(
                    Transformed::new_transformed(expr, changed),
                    Transformed::yes,
                ),
                _ => Transformed::new_transformed(expr, changed),
            })
        })
    }
}

/// The groups of an expression's operands that must come to one type.
fn peers(expr: &mut Expr) -> Vec<Vec<&mut Expr>> {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    match expr {
        Expr::BinaryExpr(binary)
            if matches!(
                binary.op,
                Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
            ) =>
        {
            vec![vec![&mut binary.left, &mut binary.right]]
        }
        Expr::Between(between) => {
            vec![vec![&mut between.expr, &mut between.low, &mut between.high]]
        }
        Expr::InList(within) => vec![
            std::iter::once(&mut *within.expr)
                .chain(&mut within.list)
                .collect(),
        ],
        Expr::Case(case) => {
            let (mut whens, mut thens): (Vec<_>, Vec<_>) = case
                .when_then_expr
                .iter_mut()
                .map(|(w, t)| (&mut **w, &mut **t))
                .unzip();
            whens.extend(case.expr.as_deref_mut());
            thens.extend(case.else_expr.as_deref_mut());
            vec![whens, thens]
        }
        Expr::ScalarFunction(call)
            if [
                "coalesce",
                "nvl",
                "nullif",
                "greatest",
                "least",
                "make_array",
            ]
            .contains(&call.name()) =>
        {
            vec![call.args.iter_mut().collect()]
        }
        _ => Vec::new(),
    }
}

fn align(peers: Vec<&mut Expr>, schema: &DFSchema) -> bool {
    // An operand whose type is not known yet is left to DataFusion.
    let fields: Vec<Option<FieldRef>> = peers
        .iter()
        .map(|peer| Some(peer.to_field(schema).ok()?.1))
        .collect();
    let find =
        |is: &dyn Fn(&Field) -> bool| fields.iter().flatten().find(|field| is(field)).cloned();
    let float = find(&|field| *field.data_type() == DataType::Float64)
        .or(find(&|field| field.data_type().is_floating()));
    let timestamp = find(&|field| {
        matches!(
            field.data_type(),
            DataType::Timestamp(TimeUnit::Microsecond, _)
        )
    });
    let uuid = find(&is_uuid);

    let mut changed = false;
    for (peer, field) in peers.into_iter().zip(&fields) {
        let Some(of_type) = field.as_ref().map(|field| field.data_type()) else {
            continue;
        };
        let is_literal = matches!(peer, Expr::Literal(..));
        *peer = match (&float, &timestamp, &uuid) {
            (Some(float), ..) if of_type.is_decimal() && is_literal => {
                convert_to(peer.clone(), float)
            }
            (Some(_), ..) if of_type.is_decimal() => {
                convert_to(peer.clone(), &Field::new("", DataType::Float64, true))
            }
            (_, Some(timestamp), _) if of_type.is_string() || *of_type == DataType::Date32 => {
                cast(peer.clone(), timestamp.data_type().clone())
            }
            (.., Some(uuid)) if of_type.is_string() => convert_to(peer.clone(), uuid),
            _ => continue,
        };
        changed = true;
    }
    changed
}

fn exact_cast(Cast { expr, field: to }: &Cast, schema: &DFSchema) -> Option<Expr> {
    let (_, from) = expr.to_field(schema).ok()?;
    match (from.data_type(), to.data_type()) {
        (text, _) if text.is_string() && is_uuid(to) => Some(convert_to(*expr.clone(), to)),
        (_, text) if text.is_string() && is_uuid(&from) => Some(convert_to(*expr.clone(), to)),
        (decimal, float) if decimal.is_decimal() && float.is_floating() => {
            let Expr::Literal(value, _) = &**expr else {
                return None;
            };
            let exact = convert(&value.to_array().ok()?, &from, to).ok()?;
            Some(Expr::Literal(
                ScalarValue::try_from_array(&exact, 0).ok()?,
                None,
            ))
        }
        // In DataFusion's SQL such a number counts seconds, whatever the unit of TIMESTAMP is.
        (DataType::Int64, DataType::Timestamp(_, zone)) if to.name() == WRITTEN => Some(cast(
            cast(
                *expr.clone(),
                DataType::Timestamp(TimeUnit::Second, zone.clone()),
            ),
            to.data_type().clone(),
        )),
        _ => None,
    }
}
