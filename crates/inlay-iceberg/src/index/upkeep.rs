//! Keeps the indexes of a table current, in the commit that changes its files.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use roaring::RoaringTreemap;
use uuid::Uuid;

use super::build::{Builder, Wanted};
use super::key::Key;
use super::layer::{Layer, LayerRef};
use super::merge::due;
use super::moves::{Move, Shift};
use super::stack::Coverage;
use crate::storage::Ledger;
use crate::{FileChange, FileChanges, Result, Selector, Table};

/// The work on indexes for one commit. What one attempt built, the next one takes over.
pub(crate) struct Upkeep {
    ledger: Arc<Ledger>,
    memory: Option<usize>,
    /// By table, branch and the name of the state.
    built: HashMap<(Uuid, String, String), Built>,
}

/// The state of one index in a new snapshot.
pub(crate) struct NewState {
    /// The entry for the snapshot's summary.
    pub(crate) name: String,
    /// The top layer, which is still to be written.
    pub(crate) location: String,
    pub(crate) bytes: Bytes,
    /// The files of the ledger that it needs.
    pub(crate) needs: Vec<String>,
}

#[derive(Default)]
struct Built {
    top: Option<Layer>,
    /// A layer that takes the place of some others.
    merged: Option<(Vec<LayerRef>, Saved)>,
    /// What earlier attempts built of a new index.
    base: Vec<Saved>,
}

struct Saved {
    reference: LayerRef,
    layer: Arc<Layer>,
}

/// One index of one branch.
struct Job<'a> {
    builder: Builder<'a>,
    key: Key,
    branch: &'a str,
    changes: &'a FileChanges,
}

impl Upkeep {
    pub(crate) fn new(ledger: Arc<Ledger>, memory: Option<usize>) -> Self {
        Self {
            ledger,
            memory,
            built: HashMap::new(),
        }
    }

    /// Drops the layers for the changes to a branch, since those are now made of other files.
    pub(crate) fn forget_changes(&mut self, table: Uuid, branch: &str) {
        for ((own_table, own_branch, _), built) in &mut self.built {
            if (*own_table, own_branch.as_str()) == (table, branch) {
                built.top = None;
            }
        }
    }

    /// The states for the snapshot that applies `changes` to the head of `branch`.
    pub(crate) async fn states(
        &mut self,
        table: &Table,
        branch: &str,
        changes: &FileChanges,
    ) -> Result<Vec<NewState>> {
        let mut states = Vec::new();
        for index in table.indexes() {
            // Another engine may have dropped a column of the key.
            let Ok(key) = Key::new(&index.field_ids, table.metadata.current_schema()) else {
                continue;
            };
            let (name, ledger) = (key.state_name(), &*self.ledger);
            let id = (table.metadata.uuid(), branch.to_owned(), name.clone());
            let built = self.built.entry(id).or_default();
            let job = Job {
                builder: Builder::new(table, ledger, self.memory),
                key,
                branch,
                changes,
            };
            let (top, mut needs) = match changes.reindexed.contains(&name) {
                true => job.rebuild(built).await?,
                false => job.extend(built).await?,
            };
            needs.extend(top.runs.iter().map(|run| run.location.clone()));
            states.push(NewState {
                name,
                location: table.new_own_location("json.gz"),
                bytes: top.to_bytes()?,
                needs,
            });
        }
        Ok(states)
    }
}

