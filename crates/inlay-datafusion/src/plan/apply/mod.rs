//! APPLY CHANGES: binds its [`source`] and clauses, and creates or widens its [`target`].

mod source;
mod target;

use datafusion::arrow::datatypes::{Field, FieldRef, Fields};
use datafusion::common::plan_err;
use datafusion::logical_expr::LogicalPlanBuilder;

use self::target::{assigned, fitted, key_of, offered, period_of, without_old_period};
use super::Planner;
use super::names::parts;
use crate::Result;
use crate::cdc::{Apply, PERIOD, period_type};
use crate::semantics::store::store;
use crate::syntax::ast::ApplyChanges;

impl Planner {
    /// Plans it, and stages any change of the target's definition. `None` if the source is known to be empty.
    pub(crate) async fn apply_changes(&self, apply: ApplyChanges) -> Result<Option<Apply>> {
        let old = match self.resolve(&parts(&apply.table)?)? {
            Some(_) => Some(self.target(&apply.table).await?),
            None => None,
        };
        let Some(source) = self.events(apply.clone(), old.as_ref()).await? else {
            return Ok(None);
        };
        let sequence = self.sequence_fields(&source)?;
        let mut offered = offered(&source, &apply, old.as_ref())?;
        let has_period = |name| {
            offered
                .iter()
                .any(|of| of.name().eq_ignore_ascii_case(name))
        };
        let brings_period = PERIOD.into_iter().any(has_period);
        if apply.keeps_history {
            if brings_period {
                return plan_err!(
                    "SCD TYPE 2 sets {} itself; leave them out with COLUMNS",
                    PERIOD.join(" and ")
                );
            }
            offered.extend(
                PERIOD.map(|name| FieldRef::new(Field::new(name, period_type(&sequence), true))),
            );
        }
        // A column that has neither a type nor a value comes with its first value.
        let typed = Fields::from_iter(
            offered
                .iter()
                .filter(|of| !of.data_type().is_null())
                .cloned(),
        );
        match &old {
            Some(old) => drop(
                self.add_columns(old, &without_old_period(&typed, old, &apply))
                    .await?,
            ),
            None => self.create_target(&apply, typed).await?,
        }
        let target = self.target(&apply.table).await?;

        let period = period_of(&target, apply.keeps_history, brings_period)?;
        let key = key_of(&target, &apply.keys, period)?;
        let sequence = match period {
            Some(period) => fitted(&sequence, &target, period)?,
            None => sequence,
        };
        let mut columns = assigned(&target, &apply.columns, &key)?;
        columns.retain(|place| !period.is_some_and(|period| period.contains(place)));
        let mut values = Vec::new();
        for &place in &columns {
            values.push(self.value_of(&source, &target, place, key.contains(&place), &apply)?);
        }
        let parts = source.sequence.into_iter().zip(&sequence);
        let all = ([source.kind].into_iter())
            .chain(parts.map(|(part, field)| store(part, field)))
            .chain(values);
        let all = all
            .enumerate()
            .map(|(place, value)| value.alias(format!("c{place}")));
        let events = LogicalPlanBuilder::from(source.plan)
            .project(all)?
            .build()?;
        Ok(Some(Apply {
            target,
            events: self.bind_parameters(events)?,
            sequence,
            columns,
            key,
            period,
            ignores_nulls: apply.ignores_nulls,
            has_key_changes: source.is_debezium,
        }))
    }
}
