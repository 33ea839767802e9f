//! CSV, TSV and JSON, as people save them.
//!
//! ```text
//! bytes → decode → csv or json → blocks of cells → survey   while the statement is planned
//!                                                → build    as it runs
//! ```
//!
//! The survey reads every row. A sample would take a column of postcodes for numbers, and miss the
//! one date that tells which of its [`values`] is the day.

pub(crate) mod build;
mod cell;
mod csv;
mod decode;
mod json;
mod several;
mod survey;
pub(super) mod values;

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion::common::{exec_datafusion_err, plan_err};
use datafusion::execution::TaskContext;
use datafusion::prelude::SessionConfig;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use self::build::{Builder, Misfit, deal};
use self::cell::Block;
use self::csv::{CsvRows, Layout};
use self::decode::Decoded;
use self::json::JsonRows;
use self::several::{Style, check_headers, united};
use self::survey::{Conventions, Survey};
use super::conform::of_folder;
use super::input::Input;
use super::matching::place_of;
use super::table::{Batches, Files};
use super::{Format, Options, Target};
use crate::task::{blocking, pull};
use crate::{Progress, Result, spelling};

const MOST_COLUMNS: usize = 10_000;

#[derive(Debug)]
pub(super) struct TextFiles {
    how: Arc<How>,
    files: Vec<Source>,
    schema: SchemaRef,
}

#[derive(Debug)]
struct Source {
    file: Arc<Input>,
    /// Its name for each column of the schema.
    names: Vec<Option<String>>,
    style: Arc<Style>,
}

#[derive(Debug)]
struct How {
    format: Format,
    options: Arc<Options>,
    target: Option<Target>,
}

enum Rows {
    Csv(Box<CsvRows>),
    Json(JsonRows),
}

struct Surveyed {
    file: Arc<Input>,
    layout: Option<Layout>,
    /// Its members are the columns.
    row: Survey,
}

impl How {
    fn open(&self, file: Arc<Input>, progress: &Progress, warns: bool) -> Result<Rows> {
        let text = Box::new(Decoded::new(
            file.open(progress)?,
            self.options.encoding,
            warns.then(|| file.clone()),
        ));
        Ok(match self.format {
            Format::Json => Rows::Json(JsonRows::new(file, text, warns)),
            _ => Rows::Csv(Box::new(CsvRows::new(
                file,
                text,
                self.format,
                self.options.clone(),
                self.target.as_ref(),
                warns,
            )?)),
        })
    }

    async fn survey(
        self: Arc<Self>,
        file: Arc<Input>,
        progress: Progress,
        threads: usize,
    ) -> Result<Surveyed> {
        let (how, opened) = (self.clone(), file.clone());
        let rows = blocking(move || how.open(opened, &progress, true)).await?;
        let layout = if let Rows::Csv(rows) = &rows {
            Some(rows.layout.clone())
        } else {
            None
        };
        let mut row = Survey::default();
        row.members.extend(
            layout
                .iter()
                .flat_map(|layout| &layout.names)
                .map(|name| (name.clone(), Survey::default())),
        );
        let parts = blocks(|| Ok(rows)).map_ok(|block| {
            let (how, file) = (self.clone(), file.clone());
            blocking(move || Ok((block.lines().len() as u64, how.survey_block(&file, &block)?)))
        });
        let (mut parts, mut left) = (
            Box::pin(parts.try_buffered(threads)),
            self.options.sample_rows.unwrap_or(u64::MAX),
        );
        while left > 0
            && let Some((count, part)) = parts.try_next().await?
        {
            row.merge(&part);
            left = left.saturating_sub(count);
            if row.members.len() > MOST_COLUMNS {
                return Err(file.failure("it has over 10,000 columns"));
            }
        }
        drop(parts);
        Ok(Surveyed { file, layout, row })
    }

    fn survey_block(&self, file: &Input, block: &Block) -> Result<Survey> {
        let see = |place, depth| {
            let mut survey = Survey::default();
            for cell in block.column(place).flatten() {
                survey
                    .see(&cell, &self.options, depth)
                    .map_err(|cause| file.failure_at(cell.line, cause))?;
            }
            Result::<_>::Ok(survey)
        };
        let Some(names) = &block.names else {
            return see(0, 0);
        };
        let mut row = Survey::default();
        for (place, name) in names.iter().enumerate() {
            row.members.insert(name.clone(), see(place, 1)?);
        }
        Ok(row)
    }

