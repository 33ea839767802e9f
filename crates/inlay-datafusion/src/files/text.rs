//! Runs the two passes of `inlay-text` over some files, with their blocks spread over threads.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::prelude::SessionConfig;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use inlay_text::{Blocks, FileSurvey, Reader, TextFiles};

use super::input::Input;
use super::table::{Batches, FileRows, Files};
use crate::error::of_text;
use crate::semantics::time::Zone;
use crate::task::{blocking, pull};
use crate::{Progress, Result};

/// The first pass. Also returns whether each file has any row.
pub(super) async fn survey(
    config: &SessionConfig,
    files: Vec<Arc<Input>>,
    reader: Reader,
) -> Result<(TextFiles, Vec<bool>)> {
    // Both passes, so that the bar does not fill twice.
    Progress::of(config).expect(2 * files.iter().map(|file| file.meta.size).sum::<u64>());
    let (reader, threads) = (Arc::new(reader), config.target_partitions());
    let surveys = (files.into_iter()).map(|file| survey_file(reader.clone(), file, threads));
    let surveys = stream::iter(Vec::from_iter(surveys)).buffered(threads);
    let surveys: Vec<FileSurvey> = surveys.try_collect().await?;
    let have_rows = surveys.iter().map(FileSurvey::has_rows).collect();
    Ok((reader.settle(surveys).map_err(of_text)?, have_rows))
}

async fn survey_file(reader: Arc<Reader>, file: Arc<Input>, threads: usize) -> Result<FileSurvey> {
    let own = (reader.clone(), file.clone());
    let (mut survey, blocks) = blocking(move || own.0.start_survey(own.1).map_err(of_text)).await?;
    let look = move |block| reader.survey_block(&*file, &block).map_err(of_text);
    let mut parts = Box::pin(in_order(pull(|| Ok(blocks), next_block), threads, look));
    while let Some(part) = parts.try_next().await?
        && survey.add(part).map_err(of_text)?
    {}
    Ok(survey)
}

/// Works on several blocks at once. A failure to read one comes after the results of those before it.
fn in_order<B: Send + 'static, T: Send + 'static>(
    blocks: impl Stream<Item = Result<B>>,
    threads: usize,
    work: impl Fn(B) -> Result<T> + Send + Sync + 'static,
) -> impl Stream<Item = Result<T>> {
    let work = Arc::new(work);
    let start = move |block: Result<B>| {
        let work = work.clone();
        blocking(move || work(block?))
    };
    // Without one to spare, a thread would wait whenever a later block is done first.
    blocks
        .map(start)
        .buffered(threads + usize::from(threads > 1))
}

fn next_block(blocks: &mut Blocks) -> Result<Option<inlay_text::Block>> {
    blocks.next_block().map_err(of_text)
}

impl Files for TextFiles {
    fn schema(&self) -> SchemaRef {
        self.schema()
    }

    fn read(
        self: Arc<Self>,
        columns: Vec<usize>,
        schema: SchemaRef,
        context: &TaskContext,
    ) -> Batches {
        let this = self.clone();
        let of_files = stream::iter(0..self.count()).flat_map(move |file| {
            let this = this.clone();
            let blocks = pull(move || this.blocks(file).map_err(of_text), next_block);
            blocks.map_ok(move |block| (file, block))
        });
        let build = move |(file, block)| {
            let built = self.sifted_batch(file, &block, &columns, schema.clone());
            let ((batch, bad), file) = (built.map_err(of_text)?, self.name(file).into());
            Ok(FileRows { file, batch, bad })
        };
        let threads = context.session_config().target_partitions();
        in_order(of_files, threads, build).boxed()
    }
}

impl inlay_text::Zone for Zone {
    fn clock_at(&self, instant: i64) -> Option<i64> {
        self.clock(instant, 1_000_000)
    }

    fn instant_at(&self, clock: i64) -> Option<i64> {
        self.instant(clock, 1_000_000)
    }
}
