//! Files that a statement names by their path.
//!
//! ```text
//! locate → format → parquet                           DataFusion's reader, for regular files
//!                           → conform → table         all others
//!                 → input → avro → conform → table
//!                         → text → table              CSV, TSV and JSON, through `inlay-text`
//! ```
//!
//! - [`debezium`] reads change events from JSON or Avro, and [`standard_input`] is the file `-`.
//! - [`load`] opens files for a COPY, and [`landing`] finds the new ones. [`bad_rows`] keeps the rows that text
//!   files set aside, and those of other files that fail when they are [`checked`].
//! - [`options`] are what a statement says about its files.
//! - [`union`] unites the columns of several files, and [`conform`] gives one file's rows those columns.
//! - [`calendar`] corrects the dates that old versions of Spark wrote.
//! - [`export`] writes one file through an [`encoder`], and [`folder`] guards an export to many.

mod avro;
mod bad_rows;
mod calendar;
mod checked;
mod conform;
pub(crate) mod debezium;
mod encoder;
pub(crate) mod export;
pub(crate) mod folder;
mod format;
mod input;
mod landing;
pub(crate) mod load;
mod locate;
mod options;
mod parquet;
mod standard_input;
pub(super) mod table;
pub(super) mod text;
mod twins;
mod union;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::plan_err;
use datafusion::datasource::listing::ListingTable;
use datafusion::execution::SessionState;
use inlay_text::{Reader, Target, TextFiles, TextFormat, peek};

use self::avro::AvroFiles;
use self::input::Input;
use self::table::FileTable;
use crate::error::blamed;
use crate::semantics::time::Zone;
use crate::semantics::types::sql_type;
use crate::task::blocking;
use crate::{Progress, Result, error_message};

pub(crate) use self::bad_rows::BadRows;
pub(crate) use self::format::Format;
pub(crate) use self::landing::NewFiles;
pub(crate) use self::locate::{connect, from_home, url_of};
pub(crate) use self::options::Options;
pub use self::standard_input::StandardInput;

/// Whether a table consists of files, and so can be read again.
pub(crate) fn is_files(table: &dyn TableProvider) -> bool {
    table.is::<FileTable>()
        || table.is::<ListingTable>()
        || table.is::<parquet::WithoutStatistics>()
}

/// Whether the last column of a table is the hidden one with each row's file.
pub(crate) fn has_name_column(table: &dyn TableProvider) -> bool {
    (table.downcast_ref::<FileTable>()).is_some_and(|table| table.name_column.is_some())
}

/// Opens a file, a folder or a glob. With `name_column`, it has a last column of that name with each row's file.
pub(crate) async fn open(
    state: &SessionState,
    path: &str,
    options: Options,
    name_column: Option<&'static str>,
) -> Result<Arc<dyn TableProvider>> {
    let located = locate::locate(state, &from_home(path), options.format, None).await?;
    let table = match settled_format(&located, &options).await? {
        Format::Text(format) => {
            let (files, _) = open_text(state, located, format, options, None).await?;
            Arc::new(FileTable::of(files))
        }
        format => {
            let files = (standard_input::name_of(path), located);
            open_typed(state, files, format, None, name_column.is_some()).await?
        }
    };
    Ok(match table.downcast_ref::<FileTable>() {
        Some(table) => Arc::new(table.clone().with_name_column(name_column)),
        None => table,
    })
}

/// Text is read as the types of the target, if there is one. Also returns whether each file has any row.
async fn open_text(
    state: &SessionState,
    files: Vec<Arc<Input>>,
    format: TextFormat,
    mut options: Options,
    target: Option<Target>,
) -> Result<(TextFiles, Vec<bool>)> {
    let zone = Zone::of_session(state.config_options())?;
    options.text.zone = zone.map(|zone| Arc::new(zone) as _);
    let reader = Reader::new(format, options.text, target, sql_type);
    text::survey(state.config(), files, reader).await
}

/// Opens Parquet or Avro. With `in_order`, the result is a [`FileTable`].
async fn open_typed(
    state: &SessionState,
    (path, files): (&str, Vec<Arc<Input>>),
    format: Format,
    target: Option<&Target>,
    in_order: bool,
) -> Result<Arc<dyn TableProvider>> {
    let table = match format {
        Format::Avro => {
            return Ok(Arc::new(FileTable::of(
                AvroFiles::open(files, target).await?,
            )));
        }
        _ if in_order => {
            (parquet::open_in_order(&files, target).await).map(|table| Arc::new(table) as _)
        }
        _ => parquet::open(state, &files, target).await,
    };
    table.map_err(|cause| {
        let text = format!("cannot read {path} as Parquet: {}", error_message(&cause));
        blamed(&cause, text)
    })
}

/// The format that the options or the files tell. Fails if an option does not apply to it.
async fn settled_format(files: &[Arc<Input>], options: &Options) -> Result<Format> {
    let format = match options.format {
        Some(format) => format,
        None => format_of(files).await?,
    };
    options.check(format).map(|()| format)
}

async fn format_of(files: &[Arc<Input>]) -> Result<Format> {
    let mut named = files
        .iter()
        .filter_map(|file| Some((Format::of_name(&file.name)?, &file.name)));
    let Some((format, first)) = named.next() else {
        let file = files
            .iter()
            .find(|file| file.meta.size > 0)
            .unwrap_or(&files[0])
            .clone();
        if let Some(batch) = inlay_text::File::batch(&*file) {
            return Ok(Format::of_bytes(batch.start()));
        }
        return blocking(move || {
            let start = (file.open(&Progress::default())).and_then(|bytes| peek(bytes, 256));
            Ok(Format::of_bytes(
                &start.map_err(|cause| file.failed_read(cause))?.0,
            ))
        })
        .await;
    };
    match named.find(|(other, _)| *other != format) {
        Some((other, second)) => {
            plan_err!("{first} is {format}, but {second} is {other}; name one kind with a glob")
        }
        None => Ok(format),
    }
}
