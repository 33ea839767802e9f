//! Reads data files through the `parquet` crate, as the table means them.
//!
//! A footer gets the field ids that it lacks from the name mapping, and [`constants`] stand in for
//! the columns that it lacks. A row's [`lineage`] is filled in from its file. Delete files play no part here.
//! The [`widths`] of its values decide how many rows a batch has.

mod constants;
mod lineage;
mod widths;

use std::collections::HashSet;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Fields;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt};
use iceberg::metadata_columns::{
    RESERVED_FIELD_ID_DELETE_FILE_PATH, RESERVED_FIELD_ID_DELETE_FILE_POS,
};
use iceberg::spec::{DataContentType, PrimitiveType, Schema, Type};
use inlay_parquet::{arrow_metadata, field_id, is_plain_bytes, relabel};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, RowSelection};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;

use crate::table::mapping;
use crate::{Error, LiveFile, Result, Table};

pub use self::constants::write_default;
pub use self::lineage::lineage_fields;

/// One data file, for Parquet readers. Its footer comes from the cache, with its page index.
#[derive(Debug, Clone)]
pub struct FileReader {
    table: Table,
    file: Arc<LiveFile>,
}

impl Table {
    /// Opens a data file.
    pub fn reader(&self, file: Arc<LiveFile>) -> FileReader {
        FileReader {
            table: self.clone(),
            file,
        }
    }

    /// The footer of a file, with field ids.
    pub(crate) async fn footer(&self, file: &LiveFile) -> Result<Arc<ParquetMetaData>> {
        file.check_readable(self)?;
        let location = file.location();
        let footer = self.io.footer(location, file.size()).await?;
        let (rows, listed) = (rows_in(&footer), file.rows());
        // Impala has miscounted the rows of delete files, and nothing depends on that count.
        if rows != listed && file.is_data() {
            let cause = format!("it has {rows} rows, but its manifest says {listed}");
            return Err(Error::damaged(location, cause));
        }
        let footer = match has_field_ids(&footer) {
            true => footer,
            false => self.with_mapped_ids(file, &footer)?,
        };
        self.with_marked_text(footer)
            .map_err(|cause| Error::damaged(location, cause))
    }

    /// Bytes that are read as a string would otherwise not be checked to be UTF-8.
    fn with_marked_text(
        &self,
        footer: Arc<ParquetMetaData>,
    ) -> inlay_parquet::Result<Arc<ParquetMetaData>> {
        let is_text = |id| {
            let field = self
                .schema_with(&[id])
                .and_then(|schema| schema.field_by_id(id));
            field.is_some_and(|field| *field.field_type == Type::Primitive(PrimitiveType::String))
        };
        let leaves = footer.file_metadata().schema_descr().columns().iter();
        let mut plain = (leaves.map(|leaf| leaf.self_type()))
            .filter(|leaf| is_plain_bytes(leaf))
            .map(|leaf| leaf.get_basic_info());
        if !plain.any(|leaf| leaf.has_id() && is_text(leaf.id())) {
            return Ok(footer);
        }
        relabel(&footer, None, &mut |_, label| {
            label.is_text = label.id.is_some_and(is_text)
        })
        .map(Arc::new)
    }

    fn with_mapped_ids(
        &self,
        file: &LiveFile,
        footer: &ParquetMetaData,
    ) -> Result<Arc<ParquetMetaData>> {
        let location = file.location();
        let is_positions = file.data.content_type() == DataContentType::PositionDeletes;
        let mapping = self.name_mapping()?;
        if mapping.is_none() && !is_positions {
            let cause = format!(
                "it has no field ids, and the table no {}",
                mapping::PROPERTY
            );
            return Err(Error::damaged(location, cause));
        }
        let (mut seen, mut twice) = (HashSet::new(), None);
        let footer = relabel(footer, None, &mut |path, label| {
            label.id = match path {
                ["file_path"] if is_positions => Some(RESERVED_FIELD_ID_DELETE_FILE_PATH),
                ["pos"] if is_positions => Some(RESERVED_FIELD_ID_DELETE_FILE_POS),
                _ => mapping.as_ref().and_then(|mapping| mapping.id_of(path)),
            };
            if label.id.is_some_and(|id| !seen.insert(id)) {
                twice = Some(path.join("."));
            }
        });
        match twice {
            Some(name) => Err(Error::damaged(
                location,
                format!("the name mapping takes {name} and another of its columns for one field"),
            )),
            None => Ok(Arc::new(
                footer.map_err(|cause| Error::damaged(location, cause))?,
            )),
        }
    }

