//! Plans the edit of one file.
//!
//! [`matching`] picks a step of the ladder for each column, and [`edits`] cuts the edits by row
//! group, whose [`updates`] may be loaded late. Each [`Task`] then copies a chunk, edits its [`pages`], or encodes it [`whole`].

pub(crate) mod edits;
pub(crate) mod inherited;
pub(crate) mod job;
mod matching;
mod pages;
mod patch;
mod survey;
pub(crate) mod updates;
mod whole;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::file::metadata::{ParquetMetaData, SortingColumn};
use roaring::MultiOps;

use self::edits::{Edits, GroupEdits};
use self::inherited::Inherited;
use self::job::Work;
use self::matching::{ColumnSource, match_columns};
use crate::chunk::old::OldChunk;
use crate::fetched::Fetched;
use crate::{Assembler, Chunk, Constants, Error, Fallback, Job, Layout, Result, arrow_metadata};

/// How much of a file an edit encodes again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rewrite {
    /// Only the pages that change, wherever that is sound.
    #[default]
    Pages,
    /// Everything, as other engines do.
    File,
}

/// The plan for one edited file.
#[derive(Debug)]
#[non_exhaustive]
pub struct Splice {
    /// The jobs of each row group that keeps a row. If there are none, the file is simply gone.
    pub row_groups: Vec<Vec<Job>>,
    /// One for each row group if the edits [stamp the last column](Edits::stamp_last_column), and otherwise none.
    pub stamps: Vec<Stamp>,
    /// Takes the results of the jobs, row group by row group.
    pub assembler: Assembler,
    /// The number of rows that the new file lacks.
    pub deleted_rows: u64,
}

/// The work on the last column of one row group, which depends on the chunks of all others.
#[derive(Debug)]
pub struct Stamp {
    file: Arc<File>,
    row_group: usize,
    edits: Arc<GroupEdits>,
}

/// What all tasks of one file share.
#[derive(Debug)]
struct File {
    old: ArrowReaderMetadata,
    layout: Arc<Layout>,
    sources: Vec<ColumnSource>,
    constants: Constants,
    inherited: BTreeMap<usize, Inherited>,
}

#[derive(Debug)]
pub(crate) struct Task {
    file: Arc<File>,
    row_group: usize,
    edits: Arc<GroupEdits>,
    step: Step,
}

#[derive(Debug, Clone, Copy)]
enum Step {
    Copy {
        leaf: usize,
        old_leaf: usize,
    },
    Pages {
        leaf: usize,
        old_leaf: usize,
    },
    Whole {
        column: usize,
        old_column: Option<usize>,
        fallback: Fallback,
    },
}

impl Splice {
    /// Plans a file that has the columns of `layout` and the rows of the old file after `edits`.
    ///
    /// Columns are matched by field id. Read the footer with a [`FooterReader`], so that it has
    /// the page index and the counts of encodings.
    ///
    /// [`FooterReader`]: crate::FooterReader
    pub fn plan(
        footer: Arc<ParquetMetaData>,
        layout: &Layout,
        mut edits: Edits,
        rewrite: Rewrite,
    ) -> Result<Self> {
        let group_rows = row_ranges(&footer)?;
        edits.check(layout, group_rows.last().map_or(0, |rows| rows.end))?;
        let (layout, sources) = match_columns(&footer, layout, &edits, rewrite)?;
        let file = Arc::new(File {
            old: arrow_metadata(footer.clone())?,
            constants: std::mem::take(&mut edits.constants),
            inherited: std::mem::take(&mut edits.inherited),
            sources,
            layout: Arc::new(layout),
        });

        let mut assembler = Assembler::new(file.layout.clone());
        // Readers work around the faults of a writer by its name, and its pages are still here.
        if file
            .sources
            .iter()
            .any(|source| matches!(source, ColumnSource::Leaves(_)))
        {
            assembler.magic = crate::Segment::Copy(0..4);
            assembler.created_by = footer.file_metadata().created_by().map(str::to_owned);
        }
        assembler.rewritten = Some(Default::default());
        assembler.key_values = footer.file_metadata().key_value_metadata().map(|pairs| {
            pairs
                .iter()
                .filter(|pair| {
                    !SCHEMA_KEYS.contains(&pair.key.as_str())
                        && pair.key != crate::rewritten::KEY
                        && !pair.key.starts_with(crate::attachment::PREFIX)
                })
                .cloned()
                .collect()
        });

        let mut splice = Self {
            row_groups: Vec::new(),
            stamps: Vec::new(),
            assembler,
            deleted_rows: 0,
        };
        let is_stamped = edits.stamps_last_column;
        let columns = 0..file.sources.len() - usize::from(is_stamped);
        let of_file = Arc::new(edits);
        for (row_group, rows) in group_rows.into_iter().enumerate() {
            let count = (rows.end - rows.start) as usize;
            let edits = Arc::new(GroupEdits::new(of_file.clone(), rows));
            let deletes = edits.count_deletes(&(0..count));
            splice.deleted_rows += deletes as u64;
            if deletes < count {
                splice.assembler.sorting.push(file.sorting(row_group));
                splice
                    .row_groups
                    .push(file.jobs(row_group, &edits, columns.clone())?);
                splice.stamps.extend(is_stamped.then(|| Stamp {
                    file: file.clone(),
                    row_group,
                    edits,
                }));
            }
        }
        Ok(splice)
    }
}

