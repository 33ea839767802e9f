//! Manifest metrics as DataFusion's statistics.

use std::sync::Arc;

use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use iceberg::spec::PrimitiveLiteral;
use inlay_iceberg::LiveFile;

use super::facts::{Facts, SourceColumn};
use super::provider::IcebergTable;
use super::prune::bounds;

/// Variable-length values take about this many times more bytes in memory than in a file.
const EXPANSION: u64 = 3;

/// The statistics of each file, for the columns that are read, and those of all files together.
///
/// A file's bounds are marked exact, since DataFusion prunes by no others when a join's keys
/// arrive. All else that it concludes from them holds for any true bounds: if both are equal and
/// there is no null, the column is constant. The table's bounds stay inexact, so that no `min` or
/// `max` is answered from them.
pub(super) fn statistics(
    table: &IcebergTable,
    files: &[Arc<LiveFile>],
    read: &Schema,
) -> (Vec<Statistics>, Statistics) {
    let of_rows = |rows: u64| {
        Statistics::new_unknown(&table.columns).with_num_rows(Precision::Exact(rows as usize))
    };
    let rows = files.iter().map(|file| file.rows()).sum();
    let mut each: Vec<_> = files.iter().map(|file| of_rows(file.rows())).collect();
    let mut all = of_rows(rows);
    let columns = table
        .columns
        .fields()
        .iter()
        .zip(table.version.schema().as_struct().fields());
    for (column, (field, iceberg)) in columns
        .enumerate()
        .filter(|(_, (field, _))| read.index_of(field.name()).is_ok())
    {
        let Some(of_type) = iceberg.field_type.as_primitive_type() else {
            continue;
        };
        let source = SourceColumn {
            id: iceberg.id,
            of_type,
        };
        let facts: Vec<_> = files
            .iter()
            .map(|file| source.in_file(table.version.table(), file))
            .collect();
        let array = |of: fn(&Facts) -> Option<&PrimitiveLiteral>| {
            cast(&bounds(source, &facts, of)?, field.data_type()).ok()
        };
        let ends = [
            array(|facts| facts.min.as_ref()),
            array(|facts| facts.max.as_ref()),
        ];
        for (i, file) in each.iter_mut().enumerate() {
            let [min_value, max_value] = ends.each_ref().map(|values| {
                let value = values
                    .as_ref()
                    .and_then(|values| ScalarValue::try_from_array(values, i).ok());
                value
                    .filter(|value| !value.is_null())
                    .map_or(Precision::Absent, Precision::Exact)
            });
            let null_count = facts[i]
                .nulls
                .map_or(Precision::Absent, |count| Precision::Exact(count as usize));
            file.column_statistics[column] = ColumnStatistics {
                min_value,
                max_value,
                null_count,
                ..Default::default()
            };
        }
        let merged = each
            .iter()
            .map(|file| file.column_statistics[column].clone())
            .reduce(|a, b| ColumnStatistics {
                min_value: a.min_value.min(&b.min_value),
                max_value: a.max_value.max(&b.max_value),
                null_count: a.null_count.add(&b.null_count),
                ..a
            });
        let stored: u64 = files
            .iter()
            .filter_map(|file| file.data.column_sizes().get(&iceberg.id))
            .sum();
        let bytes = field
            .data_type()
            .primitive_width()
            .map_or(16 * rows + EXPANSION * stored, |width| width as u64 * rows);
        all.column_statistics[column] = merged
            .unwrap_or_default()
            .with_byte_size(Precision::Exact(bytes as usize))
            .to_inexact();
    }
    let bytes = all
        .column_statistics
        .iter()
        .filter_map(|column| column.byte_size.get_value())
        .sum();
    (each, all.with_total_byte_size(Precision::Inexact(bytes)))
}

/// The statistics of a scan that reads only this many of the rows.
pub(super) fn fewer_rows(all: Statistics, rows: usize) -> Statistics {
    let before = all.num_rows.get_value().copied().unwrap_or(rows).max(1);
    let share = rows as f64 / before as f64;
    let mut all = all.to_inexact().with_num_rows(Precision::Inexact(rows));
    all.total_byte_size = all.total_byte_size.with_estimated_selectivity(share);
    for column in &mut all.column_statistics {
        column.byte_size = column.byte_size.with_estimated_selectivity(share);
        column.null_count = column.null_count.with_estimated_selectivity(share);
    }
    all
}
