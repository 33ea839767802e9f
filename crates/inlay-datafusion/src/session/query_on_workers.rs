//! Sends a query to the workers, be it alone or under an EXPLAIN.

use std::sync::Arc;

use datafusion::common::display::{PlanType, StringifiedPlan};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{ExplainFormat, LogicalPlan};
use datafusion::physical_plan::displayable;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::explain::ExplainExec;

use crate::Result;
use crate::node::Plan;
use crate::placement::{Work, Workers};

impl Workers {
    /// `local` is the plan that runs `query` on this machine. It is kept if that is the better place.
    pub(crate) async fn query(
        &self,
        query: &LogicalPlan,
        local: Plan,
        state: &SessionState,
    ) -> Result<Plan> {
        Ok(match query {
            LogicalPlan::Analyze(analyze) => {
                match self.rows(&analyze.input, &local, state).await? {
                    Some(remote) => replace_children_if_necessary(local, vec![remote])?,
                    None => local,
                }
            }
            LogicalPlan::Explain(explain) if explain.logical_optimization_succeeded => {
                let probe = self.state(state);
                let Ok(rows) = probe
                    .query_planner()
                    .create_physical_plan(&explain.plan, &probe)
                    .await
                else {
                    return Ok(local);
                };
                match (
                    local.downcast_ref(),
                    self.rows(&explain.plan, &rows, state).await?,
                ) {
                    (Some(shown), Some(remote)) => {
                        showing(shown, &remote, &explain.explain_format, &local)
                    }
                    _ => local,
                }
            }
            // The root of these is DataFusion's own writer, which stays here.
            LogicalPlan::Dml(_) | LogicalPlan::Copy(_) => local,
            _ => self.rows(query, &local, state).await?.unwrap_or(local),
        })
    }

    async fn rows(
        &self,
        query: &LogicalPlan,
        local: &Plan,
        state: &SessionState,
    ) -> Result<Option<Plan>> {
        if !Work::of(local)?.is_some_and(|work| self.are_worth(work)) {
            return Ok(None);
        }
        let state = self.state(state);
        let plan = state
            .query_planner()
            .create_physical_plan(query, &state)
            .await?;
        self.take(plan, &state).await
    }
}

/// The same explanation, with another physical plan.
fn showing(shown: &ExplainExec, plan: &Plan, format: &ExplainFormat, node: &Plan) -> Plan {
    let text = match format {
        ExplainFormat::Indent => displayable(&**plan).indent(shown.verbose()).to_string(),
        ExplainFormat::Tree => displayable(&**plan).tree_render().to_string(),
        _ => return node.clone(),
    };
    let plans = shown
        .stringified_plans()
        .iter()
        .map(|old| match old.plan_type {
            PlanType::FinalPhysicalPlan => {
                StringifiedPlan::new(PlanType::FinalPhysicalPlan, text.clone())
            }
            _ => old.clone(),
        });
    Arc::new(ExplainExec::new(
        node.schema(),
        plans.collect(),
        shown.verbose(),
    ))
}