impl Stamp {
    /// The last jobs of the row group, given the results of the others.
    pub fn jobs(self, chunks: &[Chunk]) -> Result<Vec<Job>> {
        let column = self.file.sources.len() - 1;
        let changed = chunks.iter().map(|chunk| &chunk.changed_rows).union();
        let edits = Arc::new(self.edits.stamped(&self.file.layout, column, &changed)?);
        self.file.jobs(self.row_group, &edits, column..column + 1)
    }
}

/// Footer entries that repeat the old schema, and would contradict the new one.
const SCHEMA_KEYS: [&str; 5] = [
    "pandas",
    ARROW_SCHEMA_META_KEY,
    "iceberg.schema",
    "org.apache.spark.sql.parquet.row.metadata",
    "parquet.avro.schema",
];

fn row_ranges(footer: &ParquetMetaData) -> Result<Vec<Range<u64>>> {
    let mut end = 0u64;
    (footer.row_groups().iter())
        .map(|group| {
            let start = end;
            end = (u64::try_from(group.num_rows())
                .ok()
                .and_then(|rows| start.checked_add(rows)))
            .ok_or_else(|| Error::damaged("a row group has an impossible number of rows"))?;
            Ok(start..end)
        })
        .collect()
}

impl File {
    fn chunk(&self, row_group: usize, old_leaf: usize) -> Result<OldChunk<'_>> {
        OldChunk::new(self.old.metadata(), row_group, old_leaf)
    }

    fn jobs(
        self: &Arc<Self>,
        row_group: usize,
        edits: &Arc<GroupEdits>,
        columns: Range<usize>,
    ) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        let mut add = |ranges, step| {
            let task = Task {
                file: self.clone(),
                row_group,
                edits: edits.clone(),
                step,
            };
            jobs.push(Job {
                ranges,
                work: Work::Splice(task),
            });
        };
        for column in columns {
            match &*self.source(row_group, column)? {
                ColumnSource::Leaves(old_leaves) => {
                    for (leaf, &old_leaf) in self.layout.leaves_of(column).zip(old_leaves) {
                        let old = self.chunk(row_group, old_leaf)?;
                        if edits.touches(column, &(0..old.rows)) {
                            let ranges = pages::ranges(
                                &old,
                                &self.layout.leaves[leaf],
                                edits,
                                &self.layout.options,
                            );
                            add(ranges, Step::Pages { leaf, old_leaf });
                        } else {
                            add(Vec::new(), Step::Copy { leaf, old_leaf });
                        }
                    }
                }
                &ColumnSource::Column(old_column, fallback) => {
                    let schema = self.old.parquet_schema();
                    let ranges = (0..schema.num_columns())
                        .filter(|&leaf| Some(schema.get_column_root_idx(leaf)) == old_column)
                        .map(|leaf| Ok(self.chunk(row_group, leaf)?.range));
                    add(
                        ranges.collect::<Result<_>>()?,
                        Step::Whole {
                            column,
                            old_column,
                            fallback,
                        },
                    );
                }
            }
        }
        Ok(jobs)
    }

    /// Where a column of one row group comes from. A chunk with NULLs that stand for something is encoded whole.
    fn source(&self, row_group: usize, column: usize) -> Result<Cow<'_, ColumnSource>> {
        let source = &self.sources[column];
        if let ColumnSource::Leaves(leaves) = source
            && self
                .inherited
                .get(&column)
                .is_some_and(|of| *of != Inherited::Nothing)
            && let statistics = self.chunk(row_group, leaves[0])?.metadata.statistics()
            && statistics.and_then(|of| of.null_count_opt()) != Some(0)
        {
            let old_column = self.old.parquet_schema().get_column_root_idx(leaves[0]);
            return Ok(Cow::Owned(ColumnSource::Column(
                Some(old_column),
                Fallback::Missing,
            )));
        }
        Ok(Cow::Borrowed(source))
    }

    /// The old sort order of a row group in the new file's leaves, if they are all still there.
    fn sorting(&self, row_group: usize) -> Option<Vec<SortingColumn>> {
        let new_leaf = |old_leaf: i32| {
            self.sources
                .iter()
                .enumerate()
                .find_map(|(column, source)| {
                    let ColumnSource::Leaves(old) = source else {
                        return None;
                    };
                    let offset = old.iter().position(|&leaf| leaf as i32 == old_leaf)?;
                    Some((self.layout.leaves_of(column).start + offset) as i32)
                })
        };
        (self
            .old
            .metadata()
            .row_group(row_group)
            .sorting_columns()?
            .iter())
        .map(|by| {
            Some(SortingColumn {
                column_idx: new_leaf(by.column_idx)?,
                ..by.clone()
            })
        })
        .collect()
    }
}

