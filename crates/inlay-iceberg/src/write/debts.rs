//! Bounds what deferred changes cost later reads: a file's hidden rows, and a partition's carriers.
//!
//! This changes no row. It follows a statement once all its edits are staged, so it sees every carrier as
//! that statement left it, whichever machine did the editing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};

use super::carrier::Carrier;
use super::fold::{Fold, NotedAs, claim_rows};
use super::{Spliced, Writer};
use crate::change::Notes;
use crate::table::Partition;
use crate::{FileChange, FileChanges, LiveFile, Result, Table, Version};

/// The carriers that a partition keeps, besides those that are full.
const MOST_CARRIERS: usize = 4;

/// Carriers are merged in memory, so only up to this size. One of half of it is full.
const CARRIER_BYTES: u64 = 16 << 20;

const FOLDS_AT_ONCE: usize = 2;
const PARTITIONS_AT_ONCE: usize = 4;

/// The partitions and files that are to be looked at.
#[derive(Debug)]
pub struct Debts {
    partitions: HashSet<Partition>,
    /// The files that are folded, by their locations.
    due: HashMap<String, NotedAs>,
    care: Care,
}

/// How much is done beyond the folds that are due. Each does all that the one before it does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Care {
    /// A carrier that loses a few rows gets a delete file for them.
    Least,
    /// Such a carrier is written again, so that no delete file is added.
    NoMasks,
    /// So is one with any row that has nowhere to return to.
    NoStrays,
    /// Every file with carried rows is folded, so that no earlier value of a carried row stays.
    Erasure,
}

impl Debts {
    /// Those that one statement's changes run up.
    pub fn of(changes: &FileChanges, writer: &Writer) -> Result<Self> {
        let (table, mut partitions, mut due) = (writer.table(), HashSet::new(), HashMap::new());
        let care = if writer.0.settings.parquet.erase_removed {
            Care::Erasure
        } else if changes.is_auto && writer.can_defer() {
            Care::Least
        } else {
            Care::NoMasks
        };
        for change in changes.files() {
            let file = match change {
                FileChange::Spliced { old, new, rows } if old.has_carried_rows() => {
                    let noted_as = NotedAs {
                        deleted_since: rows.deleted.clone(),
                        ..NotedAs::itself(table, old)
                    };
                    due.insert(new.location().to_owned(), noted_as);
                    old
                }
                FileChange::Masked { data: file, .. } | FileChange::Added(file)
                    if file.is_carrier() =>
                {
                    file
                }
                FileChange::Masked { data, deletes, .. }
                    if !writer.may_hide(data, deletes.rows()) =>
                {
                    due.entry(data.location().to_owned())
                        .or_insert_with(|| NotedAs::itself(table, data));
                    data
                }
                FileChange::Dropped(old) | FileChange::Spliced { old, .. }
                    if old.is_carrier() && care == Care::Erasure =>
                {
                    old
                }
                FileChange::Added(_)
                | FileChange::Dropped(_)
                | FileChange::Spliced { .. }
                | FileChange::Masked { .. } => continue,
            };
            partitions.insert(table.partition_of(file)?);
        }
        Ok(Self {
            partitions,
            due,
            care,
        })
    }

    /// All that these files have, which are carriers or have carried rows.
    ///
    /// No delete file is written for them, since other engines expect none in a `replace` snapshot.
    pub(crate) fn all_of(table: &Table, files: &[Arc<LiveFile>]) -> Result<Self> {
        let due = files.iter().filter(|file| !file.is_carrier());
        Ok(Self {
            partitions: files
                .iter()
                .map(|file| table.partition_of(file))
                .collect::<Result<_>>()?,
            due: due
                .map(|file| (file.location().to_owned(), NotedAs::itself(table, file)))
                .collect(),
            care: Care::NoStrays,
        })
    }

    /// Whether there is nothing to look at.
    pub fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    /// Folds files and merges carriers. `version` must have the changes that ran up the debts.
    pub async fn settle(&self, version: &Version, writer: &Writer) -> Result<FileChanges> {
        let partitions = version
            .files_by_partition(&self.partitions)
            .await?
            .into_iter();
        let each = Vec::from_iter(
            partitions.map(|(partition, files)| self.settle_partition(partition, files, writer)),
        );
        let (mut each, mut all) = (
            futures::stream::iter(each).buffer_unordered(PARTITIONS_AT_ONCE),
            FileChanges::default(),
        );
        while let Some(changes) = each.try_next().await? {
            all.tally += changes.tally;
            changes
                .files()
                .iter()
                .for_each(|change| all.push(change.clone()));
        }
        Ok(all)
    }

