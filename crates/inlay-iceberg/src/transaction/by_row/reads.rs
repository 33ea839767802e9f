//! Tests the old and new values of the rows that others changed against what a transaction's scans wanted.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use roaring::RoaringTreemap;

use super::naming::{Touch, Touched};
use super::step::Step;
use super::values::{Search, read};
use super::{check_count, or_conflict};
use crate::change::positions_after;
use crate::transaction::Read;
use crate::transaction::conflicts::Divergence;
use crate::{Error, LiveFile, Result, Table};

/// Tells which rows a scan wanted. In doubt, it wanted a row.
pub trait RowFilter: Debug + Send + Sync {
    /// The columns that it needs, by their places in the schema of the version that was scanned.
    fn columns(&self) -> &[usize];

    /// One answer for each of `count` rows, given those columns in their stored form.
    fn rows(&self, columns: &[ArrayRef], count: usize) -> BooleanBuffer;
}

/// Rows of one file that a scan wanted, and that a commit touched in the same way.
struct Wanted<'a> {
    file: &'a Arc<LiveFile>,
    rows: RoaringTreemap,
    how: Touch,
}

impl Divergence<'_> {
    /// No row that these scans of a branch wanted was added, changed or removed. Files alone left that in doubt.
    ///
    /// With `passes_inserts`, rows that were inserted without a look at the table do not count.
    pub(in crate::transaction) async fn check_read_rows(
        &self,
        branch: &str,
        reads: &[&Read],
        passes_inserts: bool,
        of_files: Error,
    ) -> Result<()> {
        let check = async {
            for commit in self.commits(branch)? {
                if commit.keeps_rows() {
                    continue;
                }
                let steps = commit.steps().await?;
                let may_move_rows = commit.may_move_rows(&steps);
                let Some(row) = first_wanted(self.now, reads, &steps, may_move_rows).await? else {
                    continue;
                };
                if !(passes_inserts && commit.is_blind_append(&steps)) {
                    let theirs = row.tell(self.now, &commit, &steps).await?;
                    return Err(self.conflict("read", &format!("{theirs}, and that row may match")));
                }
                self.now.io.warnings.warn(format!(
                    "other writers keep inserting into {}, so once this try commits, it leaves the rows \
                     that came after its start as they are",
                    self.now.name
                ));
            }
            Ok(())
        };
        or_conflict(Box::pin(check).await, || of_files)
    }
}

/// A row that a scan wanted, and that one commit did more to than move it.
async fn first_wanted<'a>(
    table: &Table,
    reads: &[&Read],
    steps: &'a [Step],
    may_move_rows: bool,
) -> Result<Option<Touched<'a>>> {
    let mut all = Vec::new();
    for step in steps {
        if !step
            .files()
            .any(|file| reads.iter().any(|read| read.may_want(file)))
        {
            continue;
        }
        let rows = step.rows(table).await?;
        let changed_now = positions_after(&step.mapping.deleted, &rows.changed);
        for (file, rows, how) in [
            (&step.before, rows.changed, Touch::Updated),
            (&step.after, changed_now, Touch::Updated),
            (&step.before, rows.left, Touch::Left),
            (&step.after, rows.entered, Touch::Entered),
        ] {
            let Some(file) = file.as_ref().filter(|_| !rows.is_empty()) else {
                continue;
            };
            let needs_all = may_move_rows && how != Touch::Updated;
            let rows = wanted_rows(table, reads, file, rows, needs_all).await?;
            match rows.min() {
                Some(_) if needs_all => all.push(Wanted { file, rows, how }),
                Some(position) => {
                    return Ok(Some(Touched {
                        file,
                        position,
                        how,
                    }));
                }
                None => {}
            }
        }
    }
    first_unpaired(table, all).await
}

/// Those of these rows that any scan wanted. Unless it `needs_all`, it stops once there are some.
async fn wanted_rows(
    table: &Table,
    reads: &[&Read],
    file: &Arc<LiveFile>,
    rows: RoaringTreemap,
    needs_all: bool,
) -> Result<RoaringTreemap> {
    let (mut filters, mut places) = (Vec::new(), Vec::new());
    for read in reads.iter().filter(|read| read.may_want(file)) {
        match &read.rows {
            Some(filter) if read.schema == *table.metadata.current_schema() => {
                places.extend(filter.columns());
                filters.push(filter);
            }
            _ => return Ok(rows),
        }
    }
    places.sort_unstable();
    places.dedup();
    let mut wanted = RoaringTreemap::new();
    if places.is_empty() {
        // Such a filter is a constant.
        let passes = filters.iter().any(|filter| filter.rows(&[], 1).value(0));
        return Ok(if passes { rows } else { wanted });
    }
    let test = |positions: &[u64], batch: &[ArrayRef]| {
        for filter in &filters {
            let column = |place| batch[places.partition_point(|own| own < place)].clone();
            let columns = Vec::from_iter(filter.columns().iter().map(column));
            let passes = filter.rows(&columns, positions.len());
            wanted.extend(passes.set_indices().map(|row| positions[row]));
        }
        Ok(needs_all || wanted.is_empty())
    };
    let stored = table.stored_columns()?;
    let columns = places
        .iter()
        .map(|&place: &usize| stored[place].clone())
        .collect();
    read(table, file, columns, &rows, test).await?;
    Ok(wanted)
}

/// A row that left and did not enter elsewhere, or else one that entered and had not left.
async fn first_unpaired<'a>(table: &Table, all: Vec<Wanted<'a>>) -> Result<Option<Touched<'a>>> {
    let (left, entered): (Vec<_>, Vec<_>) = all.into_iter().partition(|of| of.how == Touch::Left);
    check_count(left.iter().map(|of| of.rows.len()).sum())?;
    let (mut search, mut first_new) = (Search::new(table), None);
    for (number, of) in left.iter().enumerate() {
        (search.want(of.file, &of.rows, move |row| (number, row))).await?;
    }
    for Wanted {
        file,
        mut rows,
        how,
    } in entered
    {
        for (moved, _) in search.look_in(file, &rows).await? {
            rows.remove(moved);
        }
        first_new = first_new.or(rows.min().map(|position| Touched {
            file,
            position,
            how,
        }));
    }
    let first_gone = search.missing().min().map(|(number, position)| Touched {
        file: left[number].file,
        position,
        how: Touch::Left,
    });
    Ok(first_gone.or(first_new))
}

impl Read {
    fn may_want(&self, file: &Arc<LiveFile>) -> bool {
        let filter = self.filter.as_ref();
        filter.is_none_or(|filter| filter.files(std::slice::from_ref(file)).contains(&true))
    }
}
