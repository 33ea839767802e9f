//! Reads rows of any snapshot by their places, all in the columns of the feed's last one.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use iceberg::spec::SchemaRef;
use inlay_parquet::field_id;
use itertools::Itertools;
use parquet::arrow::arrow_reader::RowSelection;
use roaring::RoaringTreemap;

use super::files::Place;
use crate::types::{Form, arrow_field, arrow_schema, is_unreadable, map_type};
use crate::{Error, LiveFile, Result, Table, Version, lineage_fields};

/// Even, so that both rows of an update are in one batch.
pub(super) const BATCH_ROWS: usize = 8192;

const CONCURRENT_READS: usize = 8;

#[derive(Debug)]
pub(super) struct Reader {
    pub(super) table: Table,
    pub(super) schema: SchemaRef,
    /// Its top-level columns, with their field ids.
    columns: Fields,
}

/// Some columns of some rows. There may be no column.
pub(super) struct Batch {
    pub(super) rows: usize,
    pub(super) columns: Vec<ArrayRef>,
}

impl Reader {
    pub(super) fn new(end: &Version) -> Result<Self> {
        let stored = arrow_schema(end.schema(), Form::Stored)?;
        Ok(Self {
            table: end.table().clone(),
            schema: end.schema().clone(),
            columns: stored
                .fields()
                .iter()
                .map(|column| optional(column))
                .collect(),
        })
    }

    /// The number of top-level columns.
    pub(super) fn width(&self) -> usize {
        self.columns.len()
    }

    pub(super) fn fields(&self, columns: &[usize]) -> Fields {
        (columns.iter().map(|&column| self.columns[column].clone())).collect()
    }

    pub(super) fn readable_columns(&self) -> Arc<[usize]> {
        (self
            .columns
            .iter()
            .positions(|column| !is_unreadable(column)))
        .collect()
    }

    /// The top-level columns that have one of these fields within them.
    pub(super) fn columns_with(&self, ids: &BTreeSet<i32>) -> Arc<[usize]> {
        (self
            .columns
            .iter()
            .positions(|column| contains(column, ids)))
        .collect()
    }

    /// Whether the schema has all these fields, other than those of lineage.
    pub(super) fn has_all(&self, ids: &BTreeSet<i32>) -> bool {
        let lineage = lineage_fields().map(|field| field.id);
        (ids.iter()).all(|id| lineage.contains(id) || self.schema.field_by_id(*id).is_some())
    }

    /// The column of the rows' ids, if the table has them.
    pub(super) fn row_id(&self) -> Result<Option<FieldRef>> {
        let [id, _] = lineage_fields();
        let column = arrow_field(&id, &id.name, Form::Stored)?;
        Ok(self.table.has_lineage().then(|| column.into()))
    }

    /// Reads only the pages that have these rows. Of the columns of lineage it knows the [id](Self::row_id).
    pub(super) async fn read(
        &self,
        file: Arc<LiveFile>,
        positions: RoaringTreemap,
        columns: Fields,
    ) -> Result<BoxStream<'static, Result<Batch>>> {
        let count = positions.len() as usize;
        if columns.is_empty() {
            let batches = (0..count).step_by(BATCH_ROWS).map(move |first| Batch {
                rows: BATCH_ROWS.min(count - first),
                columns: Vec::new(),
            });
            return Ok(stream::iter(batches.map(Ok)).boxed());
        }
        let selection = (positions.len() < file.rows()).then(|| {
            let rows = positions.iter().map(|row| row as usize..row as usize + 1);
            let runs = rows.coalesce(|run, next| match run.end == next.start {
                true => Ok(run.start..next.end),
                false => Err((run, next)),
            });
            RowSelection::from_consecutive_ranges(runs, file.rows() as usize)
        });
        let ([id, _], [inherited, _]) = (lineage_fields(), file.inherited());
        let id = (columns.iter()).position(|column| field_id(column) == Some(id.id));
        let batches = (self.table).read_selection(file, &self.schema, columns, selection);
        let mut positions = positions.into_iter();
        let batches = batches.await?.map_ok(move |mut columns| {
            let rows = columns[0].len();
            if let Some(id) = id {
                let own = Vec::from_iter(positions.by_ref().take(rows));
                columns[id] = inherited.fill(&columns[id], own.into_iter());
            }
            Batch { rows, columns }
        });
        Ok(batches.boxed())
    }

    /// The rows at these places in this order, in batches of [`BATCH_ROWS`]. A place may come twice.
    pub(super) async fn gather(
        &self,
        files: &[Arc<LiveFile>],
        places: &[Place],
        columns: &[usize],
    ) -> Result<Vec<Batch>> {
        let wanted = Vec::from_iter(places.iter().copied().sorted_unstable().dedup());
        let reads = wanted.chunk_by(|a, b| a.0 == b.0).map(|rows| {
            let positions = rows.iter().map(|(_, row)| *row).collect();
            self.read_all(&files[rows[0].0], positions, self.fields(columns))
        });
        let reads = stream::iter(Vec::from_iter(reads)).buffered(CONCURRENT_READS);
        let read: Vec<Batch> = reads.try_concat().await?;
        let found = (read.iter().enumerate())
            .flat_map(|(index, batch)| (0..batch.rows).map(move |row| (index, row)));
        let found = Vec::from_iter(found);
        let batches = places.chunks(BATCH_ROWS).map(|places| {
            let pick = |place| found[wanted.partition_point(|other| other < place)];
            let picks = Vec::from_iter(places.iter().map(pick));
            let columns = (0..columns.len()).map(|column| {
                let pieces = Vec::from_iter(read.iter().map(|batch| &*batch.columns[column]));
                Ok(interleave(&pieces, &picks)?)
            });
            Ok(Batch {
                rows: places.len(),
                columns: columns.collect::<Result<_>>()?,
            })
        });
        batches.collect()
    }

    async fn read_all(
        &self,
        file: &Arc<LiveFile>,
        positions: RoaringTreemap,
        columns: Fields,
    ) -> Result<Vec<Batch>> {
        let count = positions.len() as usize;
        let batches = self.read(file.clone(), positions, columns).await?;
        let batches: Vec<Batch> = batches.try_collect().await?;
        if batches.iter().map(|batch| batch.rows).sum::<usize>() != count {
            let cause = "it does not hold the rows that its manifest says";
            return Err(Error::damaged(file.location(), cause));
        }
        Ok(batches)
    }
}

/// The field with nothing in it required. A file from before the table was replaced may lack any part of it.
fn optional(field: &Field) -> Field {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| optional(field)).collect())
        }
        DataType::List(element) => DataType::List(optional(element).into()),
        DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
            map_type(optional(&pair[0]), optional(&pair[1]))
        }
        other => other.clone(),
    };
    field.clone().with_data_type(data_type).with_nullable(true)
}

fn contains(field: &Field, ids: &BTreeSet<i32>) -> bool {
    match field.data_type() {
        DataType::Struct(fields) => fields.iter().any(|field| contains(field, ids)),
        DataType::List(inner) | DataType::Map(inner, _) => contains(inner, ids),
        _ => field_id(field).is_some_and(|id| ids.contains(&id)),
    }
}
