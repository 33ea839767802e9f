//! UUIDs keep their type through any expression.
//!
//! To Arrow a UUID is 16 bytes whose field has a mark, and most of DataFusion drops that mark. So a
//! result that can only be made of UUIDs is marked again. Lists go into such a function without
//! their marks, since DataFusion fails where it has promised a mark and then drops it.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, RecursiveQuery,
    ScalarFunctionArgs, TryCast, cast,
};
use inlay_iceberg::types::{as_uuid, is_uuid};
use uuid::Uuid;

use super::coercion::with_columns;
use super::convert::convert;
use super::kernel::{Kernel, map_values};
use super::risk::Risk;
use super::rules::Rewritten;
use super::store::convert_to;
use super::time;
use super::types::map_children;
use super::{map_named, recompute_schema};
use crate::Result;

/// The type of a UUID, and of any other 16 bytes.
pub(crate) const BYTES: DataType = DataType::FixedSizeBinary(16);

/// The same values, in which any 16 bytes are a UUID.
pub(super) const MARKED: Kernel = Kernel {
    name: "as_uuid",
    field: |arguments| Ok(Arc::new(with_marks(&arguments[0], true))),
    invoke: relabel,
    is_strict: true,
    risk: Risk::None,
};

/// The same values, in which UUIDs are 16 bytes.
pub(super) const UNMARKED: Kernel = Kernel {
    name: "uuid_bytes",
    field: |arguments| Ok(Arc::new(with_marks(&arguments[0], false))),
    ..MARKED
};

/// `TRY_CAST(text AS UUID)`
pub(super) const TRY_PARSE: Kernel = Kernel::of_call(
    "try_uuid",
    |_| Ok(Arc::new(as_uuid(Field::new("", BYTES, true)))),
    |call| map_values(&call.args[0], try_parse),
);

fn relabel(call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    map_values(&call.args[0], |values| {
        convert(values, &call.arg_fields[0], &call.return_field)
    })
}

fn try_parse(texts: &ArrayRef) -> Result<ArrayRef> {
    let texts = time::cast(texts, &DataType::Utf8View)?;
    let parse = |text: Option<&str>| Some(Uuid::try_parse(text?).ok()?.into_bytes());
    let uuids = texts.as_string_view().iter().map(parse);
    let uuids = FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, 16)?;
    Ok(Arc::new(uuids))
}

fn with_marks(field: &Field, is_marked: bool) -> Field {
    let plain = |of| Field::new(field.name(), of, field.is_nullable());
    match field.data_type() {
        &BYTES if is_marked => as_uuid(plain(BYTES)),
        &BYTES => plain(BYTES),
        other => (field.clone())
            .with_data_type(map_children(other, |child| with_marks(child, is_marked))),
    }
}

/// Whether a field has, at any depth, 16 bytes with a mark, or else without one.
fn has(field: &Field, is_marked: bool) -> bool {
    match field.data_type() {
        &BYTES => is_uuid(field) == is_marked,
        DataType::List(inner) | DataType::Map(inner, _) => has(inner, is_marked),
        DataType::Struct(fields) => fields.iter().any(|field| has(field, is_marked)),
        _ => false,
    }
}

/// Whether it is a list of UUIDs, which DataFusion cannot make a scalar of.
fn is_marked_list(field: &Field) -> bool {
    field.data_type().is_list() && has(field, true) && !has(field, false)
}

fn field_of(expr: &Expr, schema: &DFSchema) -> Option<FieldRef> {
    Some(expr.to_field(schema).ok()?.1)
}

