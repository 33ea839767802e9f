//! `UNNEST` and `explode` in a FROM clause, as a lateral subquery that unnests in its select list.

use std::collections::HashSet;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Join,
    JoinConstraint, JoinOperator, ObjectName, Select, SelectItem, TableAlias, TableFactor,
    TableWithJoins, Value,
};

use super::Binder;
use super::expressions::subscript;
use super::walk::{Step, outside_subqueries, with_parts_changed};
use crate::Result;
use crate::error::unsupported;
use crate::plan::scope::{Scope, exact};
use crate::syntax::build::{self, alias, call, number, select_where};

/// One of the spellings.
struct Unnest {
    lists: Vec<Expr>,
    alias: Option<TableAlias>,
    with_ordinality: bool,
    /// What a column of elements is called if nothing names it.
    name: &'static str,
}

impl Unnest {
    fn of(factor: &TableFactor) -> Result<Option<Self>> {
        let (name, lists, alias, with_ordinality) = match factor {
            TableFactor::UNNEST {
                with_offset: true, ..
            } => {
                return unsupported("WITH OFFSET (use WITH ORDINALITY)");
            }
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_ordinality,
                ..
            } => ("unnest", array_exprs.clone(), alias, with_ordinality),
            TableFactor::Function {
                name,
                args,
                alias,
                with_ordinality,
                ..
            } if let Some((name, lists)) = lists_in(name, args) => {
                (name, lists, alias, with_ordinality)
            }
            TableFactor::Table {
                name,
                args: Some(args),
                alias,
                with_ordinality,
                ..
            } if let Some((name, lists)) = lists_in(name, &args.args) => {
                (name, lists, alias, with_ordinality)
            }
            _ => return Ok(None),
        };
        let mut needs_more = false;
        outside_subqueries(&mut lists.clone(), |step| {
            needs_more |= matches!(
                step,
                Step::Enter(Expr::Identifier(_) | Expr::CompoundIdentifier(_))
            );
        });
        let is_data_fusions = matches!(factor, TableFactor::UNNEST { .. })
            && !with_ordinality
            && alias
                .as_ref()
                .is_none_or(|alias| alias.columns.len() <= lists.len())
            && !needs_more
            && !lists.iter().any(|list| matches!(list, Expr::Map(_)));
        Ok((!is_data_fusions).then(|| Self {
            lists,
            alias: alias.clone(),
            with_ordinality: *with_ordinality,
            name,
        }))
    }
}

/// The default name of the column and the arguments, if this calls a function that unnests.
fn lists_in(function: &ObjectName, arguments: &[FunctionArg]) -> Option<(&'static str, Vec<Expr>)> {
    let name = match function.to_string().to_lowercase().as_str() {
        "unnest" => "unnest",
        "explode" => "col",
        _ => return None,
    };
    let lists = arguments.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(list)) => Some(list.clone()),
        _ => None,
    });
    Some((
        name,
        lists
            .collect::<Option<Vec<_>>>()
            .filter(|lists| !lists.is_empty())?,
    ))
}

impl Binder<'_> {
    /// Respells the factor if it unnests. `left` gives the bound tables before it.
    pub(super) fn unnest(
        &mut self,
        factor: &mut TableFactor,
        left: impl FnOnce() -> Vec<TableWithJoins>,
        scope: &Scope<'_>,
    ) -> Result<()> {
        let is_embedders = matches!(factor, TableFactor::Table { name, .. } | TableFactor::Function { name, .. }
            if self.context.state.table_functions().contains_key(&name.to_string().to_lowercase()));
        let Some(unnest) = Unnest::of(factor)?.filter(|_| !is_embedders) else {
            return Ok(());
        };
        let (left, mut bound) = (left(), unnest.lists.clone());
        self.expressions(&mut bound, scope)?;
        let names = Vec::from_iter(
            unnest
                .alias
                .iter()
                .flat_map(|of| &of.columns)
                .map(|of| of.name.clone()),
        );
        let spreads_fields = names.len() > unnest.lists.len() + usize::from(unnest.with_ordinality);
        // PostgreSQL names a single column after its table.
        let own_name = match &unnest.alias {
            Some(alias) if unnest.lists.len() == 1 && unnest.name == "unnest" => &alias.name.value,
            _ => unnest.name,
        };
        let (mut columns, mut lengths) = (Vec::new(), Vec::new());
        for (list, bound) in unnest.lists.into_iter().zip(bound) {
            let typed = self.fields_of(&[bound], &left, scope);
            let list = with_parts_changed(&list, without_brackets);
            let elements = |list: &Expr| call("unnest", [list.clone()]);
            match typed.as_ref().map(|fields| fields[0].data_type()) {
                // DataFusion spreads the fields of a struct itself.
                Ok(DataType::Struct(_)) => return Ok(()),
                Ok(DataType::Map(..)) => {
                    let [keys, values] =
                        ["map_keys", "map_values"].map(|side| call(side, [list.clone()]));
                    columns.extend([
                        (elements(&keys), exact("key")),
                        (elements(&values), exact("value")),
                    ]);
                    lengths.push(call("array_length", [keys]));
                    continue;
                }
                Ok(DataType::List(element))
                    if spreads_fields && let DataType::Struct(fields) = element.data_type() =>
                {
                    let names = fields.iter().map(|field| exact(field.name()));
                    columns
                        .extend(names.map(|name| {
                            (field_of(elements(&list), subscript(name.clone())), name)
                        }));
                }
                _ => columns.push((elements(&list), exact(own_name))),
            }
            lengths.push(call("array_length", [list]));
        }
        columns.extend(
            unnest
                .with_ordinality
                .then(|| (ordinals(lengths), exact("ordinality"))),
        );
        if names.len() > columns.len() {
            return plan_err!(
                "UNNEST gives {} columns, but has {} names",
                columns.len(),
                names.len()
            );
        }
        let (mut names, mut taken) = (names.into_iter(), HashSet::new());
        let items = (1..).zip(columns).map(|(place, (expr, own))| {
            let own = match taken.insert(own.value.clone()) {
                true => own,
                false => exact(&format!("{}_{place}", own.value)),
            };
            let alias = names.next().unwrap_or(own);
            SelectItem::ExprWithAlias { expr, alias }
        });
        let name = unnest
            .alias
            .map_or(exact(&format!("_{}", scope.relations.len() + 1)), |alias| {
                alias.name
            });
        *factor = TableFactor::Derived {
            lateral: !left.is_empty(),
            subquery: select_where(items.collect(), Vec::new(), None)?,
            alias: Some(alias(name, &[])),
            sample: None,
        };
        Ok(())
    }
}

