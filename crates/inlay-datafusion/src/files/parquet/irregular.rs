//! Reads Parquet files one after another, with their footers mended and their rows conformed.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::datasource::physical_plan::parquet::{
    DefaultParquetFileReaderFactory, ParquetFileReaderFactory,
};
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use inlay_parquet::{FooterReader, arrow_metadata};
use inlay_text::Target;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::Statistics;

use super::FOOTERS_AT_ONCE;
use crate::error::blamed;
use crate::files::calendar::{Calendar, FIRST_PLAIN_DAY};
use crate::files::conform::conform;
use crate::files::input::Input;
use crate::files::table::{Batches, FileRows, Files};
use crate::files::union::{for_target, namesake, united};
use crate::{Result, error_message};

#[derive(Debug)]
pub(super) struct IrregularFiles {
    files: Vec<(Arc<Input>, ArrowReaderMetadata)>,
    schema: SchemaRef,
}

impl IrregularFiles {
    pub(super) async fn open(files: Vec<Arc<Input>>, target: Option<&Target>) -> Result<Self> {
        let footers = stream::iter(files.clone())
            .map(footer)
            .buffered(FOOTERS_AT_ONCE);
        let footers: Vec<_> = footers.try_collect().await?;
        let schemas = footers.iter().map(|footer| &**footer.schema());
        let schema = united(files.iter().map(Arc::as_ref).zip(schemas))?;
        Ok(Self {
            schema: Arc::new(for_target(schema, &files, target)),
            files: files.into_iter().zip(footers).collect(),
        })
    }

    fn batches(&self, place: usize, wanted: SchemaRef, rows: usize) -> Result<Batches> {
        let ((file, footer), all) = (self.files[place].clone(), self.schema.fields().clone());
        let roots = (wanted.fields().iter())
            .filter_map(|to| namesake(to.name(), footer.schema().fields(), &all));
        let columns = ProjectionMask::roots(footer.parquet_schema(), roots);
        let calendar = calendar_of(footer.metadata());
        let are_int96: Vec<_> = (footer.parquet_schema().columns().iter().enumerate())
            .filter(|(leaf, _)| columns.leaf_included(*leaf))
            .map(|(_, leaf)| leaf.physical_type() == Physical::INT96)
            .collect();
        let bytes: Box<dyn AsyncFileReader> = DefaultParquetFileReaderFactory::new(
            file.store.clone(),
        )
        .create_reader(0, file.meta.clone().into(), None, &Default::default())?;
        let batches = ParquetRecordBatchStreamBuilder::new_with_metadata(bytes, footer);
        let batches = batches
            .with_projection(columns)
            .with_batch_size(rows)
            .build()?;
        // The `parquet` crate panics on some damage.
        let batches = AssertUnwindSafe(batches).catch_unwind().map(move |batch| {
            let batch = batch.map_err(|_| file.failure("it is damaged"))?;
            let batch = calendar.rebased(
                batch.map_err(|cause| blamed(&cause, format!("{}: {cause}", file.name)))?,
                &are_int96,
            );
            let batch = conform(
                &file,
                &batch.map_err(|cause| file.failure(error_message(&cause)))?,
                &all,
                &wanted,
            )?;
            Ok(FileRows::new(&file.name, batch))
        });
        Ok(batches.boxed())
    }
}

async fn footer(file: Arc<Input>) -> Result<ArrowReaderMetadata> {
    let mut reader = FooterReader::new(file.meta.size);
    loop {
        let bytes = file
            .store
            .get_ranges(&file.meta.location, reader.ranges())
            .await?;
        if let Some(footer) = reader.push(bytes).map_err(|cause| file.failure(cause))? {
            let leaves = footer.file_metadata().schema_descr().columns();
            let has_int96 = leaves
                .iter()
                .any(|leaf| leaf.physical_type() == Physical::INT96);
            // Without INT96 to mend, the types are those that the writer noted, as in a regular file.
            return match has_int96 {
                true => arrow_metadata(footer.into()).map_err(|cause| file.failure(cause)),
                false => ArrowReaderMetadata::try_new(footer.into(), Default::default())
                    .map_err(|cause| file.failure(cause)),
            };
        }
    }
}

fn calendar_of(footer: &ParquetMetaData) -> Calendar {
    let of = footer.file_metadata();
    let entry = |key: &str| {
        let found = of
            .key_value_metadata()?
            .iter()
            .find(|entry| entry.key == key)?;
        Some(found.value.as_deref().unwrap_or_default())
    };
    Calendar::of(entry)
}

/// Whether a file is in Spark's legacy calendar, and may have a value early enough for that to matter.
pub(super) fn needs_rebase(footer: &ParquetMetaData) -> bool {
    let may_be_early = |chunk: &ColumnChunkMetaData| {
        let per_day = match chunk.column_descr().converted_type() {
            ConvertedType::DATE => 1,
            ConvertedType::TIMESTAMP_MILLIS => 86_400_000,
            ConvertedType::TIMESTAMP_MICROS => 86_400_000_000,
            _ => return chunk.column_type() == Physical::INT96,
        };
        let least = match chunk.statistics() {
            Some(Statistics::Int32(of)) => of.min_opt().map(|&least| i64::from(least)),
            Some(Statistics::Int64(of)) => of.min_opt().copied(),
            _ => None,
        };
        least.is_none_or(|least| least < FIRST_PLAIN_DAY * per_day)
    };
    let calendar = calendar_of(footer);
    let mut chunks = footer.row_groups().iter().flat_map(|group| group.columns());
    chunks.any(|chunk| {
        calendar.is_legacy(chunk.column_type() == Physical::INT96) && may_be_early(chunk)
    })
}

impl Files for IrregularFiles {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn read(self: Arc<Self>, _: Vec<usize>, schema: SchemaRef, context: &TaskContext) -> Batches {
        let rows = context.session_config().batch_size();
        let files = stream::iter(0..self.files.len());
        (files
            .map(move |place| self.batches(place, schema.clone(), rows))
            .try_flatten())
        .boxed()
    }
}
