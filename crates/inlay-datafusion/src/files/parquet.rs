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
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};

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
    let found = match &schemas[..] {
        [first, rest @ ..] if rest.iter().all(|other| other.fields() == first.fields()) => {
            (**first).clone()
        }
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
    let has_floats = schema
        .flattened_fields()
        .iter()
        .any(|field| field.data_type().is_floating());
    if has_floats {
        // Bounds leave NaN out, and DataFusion would skip such rows or take the column for a constant.
        (options.global.pruning, options.global.enable_page_index) = (false, false);
    }
    let listing =
        ListingOptions::new(Arc::new(format.with_options(options))).with_file_extension("");
    let urls = files
        .iter()
        .map(|file| ListingTableUrl::try_new(url_of(&file.name)?, None));
    let config = ListingTableConfig::new_with_multi_paths(urls.collect::<Result<_>>()?)
        .with_listing_options(listing);
    let table = ListingTable::try_new(config.with_schema(Arc::new(schema)))?;
    Ok(match has_floats {
        true => Arc::new(WithoutStatistics(table)),
        false => Arc::new(table),
    })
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
