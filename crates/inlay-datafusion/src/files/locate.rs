//! Finds the files that a path, a URL or a glob stands for.

use std::path::Path;
use std::sync::Arc;

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::SessionState;
use datafusion::object_store::{self, ObjectMeta, ObjectStore, ObjectStoreExt};
use futures::TryStreamExt;
use glob::{MatchOptions, Pattern};
use inlay_iceberg::Warehouse;
use inlay_iceberg::hive::{self, Folder};
use inlay_text::{Target, place_of, spelling};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use url::Url;

use super::format::Format;
use super::input::Input;
use super::standard_input;
use crate::error::{Lift, unsupported};
use crate::task::warnings_of;
use crate::{Progress, Result};

const GLOB: [char; 3] = ['*', '?', '['];

/// Spells out a `~/` at the start.
pub(crate) fn from_home(path: &str) -> String {
    match path.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest).display().to_string(),
        None => path.to_owned(),
    }
}

/// Gives at least one, in the order of their names. `wanted` picks among the files of a folder.
///
/// Each has those of Hive's folders below the named one that are about a column of the target.
pub(super) async fn locate(
    state: &SessionState,
    path: &str,
    wanted: Option<Format>,
    target: Option<&Target>,
) -> Result<Vec<Arc<Input>>> {
    if path == standard_input::PATH {
        return Ok(vec![Arc::new(
            standard_input::locate(state.config()).await?,
        )]);
    }
    let (listing, local) = (Listing::of(state, path, wanted).await?, Path::new(path));
    match listing.found.is_empty() {
        true if listing.is_folder || local.is_dir() => {
            plan_err!("there is no file of a known format in {path}")
        }
        true => no_such("file", path),
        false => Ok(listing.into_inputs(state, target)),
    }
}

fn no_such<T>(thing: &str, path: &str) -> Result<T> {
    let (own, others) = (path.trim_end_matches('/'), siblings(Path::new(path)));
    let nearest = spelling::nearest_or_nothing(own, others.iter().map(String::as_str));
    plan_err!("there is no {thing} {path}{nearest}")
}

/// The files that a path stands for, which may be none.
pub(super) struct Listing<'a> {
    path: &'a str,
    /// The part of the path before any glob.
    start: &'a str,
    url: ListingTableUrl,
    store: Arc<dyn ObjectStore>,
    is_folder: bool,
    pub(super) found: Vec<ObjectMeta>,
    /// The names of a folder's files that are of another known format.
    pub(super) passed_over: Vec<String>,
    /// Those of its files that are of no known format, and not hidden.
    pub(super) unknown: Vec<String>,
}

/// The path of a file within the folder of a listing.
fn below<'a>(url: &ListingTableUrl, file: &'a ObjectMeta) -> &'a str {
    file.location.as_ref()[url.prefix().as_ref().len()..].trim_start_matches('/')
}

