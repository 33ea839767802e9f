//! Which files a compaction rewrites, by Spark's options, and its commit.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::FormatVersion;

use super::{Group, total};
use crate::alter::layout::sort_order;
use crate::change::StagedCompaction;
use crate::error::invalid;
use crate::partition::promoted;
use crate::{
    CompactedGroup, CompactionReport, FileFilter, Isolation, LiveFile, Result, SortBy, Table,
    Transaction, Version,
};

const TARGET: &str = "write.target-file-size-bytes";

/// How to compact.
#[derive(Debug, Clone)]
pub struct CompactionOptions {
    order: Option<Vec<SortBy>>,
    target_bytes: u64,
    least_bytes: u64,
    most_bytes: u64,
    least_files: u64,
    group_bytes: u64,
    least_deletes: u64,
    rewrites_all: bool,
    /// Whether each group is committed on its own.
    pub commits_each_group: bool,
    /// The groups that are in work at once, if the user says.
    pub concurrent_groups: Option<usize>,
}

/// The groups of files that one pass over one version of a table rewrites.
#[derive(Debug)]
pub struct Compaction {
    version: Version,
    /// In the order in which their files were added.
    pub groups: Vec<Group>,
    /// Whether its commit may hide the copies of rows that others changed meanwhile.
    pub(super) may_mask: bool,
}

impl CompactionOptions {
    /// `order` is for the rewritten files, in place of the table's.
    pub fn parse(
        table: &Table,
        order: Option<Vec<SortBy>>,
        mut given: HashMap<String, String>,
    ) -> Result<Self> {
        let mut known = Vec::new();
        let mut take = |key: &'static str| {
            known.push(key);
            given
                .remove(key)
                .map(|value| (key, value.trim().to_lowercase()))
        };
        let invalid = |key, kind, value| invalid!("the option {key} must be {kind}, not '{value}'");
        let number = |option: Option<(&'static str, String)>, least: u64| {
            let parse = |(key, value): (_, String)| {
                value
                    .parse()
                    .ok()
                    .filter(|&number: &u64| number >= least)
                    .ok_or_else(|| invalid(key, format!("a whole number from {least}"), value))
            };
            option.map(parse).transpose()
        };
        let flag = |option: Option<(&'static str, String)>| {
            option.map_or(Ok(false), |(key, value)| {
                value
                    .parse()
                    .map_err(|_| invalid(key, "true or false".into(), value))
            })
        };
        let target_bytes = number(take("target-file-size-bytes"), 1)?
            .unwrap_or(table.settings()?.target_file_bytes);
        let options = Self {
            order,
            target_bytes,
            least_bytes: number(take("min-file-size-bytes"), 0)?.unwrap_or(target_bytes / 4 * 3),
            most_bytes: number(take("max-file-size-bytes"), 1)?
                .unwrap_or(target_bytes.saturating_mul(9) / 5),
            least_files: number(take("min-input-files"), 1)?.unwrap_or(5),
            group_bytes: number(take("max-file-group-size-bytes"), 1)?.unwrap_or(10 << 30),
            least_deletes: number(take("delete-file-threshold"), 1)?.unwrap_or(1),
            rewrites_all: flag(take("rewrite-all"))?,
            commits_each_group: flag(take("partial-progress.enabled"))?,
            concurrent_groups: number(take("max-concurrent-file-group-rewrites"), 1)?
                .map(|count| count.min(1024) as usize),
        };
        if options.commits_each_group && options.concurrent_groups > Some(1) {
            return Err(invalid!(
                "partial-progress.enabled rewrites one group at a time, so max-concurrent-file-group-rewrites must be 1"
            ));
        }
        if let Some(key) = given.keys().min() {
            return Err(invalid!(
                "there is no option {key}; there are {}",
                known.join(", ")
            ));
        }
        if !(options.least_bytes..=options.most_bytes).contains(&target_bytes) {
            return Err(invalid!(
                "the target size, {target_bytes}, must lie between min-file-size-bytes and max-file-size-bytes"
            ));
        }
        Ok(options)
    }

    fn has_deletes(&self, file: &LiveFile) -> bool {
        file.deletes.len() as u64 >= self.least_deletes
    }

    fn wants_file(&self, file: &LiveFile) -> bool {
        // These are for a fold, which keeps the order of their rows.
        if file.awaits_fold() {
            return false;
        }
        self.rewrites_all
            || self.has_deletes(file)
            || !(self.least_bytes..=self.most_bytes).contains(&file.size())
    }

    fn wants_group(&self, files: &[Arc<LiveFile>]) -> bool {
        let bytes: u64 = files.iter().map(|file| file.size()).sum();
        self.rewrites_all
            || files.len() > 1
                && (files.len() as u64 >= self.least_files || bytes > self.target_bytes)
            || bytes > self.most_bytes
            || files.iter().any(|file| self.has_deletes(file))
    }
}

