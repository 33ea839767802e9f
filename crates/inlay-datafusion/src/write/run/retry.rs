//! Runs a statement in a transaction of its own, and again after a conflict.

use std::time::Instant;

use datafusion::logical_expr::LogicalPlan;
use inlay_iceberg::{Transaction, Warehouse};

use crate::error::{Lift, is_lost};
use crate::scan::provider::IcebergTable;
use crate::{ErrorKind, Result, error_kind};

/// After this many tries, a file that is lost is taken to be one that the table still needs.
const MOST_LOSSES: u32 = 8;

/// Runs a statement in a transaction of its own, and again on the new state if its commit conflicts.
pub(crate) async fn autocommit<T, F>(
    warehouse: &Warehouse,
    mut statement: impl FnMut(Transaction) -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let (started, mut failures, mut losses) = (Instant::now(), 0, 0);
    loop {
        let transaction = warehouse.begin().await.lift()?;
        let (error, may_conflict) = match statement(transaction.clone()).await {
            Ok(result) => match transaction.commit_with_upkeep().await.lift() {
                Ok(()) => return Ok(result),
                Err(error) => (error, true),
            },
            Err(error) => {
                transaction.rollback().await;
                (error, false)
            }
        };
        // An expiry may have deleted files of the snapshot that the statement began at.
        let is_overtaken = may_conflict && error_kind(&error) == ErrorKind::Conflict
            || is_lost(&error)
                && losses < MOST_LOSSES
                && transaction.is_outdated().await.unwrap_or(false);
        (failures, losses) = (failures + 1, losses + u32::from(is_lost(&error)));
        match transaction.retry().wait(failures, started.elapsed()) {
            Some(wait) if is_overtaken => tokio::time::sleep(wait).await,
            _ => return Err(error),
        }
    }
}

/// Moves the tables that the catalog provider gave out to the state of one transaction.
pub(crate) async fn repin(plan: LogicalPlan, transaction: &Transaction) -> Result<LogicalPlan> {
    let mut moved = Vec::new();
    for table in IcebergTable::all_in(&plan)? {
        if table.is_unpinned && table.transaction.warehouse().is(transaction.warehouse()) {
            moved.push((table.repinned(transaction).await?, table));
        }
    }
    IcebergTable::replace_in(plan, |table| {
        moved
            .iter()
            .find(|(_, old)| old.is(table))
            .map(|(new, _)| new.clone())
    })
}