    /// For each column of the target, its name in the file.
    fn fit(
        &self,
        target: &Target,
        Surveyed { file, layout, row }: &Surveyed,
    ) -> Result<Vec<Option<String>>> {
        let names: Vec<_> = row.members.keys().map(String::as_str).collect();
        let named: Vec<_> = names
            .iter()
            .filter_map(|name| place_of(name, &target.columns))
            .collect();
        let has_known_name = !named.is_empty();
        // The columns that the file's folders fill are not looked for in it.
        let is_looked_for = |column: &usize| {
            named.contains(column) || file.folder_of(target.columns[*column].name()).is_none()
        };
        let (count, mut looked_for) = (
            target.columns.len(),
            Vec::from_iter(0..target.columns.len()),
        );
        if has_known_name || names.len() < count {
            looked_for.retain(is_looked_for);
        }
        let target = Target {
            columns: looked_for
                .iter()
                .map(|&column| target.columns[column].clone())
                .collect(),
            ..*target
        };
        let places = match layout {
            Some(layout) if !layout.has_header => target.by_place(names.len()),
            Some(_) if !has_known_name && self.options.header.is_some() => {
                target.by_place(names.len())
            }
            Some(_) if !has_known_name => Err(format!(
                "its first row, {}, names no column of the table. To load it by position, add the option header true, \
                 or header false if that row is data",
                names.join(", ")
            )),
            _ => target.by_name(&file.name, &names),
        };
        let mut sources = vec![None; count];
        for (column, place) in looked_for
            .into_iter()
            .zip(places.map_err(|cause| file.failure(cause))?)
        {
            sources[column] = place.map(|place| names[place].to_owned());
        }
        Ok(sources)
    }
}

fn blocks(
    open: impl FnOnce() -> Result<Rows> + Send + 'static,
) -> impl Stream<Item = Result<Block>> {
    pull(open, |rows| {
        let block = match rows {
            Rows::Csv(rows) => rows.next_block()?,
            Rows::Json(rows) => rows.next_block()?,
        };
        Ok(Some(block).filter(|block| !block.lines().is_empty()))
    })
}

impl TextFiles {
    pub(super) async fn open(
        config: &SessionConfig,
        files: Vec<Arc<Input>>,
        format: Format,
        options: Options,
        target: Option<Target>,
    ) -> Result<Self> {
        let (how, progress, threads) = (
            Arc::new(How {
                format,
                options: Arc::new(options),
                target,
            }),
            Progress::of(config),
            config.target_partitions(),
        );
        // Both passes, so that the bar does not fill twice.
        progress.expect(2 * files.iter().map(|file| file.meta.size).sum::<u64>());
        let surveys = files
            .into_iter()
            .map(|file| how.clone().survey(file, progress.clone(), threads));
        let found: Vec<_> = stream::iter(surveys.collect::<Vec<_>>())
            .buffered(threads)
            .try_collect()
            .await?;
        let (found, empty): (Vec<_>, Vec<_>) = found
            .into_iter()
            .partition(|one| !one.row.members.is_empty());
        if let ([], [first, ..], None) = (&found[..], &empty[..], &how.target) {
            return Err(first.file.failure("it is empty, and so has no columns"));
        }
        empty
            .iter()
            .for_each(|one| log::warn!("{}: it is empty", one.file.name));
        let (names, sources) = match &how.target {
            Some(target) => (
                Vec::new(),
                found
                    .iter()
                    .map(|one| how.fit(target, one))
                    .collect::<Result<_>>()?,
            ),
            None => {
                check_headers(&found, &how.options)?;
                united(&found)
            }
        };
        let files: Vec<_> = found.iter().zip(&sources).collect();
        let mut all = Style::of(
            &files,
            how.target
                .as_ref()
                .map_or(names.len(), |target| target.columns.len()),
        );
        let fields = |all: &Style| match &how.target {
            Some(target) => Ok(target.columns.clone()),
            None => inferred(&names, &all.surveys, &how.options, &all.conventions),
        };
        let first_guess = fields(&all)?;
        all.vote(&first_guess);
        let schema = Arc::new(Schema::new(fields(&all)?));
        if let ([only], None, false) = (&found[..], &how.target, how.options.is_all_text) {
            warn_of_spoilers(&only.file, &schema, &all.surveys, &how.options);
        }
        let styles = Style::of_each(&files, &first_guess);
        let files = found.into_iter().zip(sources).zip(styles);
        let files = files
            .map(|((one, names), style)| Source {
                file: one.file,
                names,
                style,
            })
            .collect();
        Ok(Self { how, files, schema })
    }

    /// Whether any file, or a folder of one, has values for a column.
    pub(super) fn fills(&self, column: usize) -> bool {
        let name = self.schema.field(column).name();
        (self.files.iter())
            .any(|one| one.names[column].is_some() || one.file.folder_of(name).is_some())
    }

