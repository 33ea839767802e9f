//! `read_debezium`: runs the two passes of an [`EventReader`], with the blocks spread over threads.
//!
//! The first pass keeps what it has parsed, as far as that fits. So a batch of events is parsed
//! once, and only a large file is parsed again as it streams.

mod options;

use std::sync::Arc;

use datafusion::arrow::datatypes::{Fields, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::plan_err;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SessionState, TaskContext};
use futures::future::ready;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use inlay_text::{EventBlock, EventBlocks, EventColumns, EventReader, EventSurvey, Events};

use super::input::Input;
use super::table::{Batches, FileRows, FileTable, Files};
use super::{Format, avro, format_of, locate};
use crate::Result;
use crate::error::of_text;
use crate::task::{blocking, pull};

/// The most memory for parsed events that wait for the second pass.
const MOST_KEPT_BYTES: usize = 128 << 20;

#[derive(Debug)]
struct EventFiles {
    reader: Arc<EventReader>,
    columns: EventColumns,
    is_avro: bool,
    files: Vec<Surveyed>,
}

#[derive(Debug)]
struct Surveyed {
    file: Arc<Input>,
    /// All its blocks, if there was room for them.
    kept: Option<Vec<Arc<Events>>>,
    /// What is appended to it after the first pass is not read.
    last_line: u64,
}

/// Opens a file, a folder or a glob. The target's columns tell how to read events without a schema.
pub(crate) async fn open(
    state: &SessionState,
    path: &str,
    options: &[(String, String)],
    target: Option<&Fields>,
    defines_table: bool,
    name_column: Option<&'static str>,
) -> Result<Arc<dyn TableProvider>> {
    let (mut reader, format) = options::reader(options, target)?;
    reader.defines_table = defines_table;
    let located = locate::locate(state, &locate::from_home(path), format, None).await?;
    let is_avro = match format {
        Some(format) => format == Format::Avro,
        None => match format_of(&located).await? {
            Format::Parquet => return plan_err!("{path} is Parquet, but events are JSON or Avro"),
            found => found == Format::Avro,
        },
    };
    let mut room = match state.runtime_env().memory_pool.memory_limit() {
        MemoryLimit::Finite(limit) => MOST_KEPT_BYTES.min(limit / 4),
        MemoryLimit::Infinite | MemoryLimit::Unknown => MOST_KEPT_BYTES,
    };
    let (reader, mut survey) = (Arc::new(reader), EventSurvey::default());
    let mut files = Vec::new();
    for file in &located {
        file.progress.expect(file.meta.size);
        files.push(Surveyed {
            file: file.clone(),
            kept: Some(Vec::new()),
            last_line: 0,
        });
    }
    let parser = reader.clone();
    let all =
        stream::iter(located.clone().into_iter().enumerate()).flat_map(move |(place, file)| {
            let parser = parser.clone();
            blocks(file.clone(), is_avro).map_ok(move |block| {
                let (parser, file) = (parser.clone(), file.clone());
                blocking(move || Ok((place, parser.parse(&*file, block).map_err(of_text)?)))
            })
        });
    let mut all = all.try_buffered(state.config().target_partitions()).boxed();
    while let Some((place, events)) = all.try_next().await? {
        let own = &mut files[place];
        survey.add(&reader, &*own.file, &events).map_err(of_text)?;
        own.last_line = events.last_line();
        room = room.saturating_sub(events.size());
        match &mut own.kept {
            Some(kept) if room > 0 => kept.push(Arc::new(events)),
            _ => own.kept = None,
        }
    }
    let columns = survey.settle(&reader, &*located[0]).map_err(of_text)?;
    let table = FileTable::of(EventFiles {
        reader,
        columns,
        is_avro,
        files,
    });
    Ok(Arc::new(table.with_name_column(name_column)))
}

fn blocks(file: Arc<Input>, is_avro: bool) -> BoxStream<'static, Result<EventBlock>> {
    if !is_avro {
        let open = move || EventBlocks::open(file).map_err(of_text);
        return pull(open, |blocks| blocks.next_block().map_err(of_text)).boxed();
    }
    let (opened, mut number) = (file.clone(), 1);
    let next = move |rows: &mut avro::Rows| {
        let Some(records) = rows.next(&file)? else {
            return Ok(None);
        };
        let block = EventBlock::of_records(&*file, &records, number);
        number += records.num_rows() as u64;
        block.map(Some).map_err(of_text)
    };
    pull(move || avro::Rows::open(&opened, &opened.progress), next).boxed()
}

/// A block in the second pass.
enum Part {
    Parsed(Arc<Events>),
    Text(Box<EventBlock>),
}

impl EventFiles {
    fn parts(&self, place: usize) -> BoxStream<'static, Result<Part>> {
        let (own, last_line) = (&self.files[place], self.files[place].last_line);
        if let Some(kept) = own.kept.clone() {
            return stream::iter(kept).map(Part::Parsed).map(Ok).boxed();
        }
        own.file.progress.expect(own.file.meta.size);
        let blocks =
            blocks(own.file.clone(), self.is_avro).map_ok(move |block| block.up_to(last_line));
        let blocks = blocks.try_take_while(|block| ready(Ok(block.last_line() > 0)));
        blocks.map_ok(Box::new).map_ok(Part::Text).boxed()
    }
}

impl Files for EventFiles {
    fn schema(&self) -> SchemaRef {
        self.columns.schema()
    }

    fn read(self: Arc<Self>, _: Vec<usize>, schema: SchemaRef, context: &TaskContext) -> Batches {
        let this = self.clone();
        let parts = stream::iter(0..self.files.len())
            .flat_map(move |place| this.parts(place).map_ok(move |part| (place, part)));
        let batches = parts.map_ok(move |(place, part)| {
            let (this, schema) = (self.clone(), schema.clone());
            blocking(move || {
                let file = &*this.files[place].file;
                let events = match part {
                    Part::Parsed(events) => events,
                    Part::Text(block) => {
                        Arc::new(this.reader.parse(file, *block).map_err(of_text)?)
                    }
                };
                let batch = this.columns.batch(file, &events, schema);
                Ok(FileRows::new(&file.name, batch.map_err(of_text)?))
            })
        });
        let threads = context.session_config().target_partitions();
        batches.try_buffered(threads).boxed()
    }
}
