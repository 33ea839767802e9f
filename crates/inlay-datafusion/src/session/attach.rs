//! Adds Inlay to a DataFusion context.

use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::optimizer::{AnalyzerRule, OptimizerRule};
use datafusion::prelude::SessionContext;
use inlay_iceberg::Warehouse;

use crate::catalog::InlayCatalog;
use crate::remote::Distribution;
use crate::semantics::Corrections;
use crate::semantics::relations::NoIgnoredClause;
use crate::{Progress, Result};

use crate::semantics::types::Types;
use crate::write::dml::{RefusePrepare, TakeOverWrites};
use crate::write::planner::InlayQueryPlanner;

pub(super) fn attach(context: &SessionContext, warehouse: &Warehouse) -> Result<()> {
    if context.catalog(warehouse.name()).is_some() {
        return plan_err!(
            "the context already has a catalog named {}",
            warehouse.name()
        );
    }
    let shared = context.state_ref();
    let extended = extend(shared.read().clone());
    *shared.write() = extended;
    // The state holds the catalog, so the catalog must not keep the state alive.
    let weak = context.state_weak_ref();
    let state = Arc::new(move || Some(weak.upgrade()?.read().clone()));
    context.register_catalog(
        warehouse.name(),
        Arc::new(InlayCatalog {
            warehouse: warehouse.clone(),
            pinned: None,
            state,
        }),
    );
    Ok(())
}

fn extend(state: SessionState) -> SessionState {
    let first: [Arc<dyn AnalyzerRule + Send + Sync>; 2] =
        [Arc::new(TakeOverWrites), Arc::new(Corrections)];
    let analyzer_rules = first
        .into_iter()
        .chain(state.analyzer().rules.iter().cloned())
        .collect();
    let guard: Arc<dyn OptimizerRule + Send + Sync> = Arc::new(RefusePrepare);
    let optimizer_rules = [guard]
        .into_iter()
        .chain(state.optimizers().iter().cloned())
        .collect();
    let relation_planners = state
        .relation_planners()
        .iter()
        .cloned()
        .chain([Arc::new(NoIgnoredClause) as _])
        .collect();
    let query_planner = Arc::new(InlayQueryPlanner(state.query_planner().clone()));
    let (session_id, function_rewrites) = (
        state.session_id().to_owned(),
        state.analyzer().function_rewrites.clone(),
    );

    let mut builder = SessionStateBuilder::new_from_existing(state);
    let types = Arc::new(Types(builder.type_planner().take()));
    if let Some(config) = builder.config() {
        config.options_mut().sql_parser.parse_float_as_decimal = true;
        // A state does not give its type planner away, and our own planning needs it.
        config.set_extension(types.clone());
        config.set_extension(Arc::new(Progress::default()));
        config
            .options_mut()
            .extensions
            .insert(Distribution::default());
    }
    *builder.analyzer() = Some(datafusion::optimizer::Analyzer {
        function_rewrites,
        rules: analyzer_rules,
    });
    *builder.optimizer() = Some(datafusion::optimizer::Optimizer::with_rules(
        optimizer_rules,
    ));
    builder
        .with_session_id(session_id)
        .with_type_planner(types)
        .with_relation_planners(relation_planners)
        .with_query_planner(query_planner)
        .build()
}
