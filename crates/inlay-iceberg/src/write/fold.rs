//! Folds a file: returns its carried rows to their places, and leaves its other hidden rows out.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::buffer::ScalarBuffer;
use inlay_parquet::Edits;
use roaring::RoaringTreemap;

use super::carrier::{Carrier, Source};
use super::{Spliced, Writer};
use crate::change::Notes;
use crate::{LiveFile, Result, Table};

/// How notes refer to a file. If a statement has just spliced it, they still mean the file before.
#[derive(Debug, Clone)]
pub(super) struct NotedAs {
    pub(super) name: String,
    /// The rows that such a splice deleted, which the positions of notes still count.
    pub(super) deleted_since: RoaringTreemap,
}

/// A file that is to be folded.
pub(super) struct Fold {
    pub(super) file: Arc<LiveFile>,
    noted_as: NotedAs,
    /// The hidden rows that nothing returns to.
    vacant: RoaringTreemap,
    returning: Vec<(u64, Source)>,
}

impl NotedAs {
    pub(super) fn itself(table: &Table, file: &LiveFile) -> Self {
        Self {
            name: table.name_of(file).to_owned(),
            deleted_since: RoaringTreemap::new(),
        }
    }

    /// Where the row that notes have at a position is now.
    fn position_now(&self, position: u64) -> Option<u64> {
        (!self.deleted_since.contains(position))
            .then(|| position - self.deleted_since.rank(position))
    }
}

impl Fold {
    pub(super) async fn new(table: &Table, file: Arc<LiveFile>, noted_as: NotedAs) -> Result<Self> {
        let vacant = table.deleted_rows(&file).await?.0.clone();
        Ok(Self {
            file,
            noted_as,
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
        .map(|fold| (fold.noted_as.name.clone(), fold))
        .collect();
    for (index, carrier) in carriers.iter_mut().enumerate() {
        let (notes, mut taken) = (
            Notes::of(table, &carrier.file).await?,
            RoaringTreemap::new(),
        );
        for (row, home) in carrier.rows(&notes) {
            if let Some((name, position)) = home
                && let Some(fold) = by_name.get_mut(name)
                && let Some(position) = fold.noted_as.position_now(position)
                && fold.vacant.remove(position)
            {
                fold.returning.push((position, (index, row)));
                taken.insert(row);
            }
        }
        carrier.has_lost_rows = !taken.is_empty();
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
}
