//! `verify_table`. A fault is an error, so that a script which checks a table stops at one.

use datafusion::arrow::array::RecordBatch;
use inlay_iceberg::Error;

use super::{Arguments, counts};
use crate::Result;
use crate::error::Lift;

const FAULTS_SHOWN: usize = 20;

pub(super) async fn verify_table(of: Arguments<'_>) -> Result<RecordBatch> {
    let table = of.table().await?;
    let threads = of.planner.state.config().target_partitions();
    let found = table.verify(threads).await.lift()?;
    if !found.faults.is_empty() {
        let shown = found.faults.iter().take(FAULTS_SHOWN);
        let mut lines: Vec<_> = shown.map(Error::to_string).collect();
        let more = found.faults.len() - lines.len();
        lines.extend((more > 0).then(|| format!("and {more} more files")));
        let cause = format!("the table has faults:\n{}", lines.join("\n"));
        let error = Error::at(&table.name().to_string(), found.faults[0].why(), cause);
        return Err(error).lift();
    }
    counts([
        ("data_files", found.data_files),
        ("delete_files", found.delete_files),
        ("rows", found.rows),
        ("pages", found.pages.pages),
        ("pages_with_checksum", found.pages.pages_with_checksum),
        ("indexes", found.indexes),
    ])
}
