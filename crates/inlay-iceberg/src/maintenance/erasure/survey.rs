//! Finds out, before anything is changed, what would keep a trace after an erasure.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::TableUpdate;
use iceberg::spec::{
    DataContentType, DataFileBuilder, DataFileFormat, SnapshotRef, Struct, UnboundPartitionSpec,
};

use super::strays::{is_unknown, may_be_pending};
use super::{Erased, Erasure, ErasureOptions};
use crate::adopt::AddedFiles;
use crate::maintenance::orphans::{may_be_of_table, role_of};
use crate::maintenance::reach::{CONCURRENT_READS, IfLost, Reach, Role};
use crate::read::rows_in;
use crate::storage::{StoredFile, location};
use crate::table::ADDED_FILES;
use crate::table::marks::NO_MARK;
use crate::table::metadata::is_metadata;
use crate::table::version::listed;
use crate::{Error, LiveFile, MAIN, RefKind, Result, Table, Transaction, Version, index};

/// The data files that have rows of a table, or had them.
#[derive(Debug)]
pub struct Holdings {
    table: Table,
    /// Those of the main branch.
    live: Vec<Arc<LiveFile>>,
    /// Those of other snapshots, within the table's folders.
    former: Vec<Arc<LiveFile>>,
    /// Those outside its folders that the main branch no longer has, as far as they exist and can be read.
    adopted: Vec<Arc<LiveFile>>,
    /// The locations of all that exist outside its folders, live ones too.
    outside: Vec<String>,
}

impl Table {
    /// Lists the data files of all its snapshots, and those that `add_files` ever gave it.
    pub async fn holdings(&self) -> Result<Holdings> {
        let live = self.current().files(None).await?.files;
        let (mut seen, mut others) = (HashSet::new(), BTreeMap::new());
        for snapshot in self.metadata.snapshots() {
            let manifests = self.manifests(Some(snapshot)).await;
            for manifest in manifests.or_else(Error::unless_lost)?.iter() {
                if seen.insert(manifest.manifest_path.clone()) {
                    let files = self.read_manifest(manifest.clone()).await;
                    let files = files.or_else(Error::unless_lost)?;
                    let data = files.iter().filter(|file| file.is_data());
                    others
                        .extend(data.map(|file| (file.location().to_owned(), Some(file.clone()))));
                }
            }
        }
        if let Some(record) = self.property(ADDED_FILES) {
            for file in AddedFiles::load(&self.io, record).await?.files {
                others.entry(file).or_default();
            }
        }
        for file in &live {
            others.remove(file.location());
        }

        let folders = self.folders();
        let is_outside = |file: &str| !is_among(&location::normal(file), &folders);
        let (given, own): (Vec<_>, Vec<_>) = others.into_iter().partition(|of| is_outside(&of.0));
        let outside = live.iter().map(|file| file.location().to_owned());
        let mut holdings = Holdings {
            table: self.clone(),
            former: own.into_iter().filter_map(|(_, file)| file).collect(),
            adopted: Vec::new(),
            outside: outside.filter(|file| is_outside(file)).collect(),
            live,
        };
        let looks = Vec::from_iter(given.iter().map(|of| self.io.storage().list(&of.0)));
        let found: Vec<_> = stream::iter(looks)
            .buffered(CONCURRENT_READS)
            .try_collect()
            .await?;
        for ((location, listed), found) in given.into_iter().zip(found) {
            if let Some(stored) = found.iter().find(|file| file.location == location) {
                let file = match listed.filter(|file| file.size() == stored.size) {
                    Some(file) => Some(file),
                    None => holdings.describe(stored).await.ok(),
                };
                holdings.adopted.extend(file);
                holdings.outside.push(location);
            }
        }
        Ok(holdings)
    }
}

fn is_among(normal: &str, folders: &[String]) -> bool {
    (folders.iter()).any(|folder| location::is_within(normal, folder))
}

impl Holdings {
    /// All rows, hidden ones too, of the files that an erasure might leave: the live and the adopted ones.
    pub fn lasting_rows(&self) -> Result<Version> {
        (self.table).with_only([&self.live[..], &self.adopted].concat())
    }

    /// All rows that any snapshot has, hidden ones too.
    pub fn all_rows(&self) -> Result<Version> {
        (self.table).with_only([&self.live[..], &self.adopted, &self.former].concat())
    }

