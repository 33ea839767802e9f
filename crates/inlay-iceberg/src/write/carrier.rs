//! Writes, reads and merges carriers: small data files with the new values of hidden rows, and notes on where those belong.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::interleave;
use arrow::datatypes::Fields;
use futures::TryStreamExt;
use inlay_parquet::{Assembler, Job};
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::Writer;
use super::metrics::{Placement, describe};
use crate::change::{Home, Notes};
use crate::table::Partition;
use crate::{Error, LiveFile, Result, Table};

/// A carrier, with the rows that it has lost.
pub(super) struct Carrier {
    pub(super) file: Arc<LiveFile>,
    /// Those that are hidden, and those that are about to return.
    pub(super) gone: RoaringTreemap,
    /// Whether some are about to return.
    pub(super) has_lost_rows: bool,
}

/// A row of a carrier: that carrier's index in a list, and the row's position in it.
pub(super) type Source = (usize, u64);

impl Carrier {
    pub(super) async fn new(table: &Table, file: Arc<LiveFile>) -> Result<Self> {
        let gone = table.deleted_rows(&file).await?.0.clone();
        Ok(Self {
            file,
            gone,
            has_lost_rows: false,
        })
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

impl Writer {
    /// Writes the rows that these carriers still have into one. Those whose file `is_live` denies go
    /// to an ordinary file instead, since they have nowhere to return to.
    pub(super) async fn merge_carriers(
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
    pub(super) async fn gather(
        &self,
        carriers: &[Carrier],
        sources: &[Source],
    ) -> Result<Vec<ArrayRef>> {
        let files = Vec::from_iter(carriers.iter().map(|carrier| &carrier.file));
        let columns = self.0.layout_of_copies.schema().fields();
        self.gather_from(&files, columns, sources).await
    }

    /// The same for some of the columns, and for files of any kind.
    pub(super) async fn gather_from(
        &self,
        files: &[&Arc<LiveFile>],
        columns: &Fields,
        sources: &[Source],
    ) -> Result<Vec<ArrayRef>> {
        let mut order = Vec::from_iter(sources.iter().copied().zip(0..));
        order.sort_unstable();
        let (mut batches, mut picks) = (Vec::new(), vec![(0, 0); sources.len()]);
        for wanted in order.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
            let file = files[wanted[0].0.0];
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

    /// Writes rows that have the table's stored columns as one row group. With notes the file is a
    /// carrier, and without them an ordinary file.
    pub(super) async fn write_carrier(
        &self,
        (spec_id, partition): Partition,
        rows: &[RecordBatch],
        notes: Option<&Notes>,
    ) -> Result<LiveFile> {
        let layout = &self.0.layout_of_copies;
        let chunks = self.start(Job::encode(layout, rows)?, None, None);
        let (location, mut file) = self.create(notes.is_some(), None).await?;
        let mut assembler = Assembler::new(layout.clone());
        let mut segments = assembler.push(chunks.await?)?;
        if let Some(notes) = notes {
            segments.extend(notes.attach_to(&mut assembler)?);
        }
        let (tail, summary) = assembler.finish()?;
        file.append([segments, tail].concat()).await?;
        file.finish().await?;
        let place = Placement {
            location,
            spec_id,
            partition,
            sort_order_id: None,
            spliced_from: None,
        };
        describe(
            place,
            &summary,
            self.table().metadata.current_schema(),
            &self.0.settings,
        )
    }
}
