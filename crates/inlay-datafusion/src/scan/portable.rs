//! Splits a scan among workers, and describes its nodes to them.
//!
//! DataFusion's own description of a Parquet scan lacks the field ids, the row positions and the
//! selections of an index, so a worker builds the source again from ours.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::config::{ConfigOptions, TableParquetOptions};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::ParquetRowSelection;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileSource, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use inlay_iceberg::storage::Io;
use inlay_iceberg::{LiveFile, PortableTable};
use parquet::arrow::arrow_reader::RowSelector;
use serde::{Deserialize, Serialize};

use super::deletes::ApplyDeletesExec;
use super::exec::IcebergScanExec;
use super::reader::Readers;
use super::source::{entry, file_of};
use crate::error::Lift;
use crate::node::Plan;
use crate::placement::{Work, deal};
use crate::{Progress, Result};

type Expressions = Vec<Arc<dyn PhysicalExpr>>;

#[derive(Serialize, Deserialize)]
pub(crate) struct PortableScan {
    table: PortableTable,
    schema: iceberg::spec::SchemaRef,
    title: String,
    with_positions: bool,
    /// Those of the output's columns. There is an expression for each, and then perhaps a predicate.
    names: Vec<String>,
    /// Whether the predicate decides rows, and does not only prune.
    is_filter: bool,
    limit: Option<usize>,
    partitions: Vec<Vec<Piece>>,
}

#[derive(Serialize, Deserialize)]
struct Piece {
    file: LiveFile,
    id: u32,
    bytes: Option<(i64, i64)>,
    /// Runs of rows, each with whether it is skipped.
    rows: Option<Vec<(usize, bool)>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PortableDeletes {
    table: PortableTable,
    files: HashMap<u32, Arc<LiveFile>>,
}

impl IcebergScanExec {
    pub(super) fn source(&self) -> Result<(&FileScanConfig, &ParquetSource)> {
        let inner = self.inner.downcast_ref::<DataSourceExec>();
        inner
            .and_then(DataSourceExec::downcast_to_file_source)
            .ok_or_else(|| internal_datafusion_err!("a scan has lost its source"))
    }

    /// A scan for each task, with as many partitions as this one. Each file goes to one of them whole.
    pub(crate) fn split(&self, tasks: usize) -> Result<Vec<Plan>> {
        let (config, _) = self.source()?;
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for piece in config.file_groups.iter().flat_map(FileGroup::iter) {
            files
                .entry(file_of(piece)?.1)
                .or_default()
                .push(piece.clone());
        }
        let homes = deal(
            files.values().map(|pieces| pieces[0].object_meta.size),
            tasks,
        );
        let mut shares = vec![Vec::new(); tasks];
        files
            .into_values()
            .zip(homes)
            .for_each(|(pieces, task)| shares[task].extend(pieces));
        let scans = shares.into_iter().map(|pieces| {
            let mut config = config.clone();
            config.file_groups.fill_with(FileGroup::default);
            let homes = deal(
                pieces.iter().map(PartitionedFile::effective_size),
                config.file_groups.len(),
            );
            pieces
                .into_iter()
                .zip(homes)
                .for_each(|(piece, group)| config.file_groups[group].push(piece));
            self.around(DataSourceExec::from_data_source(config))
        });
        Ok(scans.collect())
    }

    /// Also gives its expressions, and the columns that they are over.
    pub(crate) fn portable(
        &self,
        with_files: bool,
    ) -> Result<(PortableScan, Expressions, SchemaRef)> {
        let (config, source) = self.source()?;
        let projection = source
            .projection()
            .into_iter()
            .flat_map(ProjectionExprs::iter);
        let (names, mut expressions): (_, Vec<_>) = projection
            .map(|item| (item.alias.clone(), item.expr.clone()))
            .unzip();
        expressions.extend(source.filter());
        let pieces = |group: &FileGroup| {
            group
                .iter()
                .filter(|_| with_files)
                .map(Piece::new)
                .collect()
        };
        let scan = PortableScan {
            table: PortableTable::new(&self.readers.table).lift()?,
            schema: self.readers.schema.clone(),
            title: self.title.clone(),
            with_positions: !source.table_schema().virtual_columns().is_empty(),
            names,
            is_filter: source.table_parquet_options().global.pushdown_filters,
            limit: config.limit,
            partitions: config
                .file_groups
                .iter()
                .map(pieces)
                .collect::<Result<_>>()?,
        };
        Ok((
            scan,
            expressions,
            source.table_schema().table_schema().clone(),
        ))
    }
}

impl PortableScan {
    pub(crate) fn open(
        self,
        expressions: Expressions,
        io: &Io,
        config: &ConfigOptions,
    ) -> Result<IcebergScanExec> {
        let readers = Readers::new(
            self.table.open(io).lift()?,
            self.schema,
            Progress::default(),
        )?;
        let mut expressions = expressions.into_iter();
        let named = self.names.into_iter().zip(&mut expressions);
        let projection =
            ProjectionExprs::new(named.map(|(name, expr)| ProjectionExpr::new(expr, name)));
        let mut options = TableParquetOptions {
            global: config.execution.parquet.clone(),
            ..Default::default()
        };
        options.global.pushdown_filters = self.is_filter;
        let groups = (self.partitions.into_iter())
            .map(|pieces| pieces.into_iter().map(Piece::into_entry).collect());
        let config = readers
            .scan(
                readers.columns(self.with_positions)?,
                options,
                expressions.next(),
                &projection,
            )?
            .with_file_groups(groups.collect())
            .with_limit(self.limit);
        Ok(IcebergScanExec {
            inner: DataSourceExec::from_data_source(config.build()),
            readers,
            title: self.title,
            pruning: Default::default(),
            work: Work::default(),
            runtime_filters: Vec::new(),
            sieves: Vec::new(),
        })
    }
}

impl Piece {
    fn new(entry: &PartitionedFile) -> Result<Self> {
        let (file, id) = file_of(entry)?;
        let runs = |rows: &ParquetRowSelection| {
            rows.selection()
                .iter()
                .map(|run| (run.row_count, run.skip))
                .collect()
        };
        Ok(Self {
            file: file.for_scan().lift()?,
            id,
            bytes: entry.range.as_ref().map(|range| (range.start, range.end)),
            rows: entry.extensions.get().map(runs),
        })
    }

    fn into_entry(self) -> PartitionedFile {
        let mut entry = entry(&Arc::new(self.file), self.id);
        if let Some((start, end)) = self.bytes {
            entry = entry.with_range(start, end);
        }
        if let Some(runs) = self.rows {
            let runs = runs
                .into_iter()
                .map(|(row_count, skip)| RowSelector { row_count, skip });
            entry = entry.with_extension(ParquetRowSelection::new(runs.collect()));
        }
        entry
    }
}

impl PortableDeletes {
    pub(crate) fn new(node: &ApplyDeletesExec) -> Result<Self> {
        let bare =
            |(id, file): (&u32, &Arc<LiveFile>)| Ok((*id, Arc::new(file.for_deletes().lift()?)));
        Ok(Self {
            table: PortableTable::new(&node.table).lift()?,
            files: node.files.iter().map(bare).collect::<Result<_>>()?,
        })
    }

    pub(crate) fn open(self, input: Plan, io: &Io) -> Result<ApplyDeletesExec> {
        Ok(ApplyDeletesExec::new(
            input,
            self.table.open(io).lift()?,
            self.files,
        ))
    }
}
