//! INSERT with ON CONFLICT, OR REPLACE or OR IGNORE, which is a MERGE of the new rows on a key.

use std::collections::BTreeMap;

use datafusion::common::plan_err;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{self, Ident};

use super::Planner;
use super::binder::Binder;
use super::change::Sides;
use super::create::{check_key, places_of};
use super::scope::{Relation, Scope, SharedKey, names_of};
use crate::Result;
use crate::scan::provider::IcebergTable;
use crate::syntax::ast::{Action, OnConflict, Resolution, When};
use crate::syntax::operation::Operation;
use crate::write::lower::{self, RowChange, Write, whole_rows};

/// What DO UPDATE calls the row that was to be inserted.
const EXCLUDED: &str = "excluded";

impl Planner {
    /// `values` has expressions over `rows` for the columns that the INSERT lists.
    pub(super) fn upsert(
        &self,
        (binder, outer): (&mut Binder<'_>, &Scope<'_>),
        table: IcebergTable,
        (rows, values): (LogicalPlan, BTreeMap<usize, Expr>),
        conflict: OnConflict,
    ) -> Result<Write> {
        let own = &table.version.table().name().name;
        let called = conflict.alias.as_ref().map_or(own, |alias| &alias.value);
        if called.eq_ignore_ascii_case(EXCLUDED) {
            return plan_err!(
                "an upsert calls its new row {EXCLUDED}, so give the table another name with AS"
            );
        }
        let key = key_of(&table, &conflict.key)?;
        let listed = Vec::from_iter(values.keys().copied());
        let rows = LogicalPlanBuilder::from(whole_rows(&table, rows, values)?);
        let source = rows.alias(EXCLUDED)?.build()?;
        let source_columns = source.schema().columns();
        let new = |column: usize| (column, Expr::Column(source_columns[column].clone()));

        let excluded = Relation::called(EXCLUDED, names_of(table.columns.fields()));
        let (target, relation) = binder.target(self, table, conflict.alias)?;
        let scope = Scope {
            relations: with_qualified_only(relation.clone(), excluded),
            ..Scope::within(outer)
        };
        let schema = target.scan.schema().join(source.schema())?;
        let equal = key
            .iter()
            .map(|&place| target.column(place).eq(new(place).1));
        let condition = conjunction(equal).unwrap_or(lit(true));
        let sides = Sides {
            target,
            relation,
            source_columns: source_columns.clone(),
        };

        let mut value = |value| binder.value(value, &scope, &schema);
        let matched = match conflict.resolution {
            Resolution::Nothing => None,
            Resolution::Replace => {
                let values = listed.into_iter().map(new).collect();
                Some((None, lower::Action::Update(values)))
            }
            Resolution::Update(values, condition) => Some((
                condition.map(|of| value(*of)).transpose()?,
                sides.action(Action::Update(values), &mut value)?,
            )),
        };
        let matched = matched.map(|(condition, action)| lower::Clause {
            when: When::Matched,
            condition,
            action,
        });
        let insert = lower::Clause {
            when: When::NotMatched,
            condition: None,
            action: lower::Action::Insert((0..source_columns.len()).map(new).collect()),
        };
        let returned = self.rows_to_return(&sides.target.table)?;
        let change = RowChange {
            operation: Operation::Upsert,
            target: sides.target,
            source: Some(source),
            condition,
            clauses: matched.into_iter().chain([insert]).collect(),
        };
        (change.lower_returning(returned)?).map_plans(&|plan| self.bind_parameters(plan))
    }
}

/// The places of the listed columns, or else those of the primary key.
fn key_of(table: &IcebergTable, listed: &[Ident]) -> Result<Vec<usize>> {
    let key = match listed {
        [] => table.version.primary_key(),
        listed => places_of(listed, table.columns.fields())?,
    };
    if key.is_empty() {
        return plan_err!(
            "{} has no primary key; name the key as in ON CONFLICT (id), or use ALTER TABLE ... SET IDENTIFIER FIELDS",
            table.version.table().name()
        );
    }
    check_key(&key, table.columns.fields()).map(|()| key)
}

/// Both have the same columns. A name without a table means that of the target.
fn with_qualified_only(mut target: Relation, mut excluded: Relation) -> Vec<Relation> {
    for column in &excluded.columns {
        let value: Box<ast::Expr> = Box::new(target.value_of(column));
        let shown = SharedKey::Shown {
            value,
            is_own: true,
        };
        target.shared.insert(column.clone(), shown);
        excluded.shared.insert(column.clone(), SharedKey::Absorbed);
    }
    vec![target, excluded]
}
