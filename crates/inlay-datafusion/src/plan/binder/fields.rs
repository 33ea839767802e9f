//! The fields of structs in a select list: `rec.*`, and the name that `rec.id` gets.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{
    Expr, SelectItem, SelectItemQualifiedWildcardKind as Of, TableWithJoins,
    WildcardAdditionalOptions,
};

use super::expressions::subscript;
use super::{Binder, star};
use crate::Result;
use crate::error::unsupported;
use crate::plan::names::parts;
use crate::plan::scope::{Meaning, Relation, Scope, exact, names_of};
use crate::semantics::types::sql_type;

impl Binder<'_> {
    /// Puts an item for each field in the place of a `*` that follows a struct.
    pub(super) fn with_fields_of_stars(
        &mut self,
        items: Vec<SelectItem>,
        from: &[TableWithJoins],
        scope: &Scope<'_>,
    ) -> Result<Vec<SelectItem>> {
        let mut all = Vec::new();
        for item in items {
            match item {
                SelectItem::QualifiedWildcard(Of::Expr(record), options) => {
                    all.extend(self.fields(record, options, from, scope)?);
                }
                SelectItem::QualifiedWildcard(Of::ObjectName(name), options)
                    if let Ok(mut path) = parts(&name)
                        && scope.relation(&path).is_none()
                        && scope.column(&path)?.is_some() =>
                {
                    let mut record = match path.len() {
                        1 => Expr::Identifier(path.remove(0)),
                        _ => Expr::CompoundIdentifier(path),
                    };
                    self.expressions(&mut record, scope)?;
                    all.extend(self.fields(record, options, from, scope)?);
                }
                other => all.push(other),
            }
        }
        Ok(all)
    }

    fn fields(
        &self,
        record: Expr,
        options: WildcardAdditionalOptions,
        from: &[TableWithJoins],
        scope: &Scope<'_>,
    ) -> Result<Vec<SelectItem>> {
        let typed = self.fields_of(std::slice::from_ref(&record), from, scope)?;
        let DataType::Struct(fields) = typed[0].data_type() else {
            return plan_err!(
                "* needs a table or a struct before it, and {record} is {}",
                sql_type(&typed[0])
            );
        };
        let (all, mut names) = ([Relation::unnamed(names_of(fields))], Vec::new());
        star::check_names(&options, &all)?;
        let options = star::bind(options, &all, &mut names)?;
        if options.opt_rename.is_some() {
            return unsupported("RENAME after the * of a struct");
        }
        let replaced = options
            .opt_replace
            .map_or(Vec::new(), |replace| replace.items);
        let item = |name: &String| SelectItem::ExprWithAlias {
            expr: match replaced.iter().find(|item| item.column_name.value == *name) {
                Some(item) => item.expr.clone(),
                None => Expr::CompoundFieldAccess {
                    root: Box::new(Expr::Nested(Box::new(record.clone()))),
                    access_chain: vec![subscript(exact(name))],
                },
            },
            alias: exact(name),
        };
        Ok(names.iter().map(item).collect())
    }

    /// The name that DataFusion gives an item such as `rec.id`, which is `t.rec[id]`, and its value.
    pub(super) fn name_of_field(
        &self,
        item: &SelectItem,
        from: &[TableWithJoins],
        scope: &Scope<'_>,
    ) -> Option<(String, Expr)> {
        let SelectItem::UnnamedExpr(value @ Expr::CompoundIdentifier(parts)) = item else {
            return None;
        };
        matches!(scope.column(parts), Ok(Some(Meaning::Column(used, _))) if used < parts.len())
            .then_some(())?;
        let typed = self
            .fields_of(std::slice::from_ref(value), from, scope)
            .ok()?;
        Some((typed.first()?.name().clone(), value.clone()))
    }
}
