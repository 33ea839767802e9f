//! Makes integer arithmetic fail where it would wrap around. It is applied to the plans of writes.

use std::sync::Arc;

use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, Projection,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, Window, cast, lit,
};
use datafusion::physical_expr_common::datum::apply;

use super::rewrite;
use crate::Result;

/// Rewrites a plan whose types are already coerced.
pub(crate) fn fail_on_overflow(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = rewrite(
        plan,
        |node| Ok(Transformed::no(node)),
        |expr, schema| expr.transform_up(|part| checked(part, schema)),
    )?;
    Ok(plan.transform_up_with_subqueries(widen_sums)?.data)
}

fn checked(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let integer = |operand: &Expr| operand.get_type(schema).ok().filter(DataType::is_integer);
    let call = |op, args| Ok(Transformed::yes(checked_operator(op).call(args)));
    match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::Plus | Operator::Minus | Operator::Multiply),
            right,
        }) if integer(&left).is_some() && integer(&left) == integer(&right) => {
            call(op, vec![*left, *right])
        }
        Expr::Negative(operand) => match integer(&operand) {
            Some(of_type) => call(
                Operator::Minus,
                vec![lit(ScalarValue::new_zero(&of_type)?), *operand],
            ),
            None => Ok(Transformed::no(Expr::Negative(operand))),
        },
        other => Ok(Transformed::no(other)),
    }
}

/// Sums integers as decimals, which have room for any number of rows, and casts the results back.
fn widen_sums(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let widened = |exprs: &[Expr], input: &LogicalPlan| {
        let new: Vec<_> = exprs
            .iter()
            .map(|expr| widen_sum(expr, input.schema()).unwrap_or_else(|| expr.clone()))
            .collect();
        (new != exprs).then_some(new)
    };
    let wide = match &node {
        LogicalPlan::Aggregate(Aggregate {
            input,
            group_expr,
            aggr_expr,
            ..
        }) => widened(aggr_expr, input).map(|sums| {
            Aggregate::try_new(input.clone(), group_expr.clone(), sums).map(LogicalPlan::Aggregate)
        }),
        LogicalPlan::Window(Window {
            input, window_expr, ..
        }) => widened(window_expr, input)
            .map(|sums| Window::try_new(sums, input.clone()).map(LogicalPlan::Window)),
        _ => None,
    };
    let Some(wide) = wide.transpose()? else {
        return Ok(Transformed::no(node));
    };
    let columns =
        node.schema()
            .iter()
            .zip(wide.schema().fields())
            .map(|((qualifier, old), new)| {
                let column = Expr::Column(Column::from((qualifier, old)));
                match old.data_type() == new.data_type() {
                    true => column,
                    false => cast(column, old.data_type().clone())
                        .alias_qualified(qualifier.cloned(), old.name()),
                }
            });
    Ok(Transformed::yes(LogicalPlan::Projection(
        Projection::try_new(columns.collect(), Arc::new(wide.clone()))?,
    )))
}

fn widen_sum(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    let mut call = expr.clone().unalias_nested().data;
    let args = match &mut call {
        Expr::AggregateFunction(call) if call.func.name() == "sum" => &mut call.params.args,
        Expr::WindowFunction(call) if call.fun.name() == "sum" => &mut call.params.args,
        _ => return None,
    };
    let addend = args.first_mut().filter(|addend| {
        addend
            .get_type(schema)
            .is_ok_and(|of_type| of_type.is_integer())
    })?;
    *addend = cast(addend.clone(), DataType::Decimal128(38, 0));
    let (qualifier, name) = expr.qualified_name();
    Some(call.alias_qualified(qualifier, name))
}

pub(crate) fn checked_operator(op: Operator) -> ScalarUDF {
    let signature = Signature::any(2, Volatility::Immutable);
    Checked { op, signature }.into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    op: Operator,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.op {
            Operator::Plus => "checked_add",
            Operator::Minus => "checked_subtract",
            _ => "checked_multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, args: &[DataType]) -> Result<DataType> {
        Ok(args[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let kernel = match self.op {
            Operator::Plus => numeric::add,
            Operator::Minus => numeric::sub,
            _ => numeric::mul,
        };
        apply(&call.args[0], &call.args[1], kernel)
    }
}
