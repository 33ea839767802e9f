//! Files that a statement names by their path.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use url::Url;

use super::Planner;
use super::tables::Found;
use crate::error::{Lift, unsupported};
use crate::{Result, error_message};

const GLOB: [char; 3] = ['*', '?', '['];

impl Planner {
    /// `FROM 'path'`: a Parquet file, a folder of them, or a glob.
    pub(super) async fn file(&self, path: &str) -> Result<Found> {
        let local = Path::new(path);
        let extension = local
            .extension()
            .and_then(|extension| extension.to_str())
            .unwrap_or_default()
            .to_lowercase();
        if ["csv", "tsv", "json", "jsonl", "ndjson", "avro", "gz", "zst"]
            .contains(&extension.as_str())
        {
            return unsupported(format!(
                "reading a .{extension} file, as opposed to a Parquet file,"
            ));
        }
        self.connect_to(path).await?;
        // A path that exists is taken as it is, even if it looks like a glob.
        let url = match local.exists() {
            true => ListingTableUrl::parse(file_url(path)?)?,
            false if path.contains("://") => in_store(path)?,
            false if path.contains(GLOB) => ListingTableUrl::parse(path)?,
            false => return plan_err!("there is no file {path}"),
        };
        let provider = self
            .parquet(
                url,
                if local.is_dir() || path.ends_with('/') {
                    ".parquet"
                } else {
                    ""
                },
            )
            .await;
        let provider = provider.map_err(|cause| {
            plan_datafusion_err!("cannot read {path} as Parquet: {}", error_message(&cause))
        })?;
        let name = local
            .file_stem()
            .map_or(path.into(), |stem| stem.to_string_lossy());
        Ok(Found {
            provider,
            name: vec![name.into_owned()],
            is_plain: false,
        })
    }

    /// Gives the session the store of a URL, unless it has one of its own.
    pub(super) async fn connect_to(&self, path: &str) -> Result<()> {
        let (Ok(url), runtime) = (Url::parse(path), self.state.runtime_env()) else {
            return Ok(());
        };
        if !path.contains("://") || runtime.object_store_registry.get_store(&url).is_ok() {
            return Ok(());
        }
        // DataFusion would take all containers of an account for one.
        if !url.username().is_empty() {
            return unsupported("a file's URL with an @ in it (write az://container/path)");
        }
        if let Some(store) = self
            .transaction
            .warehouse()
            .object_store(path)
            .await
            .lift()?
        {
            runtime.register_object_store(&url, store);
        }
        Ok(())
    }

    async fn parquet(
        &self,
        url: ListingTableUrl,
        extension: &str,
    ) -> Result<Arc<dyn TableProvider>> {
        // A folder may have changed since the last statement.
        if let Some(listings) = self
            .state
            .runtime_env()
            .cache_manager
            .get_list_files_cache()
        {
            listings.clear();
        }
        let mut format = self.state.default_table_options().parquet;
        // The metadata of a field is what marks it as a UUID.
        format.global.skip_metadata = false;
        let options = |format| {
            ListingOptions::new(Arc::new(ParquetFormat::new().with_options(format)))
                .with_file_extension(extension)
        };
        let found = options(format.clone())
            .infer_schema(&*self.state, &url)
            .await?;
        if found.fields().is_empty() {
            return plan_err!("no file with any column was found");
        }
        let schema = Arc::new(Schema::new(
            found
                .fields()
                .iter()
                .map(|field| without_ids(field))
                .collect::<Vec<_>>(),
        ));
        let has_floats = schema
            .flattened_fields()
            .iter()
            .any(|field| field.data_type().is_floating());
        let table = |format| {
            ListingTable::try_new(
                ListingTableConfig::new(url)
                    .with_listing_options(options(format))
                    .with_schema(schema),
            )
        };
        if !has_floats {
            return Ok(Arc::new(table(format)?));
        }
        // Bounds leave NaN out, and DataFusion would skip such rows or take the column for a constant.
        (format.global.pruning, format.global.enable_page_index) = (false, false);
        Ok(Arc::new(WithoutStatistics(table(format)?)))
    }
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

/// DataFusion reads `*` and `[` in a plain path as a glob, but not in a URL.
pub(super) fn url_to_write(target: &str) -> Result<String> {
    if target.contains("://") {
        Ok(as_url(target))
    } else {
        file_url(target)
    }
}

/// A key is taken as it is written, as in a table's metadata.
fn as_url(location: &str) -> String {
    const ENDS_A_PATH: &AsciiSet = &CONTROLS.add(b'%').add(b'#').add(b'?').add(b' ');
    utf8_percent_encode(location, ENDS_A_PATH).to_string()
}

fn in_store(path: &str) -> Result<ListingTableUrl> {
    let fixed = path.find(GLOB).and_then(|at| path[..at].rfind('/'));
    let (start, glob) = path.split_at(fixed.map_or(path.len(), |slash| slash + 1));
    let invalid =
        |cause: &dyn std::fmt::Display| plan_datafusion_err!("'{path}' is not a URL: {cause}");
    let glob = (!glob.is_empty())
        .then(|| glob::Pattern::new(glob))
        .transpose();
    ListingTableUrl::try_new(
        Url::parse(&as_url(start)).map_err(|e| invalid(&e))?,
        glob.map_err(|e| invalid(&e))?,
    )
}

fn file_url(path: &str) -> Result<String> {
    let absolute = std::path::absolute(path)
        .map_err(|cause| plan_datafusion_err!("'{path}' is not a path: {cause}"))?;
    let url = if path.ends_with('/') || absolute.is_dir() {
        Url::from_directory_path(absolute)
    } else {
        Url::from_file_path(absolute)
    };
    Ok(url
        .map_err(|()| plan_datafusion_err!("'{path}' is not a path"))?
        .into())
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
