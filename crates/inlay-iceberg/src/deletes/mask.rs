//! Writes the delete file that hides rows of one data file.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use iceberg::metadata_columns::{
    RESERVED_FIELD_ID_DELETE_FILE_PATH as PATH, RESERVED_FIELD_ID_DELETE_FILE_POS as POSITION,
};
use iceberg::spec::{DataContentType, DataFileBuilder, DataFileFormat, Datum, FormatVersion};
use inlay_parquet::{Assembler, Job, Layout, Segment, WriteOptions};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use roaring::RoaringTreemap;
use tokio::task::spawn_blocking;

use super::{DeletedRows, cache_key, vector};
use crate::partition::promoted;
use crate::storage::Ledger;
use crate::table::name_of_mask;
use crate::{Error, LiveFile, Result, Table};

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
    /// A delete file that hides these rows of `file`, and all that are hidden already.
    ///
    /// `are_carried` tells whether the new values of some of them go to a carrier.
    pub(crate) async fn mask(
        &self,
        file: &Arc<LiveFile>,
        mut rows: RoaringTreemap,
        are_carried: bool,
        ledger: &Ledger,
    ) -> Result<Arc<LiveFile>> {
        rows |= &self.deleted_rows(file).await?.0;
        let (target, mut data) = (file.location(), DataFileBuilder::default());
        let (segments, size, format) = match self.metadata.format_version() {
            FormatVersion::V1 => return Err(Error::internal("format 1 has no delete files")),
            FormatVersion::V2 => {
                let positions = rows.iter().map(|row| row as i64).collect();
                let (segments, size) =
                    encode_positions([(target.to_owned(), positions)].into()).await?;
                // Equal bounds tell every reader that it concerns one file.
                let bounds = HashMap::from([(PATH, Datum::string(target))]);
                data.lower_bounds(bounds.clone()).upper_bounds(bounds);
                (segments, size, DataFileFormat::Parquet)
            }
            FormatVersion::V3 => {
                let (bytes, blob) = vector::encode(target, &mut rows)?;
                data.content_offset(Some(blob.start as i64))
                    .content_size_in_bytes(Some(blob.len() as i64));
                let size = bytes.len() as u64;
                (
                    vec![Segment::Write(bytes.into())],
                    size,
                    DataFileFormat::Puffin,
                )
            }
        };

        let location = self.new_location(
            "data",
            &name_of_mask(are_carried || file.has_carried_rows(), format),
        );
        ledger.add(&location);
        let mut new = self.io.storage().create(&location, None).await?;
        new.append(segments).await?;
        new.finish().await?;

        data.content(DataContentType::PositionDeletes)
            .file_path(location)
            .file_format(format)
            .partition_spec_id(file.spec_id)
            .partition(promoted(
                file.data.partition(),
                &self.partition_type(file.spec_id)?,
            ))
            .record_count(rows.len())
            .file_size_in_bytes(size)
            .referenced_data_file(Some(target.to_owned()));
        let mask = [Arc::new(LiveFile::new(data.build()?, file.spec_id))];
        // The next statement need not read it.
        let known = std::future::ready(Ok((rows.serialized_size(), DeletedRows(rows))));
        self.io.cached(&cache_key(file, &mask), known).await?;
        let [mask] = mask;
        Ok(mask)
    }
}