    async fn settle_partition(
        &self,
        partition: Partition,
        files: Vec<Arc<LiveFile>>,
        writer: &Writer,
    ) -> Result<FileChanges> {
        let (table, mut changes) = (writer.table(), FileChanges::default());
        let (mut folds, mut carriers, mut homes) = (Vec::new(), Vec::new(), HashSet::new());
        for file in &files {
            match self.due.get(file.location()) {
                _ if file.is_carrier() => carriers.push(Carrier::new(table, file.clone()).await?),
                Some(noted_as) => {
                    folds.push(Fold::new(table, file.clone(), noted_as.clone()).await?)
                }
                None if self.care == Care::Erasure && file.has_deletes() => {
                    folds.push(Fold::new(table, file.clone(), NotedAs::itself(table, file)).await?);
                }
                None => homes.extend(file.has_deletes().then(|| table.name_of(file))),
            }
        }
        // Without all columns no row can return, and the carriers stay as ordinary files would.
        if writer.table().check_copyable().is_err() {
            carriers.clear();
        }

        if !folds.is_empty() {
            claim_rows(table, &mut folds, &mut carriers).await?;
        }
        let sources = &carriers;
        let folds = Vec::from_iter(folds.into_iter().map(|fold| async move {
            Result::<_>::Ok((fold.file.clone(), writer.fold(fold, sources).await?))
        }));
        let folded: Vec<_> = futures::stream::iter(folds)
            .buffer_unordered(FOLDS_AT_ONCE)
            .try_collect()
            .await?;
        for (old, spliced) in folded {
            match spliced {
                Spliced::Replaced(new) => {
                    changes.tally += new.summary.tally;
                    changes.push(FileChange::Spliced {
                        old,
                        new: Arc::new(new.file),
                        rows: Arc::new(new.rows),
                    });
                }
                Spliced::Emptied => changes.push(FileChange::Dropped(old)),
                Spliced::Unchanged(_) => {
                    return Err(crate::Error::internal("a fold wrote no file"));
                }
            }
        }

        self.tidy_carriers(&partition, carriers, &homes, writer, &mut changes)
            .await?;
        Ok(changes)
    }

    /// Takes the rows that have returned out of their carriers, and merges those that are too many or mostly empty.
    ///
    /// `homes` are the names of the files that rows may still return to.
    async fn tidy_carriers(
        &self,
        partition: &Partition,
        carriers: Vec<Carrier>,
        homes: &HashSet<&str>,
        writer: &Writer,
        changes: &mut FileChanges,
    ) -> Result<()> {
        let (table, mut kept, mut merged) = (writer.table(), Vec::new(), Vec::new());
        for carrier in carriers {
            let is_rewritten = carrier.live_rows() * 2 < carrier.file.rows()
                || self.care >= Care::NoMasks && carrier.has_lost_rows
                || self.care >= Care::NoStrays && has_homeless_rows(table, &carrier, homes).await?;
            match is_rewritten {
                true => merged.push(carrier),
                false => kept.push(carrier),
            }
        }
        take_surplus(&mut kept, &mut merged);
        for carrier in kept.into_iter().filter(|carrier| carrier.has_lost_rows) {
            let mask = table
                .mask(&carrier.file, carrier.gone, false, &writer.0.ledger)
                .await?;
            changes.push(FileChange::masked(carrier.file, mask));
        }
        while !merged.is_empty() {
            let sizes = merged.iter().scan(0, |sum, carrier| {
                *sum += live_bytes(carrier);
                Some(*sum)
            });
            let count = sizes.take_while(|&sum| sum <= CARRIER_BYTES).count();
            let group = Vec::from_iter(merged.drain(..count.max(1)));
            for new in writer
                .merge_carriers(partition, &group, &|name| homes.contains(name))
                .await?
            {
                changes.push(FileChange::Added(Arc::new(new)));
            }
            group
                .into_iter()
                .for_each(|old| changes.push(FileChange::Dropped(old.file)));
        }
        Ok(())
    }
}

fn live_bytes(carrier: &Carrier) -> u64 {
    (carrier.file.size() as f64 * carrier.live_rows() as f64 / carrier.file.rows().max(1) as f64)
        as u64
}

async fn has_homeless_rows(
    table: &Table,
    carrier: &Carrier,
    homes: &HashSet<&str>,
) -> Result<bool> {
    let notes = Notes::of(table, &carrier.file).await?;
    Ok(carrier
        .rows(&notes)
        .any(|(_, home)| home.is_none_or(|(name, _)| !homes.contains(name))))
}

/// Moves the smallest carriers to those that are merged, if there would be too many.
///
/// It goes on while the next is no larger than all before it. So each merge doubles the carrier
/// that a row is in, and a row is written only a few times.
fn take_surplus(kept: &mut Vec<Carrier>, merged: &mut Vec<Carrier>) {
    kept.sort_by_key(|carrier| std::cmp::Reverse(live_bytes(carrier)));
    let full = kept.partition_point(|carrier| live_bytes(carrier) >= CARRIER_BYTES / 2);
    let mut rows: u64 = merged.iter().map(Carrier::live_rows).sum();
    while let Some(next) = kept[full..].last()
        && (kept.len() - full + usize::from(rows > 0) > MOST_CARRIERS || next.live_rows() <= rows)
    {
        rows += next.live_rows();
        merged.extend(kept.pop());
    }
}
