use std::collections::HashSet;
use std::sync::Arc;

use chrono::DateTime;
use iceberg::spec::{ManifestContentType, NestedField, Schema, SchemaRef, SnapshotRef};

use super::delete_index::DeleteIndex;
use super::manifests::live_count;
use super::{FileDelta, FileFilter, LiveFile, MAIN, Table};
use crate::error::invalid;
use crate::{Error, Result};

/// Which state of a table to read.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Selector {
    /// The head of a branch, or a tag.
    Ref(String),
    /// The snapshot with this id.
    Snapshot(i64),
    /// What the main branch was at this time, in milliseconds since 1970.
    Time(i64),
}

/// One state of a table. It never changes.
#[derive(Debug, Clone)]
pub struct Version {
    table: Table,
    snapshot: Option<SnapshotRef>,
    schema: SchemaRef,
    reference: Option<String>,
}

/// The files that may hold the rows that a scan wants.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Listing {
    /// Oldest first.
    pub files: Vec<Arc<LiveFile>>,
    /// The number of other files.
    pub files_pruned: u64,
    /// The number of manifests that were never opened.
    pub manifests_pruned: u64,
    /// All delete files. Each data file knows those that concern it.
    pub(crate) deletes: Vec<Arc<LiveFile>>,
}

impl Listing {
    /// A change knows a file by its location, so it cannot tell apart two entries for one.
    pub fn check_distinct(&self) -> Result<()> {
        let mut seen = HashSet::new();
        match self.files.iter().find(|file| !seen.insert(file.location())) {
            Some(file) => Err(Error::damaged(
                file.location(),
                "the table lists it twice; roll back to before it was added again",
            )),
            None => Ok(()),
        }
    }
}

impl Table {
    /// The head of the main branch.
    pub fn current(&self) -> Version {
        Version {
            table: self.clone(),
            snapshot: self.metadata.current_snapshot().cloned(),
            schema: self.metadata.current_schema().clone(),
            reference: Some(MAIN.into()),
        }
    }

    /// A branch is read with the table's schema; a tag or a snapshot with the one that it had.
    pub fn at(&self, selector: &Selector) -> Result<Version> {
        let (snapshot_id, reference) = match selector {
            Selector::Ref(name) if name == MAIN => return Ok(self.current()),
            Selector::Ref(name) => (self.find_ref(name)?.snapshot_id, Some(name.clone())),
            Selector::Snapshot(id) => (*id, None),
            Selector::Time(time) => (self.snapshot_at(*time)?, None),
        };
        let snapshot = self.find_snapshot(snapshot_id)?;
        let schema = match reference.as_ref().and_then(|name| self.refs.get(name)) {
            Some(reference) if reference.is_branch() => self.metadata.current_schema().clone(),
            _ => snapshot.schema(&self.metadata)?,
        };
        Ok(Version {
            table: self.clone(),
            snapshot: Some(snapshot.clone()),
            schema,
            reference,
        })
    }

    /// A version with all rows of these data files, hidden ones too.
    ///
    /// They may be from any time, so every column is optional in it.
    pub(crate) fn with_only(&self, files: Vec<Arc<LiveFile>>) -> Result<Version> {
        let bare = |file: Arc<LiveFile>| {
            Arc::new(LiveFile {
                deletes: Vec::new(),
                ..Arc::unwrap_or_clone(file)
            })
        };
        let files = FileDelta::new(Vec::from_iter(files.into_iter().map(bare)), Vec::new());
        let current = self.metadata.current_schema();
        let columns = current.as_struct().fields().iter().map(|column| {
            Arc::new(NestedField {
                required: false,
                ..(**column).clone()
            })
        });
        let schema = Schema::builder().with_schema_id(current.schema_id());
        Ok(Version {
            table: Self {
                pending: [(MAIN.to_owned(), Arc::new(files))].into(),
                ..self.clone()
            },
            snapshot: None,
            schema: Arc::new(schema.with_fields(columns).build()?),
            reference: Some(MAIN.into()),
        })
    }

    pub(crate) fn find_ref(&self, name: &str) -> Result<&iceberg::spec::SnapshotReference> {
        self.refs.get(name).ok_or_else(|| {
            let known = listed(self.refs.keys().cloned());
            invalid!(
                "{} has no branch or tag '{name}'; it has {known}",
                self.name
            )
        })
    }

    pub(crate) fn find_snapshot(&self, id: i64) -> Result<&SnapshotRef> {
        self.metadata.snapshot_by_id(id).ok_or_else(|| {
            let mut all: Vec<_> = self.metadata.snapshots().collect();
            all.sort_by_key(|snapshot| std::cmp::Reverse(snapshot.timestamp_ms()));
            let known = listed(
                all.iter()
                    .map(|snapshot| snapshot.snapshot_id().to_string()),
            );
            invalid!(
                "{} has no snapshot {id}; from newest to oldest it has {known}",
                self.name
            )
        })
    }

    fn snapshot_at(&self, time: i64) -> Result<i64> {
        let log = self.metadata.history();
        let found = log.iter().rev().find(|entry| entry.timestamp_ms <= time);
        found
            .map(|entry| entry.snapshot_id)
            .ok_or_else(|| self.too_early(time, log.first().map(|first| first.timestamp_ms)))
    }

