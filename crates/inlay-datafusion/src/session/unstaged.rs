//! CREATE TABLE AS in a catalog that creates only empty tables.

use inlay_iceberg::Transaction;

use crate::error::Lift;
use crate::plan::Planner;
use crate::syntax::ast::{Insert, Matching, NewRows, Overwrite, Write, WriteKind};
use crate::syntax::operation::Operation;
use crate::write::run::retry::autocommit;
use crate::write::run::run;
use crate::{ErrorKind, Result, WriteReport, error_kind, error_message};

/// Creates the table in one commit and fills it in another. If that fails, the table is dropped again.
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
    let error = match Box::pin(filled).await {
        Ok(report) => {
            let verb = Operation::CreateTable.verb();
            return Ok(Some(WriteReport { verb, ..report }));
        }
        Err(error) => error,
    };
    let drop_if_unused = async {
        let transaction = warehouse.begin().await?;
        if transaction.table(&name).await?.metadata().snapshots().len() == 0 {
            transaction.purge(&name).await?;
        }
        transaction.commit().await
    };
    if error_kind(&error) != ErrorKind::Unknown
        && let Err(cause) = Box::pin(drop_if_unused).await.lift()
    {
        let cause = error_message(&cause);
        (warehouse.warnings()).warn(format!("{name} stays as an empty table: {cause}"));
    }
    Err(error)
}
