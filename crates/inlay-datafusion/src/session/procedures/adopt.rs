//! The procedures that take in the tables and files of other engines.

use std::collections::HashSet;

use datafusion::arrow::array::RecordBatch;
use inlay_iceberg::Adoption;

use super::{Arguments, counts, numbers};
use crate::Result;
use crate::error::Lift;

pub(super) async fn register_table(of: Arguments<'_>) -> Result<RecordBatch> {
    let name = of.new_name()?;
    let place = of.required("metadata_file", Arguments::text)?;
    let transaction = &of.planner.transaction;
    let table = transaction.register_table(&name, place).await.lift()?;
    table.forget_drop().await.lift()?;
    let head = table.metadata().current_snapshot();
    let total = |key: &str| head?.summary().additional_properties.get(key)?.parse().ok();
    numbers([
        ("current_snapshot_id", head.map(|head| head.snapshot_id())),
        ("total_records_count", total("total-records")),
        ("total_data_files_count", total("total-data-files")),
    ])
}

pub(super) async fn add_files(of: Arguments<'_>) -> Result<RecordBatch> {
    let source = of.required("source_table", Arguments::text)?;
    let as_in_spark = ["`parquet`.`", "parquet.`"]
        .into_iter()
        .find_map(|start| source.strip_prefix(start)?.strip_suffix('`'));
    let adoption = Adoption {
        source: as_in_spark.unwrap_or(source).to_owned(),
        partitions: of.map("partition_filter")?,
        refuses_former: of.flag("check_duplicate_files")? != Some(false),
    };
    let (transaction, name) = (&of.planner.transaction, of.name()?);
    let files = transaction.add_files(&name, &adoption).await.lift()?;
    let partitions: HashSet<_> = files.iter().map(|file| file.data.partition()).collect();
    counts([
        ("added_files_count", files.len() as u64),
        ("changed_partition_count", partitions.len() as u64),
    ])
}
