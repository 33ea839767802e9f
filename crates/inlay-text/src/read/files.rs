//! Settles the columns of some surveyed files, and builds their batches.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};

use super::build::{Builder, Misfit, deal};
use super::cell::Cell;
use super::columns::{Column, Columns};
use super::json::Objects;
use super::several::{Style, check_headers, united};
use super::survey::{Conventions, Survey};
use super::{BadRow, Block, Blocks, FileSurvey, Reader, Unsplit};
use crate::{Error, File, Options, Result, Target, place_of, spelling};

/// Surveyed files, ready for the second pass. Those that were empty are left out.
#[derive(Debug)]
pub struct TextFiles {
    reader: Reader,
    files: Vec<Source>,
    schema: SchemaRef,
}

#[derive(Debug)]
struct Source {
    file: Arc<dyn File>,
    /// Its name for each column of the schema.
    names: Vec<Option<String>>,
    style: Arc<Style>,
}

/// The values of one column of a block.
enum Values<'a> {
    Split(Column<'a>),
    Cells(Vec<Option<Cell<'a>>>),
}

impl Reader {
    /// Ends the first pass: settles the columns, their types, and how each file spells its values.
    pub fn settle(&self, found: Vec<FileSurvey>) -> Result<TextFiles> {
        let evolving = self.target.as_ref().filter(|target| target.evolves);
        let target = evolving.map(|target| self.evolved(target, &found));
        Self {
            target: target.or(self.target.clone()),
            ..self.clone()
        }
        .settle_columns(found)
    }

    fn settle_columns(self, found: Vec<FileSurvey>) -> Result<TextFiles> {
        // JSON whose rows are all bad has no columns.
        let (found, empty): (Vec<_>, Vec<_>) = found.into_iter().partition(|one| {
            !one.row.members.is_empty() || self.options.sifts_rows && one.has_rows()
        });
        if let ([], [first, ..], None) = (&found[..], &empty[..], &self.target)
            && self.options.batch_of.is_none()
        {
            return Err(first.file.malformed("it is empty, and so has no columns"));
        }
        empty
            .iter()
            .for_each(|one| one.file.warn(format_args!("it is empty")));
        let (names, sources) = match &self.target {
            Some(target) => (
                Vec::new(),
                found
                    .iter()
                    .map(|one| self.fit(target, one))
                    .collect::<Result<_>>()?,
            ),
            None => {
                check_headers(&found, &self.options)?;
                united(&found)
            }
        };
        let files: Vec<_> = found.iter().zip(&sources).collect();
        let mut all = Style::of(
            &files,
            self.target
                .as_ref()
                .map_or(names.len(), |target| target.columns.len()),
        );
        let fields = |all: &Style| match &self.target {
            Some(target) => Ok(target.columns.clone()),
            None => inferred(&names, &all.surveys, &self.options, &all.conventions),
        };
        let first_guess = fields(&all)?;
        all.vote(&first_guess);
        let schema = Arc::new(Schema::new(fields(&all)?));
        if let ([only], None, false) = (&found[..], &self.target, self.options.is_all_text) {
            warn_of_spoilers(&*only.file, &schema, &all.surveys, &self.options);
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
        Ok(TextFiles {
            reader: self,
            files,
            schema,
        })
    }

    /// For each column of the target, its name in the file.
    fn fit(
        &self,
        target: &Target,
        FileSurvey {
            file, layout, row, ..
        }: &FileSurvey,
    ) -> Result<Vec<Option<String>>> {
        let names: Vec<_> = row.members.keys().map(String::as_str).collect();
        let named: Vec<_> = names
            .iter()
            .filter_map(|name| place_of(name, &target.columns))
            .collect();
        let has_known_name = !named.is_empty();
        // The columns that the file's folders fill are not looked for in it.
        let is_looked_for = |column: &usize| {
            named.contains(column) || !file.has_constant(target.columns[*column].name())
        };
        let (count, mut looked_for) = (
            target.columns.len(),
            Vec::from_iter(0..target.columns.len()),
        );
        if has_known_name || names.len() < count {
            looked_for.retain(is_looked_for);
        }
        // A key that no object has is the fault of each of them.
        let blames_rows = self.options.sifts_rows && layout.is_none();
        let column = |&place: &usize| {
            let column = &*target.columns[place];
            (column.clone()).with_nullable(column.is_nullable() || blames_rows)
        };
        let is_lacking =
            |place: &usize| !named.contains(place) && !target.columns[*place].is_nullable();
        let are_all_bad = blames_rows && looked_for.iter().any(is_lacking);
        let target = Target {
            columns: looked_for.iter().map(column).collect(),
            ..*target
        };
        let places = match layout {
            None if names.is_empty() => Ok(Vec::new()),
            Some(layout) if !layout.has_header => target.by_place(names.len()),
            Some(_) if !has_known_name && self.options.header.is_some() => {
                target.by_place(names.len())
            }
            Some(_) if !has_known_name => Err(format!(
                "its first row, {}, names no column of the table. To load it by position, add the option header true, \
                 or header false if that row is data",
                names.join(", ")
            )),
            _ if are_all_bad => target.by_name(&names, &|_| {}),
            _ => target.by_name(&names, &|warning| file.warn(warning)),
        };
        let mut sources = vec![None; count];
        for (column, place) in looked_for
            .into_iter()
            .zip(places.map_err(|cause| file.malformed(cause))?)
        {
            sources[column] = place.map(|place| names[place].to_owned());
        }
        Ok(sources)
    }
}

impl TextFiles {
    /// The columns: those of the target, or else those of all files.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The number of files.
    pub fn count(&self) -> usize {
        self.files.len()
    }

    /// The name of the file with this number.
    pub fn name(&self, file: usize) -> &str {
        self.files[file].file.name()
    }

    /// Whether any file, or a folder of one, has values for a column, or else the rows are bad for their lack.
    pub fn fills(&self, column: usize) -> bool {
        let field = self.schema.field(column);
        let has_it =
            |one: &Source| one.names[column].is_some() || one.file.has_constant(field.name());
        self.files.iter().any(has_it) || self.reader.options.sifts_rows && !field.is_nullable()
    }

    /// Starts the second pass over the file with this number.
    pub fn blocks(&self, file: usize) -> Result<Blocks> {
        (self.reader.open(self.files[file].file.clone(), false)).map(Blocks)
    }

    /// Like [`TextFiles::batch`], but under the option `sifts_rows` it returns the bad rows beside the others.
    pub fn sifted_batch(
        &self,
        file: usize,
        block: &Block,
        columns: &[usize],
        schema: SchemaRef,
    ) -> Result<(RecordBatch, Vec<BadRow>)> {
        let (build, mut bad) = (
            |rows: &Block| self.batch(file, rows, columns, schema.clone()),
            Vec::new(),
        );
        if !self.reader.options.sifts_rows {
            return Ok((build(block)?, bad));
        }
        let good = concat_batches(&schema, &block.sift(&build, &mut bad)?);
        Ok((
            good.map_err(|cause| self.files[file].file.malformed(cause))?,
            bad,
        ))
    }

    /// Builds these columns, which `schema` describes, of one of that file's blocks.
    pub fn batch(
        &self,
        file: usize,
        block: &Block,
        columns: &[usize],
        schema: SchemaRef,
    ) -> Result<RecordBatch> {
        let (source, lines) = (&self.files[file], block.lines());
        let build =
            |values: Vec<Values<'_>>| self.build(source, values, lines, columns, schema.clone());
        let of_split = |split: &Columns<'_>| {
            let values = |&column: &usize| {
                let found = source.names[column]
                    .as_ref()
                    .and_then(|name| split.named(name));
                found.map_or_else(|| Values::Cells(vec![None; lines.len()]), Values::Split)
            };
            build(columns.iter().map(values).collect())
        };
        match &block.0 {
            Unsplit::Csv(block) => {
                let split = block.columns()?;
                let mut names = columns.iter().flat_map(|&column| &source.names[column]);
                match names.all(|name| split.names.contains(name)) {
                    true => of_split(&split),
                    false => Err(source.file.malformed("it changed while it was read")),
                }
            }
            Unsplit::Json(block) => {
                let quick = |split: &Columns<'_>| {
                    let has_late_key = split.names.iter().any(|key| self.is_late(source, key));
                    (!has_late_key).then(|| of_split(split))
                };
                let general = |rows: &Objects| {
                    let objects: Vec<_> = rows.cells().map(Some).collect();
                    let cells = self.members(source, &objects, columns)?;
                    Ok(build(cells.into_iter().map(Values::Cells).collect()))
                };
                block.work(&self.reader.options, quick, general)?
            }
        }
    }

    /// Whether a key has a column to go to, but was not seen in the first pass.
    fn is_late(&self, source: &Source, key: &str) -> bool {
        !source.names.iter().flatten().any(|name| name == key)
            && (self.reader.target.iter()).all(|target| place_of(key, &target.columns).is_some())
    }

    /// The cells that some objects have for these columns.
    fn members<'a>(
        &self,
        source: &Source,
        objects: &'a [Option<Cell<'_>>],
        columns: &[usize],
    ) -> Result<Vec<Vec<Option<Cell<'a>>>>> {
        let mut late = None;
        let place = |key: &str| {
            if self.is_late(source, key) {
                late = Some(key.to_owned());
            }
            (columns.iter()).position(|&column| source.names[column].as_deref() == Some(key))
        };
        let cells = deal(objects, columns.len(), place)
            .map_err(|(line, cause)| source.file.malformed_at(line, cause))?;
        late.map_or(Ok(cells), |key| {
            Err(source.file.malformed(format_args!(
                "the key \"{key}\" is not in the sample; raise sample_rows"
            )))
        })
    }

    fn build(
        &self,
        source: &Source,
        values: Vec<Values<'_>>,
        lines: &[u64],
        columns: &[usize],
        schema: SchemaRef,
    ) -> Result<RecordBatch> {
        let Source {
            file,
            names: sources,
            style,
        } = source;
        let Reader {
            options, target, ..
        } = &self.reader;
        let arrays = values.into_iter().zip(columns).map(|(values, &column)| {
            let field = self.schema.field(column);
            if sources[column].is_none()
                && let Some(constant) = file.constant(field, lines.len())
            {
                return constant.map_err(|cause| Misfit {
                    line: lines.first().copied().unwrap_or(1),
                    column: field.name().clone(),
                    cause,
                    blames_row: false,
                });
            }
            let is_given = target.is_some() || place_of(field.name(), &options.types).is_some();
            let builder = Builder {
                options,
                conventions: &style.conventions,
                type_name: self.reader.type_name,
                is_from_sample: options.sample_rows.is_some() && !is_given,
            };
            let survey = &style.surveys[column];
            let cells = match values {
                Values::Split(split) => match builder.plain_numbers(split, field, survey) {
                    Some(numbers) => return Ok(numbers),
                    None => split.cells(),
                },
                Values::Cells(cells) => cells,
            };
            builder.column(cells, lines, field, survey)
        });
        let (arrays, misfits): (Vec<_>, Vec<_>) = arrays.partition(Result::is_ok);
        if let Some(first) = misfits
            .into_iter()
            .filter_map(Result::err)
            .min_by_key(|misfit| misfit.line)
        {
            let fault = Error::BadRow {
                file: file.name().into(),
                line: first.line,
                column: Some(first.column),
                cause: first.cause,
            };
            return Err(match first.blames_row {
                true => fault,
                false => Error::Malformed(fault.to_string()),
            });
        }
        let rows = RecordBatchOptions::new().with_row_count(Some(lines.len()));
        let arrays = arrays.into_iter().flatten().collect();
        RecordBatch::try_new_with_options(schema, arrays, &rows)
            .map_err(|cause| file.malformed(cause))
    }
}

