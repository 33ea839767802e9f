//! Parquet files that are no table's, through DataFusion's own reader.

use std::slice;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::plan_err;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;

use super::input::Input;
use super::union::united;
use super::url_of;
use crate::Result;

const FOOTERS_AT_ONCE: usize = 32;

pub(super) async fn open(
    state: &SessionState,
    located: &[Arc<Input>],
) -> Result<Arc<dyn TableProvider>> {
    let mut options = state.default_table_options().parquet;
    // The metadata of a field is what marks it as a UUID.
    options.global.skip_metadata = false;
    // In nanoseconds, INT96 wraps around before 1677 and after 2262.
    options.global.coerce_int96 = Some("us".into());
    let format = ParquetFormat::new().with_options(options.clone());
    let files: Vec<&Input> = located
        .iter()
        .map(Arc::as_ref)
        .filter(|file| file.meta.size > 0)
        .collect();
    let footers: Vec<_> = files
        .iter()
        .map(|file| format.infer_schema(state, &file.store, slice::from_ref(&file.meta)))
        .collect();
    let schemas: Vec<_> = stream::iter(footers)
        .buffered(FOOTERS_AT_ONCE)
        .try_collect()
        .await?;
    let is_uniform = schemas
        .iter()
        .all(|own| own.fields() == schemas[0].fields());
    let found = match schemas.first() {
        Some(first) if is_uniform => (**first).clone(),
        _ => united(files.iter().copied().zip(schemas.iter().map(Arc::as_ref)))?,
    };
    if found.fields().is_empty() {
        return plan_err!("no file with any column was found");
    }
    let schema = Schema::new(
        found
            .fields()
            .iter()
            .map(|field| without_ids(field))
            .collect::<Vec<_>>(),
    );
    let checks: Vec<_> = files
        .iter()
        .map(|file| has_sound_statistics(state, file))
        .collect();
    let checks = stream::iter(checks).buffered(FOOTERS_AT_ONCE);
    let are_sound = checks.try_all(async |is_sound| is_sound).await?;
    // Bounds leave NaN out, and DataFusion would skip such rows or take the column for a constant.
    let has_floats = schema
        .flattened_fields()
        .iter()
        .any(|field| field.data_type().is_floating());
    if has_floats || !are_sound {
        (options.global.pruning, options.global.enable_page_index) = (false, false);
        options.global.bloom_filter_on_read = false;
    }
    let listing =
        ListingOptions::new(Arc::new(format.with_options(options))).with_file_extension("");
    let urls = files
        .iter()
        .map(|file| ListingTableUrl::try_new(url_of(&file.name)?, None));
    let config = ListingTableConfig::new_with_multi_paths(urls.collect::<Result<_>>()?)
        .with_listing_options(listing);
    let table = ListingTable::try_new(config.with_schema(Arc::new(schema)))?;
    // DataFusion merges the statistics of files without converting them to one type.
    Ok(match has_floats || !are_sound || !is_uniform {
        true => Arc::new(WithoutStatistics(table)),
        false => Arc::new(table),
    })
}

/// DataFusion takes a missing count of nulls for zero, and old bounds for ones in the column's order.
async fn has_sound_statistics(state: &SessionState, file: &Input) -> Result<bool> {
    let footer = DFParquetMetadata::new(&*file.store, &file.meta)
        .with_file_metadata_cache(Some(
            state.runtime_env().cache_manager.get_file_metadata_cache(),
        ))
        .fetch_metadata()
        .await?;
    let is_sound = |chunk: &ColumnChunkMetaData| {
        let counts_nulls = |of: &Statistics| of.null_count_opt().is_some();
        (chunk.column_descr().max_def_level() == 0 || chunk.statistics().is_none_or(counts_nulls))
            && inlay_parquet::has_sound_bounds(chunk)
    };
    Ok((footer.row_groups().iter().flat_map(|group| group.columns())).all(is_sound))
}

/// Field ids mean something only within the table that a file was written for.
fn without_ids(field: &Field) -> Field {
    let inner = |field: &Arc<Field>| Arc::new(without_ids(field));
    let data_type = match field.data_type() {
        DataType::List(element) => DataType::List(inner(element)),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        other => other.clone(),
    };
    let mut field = field.clone().with_data_type(data_type);
    field
        .metadata_mut()
        .remove(parquet::arrow::PARQUET_FIELD_ID_META_KEY);
    field
}

/// A listing whose scans gather no statistics of its files.
#[derive(Debug)]
struct WithoutStatistics(ListingTable);

#[async_trait::async_trait]
impl TableProvider for WithoutStatistics {
    fn schema(&self) -> Arc<Schema> {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        self.0.table_type()
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut state = crate::write::planner::state_of(session)?.clone();
        state
            .config_mut()
            .options_mut()
            .execution
            .collect_statistics = false;
        self.0.scan(&state, projection, &[], limit).await
    }
}
