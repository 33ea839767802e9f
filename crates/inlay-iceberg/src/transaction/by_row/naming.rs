//! Tells the user which row another writer got to first, and what that writer did to it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, Fields};
use arrow::util::display::array_value_to_string;
use itertools::Itertools;

use super::interim::Commit;
use super::step::Step;
use super::values::{primary_key, read};
use crate::change::Notes;
use crate::transaction::conflicts::file_name;
use crate::types::{is_unreadable, is_uuid};
use crate::{LiveFile, Result, Table};

/// A row of a table without a primary key is shown by so many of its first columns.
const SHOWN_COLUMNS: usize = 4;
const SHOWN_CHARACTERS: usize = 60;

/// How a commit touched a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Touch {
    /// The row stayed in its place, and was assigned a value.
    Updated,
    /// The row left its place.
    Left,
    /// The row entered its place.
    Entered,
}

/// A row that a commit touched.
pub(super) struct Touched<'a> {
    pub(super) file: &'a Arc<LiveFile>,
    pub(super) position: u64,
    pub(super) how: Touch,
}

impl Touched<'_> {
    /// Words such as "updated the row (id = 7) in snapshot 81".
    pub(super) async fn tell(
        &self,
        table: &Table,
        commit: &Commit,
        steps: &[Step],
    ) -> Result<String> {
        let verb = self.verb(table, steps).await?;
        Ok(format!(
            "{verb} the row {} in {commit}",
            self.name(table).await?
        ))
    }

    async fn verb(&self, table: &Table, steps: &[Step]) -> Result<&'static str> {
        let (mut has_left, mut has_entered) = (false, false);
        for step in steps {
            let rows = step.rows(table).await?;
            if let Some(after) = &step.after
                && self.how == Touch::Left
                && after.is_carrier()
                && self.is_carried_by(table, after, &rows.entered).await?
            {
                return Ok("updated");
            }
            has_left |= !rows.left.is_empty();
            // A carrier has no rows but those that an update or a merge of carriers put there.
            has_entered |= !rows.entered.is_empty() && !step.has_carrier();
        }
        Ok(match self.how {
            Touch::Updated => "updated",
            Touch::Left if has_entered => "deleted or rewrote",
            Touch::Left => "deleted",
            Touch::Entered if self.file.is_carrier() => "updated",
            Touch::Entered if has_left => "inserted or rewrote",
            Touch::Entered => "inserted",
        })
    }

    /// Whether one of these rows of a carrier has the same home as this one.
    async fn is_carried_by(
        &self,
        table: &Table,
        carrier: &LiveFile,
        rows: &roaring::RoaringTreemap,
    ) -> Result<bool> {
        let (own, at) = (Notes::of(table, self.file).await?, [self.position]);
        let home = own.as_ref().as_ref().and_then(|notes| notes.at(&at).next());
        let home = home.unwrap_or((table.name_of(self.file), self.position));
        let notes = Notes::of(table, carrier).await?;
        let mut homes = (0..).zip(notes.iter().flat_map(Notes::iter));
        Ok(homes.any(|(row, of_row)| of_row == home && rows.contains(row)))
    }

    /// Its primary key, or else its first values and its place.
    pub(super) async fn name(&self, table: &Table) -> Result<String> {
        let (key, all) = (primary_key(table)?, table.stored_columns()?);
        let plain = (all[..table.lineage_columns().start].iter())
            .filter(|column| !column.data_type().is_nested() && !is_unreadable(column));
        let (columns, mut parts): (Fields, _) = match key.is_empty() {
            true => {
                let place = format!("at position {} of {}", self.position, file_name(self.file));
                (plain.take(SHOWN_COLUMNS).cloned().collect(), vec![place])
            }
            false => (key, Vec::new()),
        };
        let show_all = |_: &[u64], values: &[ArrayRef]| {
            let mut pairs = (columns.iter().zip(values)).map(|(column, value)| {
                format!("{} = {}", column.name(), show(value, is_uuid(column)))
            });
            parts.insert(0, format!("({})", pairs.join(", ")));
            Ok(false)
        };
        if !columns.is_empty() {
            let row = [self.position].into();
            read(table, self.file, columns.clone(), &row, show_all).await?;
        }
        Ok(parts.join(" "))
    }
}

/// The first value of an array, much as SQL would write it.
fn show(values: &ArrayRef, is_uuid: bool) -> String {
    let mut text = array_value_to_string(values, 0).unwrap_or_else(|_| "?".into());
    if is_uuid && let Ok(uuid) = uuid::Uuid::try_parse(&text) {
        text = uuid.to_string();
    }
    if let Some((end, _)) = text.char_indices().nth(SHOWN_CHARACTERS) {
        text.replace_range(end.., "…");
    }
    match values.data_type() {
        _ if values.is_null(0) => "NULL".into(),
        of_type if of_type.is_numeric() || *of_type == DataType::Boolean => text,
        _ => format!("'{}'", text.replace('\'', "''")),
    }
}