/// Within the brackets of a list, DataFusion finds no column of an outer row.
fn without_brackets(value: &mut Expr) {
    if let Expr::Array(list) = value {
        *value = call("make_array", std::mem::take(&mut list.elem));
    }
}

fn field_of(record: Expr, field: AccessExpr) -> Expr {
    Expr::CompoundFieldAccess {
        root: Box::new(record),
        access_chain: vec![field],
    }
}

/// Unnests the numbers from 1 to the greatest of these.
fn ordinals(lengths: Vec<Expr>) -> Expr {
    let last = build::cast(call("greatest", lengths), ast::DataType::BigInt(None));
    call("unnest", [call("generate_series", [number(1), last])])
}

/// Writes CROSS JOIN for the commas before an UNNEST that has joins beside it, so that all earlier tables are on its left.
pub(super) fn chain(from: &mut Vec<TableWithJoins>) {
    use JoinConstraint::{On, Using};
    use JoinOperator as J;
    let is_amid_joins = |tables: &TableWithJoins| {
        let mut factors = tables
            .joins
            .iter()
            .map(|join| &join.relation)
            .chain([&tables.relation]);
        !tables.joins.is_empty() && factors.any(|factor| matches!(Unnest::of(factor), Ok(Some(_))))
    };
    let last = from.iter().rposition(is_amid_joins).unwrap_or(0);
    let keeps_meaning = |join: &Join| {
        matches!(
            join.join_operator,
            J::CrossJoin(_)
                | J::Join(On(_) | Using(_))
                | J::Inner(On(_) | Using(_))
                | J::Left(On(_) | Using(_))
                | J::LeftOuter(On(_) | Using(_))
        )
    };
    if last == 0
        || !from[1..=last]
            .iter()
            .flat_map(|of| &of.joins)
            .all(keeps_meaning)
    {
        return;
    }
    for TableWithJoins { relation, joins } in Vec::from_iter(from.drain(1..=last)) {
        from[0].joins.push(Join {
            relation,
            global: false,
            join_operator: J::CrossJoin(JoinConstraint::None),
        });
        from[0].joins.extend(joins);
    }
}

/// Makes a join of each of Spark's `LATERAL VIEW [OUTER] explode(list) name AS column`.
pub(super) fn views_as_joins(select: &mut Select) -> Result<()> {
    for view in std::mem::take(&mut select.lateral_views) {
        let (Expr::Function(call), Some(tables)) = (view.lateral_view, select.from.last_mut())
        else {
            return plan_err!("LATERAL VIEW needs a table before it, and a function");
        };
        let is_outer = match call.name.to_string().to_lowercase().as_str() {
            "explode" => view.outer,
            "explode_outer" => true,
            other => return unsupported(format!("LATERAL VIEW {other} (use UNNEST)")),
        };
        let FunctionArguments::List(list) = call.args else {
            return plan_err!("explode takes a list or a map");
        };
        let name = view
            .lateral_view_name
            .0
            .last()
            .and_then(|last| last.as_ident());
        tables.joins.push(Join {
            relation: TableFactor::Function {
                lateral: true,
                name: vec![Ident::new("explode")].into(),
                args: list.args,
                with_ordinality: false,
                alias: name.map(|name| alias(name.clone(), &view.lateral_col_alias)),
            },
            global: false,
            join_operator: match is_outer {
                true => JoinOperator::Left(JoinConstraint::On(Expr::value(Value::Boolean(true)))),
                false => JoinOperator::CrossJoin(JoinConstraint::None),
            },
        });
    }
    Ok(())
}
