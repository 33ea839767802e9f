//! Inlay's own nodes as bytes.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::internal_datafusion_err;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlanProperties;
use inlay_iceberg::Properties;
use inlay_iceberg::storage::Io;
use serde::{Deserialize, Serialize};

use super::Plan;
use crate::Result;
use crate::compaction::groups::{PortableGroups, RewriteGroupsExec};
use crate::error::Lift;
use crate::placement::reply::{from_bytes, to_bytes};
use crate::scan::deletes::ApplyDeletesExec;
use crate::scan::exec::IcebergScanExec;
use crate::scan::portable::{PortableDeletes, PortableScan};
use crate::semantics::physical::properties::AnyOrderExec;
use crate::write::apply::ApplyChangesExec;
use crate::write::run::workers::PortableApply;
use crate::write::run::workers::route::{PortableRoute, RouteExec};

/// How a worker reaches files. Its `Debug` form shows no secret.
#[derive(Debug, Clone)]
pub struct Stores(Io);

impl Stores {
    /// The local disk, and the object stores with these properties and the credentials of the environment.
    pub fn new(properties: BTreeMap<String, String>) -> Result<Self> {
        Io::of_stores(Properties(properties)).lift().map(Self)
    }

    /// The same connections without a cache. A file that was adopted can have been another one before.
    pub fn for_task(&self) -> Self {
        Self(self.0.afresh())
    }
}

/// A node without its inputs.
#[derive(Debug)]
pub struct Packed {
    /// All but its expressions.
    pub bytes: Vec<u8>,
    /// Its expressions.
    pub expressions: Vec<Arc<dyn PhysicalExpr>>,
    /// The columns that they are over.
    pub columns: SchemaRef,
}

#[derive(Serialize, Deserialize)]
enum Node {
    Scan(PortableScan),
    Deletes(PortableDeletes),
    Route(PortableRoute),
    Apply(PortableApply),
    Groups(PortableGroups),
    AnyOrder,
}

/// Whether [`pack`] knows a node.
pub fn is_own(node: &Plan) -> bool {
    node.is::<IcebergScanExec>()
        || node.is::<ApplyDeletesExec>()
        || node.is::<RouteExec>()
        || node.is::<ApplyChangesExec>()
        || node.is::<RewriteGroupsExec>()
        || node.is::<AnyOrderExec>()
}

/// Whether a node is to run in every task of its stage.
pub fn can_spread(node: &Plan) -> bool {
    node.is::<ApplyChangesExec>()
        || node.is::<RewriteGroupsExec>()
        || node.is::<IcebergScanExec>() && node.output_partitioning().partition_count() > 1
}

/// The share of a leaf for each task, if it is one of ours.
pub fn split(leaf: &Plan, tasks: usize) -> Option<Result<Vec<Plan>>> {
    match leaf.downcast_ref::<RewriteGroupsExec>() {
        Some(groups) => Some(Ok(groups.split(tasks))),
        None => Some(leaf.downcast_ref::<IcebergScanExec>()?.split(tasks)),
    }
}

/// Describes a node for one task of its stage. Without a task it is a sample, which has no files.
pub fn pack(node: &Plan, task: Option<usize>) -> Result<Packed> {
    let (mut expressions, mut columns) = (Vec::new(), Arc::new(Schema::empty()));
    let described = if let Some(scan) = node.downcast_ref::<IcebergScanExec>() {
        let described;
        (described, expressions, columns) = scan.portable(task.is_some())?;
        Node::Scan(described)
    } else if let Some(deletes) = node.downcast_ref() {
        Node::Deletes(PortableDeletes::new(deletes)?)
    } else if let Some(route) = node.downcast_ref() {
        Node::Route(PortableRoute::new(route, task.unwrap_or(0))?)
    } else if let Some(apply) = node.downcast_ref() {
        Node::Apply(PortableApply::new(apply, task)?)
    } else if let Some(groups) = node.downcast_ref() {
        Node::Groups(PortableGroups::new(groups, task.is_some())?)
    } else if node.is::<AnyOrderExec>() {
        Node::AnyOrder
    } else {
        return Err(internal_datafusion_err!("{} cannot be sent", node.name()));
    };
    Ok(Packed {
        bytes: to_bytes(&described)?,
        expressions,
        columns,
    })
}

/// The node that [`pack`] described.
pub fn unpack(
    packed: Packed,
    inputs: &[Plan],
    stores: &Stores,
    context: &TaskContext,
) -> Result<Plan> {
    let input = || {
        inputs
            .first()
            .cloned()
            .ok_or_else(|| internal_datafusion_err!("a node lacks its input"))
    };
    let (io, config) = (&stores.0, context.session_config());
    Ok(match from_bytes(&packed.bytes)? {
        Node::Scan(scan) => Arc::new(scan.open(packed.expressions, io, config.options())?),
        Node::Deletes(deletes) => Arc::new(deletes.open(input()?, io)?),
        Node::Route(route) => Arc::new(route.open(input()?, io)?),
        Node::Apply(apply) => Arc::new(apply.open(input()?, io, config.target_partitions())?),
        Node::Groups(groups) => Arc::new(groups.open(io)?),
        Node::AnyOrder => AnyOrderExec::over(input()?),
    })
}
