//! Hands data files to DataFusion's Parquet source, under footers that it cannot misread.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::internal_datafusion_err;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{ParquetFileMetrics, ParquetFileReaderFactory};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet};
use futures::FutureExt;
use futures::future::BoxFuture;
use iceberg::spec::Schema;
use inlay_iceberg::{FileReader, LiveFile, Version};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::basic::Type as Physical;
use parquet::errors::Result;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataBuilder};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

#[derive(Debug)]
pub(super) struct Readers(pub(super) Version);

struct Reader {
    inner: FileReader,
    file: Arc<LiveFile>,
    schema: Arc<Schema>,
    bytes_scanned: Count,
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
        let file = file
            .extensions
            .get::<Arc<LiveFile>>()
            .ok_or_else(|| internal_datafusion_err!("not a table's file"))?;
        let inner = self.0.table().reader(file.clone());
        Ok(Box::new(Reader {
            inner,
            file: file.clone(),
            schema: self.0.schema().clone(),
            bytes_scanned,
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
            present(
                self.inner.get_metadata(options).await?,
                &self.file,
                &self.schema,
            )
        }
        .boxed()
    }
}

/// The footer with each column under the name that its field id has now, so that values,
/// statistics and bloom filters all go by id, and without bounds that may hide a NaN.
fn present(
    footer: Arc<ParquetMetaData>,
    file: &LiveFile,
    schema: &Schema,
) -> Result<Arc<ParquetMetaData>> {
    let old = footer.file_metadata();
    let id = |node: &Type| {
        Some(node.get_basic_info())
            .filter(|info| info.has_id())
            .map(|info| info.id())
    };
    let names: Vec<_> = (old.schema().get_fields().iter().enumerate())
        .map(
            |(i, column)| match id(column).and_then(|id| schema.as_struct().field_by_id(id)) {
                Some(field) => field.name.clone(),
                None => format!("\0dropped {i}"),
            },
        )
        .collect();
    let unsure: Vec<_> = (0..old.schema_descr().num_columns())
        .filter(|&leaf| {
            let column = old.schema_descr().column(leaf);
            let nans = id(column.self_type()).and_then(|id| file.data.nan_value_counts().get(&id));
            matches!(column.physical_type(), Physical::FLOAT | Physical::DOUBLE) && nans != Some(&0)
        })
        .collect();
    // An embedded Arrow schema would bring back the old names, and the writer's own types.
    let has_arrow_schema = old
        .key_value_metadata()
        .into_iter()
        .flatten()
        .any(|pair| pair.key == ARROW_SCHEMA_META_KEY);
    let columns = old.schema().get_fields().iter().zip(&names);
    if unsure.is_empty()
        && !has_arrow_schema
        && columns.clone().all(|(column, name)| column.name() == name)
    {
        return Ok(footer);
    }

    let columns = columns
        .map(|(column, name)| renamed(column, name))
        .collect::<Result<_>>()?;
    let root = Type::group_type_builder(old.schema().name())
        .with_fields(columns)
        .build()?;
    let (descriptor, created_by) = (
        Arc::new(SchemaDescriptor::new(Arc::new(root))),
        old.created_by().map(str::to_owned),
    );
    let new = FileMetaData::new(
        old.version(),
        old.num_rows(),
        created_by,
        None,
        descriptor,
        old.column_orders().cloned(),
    );
    let (mut row_groups, mut column_index) =
        (footer.row_groups().to_vec(), footer.column_index().cloned());
    for &leaf in &unsure {
        for chunk in row_groups
            .iter_mut()
            .map(|group| &mut group.columns_mut()[leaf])
        {
            *chunk = chunk.clone().into_builder().clear_statistics().build()?;
        }
        column_index
            .iter_mut()
            .flatten()
            .for_each(|group| group[leaf] = ColumnIndexMetaData::NONE);
    }
    let footer = ParquetMetaDataBuilder::new(new)
        .set_row_groups(row_groups)
        .set_column_index(column_index)
        .set_offset_index(footer.offset_index().cloned());
    Ok(Arc::new(footer.build()))
}

fn renamed(column: &TypePtr, name: &str) -> Result<TypePtr> {
    let info = column.get_basic_info();
    let (id, logical) = (
        info.has_id().then(|| info.id()),
        info.logical_type_ref().cloned(),
    );
    let renamed = match &**column {
        &Type::PrimitiveType {
            physical_type,
            type_length,
            scale,
            precision,
            ..
        } => Type::primitive_type_builder(name, physical_type)
            .with_length(type_length)
            .with_precision(precision)
            .with_scale(scale)
            .with_repetition(info.repetition())
            .with_converted_type(info.converted_type())
            .with_logical_type(logical)
            .with_id(id)
            .build(),
        Type::GroupType { fields, .. } => Type::group_type_builder(name)
            .with_fields(fields.clone())
            .with_repetition(info.repetition())
            .with_converted_type(info.converted_type())
            .with_logical_type(logical)
            .with_id(id)
            .build(),
    };
    Ok(Arc::new(renamed?))
}