    /// An entry for a file that no manifest has any more. Its partition is not known, so it gets a spec without fields.
    async fn describe(&mut self, stored: &StoredFile) -> Result<Arc<LiveFile>> {
        let spec = UnboundPartitionSpec::builder().build();
        self.table = self.table.updated(&[TableUpdate::AddSpec { spec }])?;
        let mut specs = self.table.metadata.partition_specs_iter();
        let spec = specs.find(|spec| spec.fields().is_empty());
        let spec_id = spec
            .ok_or_else(|| Error::internal("a spec is missing"))?
            .spec_id();
        self.table.io.forget(&stored.location).await;
        let footer = self.table.io.footer(&stored.location, stored.size).await?;
        let data = DataFileBuilder::default()
            .content(DataContentType::Data)
            .file_path(stored.location.clone())
            .file_format(DataFileFormat::Parquet)
            .partition_spec_id(spec_id)
            .partition(Struct::empty())
            .record_count(rows_in(&footer))
            .file_size_in_bytes(stored.size)
            .build()?;
        Ok(Arc::new(LiveFile::new(data, spec_id)))
    }

    /// Plans the erasure, given the locations of those [lasting](Self::lasting_rows) files that have a row to erase.
    pub async fn plan(
        &self,
        transaction: &Transaction,
        matching: &HashSet<String>,
        options: ErasureOptions,
    ) -> Result<Erasure> {
        let (table, name) = (&self.table, &self.table.name);
        let mut unmatched = self.live.clone();
        unmatched.retain(|file| !matching.contains(file.location()));
        // These stay as they are, and have nothing but rows that stay.
        let clean = table.clean_among(&unmatched).await?;
        unmatched.retain(|file| clean.contains(table.name_of(file)));
        let innocent = HashSet::from_iter(unmatched.iter().map(|file| file.location()));

        let mut erasure = Erasure {
            name: name.clone(),
            uuid: table.metadata.uuid(),
            options,
            head_since_ms: table.head_since_ms(),
            harmless: HashSet::new(),
            obstacles: self.refusals()?,
            doubts: Vec::new(),
            forecast: Erased {
                rewritten_files: (self.live.len() - innocent.len()) as u64,
                ..Erased::default()
            },
        };
        for (reference, at) in table.refs.iter().filter(|(name, _)| *name != MAIN) {
            let snapshot = table.find_snapshot(at.snapshot_id)?;
            if table
                .has_only(snapshot, &innocent)
                .await
                .or_else(Error::unless_lost)?
            {
                erasure.harmless.insert(at.snapshot_id);
            } else if options.drop_refs {
                erasure.forecast.refs.push(reference.clone());
            } else {
                erasure.obstacles.push(format!(
                    "the {} '{reference}' of {name} may hold the rows or earlier versions of them; \
                     drop it, or add drop_refs => true",
                    RefKind::of(at)
                ));
            }
        }
        erasure.forecast.snapshots =
            (table.metadata.snapshots().len() - erasure.harmless.len()) as u64;
        self.check_outside(matching, &innocent, &mut erasure);
        self.check_folder(transaction, &innocent, &mut erasure)
            .await?;
        Ok(erasure)
    }

    /// What the table's own definition forbids.
    fn refusals(&self) -> Result<Vec<String>> {
        let (table, name) = (&self.table, &self.table.name);
        let mut refusals = Vec::new();
        if !table.allows_clean_up()? {
            refusals.push(format!(
                "{name} has gc.enabled = false, so none of its files may be deleted; unset that if no other table has them"
            ));
        }
        if table.settings()?.append_only {
            refusals.push(format!(
                "{name} is append-only; unset inlay.append-only for the time of the erasure"
            ));
        }
        refusals.extend(table.check_copyable().err().map(|error| error.to_string()));
        Ok(refusals)
    }

    /// No file outside the table's folders is ever deleted.
    fn check_outside(
        &self,
        matching: &HashSet<String>,
        innocent: &HashSet<&str>,
        erasure: &mut Erasure,
    ) {
        let (table, name) = (&self.table, &self.table.name);
        let suspects = self
            .outside
            .iter()
            .filter(|file| !innocent.contains(file.as_str()));
        let (certain, possible): (Vec<_>, Vec<_>) =
            suspects.partition(|file| matching.contains(*file));
        for file in certain {
            let advice = match self.live.iter().any(|live| live.location() == file) {
                true => {
                    "have the table copy it, with rewrite_data_files and rewrite-all, and then delete it"
                }
                false => "the main branch no longer reads it, so delete it",
            };
            erasure.obstacles.push(format!(
                "the adopted file {file} has the rows, and is outside the folder of {name}; {advice}"
            ));
        }
        if !possible.is_empty() {
            erasure.doubts.push(format!(
                "these adopted files are outside the folder of {name}, and stay; no row of theirs was found \
                 to match, but they may have earlier versions of the erased rows: {}",
                listed(possible.into_iter().cloned())
            ));
        }
        let [home, data, _] = table.folders();
        if !location::is_within(&data, &home) {
            erasure.doubts.push(format!(
                "{name} writes its data files to {}, where the files of failed writes are not looked for",
                table.new_location("data", "")
            ));
        }
    }

