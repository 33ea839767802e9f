//! Takes rows out of carriers: back to their places in a file, or into fewer carriers.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::compute::interleave;
use futures::TryStreamExt;
use inlay_parquet::Edits;
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::{Spliced, Writer};
use crate::change::{Home, Notes};
use crate::table::Partition;
use crate::{Error, LiveFile, Result, Table};

/// A carrier, with the rows that it has lost.
pub(super) struct Carrier {
    pub(super) file: Arc<LiveFile>,
    /// Those that are hidden, and those that are about to return.
    pub(super) gone: RoaringTreemap,
}

/// A row of a carrier: that carrier's index in a list, and the row's position in it.
pub(super) type Source = (usize, u64);

/// A file that is to be folded.
pub(super) struct Fold {
    pub(super) file: Arc<LiveFile>,
    /// What notes call it. If this statement has spliced it, that is the name of the file before.
    name: String,
    /// The rows that such a splice deleted, which the positions of notes still count.
    deleted_since: RoaringTreemap,
    /// The hidden rows that nothing returns to.
    vacant: RoaringTreemap,
    returning: Vec<(u64, Source)>,
}

impl Carrier {
    pub(super) async fn new(table: &Table, file: Arc<LiveFile>) -> Result<Self> {
        let gone = table.deleted_rows(&file).await?.0.clone();
        Ok(Self { file, gone })
    }

    pub(super) fn live_rows(&self) -> u64 {
        self.file.rows() - self.gone.len()
    }

    /// The position of each row that it still has, with the home of that row if there are notes.
    pub(super) fn rows<'a>(
        &'a self,
        notes: &'a Option<Notes>,
    ) -> impl Iterator<Item = (u64, Option<Home<'a>>)> {
        let mut homes = notes.iter().flat_map(Notes::iter);
        let rows = (0..self.file.rows()).map(move |row| (row, homes.next()));
        rows.filter(|(row, _)| !self.gone.contains(*row))
    }
}

impl Fold {
    /// `spliced_from` is the name of the file that notes know it as, and the rows that it has lost since.
    pub(super) async fn new(
        table: &Table,
        file: Arc<LiveFile>,
        spliced_from: Option<(String, RoaringTreemap)>,
    ) -> Result<Self> {
        let (name, deleted_since) = spliced_from
            .unwrap_or_else(|| (table.name_of(&file).to_owned(), RoaringTreemap::new()));
        let vacant = table.deleted_rows(&file).await?.0.clone();
        Ok(Self {
            file,
            name,
            deleted_since,
            vacant,
            returning: Vec::new(),
        })
    }
}

/// Finds the rows that return to each file, and takes them from their carriers.
///
/// This is where a note is proved. Each row returns at most once, and only to a hidden place that no
/// other has taken. So the table has the same rows afterwards, whatever the notes say.
pub(super) async fn claim_rows(
    table: &Table,
    folds: &mut [Fold],
    carriers: &mut [Carrier],
) -> Result<()> {
    let mut by_name: HashMap<_, _> = folds
        .iter_mut()
        .map(|fold| (fold.name.clone(), fold))
        .collect();
    for (index, carrier) in carriers.iter_mut().enumerate() {
        let (notes, mut taken) = (
            Notes::of(table, &carrier.file).await?,
            RoaringTreemap::new(),
        );
        for (row, home) in carrier.rows(&notes) {
            if let Some((name, position)) = home
                && let Some(fold) = by_name.get_mut(name)
                && !fold.deleted_since.contains(position)
                && let position = position - fold.deleted_since.rank(position)
                && fold.vacant.remove(position)
            {
                fold.returning.push((position, (index, row)));
                taken.insert(row);
            }
        }
        carrier.gone |= taken;
    }
    Ok(())
}

impl Writer {
    /// Splices a file so that it has its carried rows again, and no hidden ones.
    pub(super) async fn fold(&self, mut fold: Fold, carriers: &[Carrier]) -> Result<Spliced> {
        fold.returning.sort_unstable();
        let (positions, sources): (Vec<_>, Vec<_>) = fold.returning.into_iter().unzip();
        let (positions, mut edits) = (ScalarBuffer::from(positions), Edits::default());
        for (column, values) in self
            .gather(carriers, &sources)
            .await?
            .into_iter()
            .enumerate()
        {
            edits.update(column, positions.clone(), values)?;
        }
        self.write_successor(&fold.file, edits, &fold.vacant, true)
            .await
    }

    /// Writes the rows that these carriers still have into one. Those whose file `is_live` denies go
    /// to an ordinary file instead, since they have nowhere to return to.
    pub(super) async fn merge(
        &self,
        partition: &Partition,
        carriers: &[Carrier],
        is_live: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Vec<LiveFile>> {
        let mut all_notes = Vec::new();
        for carrier in carriers {
            all_notes.push(Notes::of(self.table(), &carrier.file).await?);
        }
        let (mut carried, mut homeless) = (Vec::new(), Vec::new());
        for (index, (carrier, notes)) in carriers.iter().zip(&all_notes).enumerate() {
            for (name, rows) in &carrier
                .rows(notes)
                .chunk_by(|(_, home)| home.map(|(name, _)| name))
            {
                match name.is_some_and(is_live) {
                    true => {
                        carried.extend(rows.filter_map(|(row, home)| Some((home?, (index, row)))))
                    }
                    false => homeless.extend(rows.map(|(row, _)| (index, row))),
                }
            }
        }
        // In the order of their homes, the rows keep the table's sort order, and a fold reads few pages.
        carried.sort();
        let (notes, carried): (Notes, Vec<_>) = carried.into_iter().unzip();

        let mut files = Vec::new();
        for (sources, notes) in [(carried, Some(&notes)), (homeless, None)] {
            if !sources.is_empty() {
                let columns = self.gather(carriers, &sources).await?;
                let rows = RecordBatch::try_new(self.0.layout_of_copies.schema().clone(), columns)?;
                files.push(
                    self.write_carrier(partition.clone(), &[rows], notes)
                        .await?,
                );
            }
        }
        Ok(files)
    }

    /// The stored columns of these rows of carriers, in this order. No rows give no columns.
    async fn gather(&self, carriers: &[Carrier], sources: &[Source]) -> Result<Vec<ArrayRef>> {
        let columns = self.0.layout_of_copies.schema().fields();
        let mut order = Vec::from_iter(sources.iter().copied().zip(0..));
        order.sort_unstable();
        let (mut batches, mut picks) = (Vec::new(), vec![(0, 0); sources.len()]);
        for wanted in order.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
            let file = &carriers[wanted[0].0.0].file;
            let positions = Vec::from_iter(wanted.iter().map(|((_, row), _)| *row));
            let mut read = self
                .table()
                .read_rows(file.clone(), columns.clone(), Some(&positions))
                .await?;
            let mut places = wanted
                .iter()
                .map(|(_, place): &(_, usize)| *place)
                .collect_vec()
                .into_iter();
            while let Some(batch) = read.try_next().await? {
                for (row, place) in (0..batch[0].len()).zip(&mut places) {
                    picks[place] = (batches.len(), row);
                }
                batches.push(batch);
            }
            if places.len() > 0 {
                return Err(Error::damaged(
                    file.location(),
                    "it does not hold the rows that its manifest says",
                ));
            }
        }
        let column = |column: usize| {
            let pieces = Vec::from_iter(batches.iter().map(|batch| &*batch[column]));
            Ok(interleave(&pieces, &picks)?)
        };
        (0..batches.first().map_or(0, Vec::len))
            .map(column)
            .collect()
    }
}