fn inferred(
    names: &[String],
    surveys: &[Survey],
    options: &Options,
    conventions: &Conventions,
) -> Result<Fields> {
    let fields = names.iter().zip(surveys).map(|(name, survey)| {
        let found = Field::new(name, survey.data_type(options, conventions), true);
        match options.batch_of.as_ref().map(|table| namesake(name, table)) {
            Some(Some(column)) => typed_as(&found, column),
            Some(None) if survey.is_blank() && options.sample_rows.is_none() => {
                found.with_data_type(DataType::Null)
            }
            Some(None) | None => found,
        }
    });
    let found: Fields = fields.collect();
    let mut fields = found.to_vec();
    for given in &options.types {
        let Some(place) = place_of(given.name(), &found) else {
            let nearest =
                spelling::nearest_or_nothing(given.name(), names.iter().map(String::as_str));
            let name = given.name();
            return Err(Error::Invalid(format!(
                "the option types names {name}, which is not in the file{nearest}"
            )));
        };
        fields[place] = Arc::new((**given).clone().with_name(&names[place]));
    }
    Ok(fields.into())
}

fn namesake<'a>(name: &str, fields: &'a Fields) -> Option<&'a Field> {
    let found = fields
        .iter()
        .find(|field| field.name().to_lowercase() == name.to_lowercase());
    found.map(|field| &**field)
}

