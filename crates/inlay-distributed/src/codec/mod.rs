//! Plans as bytes.
//!
//! The engine would encode a plan with `datafusion-proto` as it is, which drops parts of
//! [`expressions`] and never asks us about functions. So the plan of a task is *sealed*: encoded
//! here, and handed to the engine as one opaque node. [`check`] and [`functions`] find what cannot be sent.

mod check;
mod expressions;
mod functions;
mod nodes;

use std::fmt;
use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::common::internal_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_proto_converter, physical_plan_to_bytes_with_proto_converter,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use inlay_datafusion::Result;
use inlay_datafusion::remote::{Plan, Stores};
use prost::bytes::Bytes;

pub(crate) use self::check::obstacle;
use self::expressions::Converter;
use self::nodes::Nodes;
use crate::guard::guarded;

#[derive(Debug)]
struct SealedExec {
    bytes: Bytes,
    properties: Arc<PlanProperties>,
}

/// The engine's codec for sealed plans. A worker's has the stores that it opens them with.
#[derive(Debug)]
pub(crate) struct Seals(pub(crate) Option<Stores>);

pub(crate) fn seal(plan: Plan, task: usize) -> Result<Plan> {
    let properties = plan.properties().clone();
    Ok(Arc::new(SealedExec {
        bytes: encode(plan, Some(task))?,
        properties,
    }))
}

fn encode(plan: Plan, task: Option<usize>) -> Result<Bytes> {
    physical_plan_to_bytes_with_proto_converter(plan, &Nodes::For(task), &Converter::default())
}

fn decode(bytes: &[u8], stores: &Stores, context: &TaskContext) -> Result<Plan> {
    let nodes = Nodes::On(stores.clone());
    physical_plan_from_bytes_with_proto_converter(bytes, context, &nodes, &Converter::default())
}

impl PhysicalExtensionCodec for Seals {
    fn try_encode(
        &self,
        node: Plan,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let sealed = node
            .downcast_ref::<SealedExec>()
            .ok_or_else(|| internal_datafusion_err!("a plan is not sealed"))?;
        bytes.extend_from_slice(&sealed.bytes);
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Plan],
        context: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let stores = self
            .0
            .as_ref()
            .ok_or_else(|| internal_datafusion_err!("only a worker opens a plan"))?;
        guarded(decode(bytes, stores, context)?, context)
    }
}

impl DisplayAs for SealedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for SealedExec {
    fn name(&self) -> &str {
        "SealedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("a sealed plan must be opened before it runs")
    }
}