impl Task {
    pub(crate) fn is_copy(&self) -> bool {
        matches!(self.step, Step::Copy { .. })
    }

    pub(crate) fn run(self, fetched: Fetched) -> Result<Vec<Chunk>> {
        let column = match self.step {
            Step::Copy { leaf, .. } | Step::Pages { leaf, .. } => {
                self.file.layout.leaves[leaf].column
            }
            Step::Whole { column, .. } => column,
        };
        let is_about_rows = self.file.inherited.contains_key(&column);
        let mut chunks = self.chunks(fetched)?;
        for chunk in chunks.iter_mut().filter(|_| is_about_rows) {
            (chunk.changed_rows, chunk.fallback) = Default::default();
        }
        Ok(chunks)
    }

    fn chunks(self, fetched: Fetched) -> Result<Vec<Chunk>> {
        let Self {
            file,
            row_group,
            edits,
            step,
        } = self;
        let layout = &file.layout;
        match step {
            Step::Copy { leaf, old_leaf } => Ok(vec![Chunk::copied(
                &file.chunk(row_group, old_leaf)?,
                &layout.leaves[leaf],
            )?]),
            Step::Pages { leaf, old_leaf } => {
                let (old, leaf) = (file.chunk(row_group, old_leaf)?, &layout.leaves[leaf]);
                let chunk = pages::splice_chunk(&old, leaf, &edits, &fetched, layout);
                Ok(vec![chunk.map_err(|error| error.in_column(&leaf.name()))?])
            }
            Step::Whole {
                column,
                old_column,
                fallback,
            } => {
                let mut old = whole::read_column(&file, row_group, old_column, column, fetched)?;
                if let Some(inherited) = file.inherited.get(&column) {
                    let mut first = edits.rows.start;
                    for piece in &mut old {
                        *piece = inherited.fill(piece, first..);
                        first += piece.len() as u64;
                    }
                }
                whole::rewrite_column(layout, column, &old, &edits, fallback)
            }
        }
    }
}
