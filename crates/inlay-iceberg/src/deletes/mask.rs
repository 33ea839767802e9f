//! Writes a position delete file.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use iceberg::metadata_columns::{
    RESERVED_FIELD_ID_DELETE_FILE_PATH as PATH, RESERVED_FIELD_ID_DELETE_FILE_POS as POSITION,
};
use iceberg::spec::{DataContentType, DataFileBuilder, DataFileFormat, Datum};
use inlay_parquet::{Assembler, Job, Layout, Segment, WriteOptions};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use tokio::task::spawn_blocking;
use uuid::Uuid;

use crate::storage::Ledger;
use crate::{LiveFile, Result, Table};

const GROUP_ROWS: usize = 1 << 17;

/// The contents of a delete file for these ascending positions in each data file, and its size.
pub(crate) async fn encode_positions(
    of_files: BTreeMap<String, Vec<i64>>,
) -> Result<(Vec<Segment>, u64)> {
    let encode = move || {
        let field = |name, of_type, id: i32| {
            Field::new(name, of_type, false)
                .with_metadata([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())].into())
        };
        let fields = [
            field("file_path", DataType::Utf8, PATH),
            field("pos", DataType::Int64, POSITION),
        ];
        let schema = Arc::new(Schema::new(fields.to_vec()));
        let layout = Arc::new(Layout::new(schema.clone(), WriteOptions::default())?);
        let (mut assembler, mut segments) = (Assembler::new(layout.clone()), Vec::new());
        let groups = of_files.iter().flat_map(|(target, positions)| {
            positions
                .chunks(GROUP_ROWS)
                .map(move |group| (target, group))
        });
        for (target, group) in groups {
            let paths = Arc::new(StringArray::from_iter_values(group.iter().map(|_| target)));
            let rows = RecordBatch::try_new(
                schema.clone(),
                vec![paths, Arc::new(Int64Array::from(group.to_vec()))],
            )?;
            let chunks = Job::encode(&layout, &[rows])?
                .into_iter()
                .map(|job| job.run(Vec::new()));
            segments.extend(
                assembler.push(
                    chunks
                        .collect::<Result<Vec<_>, _>>()?
                        .into_iter()
                        .flatten()
                        .collect(),
                )?,
            );
        }
        let (tail, summary) = assembler.finish()?;
        segments.extend(tail);
        Result::<_>::Ok((segments, summary.size))
    };
    spawn_blocking(encode).await?
}

impl Table {
    /// A delete file that removes the rows of `file` at these ascending positions.
    pub(crate) async fn mask(
        &self,
        file: &LiveFile,
        positions: Vec<i64>,
        ledger: &Ledger,
    ) -> Result<LiveFile> {
        let rows = positions.len() as u64;
        let (segments, size) =
            encode_positions([(file.location().to_owned(), positions)].into()).await?;
        let location = self.new_location("data", &format!("{}-deletes.parquet", Uuid::now_v7()));
        ledger.add(&location);
        let mut new = self.io.storage().create(&location, None).await?;
        new.append(segments).await?;
        new.finish().await?;

        // Equal bounds tell every reader that it concerns one file.
        let bounds = HashMap::from([(PATH, Datum::string(file.location()))]);
        let mut data = DataFileBuilder::default();
        data.content(DataContentType::PositionDeletes)
            .file_path(location)
            .file_format(DataFileFormat::Parquet)
            .partition_spec_id(file.spec_id)
            .partition(file.data.partition().clone())
            .record_count(rows)
            .file_size_in_bytes(size)
            .lower_bounds(bounds.clone())
            .upper_bounds(bounds)
            .referenced_data_file(Some(file.location().to_owned()));
        Ok(LiveFile::new(data.build()?, file.spec_id))
    }
}
