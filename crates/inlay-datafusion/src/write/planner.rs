//! A write as a node of a logical plan, and the query planner that knows that node.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::display::{PlanType, StringifiedPlan};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, DFSchemaRef, internal_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Explain, ExplainFormat, Expr, Extension, LogicalPlan, UserDefinedLogicalNode,
    UserDefinedLogicalNodeCore,
};
use datafusion::physical_plan::explain::ExplainExec;
use datafusion::physical_plan::{ExecutionPlan, displayable};
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};

use super::Write;
use super::driver::{WriteDriverExec, count_schema, repin};
use crate::Result;
use crate::error::unsupported;
use crate::remote::Workers;
use crate::scan::counts::without_settled_filters;
use crate::scan::provider::IcebergTable;
use crate::semantics::correlation::explain_failure;
use crate::semantics::finish;
use crate::semantics::physical::loops::without_spilling;

/// A leaf, so that the optimiser leaves the write's own plan alone.
#[derive(Debug, Clone)]
struct WriteNode {
    write: Arc<Write>,
    schema: DFSchemaRef,
}

impl Write {
    pub(crate) fn into_plan(self) -> Result<LogicalPlan> {
        let node = WriteNode {
            write: Arc::new(self),
            schema: Arc::new(DFSchema::try_from(count_schema())?),
        };
        Ok(LogicalPlan::Extension(Extension {
            node: Arc::new(node),
        }))
    }
}

fn as_write(plan: &LogicalPlan) -> Option<&WriteNode> {
    let LogicalPlan::Extension(extension) = plan else {
        return None;
    };
    extension.node.as_any().downcast_ref()
}

/// Plans writes, and leaves all else to the planner that the session had.
#[derive(Debug)]
pub(crate) struct InlayQueryPlanner(pub(crate) Arc<dyn QueryPlanner + Send + Sync>);

#[async_trait]
impl QueryPlanner for InlayQueryPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if let LogicalPlan::Explain(explain) = plan
            && let Some(node) = as_write(&explain.plan)
        {
            return explain_write(explain, node, state_of(session)?).await;
        }
        if plan.exists(|node| Ok(as_write(node).is_some()))? {
            let planner =
                DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(WritePlanner)]);
            return planner.create_physical_plan(plan, session).await;
        }
        // DataFusion asks the catalog for each table apart. A commit between two must not show.
        let loose: Vec<_> = IcebergTable::all_in(plan)?
            .into_iter()
            .filter(|table| table.loose)
            .collect();
        let repinned = match loose
            .iter()
            .map(|table| &table.transaction)
            .max_by_key(|transaction| transaction.began())
        {
            Some(latest) if loose.len() > 1 => Some(repin(plan.clone(), latest).await?),
            _ => None,
        };
        let plan = repinned.as_ref().unwrap_or(plan);
        let unfiltered = without_settled_filters(plan, session).await?;
        let settled = &finish(unfiltered.unwrap_or_else(|| plan.clone()))?;
        let physical = self.0.create_physical_plan(settled, session).await;
        let physical = physical.or_else(|error| explain_failure(plan, error))?;
        let physical = without_spilling(physical, session.runtime_env())?;
        match Workers::of(session.config()) {
            Some(workers) => workers.query(settled, physical, state_of(session)?).await,
            None => Ok(physical),
        }
    }
}

pub(crate) fn state_of(session: &dyn Session) -> Result<&SessionState> {
    session
        .as_any()
        .downcast_ref()
        .ok_or_else(|| internal_datafusion_err!("a write needs a SessionState"))
}

async fn explain_write(
    explain: &Explain,
    node: &WriteNode,
    state: &SessionState,
) -> Result<Arc<dyn ExecutionPlan>> {
    let (logical, physical): (Vec<_>, Vec<_>) =
        node.write.explain(state).await?.into_iter().unzip();
    let driver = WriteDriverExec::new(node.write.clone(), state.clone()).showing(physical);
    let (shown, options) = (displayable(&driver), &state.config_options().explain);
    let mut plans = Vec::new();
    match explain.explain_format {
        ExplainFormat::Tree => {
            plans.push((PlanType::FinalPhysicalPlan, shown.tree_render().to_string()))
        }
        ExplainFormat::Indent => {
            let below = logical
                .iter()
                .map(|plan| format!("\n{}", plan.display_indent()).replace('\n', "\n  "));
            let logical = format!("{}{}", explain.plan.display(), below.collect::<String>());
            plans.extend(
                (!options.physical_plan_only).then_some((PlanType::FinalLogicalPlan, logical)),
            );
            let physical = shown.indent(explain.verbose).to_string();
            plans.extend(
                (!options.logical_plan_only).then_some((PlanType::FinalPhysicalPlan, physical)),
            );
        }
        ref other => return unsupported(format!("EXPLAIN of a write in the format {other}")),
    }
    let plans = plans
        .into_iter()
        .map(|(kind, text)| StringifiedPlan::new(kind, text))
        .collect();
    Ok(Arc::new(ExplainExec::new(
        explain.schema.inner().clone(),
        plans,
        explain.verbose,
    )))
}

struct WritePlanner;

#[async_trait]
impl ExtensionPlanner for WritePlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        _: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(node) = node.as_any().downcast_ref::<WriteNode>() else {
            return Ok(None);
        };
        Ok(Some(Arc::new(WriteDriverExec::new(
            node.write.clone(),
            state_of(session)?.clone(),
        ))))
    }
}

impl UserDefinedLogicalNodeCore for WriteNode {
    fn name(&self) -> &str {
        "InlayWrite"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        Vec::new()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "InlayWrite: {} {}",
            self.write.verb,
            self.write.target.version.table().name()
        )
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, _: Vec<LogicalPlan>) -> Result<Self> {
        Ok(self.clone())
    }
}

/// Two writes are two, however alike they are.
impl PartialEq for WriteNode {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.write, &other.write)
    }
}

impl Eq for WriteNode {}

impl PartialOrd for WriteNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl Hash for WriteNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.write).hash(state);
    }
}
