//! A spliced file's record of what became of the rows of the file that it replaced.
//!
//! It is the [attachment](super::attachment) `row-changes`. Its header has the name of the old file as
//! `from`, and the ids of the changed columns as `columns`. Three sets of positions in the old file follow:
//! the deleted rows, the changed ones, and those that were assigned the values that they had.

use std::collections::BTreeSet;

use inlay_parquet::{Assembler, Segment};
use serde::{Deserialize, Serialize};

use super::{RowMapping, attachment};
use crate::{LiveFile, Result, Table};

const NAME: &str = "row-changes";

#[derive(Debug)]
pub(crate) struct SpliceRecord {
    /// The name of a committed file.
    pub(crate) from: String,
    pub(crate) rows: RowMapping,
}

#[derive(Serialize, Deserialize)]
struct Header {
    from: String,
    columns: BTreeSet<i32>,
}

impl SpliceRecord {
    /// The record for a splice of `old`.
    ///
    /// If the same transaction wrote that file, no snapshot will have it. The record then goes back to
    /// the file that it was spliced from, and there is none if its rows were new.
    pub(crate) async fn new(
        table: &Table,
        old: &LiveFile,
        rows: &RowMapping,
    ) -> Result<Option<Self>> {
        if old.entry.is_some() {
            let from = table.name_of(old).to_owned();
            return Ok(Some(Self {
                from,
                rows: rows.clone(),
            }));
        }
        Ok(Self::of(table, old).await?.map(|earlier| Self {
            rows: earlier.rows.then(rows),
            ..earlier
        }))
    }

    pub(crate) async fn of(table: &Table, file: &LiveFile) -> Result<Option<Self>> {
        let found = table.attachment(file, NAME).await?;
        Ok(found.and_then(|(Header { from, columns }, sets)| {
            let [deleted, changed, same] = sets.try_into().ok()?;
            let rows = RowMapping {
                deleted,
                assigned: same | &changed,
                changed,
                changed_columns: columns,
            };
            Some(Self { from, rows })
        }))
    }

    pub(crate) fn attach_to(self, file: &mut Assembler) -> Result<Vec<Segment>> {
        let RowMapping {
            deleted,
            assigned,
            changed,
            changed_columns,
        } = self.rows;
        let header = Header {
            from: self.from,
            columns: changed_columns,
        };
        let same = assigned - &changed;
        Ok(file.attach(
            NAME,
            attachment::encode(&header, [&deleted, &changed, &same])?,
        ))
    }
}
