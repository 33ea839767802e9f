//! What a task on a worker sends back: rows of one column, each a piece of finished work as JSON.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::internal_datafusion_err;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use iceberg::spec::DataFile;
use inlay_iceberg::ErrorCause;
use inlay_iceberg::storage::Ledger;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::error::{Lift, failure};
use crate::node::Plan;

pub(crate) static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let column = Field::new("descriptor", DataType::LargeBinary, false);
    Arc::new(Schema::new(vec![column]))
});

pub(crate) fn to_row(work: &impl Serialize) -> Result<RecordBatch> {
    let column = LargeBinaryArray::from_iter_values([to_bytes(work)?]);
    Ok(RecordBatch::try_new(
        SCHEMA.clone(),
        vec![Arc::new(column)],
    )?)
}

/// Runs a plan on the workers, and returns its `expected` replies.
///
/// The files that each names go into the ledger at once, so that a later failure removes them.
pub(crate) async fn collect<T: DeserializeOwned>(
    plan: Plan,
    context: Arc<TaskContext>,
    expected: usize,
    ledger: &Ledger,
    new_files: fn(&T) -> Vec<&DataFile>,
) -> Result<Vec<T>> {
    let (mut batches, mut replies) = (execute_stream(plan, context)?, Vec::new());
    while let Some(batch) = batches.try_next().await? {
        for row in batch.column(0).as_binary::<i64>().iter().flatten() {
            let reply = from_bytes(row)?;
            ledger.adopt(&new_files(&reply)).await.lift()?;
            replies.push(reply);
        }
    }
    // The engine can take a stream that was cut for one that has ended.
    match replies.len() {
        found if found == expected => Ok(replies),
        found => Err(failure(
            ErrorCause::Outage,
            format!(
                "the workers finished {found} of {expected} parts of the work, so nothing was committed"
            ),
        )),
    }
}

pub(crate) fn to_bytes(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value)
        .map_err(|cause| internal_datafusion_err!("cannot describe a part of a plan: {cause}"))
}

pub(crate) fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|cause| internal_datafusion_err!("cannot read a part of a plan: {cause}"))
}
