//! Hands data files to DataFusion's Parquet source, under footers that it cannot misread.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{ParquetFileMetrics, ParquetFileReaderFactory};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet};
use futures::FutureExt;
use futures::future::BoxFuture;
use iceberg::spec::SchemaRef;
use inlay_iceberg::{Error, FileReader, LiveFile, Table};
use inlay_parquet::relabel;
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::basic::Type as Physical;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::schema::types::Type;

use super::adapter::Adapters;
use super::source::file_of;
use crate::Progress;

/// Opens the files of one scan for DataFusion's Parquet source.
#[derive(Debug, Clone)]
pub(super) struct Readers {
    pub(super) table: Arc<Table>,
    /// That of the version that is read.
    pub(super) schema: SchemaRef,
    pub(super) adapters: Arc<Adapters>,
    pub(super) progress: Progress,
}

struct Reader {
    inner: FileReader,
    file: Arc<LiveFile>,
    of: Readers,
    bytes_scanned: Count,
    /// The bytes of the part of the file that it is for.
    share: u64,
    /// A file can get a second reader, which then is given the footer.
    has_read_footer: bool,
}

impl Drop for Reader {
    fn drop(&mut self) {
        if self.has_read_footer {
            self.of.progress.advance(self.share);
        }
    }
}

impl ParquetFileReaderFactory for Readers {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        _: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> crate::Result<Box<dyn AsyncFileReader + Send>> {
        let bytes_scanned =
            ParquetFileMetrics::new(partition, file.object_meta.location.as_ref(), metrics)
                .bytes_scanned;
        let share = file.effective_size();
        let (file, _) = file_of(&file)?;
        let inner = self.table.reader(file.clone());
        Ok(Box::new(Reader {
            inner,
            file: file.clone(),
            of: self.clone(),
            bytes_scanned,
            share,
            has_read_footer: false,
        }))
    }
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        self.bytes_scanned.add((range.end - range.start) as usize);
        self.inner.get_bytes(range)
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>>> {
        self.bytes_scanned.add(
            ranges
                .iter()
                .map(|range| (range.end - range.start) as usize)
                .sum(),
        );
        self.inner.get_byte_ranges(ranges)
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>>> {
        async move {
            self.has_read_footer = true;
            let footer = self.inner.get_metadata(options).await?;
            let footer = with_sound_statistics(footer, &self.file)?;
            self.by_id(footer)
                .map_err(|cause| ParquetError::External(cause.into()))
        }
        .boxed()
    }
}

impl Reader {
    /// The footer with each column under the name that its field id has now, so that values,
    /// statistics and bloom filters all go by id.
    fn by_id(&self, footer: Arc<ParquetMetaData>) -> Result<Arc<ParquetMetaData>, Error> {
        let (Readers { table, schema, .. }, old) = (&self.of, footer.file_metadata());
        let name = |id: Option<i32>| Some(&schema.as_struct().field_by_id(id?)?.name);
        let constants = table.constants(&self.file, schema, &footer)?;
        let mut ticket = self.of.adapters.ticket_for(constants);
        // An embedded Arrow schema would bring back the old names, and the writer's own types.
        let mut entries = old.key_value_metadata().into_iter().flatten();
        let mut columns = old.schema().get_fields().iter();
        if ticket.is_none()
            && !entries.any(|entry| entry.key == ARROW_SCHEMA_META_KEY)
            && columns.all(|column| name(id(column)).is_some_and(|name| name == column.name()))
        {
            return Ok(footer);
        }
        let mut place = 0;
        let footer = relabel(&footer, Some(Vec::new()), &mut |path, label| {
            if let [_] = path {
                label.name =
                    name(label.id).map_or_else(|| format!("\0dropped {place}"), String::clone);
                (label.id, place) = (ticket.take().or(label.id), place + 1);
            }
        });
        Ok(Arc::new(footer?))
    }
}

fn id(node: &Type) -> Option<i32> {
    let info = node.get_basic_info();
    info.has_id().then(|| info.id())
}

/// Drops the bounds that may hide a NaN, and the statistics that do not count nulls, which
/// DataFusion takes for having none.
fn with_sound_statistics(
    footer: Arc<ParquetMetaData>,
    file: &LiveFile,
) -> Result<Arc<ParquetMetaData>> {
    let is_unsure = |&leaf: &usize| {
        let column = footer.file_metadata().schema_descr().column(leaf);
        let nans = id(column.self_type()).and_then(|id| file.data.nan_value_counts().get(&id));
        let mut statistics =
            (footer.row_groups().iter()).filter_map(|group| group.column(leaf).statistics());
        matches!(column.physical_type(), Physical::FLOAT | Physical::DOUBLE) && nans != Some(&0)
            || column.max_def_level() > 0 && statistics.any(|of| of.null_count_opt().is_none())
    };
    let unsure: Vec<_> = (0..footer.file_metadata().schema_descr().num_columns())
        .filter(is_unsure)
        .collect();
    if unsure.is_empty() {
        return Ok(footer);
    }
    let mut footer = Arc::unwrap_or_clone(footer).into_builder();
    let (mut row_groups, mut column_index) = (footer.take_row_groups(), footer.take_column_index());
    for &leaf in &unsure {
        for chunk in row_groups
            .iter_mut()
            .map(|group| &mut group.columns_mut()[leaf])
        {
            *chunk = chunk.clone().into_builder().clear_statistics().build()?;
        }
        (column_index.iter_mut().flatten())
            .for_each(|group| group[leaf] = ColumnIndexMetaData::NONE);
    }
    Ok(Arc::new(
        footer
            .set_row_groups(row_groups)
            .set_column_index(column_index)
            .build(),
    ))
}