/// The operands that the bytes of a result are taken from, if the expression only passes them on.
fn sources(expr: &mut Expr) -> Vec<&mut Expr> {
    const PREFIXES: [&str; 3] = ["array_", "arrays_", "map"];
    const SCALARS: &str = "coalesce flatten get_field greatest least make_array named_struct \
        nullif nvl nvl2 slice struct try";
    // The first argument is the value. Others are keys, offsets and defaults.
    const AGGREGATES: &str = "any_value arg_max arg_min array_agg first_value lag last_value lead \
        max max_by min min_by mode nth_value quantile_disc";
    let is_among = |names: &str, name: &str| names.split(' ').any(|own| own == name);
    match expr {
        Expr::Alias(alias) => sources(&mut alias.expr),
        Expr::Case(case) => (case.when_then_expr.iter_mut().map(|(_, then)| then))
            .chain(&mut case.else_expr)
            .map(|result| &mut **result)
            .collect(),
        Expr::ScalarFunction(call)
            if is_among(SCALARS, call.name())
                || PREFIXES.iter().any(|start| call.name().starts_with(start)) =>
        {
            call.args.iter_mut().collect()
        }
        Expr::AggregateFunction(call) if is_among(AGGREGATES, call.func.name()) => {
            call.params.args.iter_mut().take(1).collect()
        }
        Expr::WindowFunction(call) => match is_among(AGGREGATES, call.fun.name()) {
            true => call.params.args.iter_mut().take(1).collect(),
            false => Vec::new(),
        },
        _ => Vec::new(),
    }
}

/// Whether all 16 bytes that an expression passes on are UUIDs. If so, its lists lose their marks.
fn passes_uuids(expr: &mut Expr, schema: &DFSchema) -> bool {
    let sources = sources(expr);
    let fields: Vec<_> = sources.iter().map(|one| field_of(one, schema)).collect();
    let any = |is_marked| fields.iter().flatten().any(|field| has(field, is_marked));
    if !any(true) || any(false) {
        return false;
    }
    for (source, field) in sources.into_iter().zip(&fields) {
        if field.as_deref().is_some_and(is_marked_list) {
            *source = match MARKED.arguments_in(source) {
                Some([plain]) => plain.clone(),
                _ => UNMARKED.call([std::mem::take(source)]),
            };
        }
    }
    true
}

/// Whether any 16 bytes can come into an expression. Most have none, and need not be typed again.
pub(super) fn may_occur(expr: &Expr, schema: &DFSchema) -> bool {
    let has_bytes = |field: &Field| has(field, true) || has(field, false);
    (schema.fields().iter()).any(|field| has_bytes(field))
        || super::trees::any_part(expr, |part| match part {
            Expr::Cast(cast) => has_bytes(&cast.field),
            Expr::TryCast(cast) => has_bytes(&cast.field),
            Expr::OuterReferenceColumn(field, _) => has_bytes(field),
            Expr::Literal(_, metadata) => metadata.is_some(),
            Expr::ScalarSubquery(query) => {
                (query.subquery.schema().fields().iter()).any(|field| has_bytes(field))
            }
            _ => false,
        })
}

/// Rewrites one part of an expression, whose own parts have their marks.
pub(super) fn in_expression(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_one = |value: &Expr| field_of(value, schema).is_some_and(|field| is_uuid(&field));
    let is_text = |value: &Expr| value.get_type(schema).is_ok_and(|of| of.is_string());
    let new = match &mut expr {
        Expr::TryCast(TryCast { expr: value, field }) if is_uuid(field) && is_text(value) => {
            TRY_PARSE.call([*value.clone()])
        }
        Expr::TryCast(TryCast { expr: value, field })
            if field.data_type().is_string() && is_one(value) =>
        {
            convert_to(*value.clone(), field)
        }
        Expr::ScalarSubquery(query) if matches!(&query.subquery.schema().fields()[..], [only] if is_marked_list(only)) =>
        {
            let columns = query.subquery.schema().columns().into_iter();
            let plain = columns.map(|column| Some(UNMARKED.call([Expr::Column(column)])));
            query.subquery = with_columns(&query.subquery, plain.collect())?;
            MARKED.call([expr])
        }
        Expr::AggregateFunction(call)
            if call.func.name() == "string_agg" && call.params.args.first().is_some_and(is_one) =>
        {
            // The texts of UUIDs sort as they do, and with DISTINCT a key must be the argument.
            let (params, text) = (&mut call.params, Field::new("", DataType::Utf8, true));
            let uuid = params.args[0].clone();
            let keys = params.order_by.iter_mut().map(|key| &mut key.expr);
            for value in keys.chain(&mut params.args).filter(|value| **value == uuid) {
                *value = convert_to(uuid.clone(), &text);
            }
            expr
        }
        Expr::Case(_) | Expr::ScalarFunction(_) => {
            let is_short = field_of(&expr, schema).is_some_and(|field| {
                has(&field, false) || field.data_type().is_nested() && has(&field, true)
            });
            if !is_short || !passes_uuids(&mut expr, schema) {
                return Ok(Transformed::no(expr));
            }
            MARKED.call([expr])
        }
        _ => return Ok(Transformed::no(expr)),
    };
    Ok(Transformed::yes(new))
}

