//! Turns the logical node of a write into its driver, or into what EXPLAIN shows.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::display::{PlanType, StringifiedPlan};
use datafusion::execution::SessionState;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Explain, ExplainFormat, LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_plan::displayable;
use datafusion::physical_plan::explain::ExplainExec;
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};

use super::driver::WriteDriverExec;
use crate::Result;
use crate::error::unsupported;
use crate::node::Plan;
use crate::task::state_of;
use crate::write::lower::node::WriteNode;
use crate::write::lower::{Kind, Replace};
use crate::write::run::job::Job;

pub(crate) async fn explain_write(
    explain: &Explain,
    node: &WriteNode,
    state: &SessionState,
) -> Result<Plan> {
    let mut plans = vec![Job::new(&node.write, state)?.explain().await?];
    if let Kind::Insert(Replace::Rows(delete)) = &node.write.kind {
        plans.push(Job::new(delete, state)?.explain().await?);
    }
    let (logical, physical): (Vec<_>, Vec<_>) = plans.into_iter().unzip();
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

pub(crate) struct WritePlanner;

#[async_trait]
impl ExtensionPlanner for WritePlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        _: &[Plan],
        session: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Plan>> {
        let Some(node) = node.as_any().downcast_ref::<WriteNode>() else {
            return Ok(None);
        };
        Ok(Some(Arc::new(WriteDriverExec::new(
            node.write.clone(),
            state_of(session)?.clone(),
        ))))
    }
}
