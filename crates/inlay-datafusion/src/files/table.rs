//! Files that are read from start to end, as a table.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::stream::BoxStream;

use crate::Result;
use crate::node::Plan;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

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

#[derive(Debug)]
pub(super) struct FileTable(pub(super) Arc<dyn Files>);

#[derive(Debug)]
struct Scan {
    files: Arc<dyn Files>,
    columns: Vec<usize>,
    schema: SchemaRef,
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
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
            files: self.0.clone(),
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
        let batches = self
            .files
            .clone()
            .read(self.columns.clone(), self.schema.clone(), &context);
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
