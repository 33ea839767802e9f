//! `cherrypick_snapshot`. It commits on its own, since its result has the id of the new snapshot.

use datafusion::arrow::array::RecordBatch;

use super::{Arguments, numbers};
use crate::Result;
use crate::error::Lift;
use crate::write::run::retry::autocommit;

pub(super) async fn cherrypick_snapshot(of: Arguments<'_>) -> Result<RecordBatch> {
    let (warehouse, name) = (of.planner.transaction.warehouse(), &of.name()?);
    let picked = of.required("snapshot_id", Arguments::number)?;
    autocommit(warehouse, false, |transaction| async move {
        Box::pin(transaction.cherrypick(name, picked)).await.lift()
    })
    .await?;
    let table = warehouse.begin().await.lift()?.table(name).await.lift()?;
    let current = table
        .published_as(picked)
        .or(table.metadata().current_snapshot_id());
    numbers([
        ("source_snapshot_id", Some(picked)),
        ("current_snapshot_id", current),
    ])
}
