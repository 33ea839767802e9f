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
//! - [`options`] are what a statement says about its files.
//! - [`union`] unites the columns of several files, and [`conform`] gives one file's rows those columns.
//! - [`calendar`] corrects the dates that old versions of Spark wrote.
//! - [`export`] writes one file through an [`encoder`], and [`folder`] guards an export to many.

mod avro;
mod calendar;
mod conform;
pub(crate) mod debezium;
mod encoder;
pub(crate) mod export;
pub(crate) mod folder;
mod format;
mod input;
mod locate;

mod options;
mod parquet;
mod standard_input;
pub(super) mod table;
pub(super) mod text;
mod union;

use std::fmt::Arguments;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::datasource::listing::ListingTable;
use datafusion::execution::SessionState;
use inlay_text::{Reader, Target, peek};

use self::avro::AvroFiles;
use self::input::Input;
use self::table::FileTable;
use crate::error::blamed;
use crate::semantics::time::Zone;
use crate::semantics::types::sql_type;
use crate::task::{blocking, warnings_of};
use crate::{Progress, Result, error_message};

pub(crate) use self::format::Format;
pub(crate) use self::locate::{connect, url_of};

pub(crate) use self::options::Options;
pub use self::standard_input::StandardInput;

/// Whether a table consists of files, and so can be read again.
pub(crate) fn is_files(table: &dyn TableProvider) -> bool {
    table.is::<FileTable>()
        || table.is::<ListingTable>()
        || table.is::<parquet::WithoutStatistics>()
}

/// Some files as a table.
pub(crate) struct Opened {
    pub(crate) table: Arc<dyn TableProvider>,
    /// For each column of the target, its place in `table`.
    pub(crate) places: Vec<Option<usize>>,
}

/// Opens a file, a folder or a glob. Text is read as the types of the target, if there is one.
pub(crate) async fn open(
    state: &SessionState,
    path: &str,
    mut options: Options,
    target: Option<Target>,
) -> Result<Opened> {
    let located = locate::locate(
        state,
        &locate::from_home(path),
        options.format,
        target.as_ref(),
    )
    .await?;
    let format = match options.format {
        Some(format) => format,
        None => format_of(&located).await?,
    };
    options.check(format)?;
    target
        .as_ref()
        .map_or(Ok(()), |_| options.check_for_table())?;
    let path = standard_input::name_of(path);
    let table: Arc<dyn TableProvider> = match format {
        Format::Parquet => parquet::open(state, &located, target.as_ref())
            .await
            .map_err(|cause| {
                let text = format!("cannot read {path} as Parquet: {}", error_message(&cause));
                blamed(&cause, text)
            })?,
        Format::Avro => Arc::new(FileTable(Arc::new(
            AvroFiles::open(located, target.as_ref()).await?,
        ))),
        Format::Text(format) => {
            let columns = 0..target.as_ref().map_or(0, |target| target.columns.len());
            let zone = Zone::of_session(state.config_options())?;
            options.text.zone = zone.map(|zone| Arc::new(zone) as _);
            let reader = Reader::new(format, options.text, target, sql_type);
            let files = text::survey(state.config(), located, reader).await?;
            let places = columns
                .map(|column| files.fills(column).then_some(column))
                .collect();
            return Ok(Opened {
                table: Arc::new(FileTable(Arc::new(files))),
                places,
            });
        }
    };
    let schema = table.schema();
    let names: Vec<_> = schema
        .fields()
        .iter()
        .map(|field| field.name().as_str())
        .collect();
    let warn =
        |warning: Arguments<'_>| warnings_of(state.config()).warn(format!("{path}: {warning}"));
    let places = target.map(|to| to.by_name(&names, &warn)).transpose();
    let places = places.map_err(|cause| plan_datafusion_err!("{path}: {cause}"))?;
    Ok(Opened {
        table,
        places: places.unwrap_or_default(),
    })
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
