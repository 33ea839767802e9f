//! Reads data files through the `parquet` crate.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::Fields;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use inlay_parquet::{conform, field_id};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, RowSelection};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;

use crate::storage::Io;
use crate::types::{Form, arrow_schema};
use crate::{Error, LiveFile, Result, Table};

/// One data file, for Parquet readers. Its footer comes from the cache, with its page index.
#[derive(Debug, Clone)]
pub struct FileReader {
    io: Io,
    file: Arc<LiveFile>,
}

impl Table {
    /// Opens a data file.
    pub fn reader(&self, file: Arc<LiveFile>) -> FileReader {
        FileReader {
            io: self.io.clone(),
            file,
        }
    }

    /// Reads the rows at these ascending positions, as the columns of the table's stored form.
    pub async fn read_rows(
        &self,
        file: Arc<LiveFile>,
        positions: &[u64],
    ) -> Result<impl Stream<Item = Result<Vec<ArrayRef>>> + Unpin + use<>> {
        let schema = arrow_schema(self.metadata.current_schema(), Form::Stored)?;
        self.read_columns(file, schema.fields().clone(), Some(positions))
            .await
    }

    /// Reads some top-level columns, in their stored form, at these positions or at all.
    pub(crate) async fn read_columns(
        &self,
        file: Arc<LiveFile>,
        columns: Fields,
        positions: Option<&[u64]>,
    ) -> Result<impl Stream<Item = Result<Vec<ArrayRef>>> + Unpin + use<>> {
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let builder =
            ParquetRecordBatchStreamBuilder::new_with_options(self.reader(file.clone()), options)
                .await;
        let batches = builder.and_then(|mut builder| {
            if let Some(positions) = positions {
                builder = builder.with_row_selection(file.selection(positions));
            }
            let wanted = (builder.schema().fields().iter().enumerate())
                .filter(|(_, old)| columns.iter().any(|new| field_id(new) == field_id(old)))
                .map(|(root, _)| root);
            let wanted = ProjectionMask::roots(builder.parquet_schema(), wanted);
            builder
                .with_projection(wanted)
                .with_batch_size(8192)
                .build()
        });
        let batches = batches.map_err(|cause| Error::file(file.location(), cause))?;
        Ok(batches.map(move |batch| {
            let batch: RecordBatch = batch.map_err(|cause| Error::file(file.location(), cause))?;
            let columns = columns.iter().map(|field| {
                match batch
                    .schema_ref()
                    .fields()
                    .iter()
                    .position(|old| field_id(old) == field_id(field))
                {
                    Some(old) => Ok(conform(batch.column(old), field.data_type())?),
                    None => Ok(new_null_array(field.data_type(), batch.num_rows())),
                }
            });
            columns.collect()
        }))
    }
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
            self.io
                .storage()
                .read_ranges(self.file.location(), &ranges)
                .await
                .map_err(external)
        }
        .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        async move {
            let location = self.file.location();
            let footer = self
                .io
                .footer(location, self.file.data.file_size_in_bytes())
                .await
                .map_err(external)?;
            let columns = footer.file_metadata().schema().get_fields();
            if !columns
                .iter()
                .any(|column| column.get_basic_info().has_id())
            {
                return Err(external(Error::Unsupported(format!(
                    "{location} has no field ids, and reading such a file"
                ))));
            }
            Ok(footer)
        }
        .boxed()
    }
}

fn external(error: Error) -> ParquetError {
    ParquetError::External(error.into())
}