impl<'a> Listing<'a> {
    pub(super) async fn of(
        state: &SessionState,
        path: &'a str,
        wanted: Option<Format>,
    ) -> Result<Self> {
        let local = Path::new(path);
        if local.exists() && !local.is_dir() && !local.is_file() {
            return plan_err!(
                "{path} is a pipe or a device, which cannot be read twice; save it to a file, or name standard input as '-'"
            );
        }
        // A path that exists is taken as it is, even if it looks like a glob.
        let wildcard = path.find(GLOB).filter(|_| !local.exists());
        let folder_end = |at: usize| path[..at].rfind('/').map_or(0, |slash| slash + 1);
        let (start, glob) = path.split_at(wildcard.map_or(path.len(), folder_end));
        let url =
            ListingTableUrl::try_new(url_of(if start.is_empty() { "./" } else { start })?, None)?;
        let store = state.runtime_env().object_store(&url)?;
        let mut found: Vec<ObjectMeta> = match glob {
            "" if !url.is_collection() => match store.head(url.prefix()).await {
                Err(object_store::Error::NotFound { .. }) => {
                    store.list(Some(url.prefix())).try_collect().await?
                }
                file => vec![file?],
            },
            _ if glob.is_empty() || glob.contains('/') => {
                store.list(Some(url.prefix())).try_collect().await?
            }
            _ => store.list_with_delimiter(Some(url.prefix())).await?.objects,
        };
        found.sort_by(|a, b| a.location.cmp(&b.location));
        let is_folder = glob.is_empty() && found.iter().any(|file| !below(&url, file).is_empty());
        let (mut passed_over, mut unknown) = (Vec::new(), Vec::new());
        if is_folder {
            (found.iter()).try_for_each(|file| check_not_a_table(path, below(&url, file)))?;
            let format_of = |file: &ObjectMeta| Format::of_name(file.location.as_ref());
            found.retain(|file| !is_hidden(below(&url, file)));
            let others = found.extract_if(.., |file| format_of(file).is_none());
            unknown.extend(others.map(|file| below(&url, &file).to_owned()));
            let has_parquet = found
                .iter()
                .any(|file| format_of(file) == Some(Format::Parquet));
            let wanted = wanted.or(has_parquet.then_some(Format::Parquet));
            let others = found.extract_if(.., |file| wanted.is_some() && format_of(file) != wanted);
            passed_over.extend(others.map(|file| below(&url, &file).to_owned()));
        } else if !glob.is_empty() {
            let pattern = Pattern::new(glob)
                .map_err(|cause| plan_datafusion_err!("'{path}' is not a glob: {cause}"))?;
            let by_parts = MatchOptions {
                require_literal_separator: true,
                require_literal_leading_dot: true,
                ..MatchOptions::new()
            };
            found.retain(|file| {
                pattern.matches_with(below(&url, file), by_parts)
                    && file.location.filename() != Some("_SUCCESS")
            });
        }
        Ok(Self {
            path,
            start,
            url,
            store,
            is_folder,
            found,
            passed_over,
            unknown,
        })
    }

    /// Leaves out what a wildcard has found in a hidden folder. One whose start the path spells out is meant.
    pub(super) fn leave_out_hidden_folders(&mut self) {
        let (path, url) = (self.path, &self.url);
        let parts = path.split('/').filter(|part| is_hidden_folder(part));
        let meant = Vec::from_iter(parts.filter_map(|part| Pattern::new(part).ok()));
        let is_unmeant = |folder: &str| {
            is_hidden_folder(folder) && !meant.iter().any(|part| part.matches(folder))
        };
        (self.found).retain(|file| !below(url, file).rsplit('/').skip(1).any(is_unmeant));
    }

    /// A folder may be empty, but one that is missing is most likely misspelt. An object store has no such difference.
    pub(super) fn check_place_exists(&self) -> Result<()> {
        let is_there = match self.url.scheme() {
            "file" => Path::new("/").join(self.url.prefix().as_ref()).exists(),
            _ => self.url.is_collection(),
        };
        match is_there || self.is_folder || !self.found.is_empty() {
            true => Ok(()),
            false => no_such("file or folder", self.start),
        }
    }

