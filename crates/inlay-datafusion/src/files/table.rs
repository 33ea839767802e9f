//! Files that are read from start to end, as a table.

use std::fmt::Debug;
use std::iter::repeat_n;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::StreamExt;
use futures::stream::BoxStream;
use inlay_text::BadRow;

use super::bad_rows::BadRows;
use crate::Result;
use crate::node::Plan;

/// Some rows of one file.
pub(super) struct FileRows {
    /// Its name, as the user would write it.
    pub(super) file: String,
    pub(super) batch: RecordBatch,
    /// Those that were left out of the batch.
    pub(super) bad: Vec<BadRow>,
}

impl FileRows {
    pub(super) fn new(file: &str, batch: RecordBatch) -> Self {
        Self {
            file: file.into(),
            batch,
            bad: Vec::new(),
        }
    }
}

pub(super) type Batches = BoxStream<'static, Result<FileRows>>;

pub(super) trait Files: Debug + Send + Sync + 'static {
    fn schema(&self) -> SchemaRef;

    /// These columns of all rows, in the order of the files.
    fn read(
        self: Arc<Self>,
        columns: Vec<usize>,
        schema: SchemaRef,
        context: &TaskContext,
    ) -> Batches;
}

#[derive(Debug, Clone)]
pub(super) struct FileTable {
    pub(super) files: Arc<dyn Files>,
    /// The name of a last column that has each row's file, if there is one.
    pub(super) name_column: Option<&'static str>,
    /// Takes the bad rows, if the files set any aside.
    pub(super) bad_rows: Option<Arc<BadRows>>,
}

#[derive(Debug)]
struct Scan {
    table: FileTable,
    columns: Vec<usize>,
    schema: SchemaRef,
}

impl FileTable {
    pub(super) fn of(files: impl Files) -> Self {
        Self {
            files: Arc::new(files),
            name_column: None,
            bad_rows: None,
        }
    }

    /// Adds the column with each row's file, unless the files have one of that name.
    pub(super) fn with_name_column(self, name: Option<&'static str>) -> Self {
        let own = self.files.schema();
        let is_free = |name: &&str| {
            !own.fields()
                .iter()
                .any(|of| of.name().eq_ignore_ascii_case(name))
        };
        Self {
            name_column: name.filter(is_free),
            ..self
        }
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        let own = self.files.schema();
        let Some(name) = self.name_column else {
            return own;
        };
        let name = Arc::new(Field::new(name, DataType::Utf8, false));
        Arc::new(Schema::new(Vec::from_iter(
            own.fields().iter().cloned().chain([name]),
        )))
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Plan> {
        let all = || (0..self.schema().fields().len()).collect();
        let columns: Vec<_> = projection.cloned().unwrap_or_else(all);
        let schema = Arc::new(self.schema().project(&columns)?);
        let scan = Scan {
            table: self.clone(),
            columns,
            schema: schema.clone(),
        };
        Ok(Arc::new(StreamingTableExec::try_new(
            schema,
            vec![Arc::new(scan)],
            None,
            [],
            false,
            limit,
        )?))
    }
}

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (files, all) = (self.table.files.clone(), self.table.files.schema());
        let (bad_rows, schema) = (self.table.bad_rows.clone(), self.schema.clone());
        let mut own = self.columns.clone();
        let name_at = own.iter().position(|&column| column == all.fields().len());
        own.retain(|&column| column < all.fields().len());
        let fields = Vec::from_iter(own.iter().map(|&column| all.field(column).clone()));
        let own_schema = Schema::new_with_metadata(fields, schema.metadata().clone());
        let batches = files
            .read(own, Arc::new(own_schema), &context)
            .map(move |rows| {
                let FileRows { file, batch, bad } = rows?;
                if let Some(bad_rows) = &bad_rows {
                    bad_rows.add(&file, &bad)?;
                }
                let Some(place) = name_at else {
                    return Ok(batch);
                };
                let mut columns = batch.columns().to_vec();
                let names = StringArray::from_iter_values(repeat_n(&file, batch.num_rows()));
                columns.insert(place, Arc::new(names));
                Ok(RecordBatch::try_new(schema.clone(), columns)?)
            });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