    fn batch(
        &self,
        file: usize,
        block: &Block,
        columns: &[usize],
        schema: SchemaRef,
    ) -> Result<RecordBatch> {
        let Source {
            file,
            names: sources,
            style,
        } = &self.files[file];
        let objects: Vec<_> = block
            .column(0)
            .take_while(|_| block.names.is_none())
            .collect();
        let cells = match &block.names {
            Some(names) => {
                let column = |&column: &usize| match &sources[column] {
                    None => Ok(vec![None; block.lines().len()]),
                    Some(source) => match names.iter().position(|name| name == source) {
                        Some(place) => Ok(block.column(place).collect()),
                        None => Err(file.failure("it changed while it was read")),
                    },
                };
                columns.iter().map(column).collect::<Result<_>>()?
            }
            None => {
                let mut late = None;
                let place = |key: &str| {
                    let is_it = |source: &Option<String>| source.as_deref() == Some(key);
                    let is_wanted = self
                        .how
                        .target
                        .as_ref()
                        .is_none_or(|target| place_of(key, &target.columns).is_some());
                    if is_wanted && !sources.iter().any(is_it) {
                        late = Some(key.to_owned());
                    }
                    columns.iter().position(|&column| is_it(&sources[column]))
                };
                let cells = deal(&objects, columns.len(), place)
                    .map_err(|(line, cause)| file.failure_at(line, cause))?;
                late.map_or(Ok(cells), |key| {
                    Err(file.failure(format_args!(
                        "the key \"{key}\" is not in the sample; raise sample_rows"
                    )))
                })?
            }
        };
        let How {
            options, target, ..
        } = &*self.how;
        let arrays = cells.into_iter().zip(columns).map(|(cells, &column)| {
            let field = self.schema.field(column);
            if sources[column].is_none()
                && let Some(folder) = file.folder_of(field.name())
            {
                return of_folder(folder, field, block.lines().len()).map_err(|cause| Misfit {
                    line: block.lines().first().copied().unwrap_or(1),
                    column: field.name().clone(),
                    cause: crate::error_message(&cause),
                });
            }
            let is_given = target.is_some() || place_of(field.name(), &options.types).is_some();
            let builder = Builder {
                options,
                conventions: &style.conventions,
                is_from_sample: options.sample_rows.is_some() && !is_given,
            };
            builder.column(cells, block.lines(), field, &style.surveys[column])
        });
        let (arrays, misfits): (Vec<_>, Vec<_>) = arrays.partition(Result::is_ok);
        if let Some(first) = misfits
            .into_iter()
            .filter_map(Result::err)
            .min_by_key(|misfit| misfit.line)
        {
            return Err(exec_datafusion_err!(
                "{}, line {}, column {}: {}",
                file.name,
                first.line,
                first.column,
                first.cause
            ));
        }
        let rows = RecordBatchOptions::new().with_row_count(Some(block.lines().len()));
        Ok(RecordBatch::try_new_with_options(
            schema,
            arrays.into_iter().flatten().collect(),
            &rows,
        )?)
    }
}

fn inferred(
    names: &[String],
    surveys: &[Survey],
    options: &Options,
    conventions: &Conventions,
) -> Result<Fields> {
    let fields = names
        .iter()
        .zip(surveys)
        .map(|(name, survey)| Field::new(name, survey.data_type(options, conventions), true));
    let found: Fields = fields.collect();
    let mut fields = found.to_vec();
    for given in &options.types {
        let Some(place) = place_of(given.name(), &found) else {
            let nearest =
                spelling::nearest_or_nothing(given.name(), names.iter().map(String::as_str));
            return plan_err!(
                "the option types names {}, which is not in the file{nearest}",
                given.name()
            );
        };
        fields[place] = Arc::new((**given).clone().with_name(&names[place]));
    }
    Ok(fields.into())
}

fn warn_of_spoilers(file: &Input, schema: &Schema, surveys: &[Survey], options: &Options) {
    for (field, survey) in schema.fields().iter().zip(surveys) {
        if let Some((line, value)) = survey
            .spoiler()
            .filter(|_| *field.data_type() == DataType::Utf8)
            && place_of(field.name(), &options.types).is_none()
        {
            let (file, column) = (&file.name, field.name());
            log::warn!(
                "{file}: the column {column} is read as text, because of {value} on line {line}; see the options null and types"
            );
        }
    }
}

impl Files for TextFiles {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn read(
        self: Arc<Self>,
        columns: Vec<usize>,
        schema: SchemaRef,
        context: &TaskContext,
    ) -> Batches {
        let (progress, this) = (Progress::of(context.session_config()), self.clone());
        let of_files = stream::iter(0..self.files.len()).flat_map(move |file| {
            let (this, progress) = (this.clone(), progress.clone());
            blocks(move || {
                this.how
                    .open(this.files[file].file.clone(), &progress, false)
            })
            .map_ok(move |block| (file, block))
        });
        let batches = of_files.map_ok(move |(file, block)| {
            let (this, columns, schema) = (self.clone(), columns.clone(), schema.clone());
            blocking(move || this.batch(file, &block, &columns, schema))
        });
        batches
            .try_buffered(context.session_config().target_partitions())
            .boxed()
    }
}
