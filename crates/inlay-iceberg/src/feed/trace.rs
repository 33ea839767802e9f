//! Pairs rows by what Inlay's files record about them, without reading a value.
//!
//! The record of a splice leads from a row to its place in the file before, and a carrier's note to the row
//! that it stands in for. Two rows that lead back to the same place are one row.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use iceberg::spec::{ManifestContentType, Operation};
use roaring::RoaringTreemap;

use super::files::{Pair, Place, RowSet, Side, Updates, all_of, count};
use super::range::Step;
use super::rows::Reader;
use crate::change::{Notes, SpliceRecord, positions_after, positions_before};
use crate::{LiveFile, Result, RowMapping, Table};

const CONCURRENT_READS: usize = 16;

/// By the name of each file that is a copy: the file that the splices of the step began with, and what they did.
type Origins = HashMap<String, SpliceRecord>;

/// A [`RowSet`] by the positions that its rows had in the file that the splices began with.
struct Traced<'a> {
    set: usize,
    /// The number of rows of that file.
    rows: u64,
    mapping: &'a RowMapping,
    positions: RoaringTreemap,
}

/// By the name of the file that they lead back to, those of each side.
type Families<'a> = HashMap<&'a str, [Vec<Traced<'a>>; 2]>;

/// Takes the rows that can be traced from one side to the other out of their sets, and returns those that may differ.
pub(super) async fn pair(
    reader: &Reader,
    step: &Step,
    sets: &mut [RowSet],
) -> Result<Vec<Updates>> {
    if count(sets).contains(&0) {
        return Ok(Vec::new());
    }
    let table = &reader.table;
    let files = Vec::from_iter(sets.iter().map(|set| set.file.clone()));
    let notes = all(files.iter().map(|file| notes_of(table, file))).await?;
    let homes = notes.iter().flat_map(|notes| (**notes).iter());
    let names = files.iter().map(|file| table.name_of(file));
    let names = BTreeSet::from_iter(names.chain(homes.flat_map(Notes::files)));
    let origins = origins(table, step, names).await?;

    let (unedited, mut families) = (RowMapping::default(), Families::new());
    let origin = |name| match origins.get(name) {
        Some(record) => (record.from.as_str(), &record.rows),
        None => (name, &unedited),
    };
    for (index, (set, file)) in sets.iter().zip(&files).enumerate() {
        let (first, mapping) = origin(table.name_of(file));
        families.entry(first).or_default()[set.side as usize]
            .push(Traced::new(index, set, mapping));
    }
    let mut spliced = Vec::new();
    for [old, new] in families.values_mut() {
        for old in old {
            for new in new.iter_mut() {
                spliced.extend(old.pair(new, reader, step).map(|pairs| (old.set, pairs)));
            }
        }
    }
    spliced.sort_by_key(|(set, _)| *set);
    for traced in families.values().flatten().flatten() {
        sets[traced.set].positions = traced.own(&traced.positions);
    }

    let mut carried = Vec::new();
    for (index, (set, notes)) in sets.iter().zip(&notes).enumerate() {
        let mut rows = 0..;
        for (name, homes) in (**notes).iter().flat_map(Notes::runs) {
            let (first, mapping) = origin(name);
            let homes = positions_before(&mapping.deleted, homes);
            let open =
                (homes.into_iter().zip(&mut rows)).filter(|(_, row)| set.positions.contains(*row));
            carried.extend(open.map(|(home, row)| ((first, home), (index, row))));
        }
    }
    let carried = Updates {
        pairs: Box::new(pair_carried(carried, &families, sets).into_iter()),
        columns: reader.readable_columns(),
        // A carrier also takes rows that are only moved, or assigned the values that they had.
        may_be_equal: true,
    };
    let spliced = spliced.into_iter().map(|(_, pairs)| pairs);
    Ok(spliced.chain([carried]).collect())
}

async fn all<T>(loads: impl Iterator<Item = impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    let loads = futures::stream::iter(Vec::from_iter(loads));
    loads.buffered(CONCURRENT_READS).try_collect().await
}

async fn notes_of(table: &Table, file: &LiveFile) -> Result<Arc<Option<Notes>>> {
    match file.is_carrier() {
        true => Notes::of(table, file).await,
        false => Ok(Arc::default()),
    }
}

async fn origins(table: &Table, step: &Step, names: BTreeSet<&str>) -> Result<Origins> {
    // Only these files can be copies that were made within the step.
    let mut written = HashMap::new();
    for snapshot in &step.between {
        if matches!(snapshot.summary().operation, Operation::Append) {
            continue;
        }
        let id = snapshot.snapshot_id();
        let mut manifests = (*table.manifests(Some(snapshot)).await?).clone();
        manifests
            .retain(|one| one.added_snapshot_id == id && one.content == ManifestContentType::Data);
        for file in table.read_manifests(manifests).await? {
            if file.entry.as_ref().is_some_and(|of| of.snapshot_id == id) {
                written.insert(table.name_of(&file).to_owned(), file);
            }
        }
    }
    let found = all(names.iter().map(|name| origin(table, &written, name))).await?;
    let found = names.into_iter().zip(found);
    Ok((found.filter_map(|(name, record)| Some((name.to_owned(), record?)))).collect())
}

/// The records of a file, of the file before it and so on, as one.
async fn origin(
    table: &Table,
    written: &HashMap<String, Arc<LiveFile>>,
    name: &str,
) -> Result<Option<SpliceRecord>> {
    let mut so_far: Option<SpliceRecord> = None;
    for _ in 0..written.len() {
        let Some(file) = written.get(so_far.as_ref().map_or(name, |record| &record.from)) else {
            break;
        };
        let fits = |record: &SpliceRecord| {
            let deleted = &record.rows.deleted;
            deleted.max() < Some(file.rows().saturating_add(deleted.len()))
        };
        let Some(mut earlier) = SpliceRecord::of(table, file).await?.filter(fits) else {
            break;
        };
        if let Some(later) = so_far {
            earlier.rows = earlier.rows.then(&later.rows);
        }
        so_far = Some(earlier);
    }
    Ok(so_far)
}

impl<'a> Traced<'a> {
    fn new(index: usize, set: &RowSet, mapping: &'a RowMapping) -> Self {
        let (own, deleted) = (set.file.rows(), &mapping.deleted);
        // Most rows of a spliced file are in its set, so it is quicker to convert the others.
        let positions = match deleted.is_empty() {
            true => set.positions.clone(),
            false => {
                let others = positions_before(deleted, &(all_of(own) - &set.positions));
                all_of(own + deleted.len()) - deleted - others
            }
        };
        Self {
            set: index,
            rows: own + deleted.len(),
            mapping,
            positions,
        }
    }

    /// The positions that these rows have in the file of the set.
    fn own(&self, positions: &RoaringTreemap) -> RoaringTreemap {
        match self.mapping.deleted.is_empty() {
            true => positions.clone(),
            false => positions_after(&self.mapping.deleted, positions),
        }
    }

    /// Takes out the rows that both have, and returns those that a splice changed.
    fn pair(&mut self, new: &mut Self, reader: &Reader, step: &Step) -> Option<Updates> {
        if self.rows != new.rows {
            return None;
        }
        let both = &self.positions & &new.positions;
        self.positions -= &both;
        new.positions -= &both;
        let changed = both & (&self.mapping.changed | &new.mapping.changed);
        let [old_places, new_places] = [&*self, &*new].map(|traced| {
            let set = traced.set;
            traced.own(&changed).into_iter().map(move |row| (set, row))
        });
        let ids = &self.mapping.changed_columns | &new.mapping.changed_columns;
        Some(Updates {
            pairs: Box::new(old_places.zip(new_places).map(Pair::from)),
            columns: reader.columns_with(&ids),
            // A later commit may have changed a value back, and the feed may lack the column that was changed.
            may_be_equal: step.between.len() > 1 || !reader.has_all(&ids),
        })
    }
}

/// Pairs each carried row with a row on the other side that is at its home, or has the same one.
fn pair_carried(
    mut carried: Vec<((&str, u64), Place)>,
    families: &Families<'_>,
    sets: &mut [RowSet],
) -> Vec<Pair> {
    carried.sort_unstable();
    let mut pairs = Vec::new();
    for rows in carried.chunk_by(|(a, _), (b, _)| a == b) {
        let (name, home) = rows[0].0;
        let family = families.get(name).into_iter().flatten().flatten();
        let at_home = (family.filter(|traced| traced.positions.contains(home)))
            .map(|traced| (traced.set, home - traced.mapping.deleted.rank(home)));
        let places = rows.iter().map(|(_, place)| *place).chain(at_home);
        let find = |side| {
            (places.clone())
                .find(|&(set, row)| sets[set].side == side && sets[set].positions.contains(row))
        };
        if let (Some(old), Some(new)) = (find(Side::Before), find(Side::After)) {
            for (set, row) in [old, new] {
                sets[set].positions.remove(row);
            }
            pairs.push([old, new]);
        }
    }
    pairs
}