    /// The latest ancestor of the current snapshot that was committed by this time.
    pub fn ancestor_at(&self, time: i64) -> Result<i64> {
        let ancestors = || self.ancestors(self.metadata.current_snapshot_id());
        let found = ancestors().find(|snapshot| snapshot.timestamp_ms() <= time);
        found.map(|snapshot| snapshot.snapshot_id()).ok_or_else(|| {
            self.too_early(time, ancestors().last().map(|first| first.timestamp_ms()))
        })
    }

    fn too_early(&self, time: i64, earliest: Option<i64>) -> Error {
        let valid = earliest.map_or("it has no snapshot yet".to_owned(), |first| {
            format!("its history starts at {}", show_time(first))
        });
        invalid!(
            "{} has no snapshot as of {}; {valid}",
            self.name,
            show_time(time)
        )
    }

    /// A snapshot, its parent, and so on, as far as they are kept.
    pub fn ancestors(&self, of: Option<i64>) -> impl Iterator<Item = &SnapshotRef> {
        let find = |id: Option<i64>| self.metadata.snapshot_by_id(id?);
        std::iter::successors(find(of), move |snapshot| {
            find(snapshot.parent_snapshot_id())
        })
        .take(self.metadata.snapshots().len())
    }
}

impl Version {
    /// The table.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The committed snapshot. The transaction's own changes come on top of it.
    pub fn snapshot(&self) -> Option<&SnapshotRef> {
        self.snapshot.as_ref()
    }

    /// The columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The places of the columns of the primary key. There are none if it has a field of a struct, which other engines allow.
    pub fn primary_key(&self) -> Vec<usize> {
        let columns = self.schema.as_struct().fields();
        let place = |id| columns.iter().position(|column| column.id == id);
        let places: Option<Vec<_>> = self.schema.identifier_field_ids().map(place).collect();
        let mut places = places.unwrap_or_default();
        places.sort_unstable();
        places
    }

    /// The branch or tag by which it was found.
    pub fn reference(&self) -> Option<&str> {
        self.reference.as_deref()
    }

    /// The branch that a write to this version goes to.
    pub fn branch(&self) -> Result<&str> {
        let is_branch = |name: &&str| {
            self.table
                .refs
                .get(*name)
                .is_none_or(|found| found.is_branch())
        };
        (self.reference().filter(is_branch))
            .ok_or_else(|| invalid!("a tag or a past snapshot cannot be written to, only a branch"))
    }

    /// Lists the data files, without those that the filter rules out.
    pub async fn files(&self, filter: Option<&dyn FileFilter>) -> Result<Listing> {
        let listing = self.files_of_any_format(filter).await?;
        for file in &listing.files {
            [file]
                .into_iter()
                .chain(&file.deletes)
                .try_for_each(|file| file.check_readable(&self.table))?;
        }
        Ok(listing)
    }

    pub(crate) async fn files_of_any_format(
        &self,
        filter: Option<&dyn FileFilter>,
    ) -> Result<Listing> {
        let table = &self.table;
        let mut manifests = (*table.manifests(self.snapshot()).await?).clone();
        manifests.retain(|manifest| live_count(manifest) != Some(0));
        // These are never pruned: a file that is listed without its deletes would bring rows back.
        let deletes = manifests.extract_if(.., |manifest| {
            manifest.content == ManifestContentType::Deletes
        });
        let mut deletes = table.read_manifests(deletes.collect()).await?;
        let mut listing = Listing::default();
        if let Some(filter) = filter {
            let pruned = remove_unless(filter.manifests(&manifests), &mut manifests);
            listing.manifests_pruned = pruned.len() as u64;
            listing.files_pruned = pruned.iter().filter_map(live_count).sum();
        }
        let mut files = table.read_manifests(manifests).await?;
        if let Some(pending) = self
            .reference
            .as_ref()
            .and_then(|branch| table.pending.get(branch))
        {
            files.retain(|file| !pending.removes(file));
            deletes.retain(|file| !pending.removes(file));
            for file in pending.added().cloned() {
                if file.is_data() {
                    &mut files
                } else {
                    &mut deletes
                }
                .push(file);
            }
        }
        if let Some(filter) = filter {
            listing.files_pruned += remove_unless(filter.files(&files), &mut files).len() as u64;
        }
        if !deletes.is_empty() {
            let index = DeleteIndex::new(table, &deletes);
            for file in &mut files {
                if let own @ [_, ..] = &index.of(file)[..] {
                    Arc::make_mut(file).deletes = own.to_vec();
                }
            }
        }
        files.sort_by(|a, b| {
            (a.sequence_number(), a.location()).cmp(&(b.sequence_number(), b.location()))
        });
        Ok(Listing {
            files,
            deletes,
            ..listing
        })
    }
}

/// Takes out, and returns, the items whose flag is false.
fn remove_unless<T>(keep: Vec<bool>, items: &mut Vec<T>) -> Vec<T> {
    let mut keep = keep.into_iter();
    items
        .extract_if(.., |_| keep.next() == Some(false))
        .collect()
}

/// The first few of some items, with commas between them.
pub(crate) fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    const SHOWN: usize = 5;
    match (
        items.len(),
        items.take(SHOWN).collect::<Vec<_>>().join(", "),
    ) {
        (0, _) => "none".to_owned(),
        (..=SHOWN, all) => all,
        (count, first) => format!("{first} and {} more", count - SHOWN),
    }
}

pub(crate) fn show_time(millis: i64) -> String {
    DateTime::from_timestamp_millis(millis)
        .map_or_else(|| format!("{millis} ms"), |time| time.to_string())
}
