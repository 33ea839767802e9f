//! The rows that commits changed, as a table. `inlay_iceberg::feed` works them out.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::StreamExt;
use inlay_iceberg::feed::Feed;
use itertools::Itertools;

use crate::Result;
use crate::error::Lift;
use crate::memory::Part;
use crate::node::{Plan, heading, node_methods};

/// What `table_changes` gives. Its range is fixed, so it has the same rows each time that it is read.
#[derive(Debug)]
pub(crate) struct ChangesTable(pub(crate) Arc<Feed>);

/// It has one partition, which keeps the changes in the order of their commits.
#[derive(Debug)]
struct TableChangesExec {
    feed: Arc<Feed>,
    columns: Vec<usize>,
    properties: Arc<PlanProperties>,
}

#[async_trait]
impl TableProvider for ChangesTable {
    fn schema(&self) -> SchemaRef {
        self.0.schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        let all = || (0..self.schema().fields().len()).collect();
        let columns: Vec<_> = projection.cloned().unwrap_or_else(all);
        let schema = self.schema().project(&columns)?;
        self.0.check_readable(&schema).lift()?;
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(schema)),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Arc::new(TableChangesExec {
            feed: self.0.clone(),
            columns,
            properties: Arc::new(properties),
        }))
    }
}

impl DisplayAs for TableChangesExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schema = self.schema();
        write!(
            f,
            "{}table={}, commits={}, projection=[{}]",
            heading(self, format),
            self.feed.table().name(),
            self.feed.commits(),
            schema.fields().iter().map(|field| field.name()).join(", ")
        )
    }
}

impl ExecutionPlan for TableChangesExec {
    node_methods!("TableChangesExec", leaf);

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows = self.feed.read(&self.columns, Part::Source.share(&context));
        let rows = rows.lift()?.map(Lift::lift);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
