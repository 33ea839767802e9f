//! CREATE TABLE AS in a catalog that creates only empty tables.

use inlay_iceberg::catalog::Name;
use inlay_iceberg::{Transaction, Warehouse};

use crate::error::Lift;
use crate::plan::Planner;
use crate::syntax::ast::{Insert, Matching, NewRows, Overwrite, Write, WriteKind};
use crate::syntax::operation::Operation;
use crate::write::run::retry::autocommit;
use crate::write::run::run;
use crate::{ErrorKind, Result, WriteReport, error_kind};

/// Creates the table in one commit and fills it in another. If that fails or is cancelled, the table is dropped again.
///
/// Returns `None`, and does nothing, if the statement needs no more than one commit or cannot have more.
pub(super) async fn create(planner: &Planner, write: &Write) -> Result<Option<WriteReport>> {
    let warehouse = planner.transaction.warehouse();
    let WriteKind::Create(_, query) = &write.kind else {
        return Ok(None);
    };
    if warehouse.abilities().stages_tables || planner.is_in_transaction {
        return Ok(None);
    }
    let name = planner.name(&write.table)?;
    if planner.transaction.kind(&name).lift()?.is_some() {
        return Ok(None);
    }
    let within = |transaction: Transaction| {
        let mut apart = planner.clone();
        apart.transaction = transaction;
        apart
    };
    let first = within(warehouse.begin().await.lift()?);
    // Another writer may have created it by now.
    if first.transaction.kind(&name).lift()?.is_some() {
        return Ok(None);
    }
    first.write(write.clone()).await?;
    first.transaction.commit().await.lift()?;
    let mut unfilled = Unfilled {
        warehouse,
        name: Some(name),
    };

    let insert = Write {
        kind: WriteKind::Insert(Insert {
            columns: Vec::new(),
            matching: Matching::ByPosition,
            evolve_schema: false,
            partition: Vec::new(),
            overwrite: Overwrite::Nothing,
            rows: NewRows::Query(query.clone()),
        }),
        ..write.clone()
    };
    let filled = autocommit(warehouse, false, |transaction| {
        let (planner, insert) = (within(transaction), insert.clone());
        async move {
            match planner.write(insert).await? {
                Some(write) => Ok(run(&write, &planner.state).await?.0),
                None => Ok(WriteReport::default()),
            }
        }
    });
    let outcome = Box::pin(filled).await;
    let is_refused = (outcome.as_ref()).is_err_and(|error| error_kind(error) != ErrorKind::Unknown);
    if let Some(name) = unfilled.name.take().filter(|_| is_refused) {
        warehouse.drop_if_never_written(name).await;
    }
    let verb = Operation::CreateTable.verb();
    outcome.map(|report| Some(WriteReport { verb, ..report }))
}

/// Drops the table if the statement is cancelled.
struct Unfilled<'a> {
    warehouse: &'a Warehouse,
    name: Option<Name>,
}

impl Drop for Unfilled<'_> {
    fn drop(&mut self) {
        if let Some(name) = self.name.take() {
            drop(self.warehouse.drop_if_never_written(name));
        }
    }
}