    /// Looks for the files in the table's folder that must go, but cannot.
    async fn check_folder(
        &self,
        transaction: &Transaction,
        innocent: &HashSet<&str>,
        erasure: &mut Erasure,
    ) -> Result<()> {
        let (table, name) = (&self.table, &self.table.name);
        let folder = table.metadata.location().trim_end_matches('/');
        let stored = table.io.storage().list(folder).await?;
        let mut doomed = Reach::default();
        doomed.add_table(table, IfLost::Skip).await?;
        let is_unexplained =
            |file: &&StoredFile| !doomed.files.contains_key(&location::normal(&file.location));
        let (unknown, mut strays): (Vec<_>, Vec<_>) =
            (stored.iter().filter(is_unexplained)).partition(|file| is_unknown(file, folder));
        strays.retain(|file| may_be_of_table(&file.location[folder.len()..]));
        let files = |files: &[&StoredFile]| listed(files.iter().map(|file| file.location.clone()));
        if !unknown.is_empty() {
            let text = format!("the folder of {name} has files that are no part of a table");
            match table.has_own_folder() {
                true => (erasure.obstacles)
                    .push(format!("{text}; delete or move them: {}", files(&unknown))),
                false => erasure
                    .doubts
                    .push(format!("{text}, and they stay: {}", files(&unknown))),
            }
        }

        // In a folder that tables share, a stray that another one needs is that one's own.
        let (metadata, mut strays): (Vec<_>, Vec<_>) = strays
            .into_iter()
            .partition(|file| is_metadata(&file.location));
        let folders = table.folders();
        let kept: HashSet<_> = innocent.iter().map(|file| location::normal(file)).collect();
        doomed.files.retain(|file, (role, _)| {
            *role <= Role::EqualityDeletes && !kept.contains(file) && is_among(file, &folders)
        });
        let mut searched = doomed.clone();
        for file in &strays {
            searched.add(role_of(&file.location), &file.location);
        }
        let must_go = if table.has_own_folder() {
            &searched
        } else {
            &doomed
        };
        let neighbours = transaction
            .needs_of_each_neighbour(table, &searched)
            .await?;
        let mut others = Vec::from_iter(
            neighbours
                .into_iter()
                .map(|(name, needs)| (format!("the table {name}"), needs)),
        );
        let metadata = metadata.iter().map(|file| file.location.clone()).collect();
        others.push((
            "a table of another catalog, or a dropped one,".into(),
            table.needs_of_strangers(metadata).await?,
        ));
        let mut named = HashSet::new();
        for (other, needs) in &others {
            let shared = must_go
                .files
                .iter()
                .filter(|(file, _)| needs.files.contains_key(*file) && named.insert(*file));
            let shared = Vec::from_iter(shared.map(|(_, (_, file))| file.clone()));
            if !shared.is_empty() {
                erasure.obstacles.push(format!(
                    "{other} needs files of {name} that may hold the rows; have it copy them and expire its \
                     snapshots, or drop it: {}",
                    listed(shared.into_iter())
                ));
            }
            strays.retain(|file| !needs.files.contains_key(&location::normal(&file.location)));
        }

        erasure.forecast.orphans = strays.len() as u64;
        strays.retain(|file| may_be_pending(&file.location, file.modified));
        if !strays.is_empty() && !erasure.options.allow_recent {
            erasure.obstacles.push(format!(
                "another engine wrote files to the folder of {name} within the last day, and has not committed \
                 them; if it no longer writes, add allow_recent => true: {}",
                files(&strays)
            ));
        }
        Ok(())
    }
}

impl Table {
    /// When the main branch got its head.
    pub(super) fn head_since_ms(&self) -> i64 {
        (self.metadata.history().last()).map_or(0, |entry| entry.timestamp_ms)
    }

    /// Whether a snapshot, its manifests and its indexes know of no data or delete file but these.
    async fn has_only(&self, snapshot: &SnapshotRef, files: &HashSet<&str>) -> Result<bool> {
        let manifests = self.manifests(Some(snapshot)).await?;
        // One with a mark needs an old snapshot of the sequence table.
        if self.is_sequence_table()
            || self.mark_at(Some(snapshot.snapshot_id())) != Some(NO_MARK)
            || (manifests.iter()).any(|one| one.deleted_files_count != Some(0))
        {
            return Ok(false);
        }
        let listed = self.read_manifests((*manifests).clone()).await?;
        let indexed =
            index::data_files_of(&self.io, &snapshot.summary().additional_properties).await?;
        Ok(listed.iter().all(|file| files.contains(file.location()))
            && indexed.iter().all(|file| files.contains(file.as_str())))
    }
}
