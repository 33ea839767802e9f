//! Gets a table to a snapshot that has nothing of the rows and values that are gone.
//!
//! Other writers go on meanwhile, and their splices copy what the old file had. So a file is *clean* if
//! it was encoded from live rows, or spliced from a clean one since the scrub began.
//!
//! A splice is far quicker than a rewrite, so a writer that keeps changing a file would win every race
//! for it. The scrub then asks all writers to encode whole files for a while, which cleans them too.

use std::collections::HashSet;
use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::SnapshotRef;

use super::Erasure;
use crate::change::{Purpose, SpliceRecord, difference_of};
use crate::index::key::Key;
use crate::table::ERASING_UNTIL;
use crate::table::marks::set_property;
use crate::table::settings::erasing_for_ms;
use crate::table::summary::{SOURCE, entry};
use crate::{
    Compaction, CompactionOptions, Error, FileChange, FileChanges, Isolation, Listing, LiveFile,
    Result, Table, Transaction, Warehouse,
};

/// For how long writers are asked to help. If the erasure is killed, they stop by themselves.
const HELP_MS: i64 = 600_000;

/// The work on the files of one table, after the rows were deleted.
#[derive(Debug)]
pub struct Scrub<'a> {
    erasure: &'a Erasure,
    warehouse: &'a Warehouse,
    /// The table at the last look.
    table: Table,
    /// No head that the main branch has had since this time may be rolled back.
    since_ms: i64,
    /// The names of the clean data files.
    clean: HashSet<String>,
    /// The keys of the delete files from before the scrub. Some kinds have values of rows.
    old_deletes: HashSet<String>,
}

/// The head of a main branch that holds no trace, and nor will any snapshot after it.
#[derive(Debug, Clone, Copy)]
pub struct Sealed(pub(super) Option<i64>);

impl Erasure {
    /// Starts the scrub. Each Inlay writer that is at work on the table must then start again,
    /// since its new files may have the deleted rows.
    pub async fn scrub<'a>(&'a self, warehouse: &'a Warehouse) -> Result<Scrub<'a>> {
        let before = self.table(&warehouse.begin().await?).await?;
        warehouse.commit_cutoff(&before, i64::MAX).await?;
        let table = self.table(&warehouse.begin().await?).await?;
        let listing = table.current().files(None).await?;
        Ok(Scrub {
            erasure: self,
            warehouse,
            // The deletion itself may move a sequence table back, to where its table is.
            since_ms: match table.is_sequence_table() {
                true => table.head_since_ms(),
                false => self.head_since_ms,
            },
            clean: table.clean_among(&listing.files).await?,
            old_deletes: listing
                .deletes
                .iter()
                .map(|file| file.key().into_owned())
                .collect(),
            table,
        })
    }
}

