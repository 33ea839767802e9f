//! The rows that only one of two snapshots has, by their files and positions.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use iceberg::spec::{ManifestContentType, ManifestFile, SnapshotRef};
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::range::Step;
use crate::table::DeleteIndex;
use crate::table::manifests::live_count;
use crate::{LiveFile, Result, Table};

const CONCURRENT_READS: usize = 16;

/// The end of a step that has a row. As a number it is the row's place in a [`Pair`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Before,
    After,
}

/// The rows of one file that are live on one side only, and that nothing has accounted for yet.
#[derive(Debug)]
pub(super) struct RowSet {
    pub(super) file: Arc<LiveFile>,
    pub(super) side: Side,
    pub(super) positions: RoaringTreemap,
}

/// The index of a [`RowSet`] among those of its step, and a position in its file.
pub(super) type Place = (usize, u64);

/// One row before a step, and after it.
pub(super) type Pair = [Place; 2];

/// Rows that a step updated.
pub(super) struct Updates {
    pub(super) pairs: Box<dyn Iterator<Item = Pair> + Send>,
    /// The top-level columns in which the two rows of a pair can differ, ascending.
    pub(super) columns: Arc<[usize]>,
    /// Whether only their values can tell that they do.
    pub(super) may_be_equal: bool,
}

/// The number of rows on each side.
pub(super) fn count(sets: &[RowSet]) -> [u64; 2] {
    [Side::Before, Side::After].map(|side| {
        let own = sets.iter().filter(|set| set.side == side);
        own.map(|set| set.positions.len()).sum()
    })
}

/// The positions of all rows of a file that has so many.
pub(super) fn all_of(rows: u64) -> RoaringTreemap {
    let mut all = RoaringTreemap::new();
    all.insert_range(0..rows);
    all
}

/// One end of a step.
struct State {
    data: Vec<ManifestFile>,
    deletes: Vec<Arc<LiveFile>>,
    index: DeleteIndex,
}

impl State {
    async fn of(table: &Table, snapshot: Option<&SnapshotRef>) -> Result<Self> {
        let manifests = table.manifests(snapshot).await?;
        let live = manifests.iter().filter(|one| live_count(one) != Some(0));
        let (deletes, data) = live
            .cloned()
            .partition(|one| one.content == ManifestContentType::Deletes);
        let deletes = table.read_manifests(deletes).await?;
        Ok(Self {
            index: DeleteIndex::new(table, &deletes),
            data,
            deletes,
        })
    }

    /// Its data manifests that the other has too, and those that it lacks.
    fn manifests(&self, other: &Self) -> (Vec<ManifestFile>, Vec<ManifestFile>) {
        let theirs: HashSet<_> = other.data.iter().map(|one| &one.manifest_path).collect();
        (self.data.iter().cloned()).partition(|one| theirs.contains(&one.manifest_path))
    }

    fn deletes_beyond(&self, other: &Self) -> Vec<Arc<LiveFile>> {
        let theirs: HashSet<_> = other.deletes.iter().map(|file| file.key()).collect();
        let own = self.deletes.iter();
        Vec::from_iter(own.filter(|file| !theirs.contains(&file.key())).cloned())
    }

    fn with_deletes(&self, file: &Arc<LiveFile>) -> Arc<LiveFile> {
        let mut file = file.clone();
        if let own @ [_, ..] = &self.index.of(&file)[..] {
            Arc::make_mut(&mut file).deletes = own.to_vec();
        }
        file
    }
}

/// The rows that leave or enter the table in a step, oldest file first.
///
/// A manifest that both sides have is read only if their delete files differ.
pub(super) async fn differing_rows(table: &Table, step: &Step) -> Result<Vec<RowSet>> {
    let (before, after) = futures::try_join!(
        State::of(table, step.before.as_ref()),
        State::of(table, step.after.as_ref())
    )?;
    let ((_, old), (shared, new)) = (before.manifests(&after), after.manifests(&before));
    let (old, new) = futures::try_join!(table.read_manifests(old), table.read_manifests(new))?;
    let deletes = [before.deletes_beyond(&after), after.deletes_beyond(&before)].concat();
    let mut masked = Vec::new();
    if !deletes.is_empty() {
        let index = DeleteIndex::new(table, &deletes);
        masked = table.read_manifests(shared).await?;
        masked.retain(|file| !index.of(file).is_empty());
    }

    // A table can list one file twice, and then has its rows twice.
    let mut entries = BTreeMap::<_, [Vec<_>; 2]>::new();
    for (side, (state, own)) in [(&before, &old), (&after, &new)].into_iter().enumerate() {
        for file in own.iter().chain(&masked) {
            entries.entry(file.location()).or_default()[side].push(state.with_deletes(file));
        }
    }
    let files = entries.into_values().flat_map(|[old, new]| {
        let both = old.into_iter().zip_longest(new);
        both.map(|file| file.left_and_right())
    });
    let loads = Vec::from_iter(files.map(|(old, new)| rows_of(table, old, new)));
    let loads = futures::stream::iter(loads).buffered(CONCURRENT_READS);
    let mut sets: Vec<_> = loads.try_concat().await?;
    sets.sort_by_key(|set| set.file.sequence_number());
    Ok(sets)
}

/// The rows in which the entries of one file on the two sides differ.
async fn rows_of(
    table: &Table,
    old: Option<Arc<LiveFile>>,
    new: Option<Arc<LiveFile>>,
) -> Result<Vec<RowSet>> {
    let masks = |file: &LiveFile| -> HashSet<String> {
        file.deletes.iter().map(|one| one.key().into()).collect()
    };
    if let (Some(old), Some(new)) = (&old, &new)
        && masks(old) == masks(new)
    {
        return Ok(Vec::new());
    }
    let (was, is) = (live(table, &old).await?, live(table, &new).await?);
    let sides = [
        (old, Side::Before, &was - &is),
        (new, Side::After, is - was),
    ];
    let sets = sides.into_iter().filter_map(|(file, side, positions)| {
        Some(RowSet {
            file: file.filter(|_| !positions.is_empty())?,
            side,
            positions,
        })
    });
    Ok(sets.collect())
}

async fn live(table: &Table, file: &Option<Arc<LiveFile>>) -> Result<RoaringTreemap> {
    let Some(file) = file else {
        return Ok(RoaringTreemap::new());
    };
    for part in [file].into_iter().chain(&file.deletes) {
        part.check_readable(table)?;
    }
    Ok(all_of(file.rows()) - &table.deleted_rows(file).await?.0)
}
