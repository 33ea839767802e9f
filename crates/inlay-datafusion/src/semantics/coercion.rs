//! Chooses the type in which values meet, where DataFusion's choice would lose something.
//!
//! It would bring a timestamp together with a string or a date in nanoseconds, which end in 2262,
//! and a float with a decimal as decimals, which have no NaN and few digits. It knows nothing of
//! UUIDs. [`aligned`] decides, for every place where values meet.

use std::sync::Arc;

use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, Union, Values, cast,
    lit,
};
use inlay_iceberg::types::is_uuid;

use super::rules::Rewritten;
use super::store::convert_to;
use super::trees::any_part;
use super::types::WRITTEN;
use super::uuids::typed_null;
use crate::Result;

/// An operand with its type, unless that is not known yet.
type Peer = (Expr, Option<FieldRef>);

fn peer(expr: &Expr, schema: &DFSchema) -> Peer {
    let field = expr.to_field(schema).ok().map(|(_, field)| field);
    (expr.clone(), field)
}

/// For each of some operands that must come to one type, its replacement if it needs one.
fn aligned(peers: Vec<Peer>) -> Vec<Option<Expr>> {
    use DataType::{Date32, Float64, Timestamp};
    let fields = || peers.iter().flat_map(|peer| &peer.1);
    let find = |is: &dyn Fn(&Field) -> bool| fields().find(|field| is(field)).cloned();
    let float = find(&|field| *field.data_type() == Float64)
        .or(find(&|field| field.data_type().is_floating()));
    let uuid = find(&is_uuid);
    let is_late = |of: &DataType| matches!(of, Date32 | Timestamp(TimeUnit::Microsecond, _));
    let may_be_late = fields().any(|field| is_late(field.data_type()));
    let timestamp = find(&|field| may_be_late && matches!(field.data_type(), Timestamp(..)));
    let micros = |like: &DataType| match like {
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.clone()),
        other => other.clone(),
    };
    let align = |(expr, field): Peer| {
        let field = field?;
        Some(match (field.data_type(), &float, &timestamp, &uuid) {
            (of, Some(float), ..) if of.is_decimal() && matches!(expr, Expr::Literal(..)) => {
                convert_to(expr, float)
            }
            (of, Some(_), ..) if of.is_decimal() => {
                convert_to(expr, &Field::new("", Float64, true))
            }
            (of, _, Some(timestamp), _) if of.is_string() || *of == Date32 => {
                cast(expr, micros(timestamp.data_type()))
            }
            (of @ Timestamp(TimeUnit::Nanosecond, _), _, Some(_), _) => cast(expr, micros(of)),
            (of, .., Some(uuid)) if of.is_string() => convert_to(expr, uuid),
            (DataType::Null, .., Some(_)) => typed_null(expr),
            _ => return None,
        })
    };
    peers.into_iter().map(align).collect()
}

/// Replaces the operands that need it, and returns whether any did.
fn align(operands: Vec<&mut Expr>, schema: &DFSchema) -> bool {
    let peers = operands.iter().map(|operand| peer(operand, schema));
    let new = aligned(peers.collect());
    let changed = new.iter().any(Option::is_some);
    for (old, new) in operands.into_iter().zip(new) {
        if let Some(new) = new {
            *old = new;
        }
    }
    changed
}

/// Like [`align`]. A number in quotes also keeps the digits that a decimal beside it would have it rounded by.
fn align_compared(mut operands: Vec<&mut Expr>, schema: &DFSchema) -> bool {
    let scale_of = |operand: &&mut Expr| match operand.get_type(schema) {
        Ok(DataType::Decimal128(_, scale)) => Some(scale),
        _ => None,
    };
    let has_text = operands
        .iter()
        .any(|operand| quoted_decimal(operand).is_some());
    let least = has_text.then(|| operands.iter().filter_map(scale_of).min());
    let mut changed = false;
    for operand in &mut operands {
        if let Some(exact @ ScalarValue::Decimal128(.., scale)) = quoted_decimal(operand)
            && least.flatten().is_some_and(|least| scale > least)
        {
            (**operand, changed) = (lit(exact), true);
        }
    }
    align(operands, schema) || changed
}

