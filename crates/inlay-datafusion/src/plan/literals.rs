//! Builds the literals of a VALUES straight into the arrays of a table's columns.
//!
//! Each cell means what it would as an expression. So the cells of a column are grouped by the type
//! that SQL gives them, and each group is converted by the expression that each of them would get.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int64Array, NullArray,
    RecordBatch, StringArray,
};
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, Field, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::{Cast, Expr, LogicalPlan, LogicalPlanBuilder, col};

use super::context::Context;
use crate::scan::provider::IcebergTable;
use crate::semantics::coerce_constant;
use crate::semantics::store::store;
use crate::syntax::literals::{Literal, LiteralRows};

/// Cells of the same form have the same type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Form {
    Integer,
    Decimal { precision: u8, scale: i8 },
    Double,
    Other(Literal),
}

/// The rows as a scan of `schema`, which has the columns of the table at these places.
///
/// Gives `None` if a cell is unusual or does not fit. Planning each cell then tells which is the first, and why.
pub(super) fn plan_literals(
    context: &Context<'_>,
    rows: &LiteralRows,
    (table, places): (&IcebergTable, &[usize]),
    schema: SchemaRef,
) -> Option<LogicalPlan> {
    let parser = &context.state.config_options().sql_parser;
    if rows.width != places.len() || !parser.parse_float_as_decimal {
        return None;
    }
    let columns = (places.iter().enumerate())
        .map(|(written, &place)| column(context, rows.column(written), table, place));
    let batch = RecordBatch::try_new(schema.clone(), columns.collect::<Option<_>>()?).ok()?;
    let source = provider_as_source(Arc::new(MemTable::try_new(schema, vec![vec![batch]]).ok()?));
    let scan = LogicalPlanBuilder::scan("values", source, None);
    scan.and_then(LogicalPlanBuilder::build).ok()
}

fn column<'a>(
    context: &Context<'_>,
    cells: impl Iterator<Item = (Literal, &'a str)>,
    table: &IcebergTable,
    place: usize,
) -> Option<ArrayRef> {
    let (mut groups, mut numbers) = (Vec::<(Form, Vec<&str>)>::new(), HashMap::new());
    let mut homes = Vec::new();
    for (literal, text) in cells {
        let form = match literal {
            Literal::Number => form_of_number(text)?,
            other => Form::Other(other),
        };
        let group = *numbers.entry(form).or_insert_with(|| {
            groups.push((form, Vec::new()));
            groups.len() - 1
        });
        homes.push((group, groups[group].1.len()));
        groups[group].1.push(text);
    }
    let stored = groups.iter().map(|(form, texts)| {
        let values = match form {
            Form::Other(Literal::Default) => {
                let default = table.default_of(&[place]).ok()?;
                default.as_literal()?.to_array_of_size(texts.len()).ok()?
            }
            _ => values_of(*form, texts)?,
        };
        stored(context, *form, values, table.columns.field(place))
    });
    let arrays = stored.collect::<Option<Vec<_>>>()?;
    match &arrays[..] {
        [only] => Some(only.clone()),
        _ => interleave(&Vec::from_iter(arrays.iter().map(|array| &**array)), &homes).ok(),
    }
}

/// That of the type that DataFusion, or for an exponent the binder, gives it. Very long numbers have none.
fn form_of_number(text: &str) -> Option<Form> {
    if text.contains(['e', 'E']) {
        return Some(Form::Double);
    }
    let Some((_, fraction)) = text.split_once('.') else {
        return Some(Form::Integer);
    };
    let digits = text.trim_start_matches(['-', '0', '.']).bytes();
    let precision = (digits.filter(u8::is_ascii_digit).count())
        .max(fraction.len())
        .max(1);
    (precision <= DECIMAL128_MAX_PRECISION.into()).then_some(Form::Decimal {
        precision: precision as u8,
        scale: fraction.len() as i8,
    })
}

/// The values as they are written, before any cast.
fn values_of(form: Form, texts: &[&str]) -> Option<ArrayRef> {
    fn parsed<T>(texts: &[&str], parse: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
        texts.iter().map(|text| parse(text)).collect()
    }
    Some(match form {
        Form::Integer => Arc::new(Int64Array::from(parsed::<i64>(texts, |text| {
            text.parse().ok()
        })?)),
        Form::Double => {
            let finite = |text: &str| text.parse().ok().filter(|value: &f64| value.is_finite());
            Arc::new(Float64Array::from(parsed(texts, finite)?))
        }
        Form::Decimal { precision, scale } => {
            let unscaled = |text: &str| text.replace('.', "").parse::<i128>().ok();
            let values = Decimal128Array::from(parsed(texts, unscaled)?);
            Arc::new(values.with_precision_and_scale(precision, scale).ok()?)
        }
        Form::Other(Literal::Null) => Arc::new(NullArray::new(texts.len())),
        Form::Other(Literal::Boolean(value)) => {
            Arc::new(BooleanArray::from(vec![value; texts.len()]))
        }
        Form::Other(_) => Arc::new(StringArray::from_iter_values(texts)),
    })
}

/// The values as those of a column.
fn stored(context: &Context<'_>, form: Form, values: ArrayRef, to: &Field) -> Option<ArrayRef> {
    const NAME: &str = "$1";
    let field = Arc::new(Field::new(NAME, values.data_type().clone(), true));
    let mut value = Expr::Placeholder(Placeholder::new_with_field(NAME.into(), Some(field)));
    if let Form::Other(typed @ Literal::Typed(_)) = form {
        let planned = context.plan_expr(typed.expression(""), &DFSchema::empty());
        let Ok(Expr::Cast(cast)) = planned else {
            return None;
        };
        value = Expr::Cast(Cast::new_from_field(Box::new(value), cast.field));
    }
    // This is where conversions get the session's time zone. It knows no columns, hence the placeholder.
    let constant = coerce_constant(store(value, to), context.state.config_options()).ok()?;
    let of_column = constant.transform_up(|part| match part {
        Expr::Placeholder(_) => Ok(Transformed::yes(col("value"))),
        other => Ok(Transformed::no(other)),
    });
    let batch = RecordBatch::try_from_iter([("value", values)]).ok()?;
    let schema = DFSchema::try_from(batch.schema()).ok()?;
    let conversion = (context.state).create_physical_expr(of_column.ok()?.data, &schema);
    let stored = conversion.ok()?.evaluate(&batch).ok()?;
    stored.into_array(batch.num_rows()).ok()
}
