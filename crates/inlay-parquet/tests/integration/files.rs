//! Files in memory: writing, splicing and reading them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use inlay_parquet::{
    Assembler, Audit, Edits, FileSummary, FooterReader, Job, Layout, Result, Rewrite, Segment,
    Splice, WriteOptions, conform,
};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::WriterProperties;

pub(crate) struct Made {
    pub(crate) bytes: Bytes,
    pub(crate) segments: Vec<Segment>,
    pub(crate) summary: FileSummary,
}

impl Made {
    pub(crate) fn copies(&self, old: &Range<u64>) -> bool {
        self.segments.iter().any(|segment| {
            matches!(segment, Segment::Copy(copy) if copy.start <= old.start && old.end <= copy.end)
        })
    }
}

pub(crate) fn field(id: i32, name: &str, data_type: DataType, nullable: bool) -> Field {
    Field::new(name, data_type, nullable)
        .with_metadata([("PARQUET:field_id".into(), id.to_string())].into())
}

/// A batch of optional columns, with field ids from 1.
pub(crate) fn batch(columns: Vec<ArrayRef>) -> RecordBatch {
    let fields = (1..)
        .zip(&columns)
        .map(|(id, c)| field(id, &format!("c{id}"), c.data_type().clone(), true));
    RecordBatch::try_new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), columns).unwrap()
}

pub(crate) fn layout(schema: SchemaRef, set: impl FnOnce(&mut WriteOptions)) -> Arc<Layout> {
    let mut options = WriteOptions::default();
    set(&mut options);
    Arc::new(Layout::new(schema, options).unwrap())
}

pub(crate) fn write(layout: &Arc<Layout>, rows: &RecordBatch, group_rows: usize) -> Made {
    let groups = (0..rows.num_rows()).step_by(group_rows).map(|start| {
        Job::encode(
            layout,
            &[rows.slice(start, group_rows.min(rows.num_rows() - start))],
        )
        .unwrap()
    });
    carry_out(
        &Bytes::new(),
        groups.collect(),
        Assembler::new(layout.clone()),
    )
    .unwrap()
}

pub(crate) fn write_foreign(rows: &RecordBatch, properties: WriterProperties) -> Bytes {
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap().into()
}

pub(crate) fn splice(old: &Bytes, layout: &Layout, edits: Edits, rewrite: Rewrite) -> Result<Made> {
    let splice = Splice::plan(Arc::new(footer(old)), layout, edits, rewrite)?;
    carry_out(old, splice.row_groups, splice.assembler)
}

pub(crate) fn carry_out(
    old: &Bytes,
    row_groups: Vec<Vec<Job>>,
    mut assembler: Assembler,
) -> Result<Made> {
    let slice = |range: &Range<u64>| part(old, range);
    let mut segments = Vec::new();
    for jobs in row_groups {
        let mut chunks = Vec::new();
        for job in jobs {
            let bytes = job.ranges().iter().map(slice).collect();
            chunks.extend(job.run(bytes)?);
        }
        segments.extend(assembler.push(chunks)?);
    }
    let (tail, summary) = assembler.finish()?;
    segments.extend(tail);
    let mut bytes = Vec::new();
    for segment in &segments {
        match segment {
            Segment::Copy(range) => bytes.extend_from_slice(&slice(range)),
            Segment::Write(new) => bytes.extend_from_slice(new),
        }
    }
    assert_eq!(bytes.len() as u64, summary.size);
    Ok(Made {
        bytes: bytes.into(),
        segments,
        summary,
    })
}

pub(crate) fn footer(file: &Bytes) -> ParquetMetaData {
    try_footer(file).unwrap()
}

pub(crate) fn try_footer(file: &Bytes) -> Result<ParquetMetaData> {
    let parts = |ranges: &[Range<u64>]| {
        ranges
            .iter()
            .map(|range| part(file, range))
            .collect::<Vec<_>>()
    };
    let mut reader = FooterReader::new(file.len() as u64);
    loop {
        if let Some(footer) = reader.push(parts(reader.ranges()))? {
            let headers = parts(&inlay_parquet::unmeasured_bloom_filters(&footer));
            return inlay_parquet::measure_bloom_filters(footer, &headers);
        }
    }
}

fn part(file: &Bytes, range: &Range<u64>) -> Bytes {
    file.slice(range.start as usize..range.end as usize)
}

pub(crate) fn verify(file: &Bytes) -> Result<()> {
    verify_with(file, &Arc::new(footer(file)))
}

pub(crate) fn verify_with(file: &Bytes, footer: &Arc<ParquetMetaData>) -> Result<()> {
    Audit::of(footer)?.into_iter().try_for_each(|audit| {
        let bytes = audit
            .ranges()
            .iter()
            .map(|range| part(file, range))
            .collect();
        audit.run(bytes).map(drop)
    })
}

pub(crate) fn read(file: &Bytes, schema: &SchemaRef) -> RecordBatch {
    read_with(file, Arc::new(footer(file)), schema)
}

pub(crate) fn read_with(
    file: &Bytes,
    footer: Arc<ParquetMetaData>,
    schema: &SchemaRef,
) -> RecordBatch {
    try_read(file, footer, schema).unwrap()
}

pub(crate) fn try_read(
    file: &Bytes,
    footer: Arc<ParquetMetaData>,
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let metadata = inlay_parquet::arrow_metadata(footer)?;
    let mut batches = Vec::new();
    for batch in
        ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata).build()?
    {
        let batch = batch?;
        let columns = (batch.columns().iter().zip(schema.fields()))
            .map(|(column, field)| conform(column, field.data_type()));
        batches.push(RecordBatch::try_new(
            schema.clone(),
            columns.collect::<Result<_>>()?,
        )?);
    }
    Ok(concat_batches(schema, &batches)?)
}