impl Compaction {
    /// Groups the files that pass the filter and are too small, too large or have deletes.
    pub async fn plan(
        version: Version,
        options: &CompactionOptions,
        filter: Option<&dyn FileFilter>,
    ) -> Result<Self> {
        let (table, listing) = (version.table(), version.files(filter).await?);
        listing.check_distinct()?;
        let (spec_id, mut numbers) = (table.metadata.default_partition_spec_id(), HashMap::new());
        let (of_type, mut partitions) =
            (table.partition_type(spec_id)?, BTreeMap::<_, Vec<_>>::new());
        for file in listing
            .files
            .into_iter()
            .filter(|file| options.wants_file(file))
        {
            // The files of older specs go together, since any of their rows may share a partition now.
            let partition =
                (file.spec_id == spec_id).then(|| promoted(file.data.partition(), &of_type));
            let next = numbers.len();
            partitions
                .entry(*numbers.entry(partition).or_insert(next))
                .or_default()
                .push(file);
        }
        let mut groups = Vec::<Vec<_>>::new();
        for files in partitions.into_values() {
            let (mut group, mut bytes) = (Vec::new(), 0);
            for file in files {
                let size = file.size();
                if !group.is_empty() && bytes + size > options.group_bytes {
                    groups.push(std::mem::take(&mut group));
                    bytes = 0;
                }
                bytes += size;
                group.push(file);
            }
            groups.push(group);
        }
        groups.retain(|files| options.wants_group(files));
        Self::new(version, options, groups)
    }

    /// The number of files that it rewrites.
    pub fn files(&self) -> usize {
        self.groups.iter().map(|group| group.files.len()).sum()
    }

    /// Takes these groups, as far as their files are still in the table.
    pub async fn of_files(
        version: Version,
        options: &CompactionOptions,
        groups: &[Vec<String>],
    ) -> Result<Self> {
        let files = version.files(None).await?.files;
        let live: HashMap<_, _> = files.iter().map(|file| (file.location(), file)).collect();
        let found = |group: &Vec<String>| {
            Vec::from_iter(
                group
                    .iter()
                    .filter_map(|file| Some((*live.get(file.as_str())?).clone())),
            )
        };
        let groups = groups
            .iter()
            .map(found)
            .filter(|files| !files.is_empty())
            .collect();
        Self::new(version, options, groups)
    }

    pub(super) fn new(
        version: Version,
        options: &CompactionOptions,
        groups: Vec<Vec<Arc<LiveFile>>>,
    ) -> Result<Self> {
        let table = version.table();
        table.check_takes_writes()?;
        let mut updates = vec![TableUpdate::SetProperties {
            updates: [(TARGET.to_owned(), options.target_bytes.to_string())].into(),
        }];
        if let Some(order) = &options.order {
            updates.extend(sort_order(table, order)?);
        }
        let as_written = table.updated(&updates)?;
        let order_id = as_written.metadata.default_sort_order_id();
        let order_id = table
            .metadata
            .sort_order_by_id(order_id)
            .and(order_id.try_into().ok());
        let groups = groups
            .into_iter()
            .map(|files| Group::new(as_written.clone(), order_id, files))
            .collect();
        let may_mask = table.metadata.format_version() > FormatVersion::V1;
        Ok(Self {
            version,
            groups,
            may_mask,
        })
    }

    /// Commits groups that were written with the ledger of this transaction, which has no other change.
    pub async fn commit(
        &self,
        transaction: &Transaction,
        groups: Vec<CompactedGroup>,
    ) -> Result<CompactionReport> {
        let rewrite = Arc::new(StagedCompaction::new(&self.version, groups, self.may_mask).await?);
        let changes = rewrite.undisturbed();
        transaction
            .change_files(&self.version, changes, Isolation::Snapshot)
            .await?;
        let summaries = transaction.commit_snapshots().await?;
        Ok(CompactionReport {
            removed_delete_files: total(&summaries, "removed-delete-files"),
            ..rewrite.outcome()
        })
    }
}
