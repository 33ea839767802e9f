//! The procedures that move a branch.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use inlay_iceberg::{Alteration, MAIN, RefChange, Table};

use super::{Arguments, numbers};
use crate::Result;
use crate::error::Lift;

pub(super) async fn fast_forward(of: Arguments<'_>) -> Result<RecordBatch> {
    let branch = of.required("branch", Arguments::text)?;
    let to = of.required("to", Arguments::text)?;
    let change = RefChange::FastForward(branch.to_owned(), to.to_owned());
    let [before, after] = (heads(&of, branch, change).await?)
        .map(|head| Arc::new(Int64Array::from(vec![head])) as ArrayRef);
    let branch: ArrayRef = Arc::new(StringArray::from(vec![branch]));
    Ok(RecordBatch::try_from_iter([
        ("branch_updated", branch),
        ("previous_ref", before),
        ("updated_ref", after),
    ])?)
}

pub(super) async fn rollback_to_snapshot(of: Arguments<'_>) -> Result<RecordBatch> {
    let snapshot = of.required("snapshot_id", Arguments::number)?;
    move_main(&of, RefChange::RollBack(snapshot)).await
}

pub(super) async fn rollback_to_timestamp(of: Arguments<'_>) -> Result<RecordBatch> {
    let snapshot = of
        .table()
        .await?
        .ancestor_at(of.required("timestamp", Arguments::time)?);
    move_main(&of, RefChange::RollBack(snapshot.lift()?)).await
}

pub(super) async fn set_current_snapshot(of: Arguments<'_>) -> Result<RecordBatch> {
    let snapshot = of.required("snapshot_id", Arguments::number)?;
    move_main(&of, RefChange::SetCurrent(snapshot)).await
}

async fn move_main(of: &Arguments<'_>, change: RefChange) -> Result<RecordBatch> {
    let [before, after] = heads(of, MAIN, change).await?;
    numbers([
        ("previous_snapshot_id", before),
        ("current_snapshot_id", after),
    ])
}

/// Makes the change, and returns the head of a branch before and after it.
async fn heads(of: &Arguments<'_>, branch: &str, change: RefChange) -> Result<[Option<i64>; 2]> {
    let before = of.table().await?;
    let after = of
        .planner
        .transaction
        .alter(before.name(), Alteration::Ref(change));
    let head = |table: &Table| table.refs().get(branch).map(|head| head.snapshot_id);
    Ok([head(&before), head(&after.await.lift()?)])
}
