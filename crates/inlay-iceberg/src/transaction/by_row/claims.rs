//! Follows the rows that a transaction changes through the commits of other writers.

use std::collections::BTreeMap;
use std::sync::Arc;

use roaring::RoaringTreemap;

use super::interim::Commit;
use super::naming::{Touch, Touched};
use super::step::Step;
use super::values::Search;
use super::{check_count, or_conflict};
use crate::transaction::conflicts::Divergence;
use crate::{LiveFile, Result, Table};

/// Rows that no other writer may assign or remove, by the location of their file, each with what is to become of it.
#[derive(Debug, Clone)]
pub(super) struct Claims<T>(BTreeMap<String, Claimed<T>>);

/// A file, and positions in it in no order.
pub(super) type Claimed<T> = (Arc<LiveFile>, Vec<(u64, T)>);

impl<T> Claims<T> {
    pub(super) fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(super) fn add(&mut self, file: &Arc<LiveFile>, rows: impl IntoIterator<Item = (u64, T)>) {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_some() {
            let entry = self.0.entry(file.location().to_owned());
            let (_, claimed) = entry.or_insert_with(|| (file.clone(), Vec::new()));
            claimed.extend(rows);
        }
    }

    pub(super) fn count(&self) -> usize {
        self.0.values().map(|(_, rows)| rows.len()).sum()
    }

    pub(super) fn into_files(self) -> impl Iterator<Item = Claimed<T>> {
        self.0.into_values()
    }
}

impl Divergence<'_> {
    /// Nobody else has changed these rows, which the transaction assigned. Returns where they are now.
    pub(in crate::transaction) async fn check_assigned(
        &self,
        branch: &str,
        assigned: Vec<(Arc<LiveFile>, RoaringTreemap)>,
    ) -> Result<Vec<(Arc<LiveFile>, RoaringTreemap)>> {
        let files = Vec::from_iter(assigned.iter().map(|(file, _)| file));
        let Some((disturbed, of_files)) = self.disturbed(branch, &files).await? else {
            return Ok(assigned);
        };
        let (moved, mut kept): (Vec<_>, Vec<_>) =
            (assigned.into_iter()).partition(|(file, _)| disturbed.contains(file.location()));
        let follow = async {
            check_count(moved.iter().map(|(_, rows)| rows.len()).sum())?;
            let mut claims = Claims::new();
            for (file, rows) in &moved {
                claims.add(file, rows.iter().map(|row| (row, ())));
            }
            self.follow(branch, claims).await
        };
        let claims = or_conflict(Box::pin(follow).await, || of_files)?.into_files();
        kept.extend(claims.map(|(file, rows)| (file, rows.into_iter().map(|row| row.0).collect())));
        Ok(kept)
    }

    /// Moves claims from the head of a branch as it was to its head now. A row that was touched is a conflict.
    pub(super) async fn follow<T: Copy>(
        &self,
        branch: &str,
        mut claims: Claims<T>,
    ) -> Result<Claims<T>> {
        for commit in self.commits(branch)? {
            let steps = commit.steps().await?;
            if let Some(row) = follow(self.now, &commit, &steps, &mut claims).await? {
                let theirs = row.tell(self.now, &commit, &steps).await?;
                let theirs = format!("{theirs}, and that row is one of them");
                return Err(self.conflict("changed rows of", &theirs));
            }
        }
        Ok(claims)
    }
}

/// Moves claims through one commit, unless that touched one of their rows.
async fn follow<'a, T: Copy>(
    table: &Table,
    commit: &Commit,
    steps: &'a [Step],
    claims: &mut Claims<T>,
) -> Result<Option<Touched<'a>>> {
    let (mut search, mut sought) = (Search::new(table), Vec::new());
    for step in steps {
        let Some(file) = &step.before else { continue };
        let Some((_, mut claimed)) = claims.0.remove(file.location()) else {
            continue;
        };
        let rows = step.rows(table).await?;
        claimed.sort_by_key(|row| row.0);
        let positions = RoaringTreemap::from_iter(claimed.iter().map(|row| row.0));
        let left = &positions & &rows.left;
        let updated = (positions & &rows.assigned)
            .min()
            .map(|row| (row, Touch::Updated));
        let gone =
            (left.min().filter(|_| !commit.may_move_rows(steps))).map(|row| (row, Touch::Left));
        if let Some((position, how)) = updated.or(gone) {
            return Ok(Some(Touched {
                file,
                position,
                how,
            }));
        }
        if !left.is_empty() {
            let (number, claimed) = (sought.len(), &claimed);
            let note = |row| {
                (
                    number,
                    row,
                    claimed[claimed.partition_point(|own| own.0 < row)].1,
                )
            };
            search.want(file, &left, note).await?;
            sought.push(file);
        }
        if let Some(after) = &step.after {
            // An assigned row that the transaction's own fold returned to its place is hidden there for all others.
            claimed.retain(|row| !left.contains(row.0) && !step.mapping.deleted.contains(row.0));
            let moved = |(row, intent)| (step.position_after(row), intent);
            claims.add(after, claimed.into_iter().map(moved));
        }
    }

    let partitions = sought.iter().map(|file| table.partition_of(file));
    let partitions = partitions.collect::<Result<Vec<_>>>()?;
    for step in steps.iter().filter(|_| !sought.is_empty()) {
        let Some(file) = &step.after else { continue };
        let (spec_id, values) = table.partition_of(file)?;
        if partitions
            .iter()
            .any(|own| own.0 != spec_id || own.1 == values)
        {
            let found = search
                .look_in(file, &step.rows(table).await?.entered)
                .await?;
            claims.add(file, found.into_iter().map(|(row, note)| (row, note.2)));
        }
    }
    let first = search.missing().map(|(number, row, _)| (number, row)).min();
    Ok(first.map(|(number, position)| Touched {
        file: sought[number],
        position,
        how: Touch::Left,
    }))
}
