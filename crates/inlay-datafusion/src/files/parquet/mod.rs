//! Parquet files that are no table's.
//!
//! DataFusion's reader prunes them and reads them in parallel. Those that it would get wrong go through
//! [`irregular`].

mod irregular;

use std::collections::HashSet;
use std::slice;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DataFusionError, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, TableType};
use futures::{StreamExt, TryStreamExt, stream};
use inlay_text::Target;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;

use self::irregular::{IrregularFiles, needs_rebase};
use super::input::Input;
use super::table::{FileTable, Files};
use super::union::{for_target, united};
use super::url_of;
use crate::Result;
use crate::node::Plan;
use crate::semantics::types::map_children;
use crate::task::state_of;

const FOOTERS_AT_ONCE: usize = 32;

/// Reads the files one after another, so that it is known which rows are from which.
pub(super) async fn open_in_order(
    located: &[Arc<Input>],
    target: Option<&Target>,
) -> Result<FileTable> {
    let files = located.iter().filter(|file| file.meta.size > 0);
    let files = IrregularFiles::open(files.cloned().collect(), target).await?;
    match files.schema().fields().is_empty() {
        true => plan_err!("no file with any column was found"),
        false => Ok(FileTable::of(files)),
    }
}

pub(super) async fn open(
    state: &SessionState,
    located: &[Arc<Input>],
    target: Option<&Target>,
) -> Result<Arc<dyn TableProvider>> {
    let mut options = state.default_table_options().parquet;
    // The metadata of a field is what marks it as a UUID.
    options.global.skip_metadata = false;
    // In nanoseconds, INT96 wraps around before 1677 and after 2262.
    options.global.coerce_int96 = Some("us".into());
    let format = ParquetFormat::new().with_options(options.clone());
    let files: Vec<_> = located
        .iter()
        .filter(|file| file.meta.size > 0)
        .cloned()
        .collect();
    let irregular = async || {
        let own = IrregularFiles::open(files.clone(), target).await?;
        Ok(Arc::new(FileTable::of(own)) as Arc<dyn TableProvider>)
    };
    // DataFusion's reader finds a file by its URL.
    if files.iter().any(|file| file.piped.is_some()) {
        return irregular().await;
    }
    let footers = files.iter().map(|file| async {
        let schema = format
            .infer_schema(state, &file.store, slice::from_ref(&file.meta))
            .await?;
        Result::<_>::Ok((schema, Traits::of(state, file).await?))
    });
    let footers = stream::iter(Vec::from_iter(footers)).buffered(FOOTERS_AT_ONCE);
    let (schemas, traits): (Vec<_>, Vec<_>) = match footers.try_collect().await {
        Ok(found) => found,
        Err(cause) => return irregular().await.map_err(|_: DataFusionError| cause),
    };
    let is_uniform = schemas
        .iter()
        .all(|own| own.fields() == schemas[0].fields());
    let found = match schemas.first() {
        Some(first) if is_uniform => (**first).clone(),
        _ => united(
            files
                .iter()
                .map(Arc::as_ref)
                .zip(schemas.iter().map(Arc::as_ref)),
        )?,
    };
    if found.fields().is_empty() {
        return plan_err!("no file with any column was found");
    }
    let schema = without_ids(&found);
    let names = |schema: &Schema| HashSet::<_>::from_iter(paths(schema.fields()));
    // DataFusion matches names by their exact spelling, and fills in no field within a map or a large list.
    let is_rigid = |field: &&Field| {
        matches!(
            field.data_type(),
            DataType::Map(..) | DataType::LargeList(_)
        )
    };
    let is_reshaped = !is_uniform && {
        let all = names(&schema);
        (schemas.iter()).any(|own| {
            !names(own).is_subset(&all)
                || own.flattened_fields().iter().any(is_rigid) && names(own) != all
        })
    };
    if is_reshaped
        || traits.iter().any(|of| of.is_irregular)
        || files.iter().any(|file| !file.folders.is_empty())
        || for_target(schema.clone(), &files, target) != schema
    {
        return irregular().await;
    }
    let are_sound = traits.iter().all(|of| of.has_sound_statistics);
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

/// What the footer of one file means for DataFusion's reader.
struct Traits {
    /// It takes a missing count of nulls for zero, and old bounds for ones in the column's order.
    has_sound_statistics: bool,
    is_irregular: bool,
}

impl Traits {
    async fn of(state: &SessionState, file: &Input) -> Result<Self> {
        let footer = DFParquetMetadata::new(&*file.store, &file.meta)
            .with_file_metadata_cache(Some(
                state.runtime_env().cache_manager.get_file_metadata_cache(),
            ))
            .fetch_metadata()
            .await?;
        let is_sound = |chunk: &ColumnChunkMetaData| {
            let counts_nulls = |of: &Statistics| of.null_count_opt().is_some();
            (chunk.column_descr().max_def_level() == 0
                || chunk.statistics().is_none_or(counts_nulls))
                && inlay_parquet::has_sound_bounds(chunk)
        };
        let chunks = || footer.row_groups().iter().flat_map(|group| group.columns());
        Ok(Self {
            has_sound_statistics: chunks().all(is_sound),
            is_irregular: inlay_parquet::miscounts_rows(&footer)
                || needs_rebase(&footer)
                || chunks().any(|chunk| chunk.dictionary_page_offset() == Some(0)),
        })
    }
}

/// The names that lead to each column, and to each field of a struct within one.
fn paths(fields: &Fields) -> Vec<Vec<String>> {
    fn within(of_type: &DataType) -> Vec<Vec<String>> {
        match of_type {
            DataType::Struct(fields) => paths(fields),
            DataType::List(inner) | DataType::LargeList(inner) | DataType::Map(inner, _) => {
                within(inner.data_type())
            }
            _ => Vec::new(),
        }
    }
    let of_field = |field: &FieldRef| {
        let below = within(field.data_type()).into_iter().chain([Vec::new()]);
        Vec::from_iter(below.map(|rest| [vec![field.name().clone()], rest].concat()))
    };
    fields.iter().flat_map(of_field).collect()
}

/// Field ids mean something only within the table that a file was written for.
fn without_ids(schema: &Schema) -> Schema {
    Schema::new(Vec::from_iter(
        schema.fields().iter().map(|field| without_id(field)),
    ))
}

fn without_id(field: &Field) -> Field {
    let data_type = map_children(field.data_type(), without_id);
    let mut field = field.clone().with_data_type(data_type);
    field
        .metadata_mut()
        .remove(parquet::arrow::PARQUET_FIELD_ID_META_KEY);
    field
}

/// A listing whose scans gather no statistics of its files.
#[derive(Debug)]
pub(super) struct WithoutStatistics(ListingTable);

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
    ) -> Result<Plan> {
        let mut state = state_of(session)?.clone();
        state
            .config_mut()
            .options_mut()
            .execution
            .collect_statistics = false;
        self.0.scan(&state, projection, &[], limit).await
    }
}