impl Job<'_> {
    /// Puts the changes on top of the branch's state. Also returns the new files below the top.
    async fn extend(&self, built: &mut Built) -> Result<(Layer, Vec<String>)> {
        let table = self.builder.table;
        let head = table.metadata.snapshot_for_ref(self.branch);
        let mut below = table.stack(&self.key, head).await?;
        let top = match built.top.take() {
            Some(top) => top,
            None => {
                built.merged = self.merge(&below).await?;
                self.changes_as_layer(&below).await?
            }
        };
        let top = built.top.insert(top).clone();
        let mut needs = Vec::new();
        if let Some((old, merged)) = &built.merged
            && let Some(first) = below.windows(old.len()).position(|layers| layers == old)
        {
            below.splice(first..first + old.len(), [merged.reference.clone()]);
            needs.extend(merged.files());
        }
        Ok((Layer { below, ..top }, needs))
    }

    async fn merge(&self, stack: &[LayerRef]) -> Result<Option<(Vec<LayerRef>, Saved)>> {
        let Some(old) = due(stack) else {
            return Ok(None);
        };
        let merged = self
            .builder
            .merge(self.builder.table.layers(old).await?)
            .await?;
        Ok(Some((old.to_vec(), self.save(merged).await?)))
    }

    /// A spliced file inherits the entries of the old one. Only keys that changed are read.
    async fn changes_as_layer(&self, below: &[LayerRef]) -> Result<Layer> {
        let changes = self.changes.files();
        let layers = match changes
            .iter()
            .any(|change| change.removed().iter().any(|file| file.is_data()))
        {
            true => self.builder.table.layers(below).await?,
            false => Vec::new(),
        };
        let coverage = Coverage::of(&layers);
        let (mut moves, mut wanted) = (HashMap::new(), Vec::<Wanted>::new());
        for change in changes {
            match change {
                FileChange::Spliced { old, new, rows } if coverage.has(old) => {
                    let changes_key =
                        (self.key.field_ids.iter()).any(|id| rows.changed_columns.contains(id));
                    let shift = Shift {
                        deleted: rows.deleted.clone(),
                        updated: if changes_key {
                            rows.changed.clone()
                        } else {
                            RoaringTreemap::new()
                        },
                    };
                    wanted.extend(changes_key.then(|| (new.clone(), Some(shift.updated_now()))));
                    let to = new.location().to_owned();
                    moves.insert(old.location().to_owned(), Some(Move { to, shift }));
                }
                FileChange::Added(new) | FileChange::Spliced { new, .. } => {
                    wanted.push((new.clone(), None))
                }
                FileChange::Dropped(old) => {
                    moves.extend(coverage.has(old).then(|| (old.location().to_owned(), None)))
                }
                // A scan applies delete files to the rows that an index finds.
                FileChange::Masked { .. } => {}
            }
        }
        wanted.sort_by(|a, b| a.0.location().cmp(b.0.location()));
        Ok(Layer {
            moves: moves.into_iter().collect(),
            ..self.builder.layer(&self.key, wanted).await?
        })
    }

    /// Reads all keys of the branch. After a lost race, reads those of the files that are new.
    async fn rebuild(&self, built: &mut Built) -> Result<(Layer, Vec<String>)> {
        let table = Table {
            pending: [(self.branch.to_owned(), Arc::new(self.changes.delta()))].into(),
            ..self.builder.table.clone()
        };
        let version = table.at(&Selector::Ref(self.branch.to_owned()))?;
        let files = version.files(None).await?.files;
        let layers: Vec<_> = built.base.iter().map(|saved| saved.layer.clone()).collect();
        let coverage = Coverage::of(&layers);
        let new = files.iter().filter(|file| !coverage.has(file));
        let new: Vec<_> = new.map(|file| (file.clone(), None)).collect();
        if !new.is_empty() {
            let layer = self.builder.layer(&self.key, new).await?;
            built.base.push(self.save(layer).await?);
        }
        let live: HashSet<_> = files.iter().map(|file| file.location()).collect();
        let gone = coverage.locations().filter(|file| !live.contains(file));
        let top = Layer {
            moves: gone.map(|file| (file.to_owned(), None)).collect(),
            below: built
                .base
                .iter()
                .map(|saved| saved.reference.clone())
                .collect(),
            ..Layer::default()
        };
        Ok((top, built.base.iter().flat_map(Saved::files).collect()))
    }

    async fn save(&self, layer: Layer) -> Result<Saved> {
        let Builder { table, ledger, .. } = self.builder;
        let location = table.new_own_location("json.gz");
        ledger.add(&location);
        table.io.write(&location, layer.to_bytes()?).await?;
        Ok(Saved {
            reference: layer.at(location),
            layer: Arc::new(layer),
        })
    }
}

impl Saved {
    fn files(&self) -> impl Iterator<Item = String> {
        let runs = self.layer.runs.iter().map(|run| run.location.clone());
        runs.chain([self.reference.location.clone()])
    }
}
