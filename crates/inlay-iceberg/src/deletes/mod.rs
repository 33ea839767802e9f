//! Delete files, which hide rows of data files that stay in the table.
//!
//! Inlay reads all three kinds. A scan filters by them, and a splice leaves their rows out for good.
//!
//! - [`Table::deleted_rows`] gives one bitmap for a data file, so nothing else tells the kinds apart.
//!   [`positions`], [`vector`] and [`equality`] each read one kind for it.
//! - [`mask`] writes a position delete file or a deletion vector, which is committed as a `FileChange::Masked`.
//! - [`spent`] finds the delete files that a commit can drop.
//!
//! Which delete files apply to a data file is settled as files are listed, by `DeleteIndex`.

mod equality;
mod mask;
mod positions;

mod spent;
mod vector;

use std::ops::Range;
use std::sync::Arc;

use iceberg::spec::{DataContentType, DataFileFormat};
use itertools::Itertools;
use roaring::RoaringTreemap;

use crate::{LiveFile, Result, Table};

pub(crate) use self::mask::encode_positions;
pub(crate) use self::vector::with_moved_files;

/// The positions of the rows of one file that delete files remove.
#[derive(Debug, Default)]
pub struct DeletedRows(pub(crate) RoaringTreemap);

impl DeletedRows {
    /// Whether the row at this position is one of them.
    pub fn contains(&self, position: u64) -> bool {
        self.0.contains(position)
    }

    /// Those within a range, ascending.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = u64> {
        let mut rows = self.0.iter();
        rows.advance_to(range.start);
        rows.take_while(move |&row| row < range.end)
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        self.0.len()
    }
}

impl Table {
    /// The number of a data file's rows that no delete file removes.
    pub async fn live_rows(&self, file: &Arc<LiveFile>) -> Result<u64> {
        Ok(file.rows() - self.deleted_rows(file).await?.count())
    }

    /// Reads the delete files that were listed with a data file.
    pub async fn deleted_rows(&self, file: &Arc<LiveFile>) -> Result<Arc<DeletedRows>> {
        if !file.has_deletes() {
            return Ok(Arc::default());
        }
        let load = async {
            let (mut rows, mut by_value) = (RoaringTreemap::new(), Vec::new());
            for deletes in &file.deletes {
                match (deletes.data.content_type(), deletes.data.file_format()) {
                    (DataContentType::EqualityDeletes, _) => by_value.push(deletes.clone()),
                    (_, DataFileFormat::Puffin) => rows |= self.deletion_vector(deletes).await?,
                    _ => {
                        if let Some(own) =
                            self.position_deletes(deletes).await?.get(file.location())
                        {
                            rows |= own;
                        }
                    }
                }
            }
            rows |= self.equality_deletes(file, by_value).await?;
            rows.remove_range(file.rows()..);
            Ok((rows.serialized_size(), DeletedRows(rows)))
        };
        self.io.cached(&cache_key(file, &file.deletes), load).await
    }
}

fn cache_key(file: &LiveFile, deletes: &[Arc<LiveFile>]) -> String {
    [file.key()]
        .into_iter()
        .chain(deletes.iter().map(|one| one.key()))
        .join("\n")
}
