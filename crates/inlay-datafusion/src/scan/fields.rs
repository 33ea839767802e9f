//! The fields of structs as columns of their own, so that their bounds can prune.

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, ident};
use iceberg::spec::{NestedFieldRef, Type};
use inlay_iceberg::types::arrow_type;

/// What the name of such a column begins with. Its field id follows.
const PREFIX: &str = "__inlay_field_";

/// The field id of a column that [`as_columns`] has added.
pub(super) fn field_id(column: &str) -> Option<i32> {
    column.strip_prefix(PREFIX)?.parse().ok()
}

/// The conditions with a column in the place of each primitive field, and the table's columns with those after them.
pub(super) fn as_columns(
    conditions: &[Expr],
    table: &iceberg::spec::Schema,
    columns: &Schema,
) -> (Vec<Expr>, Schema) {
    let mut added = Vec::new();
    let mut replace = |expr: Expr| {
        let field = field_of(&expr, table).filter(|_| !matches!(expr, Expr::Column(_)));
        let column = field.and_then(|field| {
            let of_type = arrow_type(field.field_type.as_primitive_type()?).ok()?;
            Some(Field::new(format!("{PREFIX}{}", field.id), of_type, true))
        });
        let Some(column) = column.filter(|column| columns.index_of(column.name()).is_err()) else {
            return Ok(Transformed::no(expr));
        };
        let name = ident(column.name());
        if !added.contains(&column) {
            added.push(column);
        }
        Ok(Transformed::yes(name))
    };
    let conditions = (conditions.iter().cloned())
        .filter_map(|condition| Some(condition.transform_down(&mut replace).ok()?.data))
        .collect();
    let all = columns
        .fields()
        .iter()
        .cloned()
        .chain(added.into_iter().map(Into::into));
    (conditions, Schema::new(Vec::from_iter(all)))
}

/// The column or the field of a struct that an expression only reads.
fn field_of<'a>(expr: &Expr, table: &'a iceberg::spec::Schema) -> Option<&'a NestedFieldRef> {
    let call = match expr {
        Expr::Column(column) => return table.as_struct().field_by_name(&column.name),
        Expr::ScalarFunction(call) => call,
        _ => return None,
    };
    match (call.name(), &call.args[..]) {
        ("with_null_fields", [parent]) => field_of(parent, table),
        ("get_field", [root, path @ ..]) => {
            path.iter()
                .try_fold(field_of(root, table)?, |parent, name| {
                    let Type::Struct(fields) = &*parent.field_type else {
                        return None;
                    };
                    fields.field_by_name(name.as_literal()?.try_as_str()??)
                })
        }
        _ => None,
    }
}