    /// Reads some of the [`stored_columns`](Self::stored_columns), at these ascending positions or at all.
    pub async fn read_rows(
        &self,
        file: Arc<LiveFile>,
        columns: Fields,
        positions: Option<&[u64]>,
    ) -> Result<BoxStream<'static, Result<Vec<ArrayRef>>>> {
        let mut lineage = lineage::Filler::new(&file, &columns, positions);
        let batches = self
            .read_columns(file, self.metadata.current_schema(), columns, positions)
            .await?;
        Ok(batches
            .map(move |columns| Ok(lineage.fill(columns?)))
            .boxed())
    }

    /// Reads some top-level columns of `schema`, in their stored form, at these positions or at all.
    pub(crate) async fn read_columns(
        &self,
        file: Arc<LiveFile>,
        schema: &Schema,
        columns: Fields,
        positions: Option<&[u64]>,
    ) -> Result<impl Stream<Item = Result<Vec<ArrayRef>>> + Unpin + use<>> {
        let selection = positions.map(|positions| file.selection(positions));
        self.read_selection(file, schema, columns, selection).await
    }

    /// The same for a selection of rows, or for all.
    pub(crate) async fn read_selection(
        &self,
        file: Arc<LiveFile>,
        schema: &Schema,
        columns: Fields,
        selection: Option<RowSelection>,
    ) -> Result<impl Stream<Item = Result<Vec<ArrayRef>>> + Unpin + use<>> {
        let footer = self.footer(&file).await?;
        let constants = self.constants(&file, schema, &footer)?;
        let batch_rows = widths::batch_rows(&footer, &columns);
        let metadata =
            arrow_metadata(footer).map_err(|cause| Error::damaged(file.location(), cause))?;
        let wanted = (metadata.schema().fields().iter().enumerate())
            .filter(|(_, old)| columns.iter().any(|new| field_id(new) == field_id(old)))
            .map(|(root, _)| root);
        let wanted = ProjectionMask::roots(metadata.parquet_schema(), wanted);
        let mut builder =
            ParquetRecordBatchStreamBuilder::new_with_metadata(self.reader(file.clone()), metadata);
        if let Some(selection) = selection {
            builder = builder.with_row_selection(selection);
        }
        let batches = builder
            .with_projection(wanted)
            .with_batch_size(batch_rows)
            .build();
        let batches = batches.map_err(|cause| Error::damaged(file.location(), cause))?;
        let conformed = move |batch: RecordBatch| -> inlay_parquet::Result<_> {
            let old = batch.schema_ref().fields();
            let columns = columns.iter().map(|field| {
                match old.iter().position(|old| field_id(old) == field_id(field)) {
                    Some(old) => constants.conform(batch.column(old), field.data_type()),
                    None => constants.column(field, batch.num_rows()),
                }
            });
            columns.collect()
        };
        // The `parquet` crate panics on some pages that are damaged and have no checksum.
        Ok(AssertUnwindSafe(batches).catch_unwind().map(move |batch| {
            let batch =
                batch.map_err(|_| Error::damaged(file.location(), "a page cannot be decoded"))?;
            let batch = batch.map_err(|cause| Error::of_reader(file.location(), cause))?;
            conformed(batch).map_err(|cause| Error::damaged(file.location(), cause))
        }))
    }
}

/// Java goes by the name mapping only if no column has an id.
pub(crate) fn has_field_ids(footer: &ParquetMetaData) -> bool {
    let mut columns = footer.file_metadata().schema().get_fields().iter();
    columns.any(|column| column.get_basic_info().has_id())
}

pub(crate) fn rows_in(footer: &ParquetMetaData) -> u64 {
    let rows = footer
        .row_groups()
        .iter()
        .map(|group| group.num_rows() as u64);
    rows.fold(0, u64::saturating_add)
}

impl LiveFile {
    /// The rows at these ascending positions, for a Parquet reader.
    pub fn selection(&self, positions: &[u64]) -> RowSelection {
        let ranges = positions.iter().map(|&row| row as usize..row as usize + 1);
        RowSelection::from_consecutive_ranges(ranges, self.data.record_count() as usize)
    }
}

impl AsyncFileReader for FileReader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        self.get_byte_ranges(vec![range])
            .map(|parts| Ok(parts?.pop().unwrap_or_default()))
            .boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        async move {
            self.table
                .io
                .read_pages(&self.file.data, &ranges)
                .await
                .map_err(external)
        }
        .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        async move { self.table.footer(&self.file).await.map_err(external) }.boxed()
    }
}

fn external(error: Error) -> ParquetError {
    ParquetError::External(error.into())
}
