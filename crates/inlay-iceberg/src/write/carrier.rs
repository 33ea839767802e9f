//! Writes carriers: small data files with the new values of hidden rows, and notes on where those belong.

use arrow::array::RecordBatch;
use inlay_parquet::{Assembler, Job};

use super::Writer;
use super::metrics::{Placement, describe};
use crate::change::Notes;
use crate::table::Partition;
use crate::{LiveFile, Result};

impl Writer {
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