    pub(super) fn into_inputs(
        self,
        state: &SessionState,
        target: Option<&Target>,
    ) -> Vec<Arc<Input>> {
        let (
            Self {
                path, start, url, ..
            },
            warnings,
        ) = (&self, warnings_of(state.config()));
        let is_read = |folder: &Folder| {
            target.is_some_and(|target| place_of(&folder.column, &target.columns).is_some())
        };
        let mut folders = self
            .found
            .iter()
            .flat_map(|file| hive::folders(below(url, file)));
        if let Some(Folder { column, value }) = folders.find(|folder| !is_read(folder)) {
            warnings.warn(format!(
                "{path}: the values in the names of folders, such as {column}={}, are not read; COPY reads them into a table that has such a column",
                value.unwrap_or_default()
            ));
        }
        let root = match (url.scheme(), url.get_url().authority()) {
            ("file", _) => String::new(),
            ("s3a" | "s3n", bucket) => format!("s3://{bucket}"),
            (scheme, bucket) => format!("{scheme}://{bucket}"),
        };
        let files = self.found.iter().map(|file| {
            let name = match below(url, file) {
                rest if rest.is_empty() || start.is_empty() || start.ends_with('/') => {
                    format!("{start}{rest}")
                }
                rest => format!("{start}/{rest}"),
            };
            Arc::new(Input {
                name,
                address: format!("{root}/{}", file.location),
                store: self.store.clone(),
                folders: hive::folders(below(url, file))
                    .into_iter()
                    .filter(is_read)
                    .collect(),
                meta: file.clone(),
                progress: Progress::of(state.config()),
                warnings: warnings.clone(),
                piped: None,
            })
        });
        files.collect()
    }
}

fn is_hidden(path: &str) -> bool {
    let mut parts = path.rsplit('/');
    parts.next().is_some_and(|name| name.starts_with('.')) || parts.any(is_hidden_folder)
}

/// Writers keep unfinished work in folders such as `_temporary`.
fn is_hidden_folder(name: &str) -> bool {
    name.starts_with(['.', '_']) && !name.contains('=')
}

/// The folder of a table also holds the files that it has replaced.
fn check_not_a_table(folder: &str, file: &str) -> Result<()> {
    match file {
        _ if file.ends_with(".metadata.json") && file.contains("metadata/") => {
            plan_err!(
                "{folder} holds an Iceberg table; read that with iceberg_scan, or name files with a glob"
            )
        }
        _ if file.contains("_delta_log/") => {
            plan_err!(
                "{folder} holds a Delta Lake table, and not all of its files count; name files with a glob"
            )
        }
        _ => Ok(()),
    }
}

fn siblings(file: &Path) -> Vec<String> {
    let folder = file.parent().unwrap_or(Path::new(""));
    let entries = Path::new(".")
        .join(folder)
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    entries
        .take(10_000)
        .map(|entry| folder.join(entry.file_name()).display().to_string())
        .collect()
}

/// A key is taken as it is written, as in a table's metadata. In a URL, DataFusion reads no glob.
pub(crate) fn url_of(path: &str) -> Result<Url> {
    const ENDS_A_PATH: &AsciiSet = &CONTROLS.add(b'%').add(b'#').add(b'?').add(b' ');
    if path.contains("://") {
        let url = Url::parse(&utf8_percent_encode(path, ENDS_A_PATH).to_string());
        return url.map_err(|cause| plan_datafusion_err!("'{path}' is not a URL: {cause}"));
    }
    let absolute = std::path::absolute(path)
        .map_err(|cause| plan_datafusion_err!("'{path}' is not a path: {cause}"))?;
    let url = match path.ends_with('/') || absolute.is_dir() {
        true => Url::from_directory_path(absolute),
        false => Url::from_file_path(absolute),
    };
    // Parsing resolves `..`, which a store refuses.
    let url = url.ok().and_then(|url| Url::parse(url.as_str()).ok());
    url.ok_or_else(|| plan_datafusion_err!("'{path}' is not a path"))
}

/// Gives the session the store of a URL, unless it has one of its own.
pub(crate) async fn connect(state: &SessionState, warehouse: &Warehouse, path: &str) -> Result<()> {
    let (Ok(url), runtime) = (Url::parse(path), state.runtime_env()) else {
        return Ok(());
    };
    if !path.contains("://") || runtime.object_store_registry.get_store(&url).is_ok() {
        return Ok(());
    }
    // DataFusion would take all containers of an account for one.
    if !url.username().is_empty() {
        return unsupported("a file's URL with an @ in it (write az://container/path)");
    }
    if let Some(store) = warehouse.object_store(path).await.lift()? {
        runtime.register_object_store(&url, store);
    }
    Ok(())
}
