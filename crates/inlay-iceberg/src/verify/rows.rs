//! Checks what a data file's rows have to do with those of other files.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use roaring::RoaringTreemap;

use crate::change::Notes;
use crate::{Error, LiveFile, Result, Table};

impl Table {
    /// `row_ids` are those of the live rows of the files so far, and gain this one's.
    pub(super) async fn verify_rows(
        &self,
        file: &Arc<LiveFile>,
        row_ids: &mut RoaringTreemap,
    ) -> Result<()> {
        let fault = |what: &str| Err(Error::damaged(file.location(), what));
        if file.deletes.iter().filter(|one| one.is_vector()).count() > 1 {
            return fault("it has two deletion vectors, which other engines refuse");
        }
        if file.is_carrier() && Notes::of(self, file).await?.is_none() {
            return fault(
                "the notes of this carrier are damaged; its rows are whole, and OPTIMIZE writes them anew",
            );
        }
        if file.data.first_row_id().is_none() || !self.has_lineage() {
            return Ok(());
        }

        let (columns, hidden) = (self.stored_columns()?, self.deleted_rows(file).await?);
        let lineage = columns[self.lineage_columns()].into();
        let (mut batches, mut positions) =
            (self.read_rows(file.clone(), lineage, None).await?, 0..);
        while let Some(columns) = batches.try_next().await? {
            let [ids, numbers] =
                [0, 1].map(|column| columns[column].as_primitive::<Int64Type>().values());
            for ((&id, &number), position) in ids.iter().zip(numbers).zip(&mut positions) {
                if id as u64 >= self.metadata.next_row_id()
                    || number > self.metadata.last_sequence_number()
                {
                    return fault(
                        "a row has an id or a sequence number that the table has not given out",
                    );
                }
                if !hidden.contains(position) && !row_ids.insert(id as u64) {
                    return fault(&format!("another row has the row id {id} too"));
                }
            }
        }
        Ok(())
    }
}
