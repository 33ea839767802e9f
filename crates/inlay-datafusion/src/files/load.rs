//! Opens files for the table that a COPY loads them into.

use std::fmt::Arguments;
use std::sync::Arc;

use datafusion::arrow::datatypes::{FieldRef, Fields};
use datafusion::catalog::TableProvider;
use datafusion::common::plan_datafusion_err;
use datafusion::execution::SessionState;
use inlay_iceberg::hive::Folder;
use inlay_text::{Target, place_of};

use super::checked::CheckedFiles;
use super::input::Input;
use super::table::FileTable;
use super::{
    BadRows, Format, NewFiles, Options, locate, open_text, open_typed, settled_format,
    standard_input,
};
use crate::Result;
use crate::semantics::time::Zone;
use crate::semantics::types::optional;
use crate::task::warnings_of;

/// Some files, with their columns matched to those of a table.
pub(crate) struct Opened {
    table: Arc<dyn TableProvider>,
    /// Whether its values have the table's types already.
    is_converted: bool,
    /// The columns of the target, and any new ones after them. If it evolves, a struct has the fields of the files too.
    pub(crate) columns: Fields,
    /// For each of those, its place in the files' rows.
    pub(crate) places: Vec<Option<usize>>,
}

/// Opens the `new` files of a path, or without those all of them. `file_column` is a column of the target.
///
/// Those new files that have no row are no longer among them afterwards.
pub(crate) async fn open(
    state: &SessionState,
    (path, new): (&str, Option<&mut NewFiles>),
    options: Options,
    target: Target,
    file_column: Option<&str>,
) -> Result<Opened> {
    let mut located = match &new {
        Some(new) => new.inputs(),
        None => {
            locate::locate(
                state,
                &locate::from_home(path),
                options.format,
                Some(&target),
            )
            .await?
        }
    };
    if let Some(column) = file_column {
        located
            .iter_mut()
            .for_each(|file| name_in(Arc::make_mut(file), column));
    }
    let format = settled_format(&located, &options).await?;
    if let Format::Text(format) = format {
        let (files, have_rows) = open_text(state, located, format, options, Some(target)).await?;
        new.into_iter()
            .for_each(|new| new.keep_those_with_rows(&have_rows));
        let columns = files.schema().fields().clone();
        return Ok(Opened {
            places: (0..columns.len())
                .map(|at| files.fills(at).then_some(at))
                .collect(),
            columns,
            table: Arc::new(FileTable::of(files)),
            is_converted: true,
        });
    }
    let (path, in_order) = (
        standard_input::name_of(path),
        options.load.bad_rows.is_some(),
    );
    let table = open_typed(state, (path, located), format, Some(&target), in_order).await?;
    let schema = table.schema();
    let target = match target.evolves {
        true => evolved(target, schema.fields()),
        false => target,
    };
    let names = Vec::from_iter(schema.fields().iter().map(|field| field.name().as_str()));
    let warn =
        |warning: Arguments<'_>| warnings_of(state.config()).warn(format!("{path}: {warning}"));
    let places = target.by_name(&names, &warn);
    Ok(Opened {
        table,
        is_converted: false,
        places: places.map_err(|cause| plan_datafusion_err!("{path}: {cause}"))?,
        columns: target.columns,
    })
}

/// Has a file's name stand for a column in the way that a folder's does.
fn name_in(file: &mut Input, column: &str) {
    file.folders.push(Folder {
        column: column.into(),
        value: Some(file.name.clone()),
    });
}

/// Adds the columns that only the files have. One without a type has no value either, and is left out.
fn evolved(target: Target, found: &Fields) -> Target {
    let mut columns = target.columns.to_vec();
    for field in found.iter().filter(|field| !field.data_type().is_null()) {
        let own = optional(field);
        match place_of(field.name(), &target.columns) {
            Some(place) if own.data_type().is_nested() => {
                let known = (*columns[place]).clone();
                columns[place] = Arc::new(known.with_data_type(own.data_type().clone()));
            }
            Some(_) => {}
            None => columns.push(Arc::new(own)),
        }
    }
    Target {
        columns: columns.into(),
        ..target
    }
}

impl Opened {
    /// The rows of the files. Those that cannot go to the table's columns go to `bad_rows`, if that is given.
    ///
    /// `columns` has the place in the rows of each column that is loaded, and the table's column for it.
    pub(crate) fn into_rows(
        self,
        state: &SessionState,
        columns: Vec<(usize, FieldRef)>,
        bad_rows: Option<Arc<BadRows>>,
    ) -> Result<Arc<dyn TableProvider>> {
        let table = self.table.downcast_ref::<FileTable>();
        let Some(FileTable { files, .. }) = table.filter(|_| bad_rows.is_some()).cloned() else {
            return Ok(self.table);
        };
        let zone = Zone::of_session(state.config_options())?;
        Ok(Arc::new(FileTable {
            files: match self.is_converted {
                true => files,
                false => Arc::new(CheckedFiles {
                    files,
                    columns,
                    zone,
                }),
            },
            name_column: None,
            bad_rows,
        }))
    }
}
