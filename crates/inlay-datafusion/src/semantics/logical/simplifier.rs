//! Hides from DataFusion's simplifier the expressions that it would get wrong.
//!
//! Such an expression stands in a [`Fence`] while the simplifier runs, so it is still simplified
//! within, and other rules see it as it is.

use std::sync::LazyLock;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Case, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};

use super::sealed::Sealer;
use super::{Rewritten, nesting};
use crate::Result;
use crate::semantics::kernel::as_first_or_null;
use crate::semantics::risk::Risk;
use crate::semantics::{floats, map_named};

pub(super) fn guard(node: LogicalPlan, simplify: &dyn Fn(LogicalPlan) -> Rewritten) -> Rewritten {
    let schema = match &node {
        LogicalPlan::TableScan(scan) if !scan.filters.is_empty() => {
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?
        }
        other => merge_schema(&other.inputs()),
    };
    let in_body = |body: LogicalPlan| {
        let schema = merge_schema(&body.inputs());
        fenced(body, &schema, simplify)
    };
    let sealer = Sealer {
        schema: &schema,
        simplify: &in_body,
    };
    (sealer.attempts(node)?)
        .transform_data(|node| nesting::in_node(node, &schema, &in_body))?
        .transform_data(|node| fenced(node, &schema, simplify))
}

fn fenced(
    node: LogicalPlan,
    schema: &DFSchema,
    simplify: &dyn Fn(LogicalPlan) -> Rewritten,
) -> Rewritten {
    let hidden = map_named(node, |expr| expr.transform_up(|part| hide(part, schema)))?;
    if !hidden.transformed {
        return simplify(hidden.data);
    }
    let simplified = simplify(hidden.data)?.data;
    let shown = map_named(simplified, |expr| expr.transform_up(without_fence))?;
    Ok(Transformed::yes(shown.data))
}

fn hide(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    use Operator as O;
    let is_decimal = |value: &Expr| value.get_type(schema).is_ok_and(|of| of.is_decimal());
    let changed = match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            // Two lists over one value are merged as sets of expressions, as if no two of those
            // could be equal and nothing could be NULL.
            O::And => fence_if(left, may_become_list) | fence_if(right, may_become_list),
            O::Or => fence_if(left, may_become_exclusion) | fence_if(right, may_become_exclusion),
            // `a ^ a` is taken for 0, also if `a` is NULL, and `-a` for `~a` (datafusion#24668).
            O::BitwiseAnd | O::BitwiseOr | O::BitwiseXor => fence_if(left, |_| true),
            // `a % 1` is taken for 0, and `a * 0` for a zero of the wrong type.
            O::Multiply | O::Modulo => fence_if(left, is_decimal) | fence_if(right, is_decimal),
            O::RegexMatch | O::RegexIMatch | O::RegexNotMatch | O::RegexNotIMatch => {
                keep_pattern(right)
            }
            _ => false,
        },
        Expr::ScalarFunction(call) if call.name() == "regexp_like" && call.args.len() > 1 => {
            keep_pattern(&mut call.args[1])
        }
        Expr::InList(within) => floats::before_folding(within, schema),
        Expr::Case(case) => keep_lazy(case, schema),
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, changed))
}

fn may_become_list(expr: &Expr) -> bool {
    match expr {
        Expr::BinaryExpr(binary) => binary.op == Operator::Or,
        other => may_become_exclusion(other) || matches!(other, Expr::InList(_)),
    }
}

fn may_become_exclusion(expr: &Expr) -> bool {
    match expr {
        Expr::InList(within) => within.negated,
        Expr::Not(inner) => inner.try_as_col().is_none(),
        _ => false,
    }
}

fn fence_if(expr: &mut Expr, needs_it: impl Fn(&Expr) -> bool) -> bool {
    static FENCE: LazyLock<ScalarUDF> =
        LazyLock::new(|| Fence(Signature::any(1, Volatility::Immutable)).into());
    let needs_it = expr.as_literal().is_none() && needs_it(expr);
    if needs_it {
        *expr = FENCE.call(vec![std::mem::take(expr)]);
    }
    needs_it
}

fn without_fence(expr: Expr) -> Result<Transformed<Expr>> {
    Ok(match expr {
        Expr::ScalarFunction(mut call) if call.func.inner().is::<Fence>() => {
            Transformed::yes(call.args.swap_remove(0))
        }
        other => Transformed::no(other),
    })
}

/// `.*` is taken for `IS NOT NULL` (datafusion#24379), and a backslash goes into a LIKE unescaped.
/// A group is left alone.
fn keep_pattern(pattern: &mut Expr) -> bool {
    let mut written = &*pattern;
    while let Expr::Cast(cast) = written {
        written = &cast.expr;
    }
    let grouped = (written.as_literal().and_then(|text| text.try_as_str()?))
        .filter(|text| *text == ".*" || text.contains(r"\\") && !text.starts_with('('))
        .map(|text| ScalarValue::from(format!("({text})")));
    let of_type = pattern.get_type(&DFSchema::empty()).ok();
    match grouped.zip(of_type).map(|(text, of)| text.cast_to(&of)) {
        Some(Ok(grouped)) => *pattern = lit(grouped),
        _ => return false,
    }
    true
}

/// A CASE that gives a boolean becomes AND and OR, which work out every branch for every row.
/// `CASE true WHEN ...` is left alone.
fn keep_lazy(case: &mut Case, schema: &DFSchema) -> bool {
    let [(_, first), later @ ..] = &case.when_then_expr[..] else {
        return false;
    };
    // Constants become booleans when the CASE is compared with one.
    let can_be_boolean =
        first.as_literal().is_some() || matches!(first.get_type(schema), Ok(DataType::Boolean));
    let mut guarded = (later.iter().flat_map(|(when, then)| [when, then]))
        .chain([first])
        .chain(&case.else_expr);
    let needs_it = case.expr.is_none()
        && can_be_boolean
        && guarded.any(|branch| Risk::of(branch, schema) > Risk::None);
    if needs_it {
        case.expr = Some(Box::new(lit(true)));
    }
    needs_it
}

/// Its argument, under the same name, and always taken to be nullable.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Fence(Signature);

impl ScalarUDFImpl for Fence {
    fn name(&self) -> &str {
        "fence"
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        Ok(args[0].schema_name().to_string())
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, args: &[DataType]) -> Result<DataType> {
        Ok(args[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        as_first_or_null(call.arg_fields)
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.swap_remove(0))
    }
}
