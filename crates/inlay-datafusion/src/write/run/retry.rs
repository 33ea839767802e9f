//! Runs a statement in a transaction of its own, and again after a conflict.

use std::time::{Duration, Instant};

use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;
use inlay_iceberg::{Transaction, Warehouse};

use crate::error::{Lift, is_lost};
use crate::scan::provider::IcebergTable;
use crate::{ErrorKind, Result, error_kind, error_message};

/// After this many tries, a file that is lost is taken to be one that the table still needs.
const MOST_LOSSES: u32 = 8;

/// A statement that has taken this long says so when it starts again. After that it is overdue.
const PATIENCE: Duration = Duration::from_secs(1);

/// A statement is not overdue before so many of its tries have failed.
const STRICT_TRIES: u32 = 2;

/// Runs a statement in a transaction of its own, and again on the new state if its commit conflicts.
///
/// With `is_lazy`, only the names that it uses are read of the catalog. It must then have no effect before its commit.
pub(crate) async fn autocommit<T, F>(
    warehouse: &Warehouse,
    mut is_lazy: bool,
    mut statement: impl FnMut(Transaction) -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let (started, mut failures, mut losses) = (Instant::now(), 0, 0);
    let mut is_late = false;
    loop {
        let transaction = match is_lazy {
            true => warehouse.begin_lazily().await.lift()?,
            false => warehouse.begin().await.lift()?,
        };
        if is_late && failures >= STRICT_TRIES {
            transaction.mark_overdue();
        }
        let outcome = statement(transaction.clone()).await;
        if transaction.is_torn() {
            transaction.rollback().await;
            is_lazy = false;
            continue;
        }
        let (error, may_conflict) = match outcome {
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
        let wait = transaction.retry().wait(failures, started.elapsed());
        let Some(wait) = wait.filter(|_| is_overtaken) else {
            return Err(error);
        };
        is_late = started.elapsed() >= PATIENCE;
        if is_late {
            let (seconds, cause) = (started.elapsed().as_secs_f64(), error_message(&error));
            (warehouse.warnings()).warn(format!(
                "the statement starts again after {seconds:.1} s: {cause}"
            ));
        }
        tokio::time::sleep(wait).await;
    }
}

/// Makes a conflict of a lost file, if an expiry under the transaction explains it.
pub(crate) async fn blame_expiry(
    transaction: &Transaction,
    error: DataFusionError,
) -> DataFusionError {
    if is_lost(&error)
        && let Some(conflict) = transaction.expiry_conflict().await
        && let Err(conflict) = Err::<(), _>(conflict).lift()
    {
        return conflict;
    }
    error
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