impl Scrub<'_> {
    /// The rewrite, one by one, of the files that are not clean. It has no group once all are.
    pub async fn next_pass(&mut self, options: &CompactionOptions) -> Result<Compaction> {
        let (_, listing) = self.look().await?;
        let groups = self.unclean(&listing).map(|file| vec![file.clone()]);
        Compaction::new(self.table.current(), options, groups.collect())
    }

    /// Asks other writers to encode whole files from now on, if any file is not clean yet.
    pub async fn ask_for_help(&mut self) -> Result<()> {
        let (transaction, listing) = self.look().await?;
        let is_asked = erasing_for_ms(self.table.metadata.properties()) > HELP_MS / 2;
        if is_asked || self.unclean(&listing).next().is_none() {
            return Ok(());
        }
        let until = chrono::Utc::now().timestamp_millis() + HELP_MS;
        let update = set_property(ERASING_UNTIL, until.to_string());
        (transaction.update_table(&self.table.name, vec![update], false)).await?;
        match transaction.commit().await {
            Err(Error::Conflict(_)) => Ok(()),
            outcome => outcome,
        }
    }

    /// Commits the snapshot that ends the scrub. Returns `None` if there is more to do first.
    pub async fn seal(&mut self, index_memory: Option<usize>) -> Result<Option<Sealed>> {
        let (transaction, listing) = self.look().await?;
        if self.unclean(&listing).next().is_some() {
            return Ok(None);
        }
        let (table, version) = (&self.table, self.table.current());
        // The entry of a removed file has its partition and its bounds.
        let manifests = table.manifests(version.snapshot()).await?;
        let telling = manifests
            .iter()
            .filter(|one| one.deleted_files_count != Some(0));
        let telling = telling.map(|one| one.manifest_path.clone()).collect();
        let mut changes = FileChanges::of(Purpose::Regrouping(telling));
        let spent = Vec::from_iter(listing.deletes.iter().filter(|file| self.is_old(file)));
        for file in &spent {
            changes.push(FileChange::Dropped(Arc::clone(file)));
        }
        for index in table.indexes().iter().filter(|_| spent.is_empty()) {
            let key = Key::new(&index.field_ids, table.metadata.current_schema());
            changes.reindexed.extend(key.map(|key| key.state_name()));
        }
        if table.property(ERASING_UNTIL).is_some() {
            let removals = vec![ERASING_UNTIL.to_owned()];
            let updates = vec![TableUpdate::RemoveProperties { removals }];
            (transaction.update_table(&table.name, updates, false)).await?;
        }
        transaction.limit_index_memory(index_memory);
        (transaction.change_files(&version, changes, Isolation::Snapshot)).await?;
        match transaction.commit().await {
            Ok(()) if spent.is_empty() => {}
            // This snapshot has the entries of those delete files, so another must follow.
            Ok(()) | Err(Error::Conflict(_)) => return Ok(None),
            Err(error) => return Err(error),
        }
        let had_head = version.snapshot().is_some();
        let (_, listing) = self.look().await?;
        let head = self.table.metadata.current_snapshot_id();
        let is_done = had_head == head.is_some() && self.unclean(&listing).next().is_none();
        Ok(is_done.then_some(Sealed(head)))
    }

    fn is_old(&self, deletes: &LiveFile) -> bool {
        self.old_deletes.contains(&*deletes.key())
    }

    fn unclean<'l>(&self, listing: &'l Listing) -> impl Iterator<Item = &'l Arc<LiveFile>> {
        listing.files.iter().filter(|file| {
            !self.clean.contains(self.table.name_of(file))
                || file.deletes.iter().any(|own| self.is_old(own))
        })
    }

    /// Catches up with the commits since the last look, and lists the files of the head.
    async fn look(&mut self) -> Result<(Transaction, Listing)> {
        let transaction = self.warehouse.begin().await?;
        let (was, now) = (&self.table, self.erasure.table(&transaction).await?);
        let (mut before, head) = (
            was.metadata.current_snapshot(),
            now.metadata.current_snapshot_id(),
        );
        let ancestry = now
            .ancestors(head)
            .flat_map(|one| [Some(one.snapshot_id()), one.parent_snapshot_id()]);
        let ancestry: HashSet<_> = ancestry.flatten().collect();
        let heads = now
            .metadata
            .history()
            .iter()
            .filter(|entry| entry.timestamp_ms >= self.since_ms);
        let mut heads = heads
            .map(|entry| entry.snapshot_id)
            .chain(before.map(|one| one.snapshot_id()));
        if heads.any(|id| !ancestry.contains(&id)) {
            return Err(self
                .erasure
                .conflict("rolled it back, or expired its latest snapshots"));
        }

        let is_new =
            |one: &&SnapshotRef| before.is_none_or(|seen| seen.snapshot_id() != one.snapshot_id());
        let commits = Vec::from_iter(now.ancestors(head).take_while(is_new));
        for commit in commits.into_iter().rev() {
            let delta = difference_of((&now, before), (&now, Some(commit))).await?;
            // A splice that takes anything from its old file copies at least the first bytes of that.
            let is_anew = entry(commit, "inlay.bytes-copied").is_some_and(|bytes| bytes == "0")
                && entry(commit, SOURCE).is_none()
                && delta.added().all(|file| file.is_data());
            for file in delta.added().filter(|file| file.is_data()) {
                // The record has the old file's name, in which other engines put its partition.
                let has_clean_source = |of: SpliceRecord| {
                    self.clean.contains(&of.from) || is_anew && !of.from.contains('=')
                };
                let is_clean = !now.is_spliced(file).await?
                    || (SpliceRecord::of(&now, file).await?).is_some_and(has_clean_source);
                self.clean
                    .extend(is_clean.then(|| now.name_of(file).to_owned()));
            }
            before = Some(commit);
        }
        let listing = now.current().files(None).await?;
        self.table = now;
        Ok((transaction, listing))
    }
}