/// A NULL that has no type yet, as a UUID.
pub(super) fn typed_null(null: Expr) -> Expr {
    MARKED.call([cast(null, BYTES)])
}

/// Marks the columns that a node computes, in a projection above it. Its expressions have their marks.
pub(super) fn above_node(node: LogicalPlan) -> Rewritten {
    let calls = match &node {
        LogicalPlan::Aggregate(node) => &node.aggr_expr[..],
        LogicalPlan::Window(node) => &node.window_expr,
        LogicalPlan::Unnest(_) => &[],
        LogicalPlan::RecursiveQuery(query) => {
            return Ok(with_like_terms(query)?.map_or(Transformed::no(node), Transformed::yes));
        }
        _ => return Ok(Transformed::no(node)),
    };
    let (input, fields) = (node.inputs()[0].schema().clone(), node.schema().fields());
    let is_short = |field: &FieldRef| has(field, false) || is_marked_list(field);
    if !fields.iter().any(is_short) {
        return Ok(Transformed::no(node));
    }
    let marks: Vec<bool> = match &node {
        LogicalPlan::Unnest(unnest) => (unnest.dependency_indices.iter().zip(fields))
            .map(|(&from, own)| has(own, false) && !has(input.field(from), false))
            .collect(),
        _ => std::iter::repeat_n(false, fields.len() - calls.len())
            .chain((calls.iter()).map(|call| passes_uuids(&mut call.clone(), &input)))
            .collect(),
    };
    if !marks.contains(&true) {
        return Ok(Transformed::no(node));
    }
    let plain = map_named(node, |call| {
        call.transform_down(|mut part| {
            let is_call = matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_));
            let changed = is_call && passes_uuids(&mut part, &input);
            Ok(Transformed::new_transformed(part, changed))
        })
    })?;
    let node = recompute_schema(plain.data)?;
    let columns = node.schema().columns().into_iter().zip(marks);
    let columns = columns.map(|(column, is_uuid): (Column, _)| match is_uuid {
        true => (MARKED.call([Expr::Column(column.clone())]))
            .alias_qualified(column.relation, column.name),
        false => Expr::Column(column),
    });
    let columns: Vec<_> = columns.collect();
    Ok(Transformed::yes(
        LogicalPlanBuilder::from(node).project(columns)?.build()?,
    ))
}

/// The recursive term reads rows that were planned without their new marks, so it gets those of the first term.
fn with_like_terms(query: &RecursiveQuery) -> Result<Option<LogicalPlan>> {
    let (first, next) = (query.static_term.schema(), query.recursive_term.schema());
    let columns = (first.fields().iter().zip(next.iter())).map(|(first, (table, next))| {
        let is_short = has(first, true) && !has(first, false) && has(next, false);
        is_short.then(|| MARKED.call([Expr::from((table, next))]))
    });
    let columns: Vec<_> = columns.collect();
    if columns.iter().all(Option::is_none) {
        return Ok(None);
    }
    Ok(Some(LogicalPlan::RecursiveQuery(RecursiveQuery {
        recursive_term: with_columns(&query.recursive_term, columns)?,
        ..query.clone()
    })))
}