/// A field with the type of a table's column, and with any fields within it that the column lacks.
fn typed_as(found: &Field, column: &Field) -> Field {
    let data_type = match (found.data_type(), column.data_type()) {
        (DataType::Struct(found), DataType::Struct(known)) => {
            let typed = |field: &Field| {
                namesake(field.name(), known).map_or(field.clone(), |known| typed_as(field, known))
            };
            DataType::Struct(found.iter().map(|field| typed(field)).collect())
        }
        (DataType::List(found), DataType::List(known)) => {
            DataType::List(Arc::new(typed_as(found, known)))
        }
        (_, known) => known.clone(),
    };
    Field::new(found.name(), data_type, true).with_metadata(column.metadata().clone())
}

fn warn_of_spoilers(file: &dyn File, schema: &Schema, surveys: &[Survey], options: &Options) {
    for (field, survey) in schema.fields().iter().zip(surveys) {
        if let Some((line, value)) = survey
            .spoiler()
            .filter(|_| *field.data_type() == DataType::Utf8)
            && place_of(field.name(), &options.types).is_none()
            && (options.batch_of.iter()).all(|table| namesake(field.name(), table).is_none())
        {
            let column = field.name();
            file.warn(format_args!("the column {column} is read as text, because of {value} on line {line}; see the options null and types"));
        }
    }
}
