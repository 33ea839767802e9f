//! The table that takes the bad rows of a COPY.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use datafusion::common::{ScalarValue, plan_datafusion_err, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::ObjectName;
use inlay_iceberg::catalog::Name;
use inlay_iceberg::types::UTC;
use inlay_iceberg::{Error, TableDefinition};
use inlay_text::place_of;

use crate::error::Lift;
use crate::files::BadRows;
use crate::plan::Planner;
use crate::plan::names::parts;
use crate::scan::provider::IcebergTable;
use crate::syntax::operation::Operation;
use crate::write::lower::Write;
use crate::write::run::run;
use crate::{Result, syntax};

/// A table of the user's own must have so many of the first [`columns`].
const NEEDED: usize = 3;

/// Those of [`BadRows`], and two more.
fn columns() -> Fields {
    let instant = DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()));
    let columns = [
        ("file", DataType::Utf8),
        ("line", DataType::Int64),
        ("cause", DataType::Utf8),
        ("text", DataType::Utf8),
        ("target", DataType::Utf8),
        ("rejected_at", instant),
    ];
    (columns
        .into_iter()
        .map(|(name, of_type)| Field::new(name, of_type, true)))
    .collect()
}

pub(super) struct Rejects(IcebergTable);

impl Planner {
    /// Finds the table that the option `bad_rows` names, and stages it if it is missing.
    pub(super) async fn rejects(&self, written: &str, target: &ObjectName) -> Result<Rejects> {
        let name = syntax::name_in(written).map_err(|_| {
            plan_datafusion_err!("the option bad_rows must be the name of a table, not '{written}'")
        })?;
        let warehouse = self.transaction.warehouse();
        // Such a catalog creates a table only in a commit of its own. That comes before this transaction looks for the name.
        if !warehouse.abilities().is_transactional && !self.home_of(&name)?.is_temporary() {
            let apart = Self {
                transaction: warehouse.begin().await.lift()?,
                ..self.clone()
            };
            if apart.target(target).await.is_ok() && apart.create_rejects(&name).await? {
                match apart.transaction.commit().await {
                    // Another load was quicker.
                    Err(Error::Conflict(_)) => {}
                    outcome => outcome.lift()?,
                }
            }
        }
        let target = self.target(target).await?;
        // A new one without a schema goes where the target is, which may be among the temporary tables.
        let (home, written) = (self.home_of(&name)?, parts(&name)?);
        let home = match written.len() > 1 || home.resolve(&written)?.is_some() {
            true => &*home,
            false => self,
        };
        home.create_rejects(&name).await?;
        let table = home.target(&name).await?;
        if table.version.table().metadata().uuid() == target.version.table().metadata().uuid() {
            return plan_err!("bad_rows must name another table than the one that is loaded");
        }
        let is_missing =
            |column: &&Arc<Field>| place_of(column.name(), table.columns.fields()).is_none();
        match columns().iter().take(NEEDED).find(is_missing) {
            Some(column) => plan_err!(
                "{name} has no column {}, so it cannot take bad rows; name a table that does not exist yet",
                column.name()
            ),
            None => Ok(Rejects(table)),
        }
    }

    /// Returns whether it was missing.
    async fn create_rejects(&self, name: &ObjectName) -> Result<bool> {
        if self.resolve(&parts(name)?)?.is_some() {
            return Ok(false);
        }
        let definition = TableDefinition {
            columns: columns(),
            ..TableDefinition::default()
        };
        let created = self
            .transaction
            .create_table(&self.name(name)?, definition)
            .await;
        created.lift().map(|_| true)
    }
}

impl Rejects {
    /// Stages the rows with a warning, if there are any, and returns their number.
    pub(super) async fn add(
        self,
        state: &SessionState,
        rows: Arc<BadRows>,
        target: &Name,
    ) -> Result<u64> {
        let (Some((count, first)), table) = (rows.summary(), self.0) else {
            return Ok(0);
        };
        let rows = LogicalPlanBuilder::scan("bad", provider_as_source(rows.into_table()), None)?
            .build()?;
        let now = ScalarValue::TimestampMicrosecond(
            Some(chrono::Utc::now().timestamp_micros()),
            Some(UTC.into()),
        );
        let values = rows.schema().columns().into_iter().map(Expr::Column);
        let values = values.chain([lit(target.to_string()), lit(now)]);
        let values: BTreeMap<_, _> = (columns().iter().zip(values))
            .filter_map(|(column, value)| {
                Some((place_of(column.name(), table.columns.fields())?, value))
            })
            .collect();
        run(
            &Write::insert(Operation::Copy, table.clone(), rows, values)?,
            state,
        )
        .await?;
        let name = table.version.table().name();
        table.transaction.warehouse().warnings().warn(match count {
            1 => format!("1 bad row is in {name}: {first}"),
            _ => format!("{count} bad rows are in {name}; the first is {first}"),
        });
        Ok(count)
    }
}