fn quoted_decimal(expr: &Expr) -> Option<ScalarValue> {
    let (whole, fraction) = expr.as_literal()?.try_as_str()??.trim().split_once('.')?;
    let digits = whole.trim_start_matches(['-', '+', '0']).len() + fraction.len();
    let value = format!("{whole}{fraction}").parse().ok();
    let is_number = value.is_some() && fraction.bytes().all(|byte| byte.is_ascii_digit());
    (is_number && (1..=38).contains(&digits)).then_some(ScalarValue::Decimal128(
        value,
        digits as u8,
        fraction.len() as i8,
    ))
}

pub(super) fn is_comparison(op: Operator) -> bool {
    matches!(
        op,
        Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
    )
}

pub(super) fn in_expression(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_instant = |operand: &Expr| {
        matches!(
            operand.get_type(schema),
            Ok(DataType::Date32 | DataType::Timestamp(..))
        )
    };
    let changed = match &mut expr {
        Expr::BinaryExpr(binary) if is_comparison(binary.op) => {
            align_compared(vec![&mut binary.left, &mut binary.right], schema)
        }
        Expr::BinaryExpr(binary) if binary.op == Operator::Minus && is_instant(&binary.right) => {
            align(vec![&mut binary.left, &mut binary.right], schema)
        }
        Expr::Between(between) => align_compared(
            vec![&mut between.expr, &mut between.low, &mut between.high],
            schema,
        ),
        Expr::InList(within) => {
            let operands = std::iter::once(&mut *within.expr).chain(&mut within.list);
            align_compared(operands.collect(), schema)
        }
        Expr::InSubquery(within) => with_subquery(&mut within.expr, &mut within.subquery, schema)?,
        Expr::SetComparison(all) => with_subquery(&mut all.expr, &mut all.subquery, schema)?,
        Expr::Case(case) => {
            let (mut whens, mut thens): (Vec<_>, Vec<_>) = case
                .when_then_expr
                .iter_mut()
                .map(|(w, t)| (&mut **w, &mut **t))
                .unzip();
            thens.extend(case.else_expr.as_deref_mut());
            let compared = case.expr.as_deref_mut().is_some_and(|value| {
                whens.push(value);
                align(whens, schema)
            });
            align(thens, schema) || compared
        }
        Expr::ScalarFunction(call)
            if matches!(
                call.name(),
                "coalesce" | "nvl" | "nullif" | "greatest" | "least" | "make_array"
            ) =>
        {
            align(call.args.iter_mut().collect(), schema)
        }
        Expr::WindowFunction(call) if ["lag", "lead"].contains(&call.fun.name()) => {
            match &mut call.params.args[..] {
                [value, _, default] if peer(value, schema).1.is_some_and(|of| is_uuid(&of)) => {
                    align(vec![value, default], schema)
                }
                _ => false,
            }
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, changed))
}

fn column(plan: &LogicalPlan, index: usize) -> Peer {
    let (relation, field) = plan.schema().qualified_field(index);
    (Expr::from((relation, field)), Some(field.clone()))
}

/// The plan with some of its columns replaced, under their old names.
pub(super) fn with_columns(
    plan: &Arc<LogicalPlan>,
    new: Vec<Option<Expr>>,
) -> Result<Arc<LogicalPlan>> {
    if new.iter().all(Option::is_none) {
        return Ok(plan.clone());
    }
    let columns = plan.schema().columns().into_iter().zip(new);
    let columns = columns.map(|(old, new)| match new {
        Some(new) => new.alias_qualified(old.relation, old.name),
        None => Expr::Column(old),
    });
    let projected = LogicalPlanBuilder::from(plan.clone()).project(columns)?;
    Ok(Arc::new(projected.build()?))
}

fn with_subquery(value: &mut Expr, subquery: &mut Subquery, schema: &DFSchema) -> Result<bool> {
    if subquery.subquery.schema().fields().len() != 1 {
        return Ok(false);
    }
    let mut new = aligned(vec![column(&subquery.subquery, 0), peer(value, schema)]);
    let changed = new.iter().any(Option::is_some);
    if let Some(new) = new.pop().flatten() {
        *value = new;
    }
    subquery.subquery = with_columns(&subquery.subquery, new)?;
    Ok(changed)
}

