//! Has a sequence table forget the keys of rows that are erased.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use inlay_iceberg::{Table, TableDefinition, Transaction};

use super::keyed::{Keyed, Source, clause};
use super::order::Codec;
use super::sequences::HANDOVER;
use crate::Result;
use crate::error::Lift;
use crate::scan::provider::IcebergTable;
use crate::syntax::ast::When;
use crate::write::lower::Action;

/// The main branch of a table, and the sequence table that it goes by.
pub(crate) struct Memory<'a> {
    target: Keyed<'a>,
    sequences: IcebergTable,
    state: &'a SessionState,
}

impl<'a> Memory<'a> {
    pub(crate) fn new(
        transaction: &Transaction,
        target: &Table,
        sequences: &Table,
        state: &'a SessionState,
    ) -> Result<Self> {
        let (version, mut key) = (target.current(), Vec::new());
        let sequences = IcebergTable::new(sequences.current(), transaction.clone())?;
        for column in sequences.columns.fields() {
            if let Some(id) = column.name().strip_prefix("key_") {
                let mut columns = version.schema().as_struct().fields().iter();
                let place = columns.position(|column| column.id.to_string() == id);
                key.push(
                    place
                        .ok_or_else(|| target.lost_sequences("a column of their key is dropped"))
                        .lift()?,
                );
            }
        }
        let target = Keyed::new(IcebergTable::new(version, transaction.clone())?, key, state);
        Ok(Self {
            target,
            sequences,
            state,
        })
    }

    /// The target's names for the columns of the key.
    pub(crate) fn key(&self) -> Vec<String> {
        let name = |&place: &usize| self.target.table.columns.field(place).name().clone();
        self.target.key.iter().map(name).collect()
    }

    /// Whether the target keeps each version of a key as a row of its own.
    pub(crate) fn has_versions(&self) -> bool {
        self.sequences.columns.index_of("start_1").is_ok()
    }

    /// All keys that are remembered, under the target's names for their columns.
    pub(crate) fn all_keys(&self) -> Result<LogicalPlan> {
        let source = provider_as_source(Arc::new(self.sequences.clone()));
        let rows = LogicalPlanBuilder::scan("sequences", source, None)?;
        let stored = Vec::from_iter(rows.schema().columns().into_iter().map(Expr::Column));
        let key = stored
            .iter()
            .zip(self.key())
            .map(|(column, name)| column.clone().alias(name));
        rows.filter(stored[0].clone().is_not_null())?
            .project(key)?
            .build()
    }

    /// The number of rows that the target has with these keys, and the number that the sequence table has.
    pub(crate) async fn count(&self, keys: &[RecordBatch]) -> Result<[u64; 2]> {
        let (keys, mut counts) = (self.distinct(keys, &[])?, [0; 2]);
        let sequences = self.keyed(self.sequences.clone());
        for (count, table) in counts.iter_mut().zip([&self.target, &sequences]) {
            let found = table.find(keys.clone(), &table.key).await?;
            *count = found
                .values()
                .next()
                .map_or(0, |column| column.len() as u64);
        }
        Ok(counts)
    }

    /// Deletes all rows of the target that have these keys, and returns their number.
    pub(crate) async fn delete_versions(&mut self, keys: &[RecordBatch]) -> Result<u64> {
        let keys = self.distinct(keys, &[])?;
        delete_keys(&mut self.target, keys).await
    }

    /// Forgets those of these keys that the target no longer has, and any handover, whose key is not known.
    ///
    /// Returns the number of rows that this takes from the sequence table. Both tables keep their mark,
    /// since a new one would conflict with every batch of a running stream.
    pub(crate) async fn forget(&mut self, keys: &[RecordBatch]) -> Result<u64> {
        self.target.reload().await?;
        let live = self
            .target
            .find(self.distinct(keys, &[])?, &self.target.key)
            .await?;
        let live = Vec::from_iter(self.target.key.iter().map(|place| live[place].clone()));
        let gone = self.distinct(keys, &live)?;

        let IcebergTable {
            version,
            transaction,
            ..
        } = &self.target.table;
        let stored = Box::pin(transaction.sequence_table(version, TableDefinition::default()));
        let stored = stored.await.lift()?;
        let table = stored.transaction.table(&stored.name).await.lift()?;
        let mut sequences = self.keyed(IcebergTable::new(
            table.current(),
            stored.transaction.clone(),
        )?);
        delete_keys(&mut sequences, gone).await?;
        let event = sequences
            .target()?
            .column(sequences.table.columns.index_of("event")?);
        sequences.delete(event.eq(lit(HANDOVER))).await?;
        Ok(sequences.report.rows)
    }

    fn keyed(&self, sequences: IcebergTable) -> Keyed<'a> {
        Keyed::new(sequences, (0..self.target.key.len()).collect(), self.state)
    }

    /// The distinct keys among some, in the target's types, without those in the columns `but`.
    fn distinct(&self, keys: &[RecordBatch], but: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let fields = self
            .target
            .key
            .iter()
            .map(|&place| self.target.table.columns.field(place));
        let codec = Codec::new(fields.clone())?;
        let rows = |columns: &[ArrayRef]| {
            let typed = columns
                .iter()
                .zip(fields.clone())
                .map(|(column, field)| cast(column, field.data_type()));
            codec.rows(&typed.collect::<Result<Vec<_>, _>>()?)
        };
        let all = keys.iter().map(|batch| rows(batch.columns()));
        let all = all.collect::<Result<Vec<_>>>()?;
        let but = (!but.is_empty()).then(|| rows(but)).transpose()?;
        let but: HashSet<_> = but.iter().flatten().collect();
        let kept: BTreeSet<_> = all
            .iter()
            .flatten()
            .filter(|key| !but.contains(key))
            .collect();
        codec.columns(kept)
    }
}

async fn delete_keys(table: &mut Keyed<'_>, keys: Vec<ArrayRef>) -> Result<u64> {
    if keys.iter().all(|column| column.is_empty()) {
        return Ok(0);
    }
    let source = Source::new(
        &table.table.columns,
        table.key.iter().copied().zip(keys).collect(),
    )?;
    let (before, clauses) = (
        table.report.rows,
        vec![clause(When::Matched, None, Action::Delete)],
    );
    table.change(Some(source), lit(true), clauses).await?;
    Ok(table.report.rows - before)
}
