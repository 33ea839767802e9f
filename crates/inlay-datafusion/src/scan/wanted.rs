//! The rows that a scan wants, as a test that its transaction's commit makes of the rows that others changed.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::PhysicalExpr;
use inlay_iceberg::RowFilter;

use super::provider::IcebergTable;
use crate::Result;
use crate::semantics::convert::convert;
use crate::semantics::correlation::has_subquery;

/// What each wanted row is known to meet. A test that fails on some rows rules none of them out.
#[derive(Debug)]
pub(super) struct WantedRows {
    /// The places in the table of the columns that it needs, and those columns.
    columns: Vec<usize>,
    schema: SchemaRef,
    conditions: Vec<Arc<dyn PhysicalExpr>>,
    keys: Option<KeyHashes>,
}

/// The keys of a write's source. Their hashes are small, and keep none of the source's memory alive.
#[derive(Debug)]
struct KeyHashes {
    /// By their places among the needed columns.
    columns: Vec<usize>,
    hashes: Vec<u64>,
}

impl IcebergTable {
    /// The test for a scan with these filters, or `None` if it may want every row.
    pub(super) fn wanted_rows(&self, state: &dyn Session, filters: &[Expr]) -> Option<WantedRows> {
        let of_source = self.target.iter().flat_map(|target| &target.conditions);
        let keys = self.target.as_ref().map(|target| &target.keys);
        let keys = keys.filter(|keys| !keys.columns.is_empty());
        let mut columns = BTreeSet::from_iter(keys.iter().flat_map(|keys| keys.columns.clone()));
        let mut conditions = Vec::new();
        for condition in filters.iter().chain(of_source) {
            // A hidden column, such as a row's position, is none of its values.
            let place = |column: &Column| self.columns.index_of(&column.name).ok();
            let places: Option<Vec<_>> = condition.column_refs().into_iter().map(place).collect();
            if let Some(places) =
                places.filter(|_| !condition.is_volatile() && !has_subquery(condition))
            {
                columns.extend(places);
                conditions.push(condition.clone());
            }
        }

        let columns = Vec::from_iter(columns);
        let schema = Arc::new(self.columns.project(&columns).ok()?);
        let named = DFSchema::try_from(schema.clone()).ok()?;
        let physical = |condition| state.create_physical_expr(condition, &named).ok();
        let conditions = Vec::from_iter(conditions.into_iter().filter_map(physical));
        let keys = keys.and_then(|keys| {
            let mut hashes = Vec::new();
            for batch in &keys.batches {
                hashes.extend(hash(batch).ok()?);
            }
            let place = |column| columns.partition_point(|own| own < column);
            Some(KeyHashes {
                columns: keys.columns.iter().map(place).collect(),
                hashes,
            })
        });
        (keys.is_some() || !conditions.is_empty()).then_some(WantedRows {
            columns,
            schema,
            conditions,
            keys,
        })
    }
}

impl WantedRows {
    fn batch(&self, stored: &[ArrayRef], count: usize) -> Result<RecordBatch> {
        let columns = stored.iter().zip(self.schema.fields());
        let columns = columns.map(|(values, field)| convert(values, field, field));
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        Ok(RecordBatch::try_new_with_options(
            self.schema.clone(),
            columns.collect::<Result<_>>()?,
            &options,
        )?)
    }
}

impl RowFilter for WantedRows {
    fn columns(&self) -> &[usize] {
        &self.columns
    }

    fn rows(&self, columns: &[ArrayRef], count: usize) -> BooleanBuffer {
        let all = BooleanBuffer::new_set(count);
        let Ok(rows) = self.batch(columns, count) else {
            return all;
        };
        let meeting = |condition: &Arc<dyn PhysicalExpr>| {
            let answers = condition.evaluate(&rows).ok()?.into_array(count).ok()?;
            let answers = answers.as_boolean_opt()?;
            Some(BooleanBuffer::from_iter(
                answers.iter().map(|answer| answer == Some(true)),
            ))
        };
        let with_keys = self.keys.as_ref().and_then(|keys| keys.rows(&rows).ok());
        let tests = self.conditions.iter().filter_map(meeting).chain(with_keys);
        tests.fold(all, |so_far, next| &so_far & &next)
    }
}

impl KeyHashes {
    /// The rows that may have one of the keys.
    fn rows(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let of_rows = hash(rows.project(&self.columns)?.columns())?;
        let present: HashSet<_> = of_rows.iter().collect();
        let shared: HashSet<_> = self
            .hashes
            .iter()
            .filter(|key| present.contains(key))
            .collect();
        Ok(of_rows.iter().map(|row| shared.contains(row)).collect())
    }
}

fn hash(columns: &[ArrayRef]) -> Result<Vec<u64>> {
    let mut hashes = vec![0; columns.first().map_or(0, |column| column.len())];
    create_hashes(columns, &RandomState::default(), &mut hashes)?;
    Ok(hashes)
}