/// The places where values meet outside an expression.
pub(super) fn in_node(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::Values(values) => in_values(values),
        LogicalPlan::Union(union) => {
            let mut new = vec![Vec::new(); union.inputs.len()];
            for index in 0..union.schema.fields().len() {
                let across = union.inputs.iter().map(|input| column(input, index));
                for (of_input, new) in new.iter_mut().zip(aligned(across.collect())) {
                    of_input.push(new);
                }
            }
            if new.iter().flatten().all(Option::is_none) {
                return Ok(Transformed::no(LogicalPlan::Union(union)));
            }
            let inputs = union.inputs.iter().zip(new);
            let inputs = inputs.map(|(input, new)| with_columns(input, new));
            let union = Union::try_new_with_loose_types(inputs.collect::<Result<_>>()?)?;
            Ok(Transformed::yes(LogicalPlan::Union(union)))
        }
        LogicalPlan::Aggregate(_) => node.map_expressions(|key| match key {
            Expr::GroupingSet(_) => key.map_children(with_lasting_name),
            other => Ok(Transformed::no(other)),
        }),
        // The keys of USING, INTERSECT and EXCEPT.
        LogicalPlan::Join(mut join) if !join.on.is_empty() => {
            let schema = merge_schema(&[&join.left, &join.right]);
            let changed = join.on.iter_mut().fold(false, |changed, (left, right)| {
                align(vec![left, right], &schema) || changed
            });
            let node = LogicalPlan::Join(join);
            Ok(Transformed::new_transformed(node, changed))
        }
        other => Ok(Transformed::no(other)),
    }
}

/// Coercion can change the name of a key with a NOT, and then makes one column of its whole set.
fn with_lasting_name(key: Expr) -> Result<Transformed<Expr>> {
    if matches!(key, Expr::Alias(_)) || !any_part(&key, |part| matches!(part, Expr::Not(_))) {
        return Ok(Transformed::no(key));
    }
    let name = key.schema_name().to_string();
    Ok(Transformed::yes(key.alias(name)))
}

/// DataFusion has already cast the cells of a VALUES to its choice, so this takes those casts off.
fn in_values(Values { schema, mut values }: Values) -> Result<Transformed<LogicalPlan>> {
    let (nothing, mut fields) = (DFSchema::empty(), schema.fields().to_vec());
    for (index, field) in fields.iter_mut().enumerate() {
        if !field.data_type().is_decimal()
            && !matches!(
                field.data_type(),
                DataType::Timestamp(TimeUnit::Nanosecond, _)
            )
        {
            continue;
        }
        let written = values.iter().map(|row| match &row[index] {
            Expr::Cast(cast) if cast.field.name() != WRITTEN => peer(&cast.expr, &nothing),
            other => peer(other, &nothing),
        });
        let written: Vec<_> = written.collect();
        let common = match field.data_type() {
            DataType::Timestamp(_, zone) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            _ => DataType::Float64,
        };
        let mut cells = written.iter().flat_map(|cell| &cell.1);
        let has_float = cells.any(|cell| cell.data_type().is_floating());
        if has_float || aligned(written.clone()).iter().any(Option::is_some) {
            *field = Arc::new((**field).clone().with_data_type(common).with_nullable(true));
            for (row, (cell, _)) in values.iter_mut().zip(written) {
                row[index] = convert_to(cell, field);
            }
        }
    }
    values_with_fields(Values { schema, values }, fields)
}

/// A VALUES whose cells now have these fields. It counts as changed if they are not its own.
pub(super) fn values_with_fields(mut values: Values, fields: Vec<FieldRef>) -> Rewritten {
    if fields[..] == values.schema.fields()[..] {
        return Ok(Transformed::no(LogicalPlan::Values(values)));
    }
    let schema = DFSchema::from_unqualified_fields(fields.into(), Default::default())?;
    values.schema = Arc::new(schema);
    Ok(Transformed::yes(LogicalPlan::Values(values)))
}
