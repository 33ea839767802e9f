//! DataFusion's Parquet source, set up to read the files of a table.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{ScalarValue, internal_datafusion_err};
use datafusion::config::TableParquetOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileScanConfigBuilder, FileSource, ParquetSource};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::projection::ProjectionExprs;
use iceberg::spec::SchemaRef;
use inlay_iceberg::types::{Form, arrow_schema};
use inlay_iceberg::{LiveFile, Table};
use parquet::arrow::RowNumber;

use super::adapter::Adapters;
use super::lineage;
use super::reader::Readers;
use super::target::{FILE_ID, ROW};
use crate::error::Lift;
use crate::{Progress, Result};

/// The inner name of `_file`, which a table may also have a column of its own for.
pub(super) const LOCATION: &str = "__inlay_location";

impl Readers {
    pub(super) fn new(table: Table, schema: SchemaRef, progress: Progress) -> Result<Self> {
        let adapters = Adapters::new(arrow_schema(&schema, Form::Stored).lift()?);
        Ok(Self {
            table: Arc::new(table),
            schema,
            adapters: Arc::new(adapters),
            progress,
        })
    }

    /// The table's columns, then the location, the number and the lineage of a row's file, and perhaps its position.
    pub(super) fn columns(&self, with_positions: bool) -> Result<TableSchema> {
        let mut place = vec![
            Field::new(LOCATION, DataType::Utf8View, true),
            Field::new(FILE_ID, DataType::UInt32, true),
        ];
        place.extend(lineage::inherited_fields());
        let row_number = Field::new(ROW, DataType::Int64, true).with_extension_type(RowNumber);
        Ok(
            TableSchema::builder(arrow_schema(&self.schema, Form::Queried).lift()?)
                .with_table_partition_cols(place)
                .with_virtual_columns(Vec::from_iter(with_positions.then_some(row_number)))
                .build(),
        )
    }

    /// A scan that still lacks its files. The expressions are over the [columns](Self::columns).
    pub(super) fn scan(
        &self,
        columns: TableSchema,
        mut options: TableParquetOptions,
        predicate: Option<Arc<dyn PhysicalExpr>>,
        projection: &ProjectionExprs,
    ) -> Result<FileScanConfigBuilder> {
        // In nanoseconds, INT96 wraps around before 1677 and after 2262.
        options.global.coerce_int96 = Some("us".into());
        let mut source = ParquetSource::new(columns)
            .with_table_parquet_options(options)
            .with_parquet_file_reader_factory(Arc::new(self.clone()));
        if let Some(predicate) = predicate {
            source = source.with_predicate(predicate);
        }
        let source = source
            .try_pushdown_projection(projection)?
            .ok_or_else(|| internal_datafusion_err!("a projection was refused"))?;
        // The readers go to the table's own storage, so this object store is never asked.
        Ok(
            FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), source)
                .with_expr_adapter(Some(self.adapters.clone())),
        )
    }
}

/// A file as the source takes it. Its rows name it by `id`.
pub(super) fn entry(file: &Arc<LiveFile>, id: u32) -> PartitionedFile {
    let mut place = vec![
        ScalarValue::Utf8View(Some(file.location().into())),
        id.into(),
    ];
    place.extend(lineage::inherited_by(file));
    PartitionedFile::new(file.location(), file.size())
        .with_partition_values(place)
        .with_extension(file.clone())
}

/// What [`entry`] was given.
pub(super) fn file_of(entry: &PartitionedFile) -> Result<(&Arc<LiveFile>, u32)> {
    match (entry.extensions.get(), entry.partition_values.get(1)) {
        (Some(file), Some(&ScalarValue::UInt32(Some(id)))) => Ok((file, id)),
        _ => Err(internal_datafusion_err!("not a table's file")),
    }
}
