//! Adds Inlay to a DataFusion context.

use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use inlay_iceberg::Warehouse;

use super::query_planner::InlayQueryPlanner;
use crate::placement::setting::Distribution;
use crate::plan::catalog::InlayCatalog;
use crate::write::lower::dml::{RefusePrepare, TakeOverWrites};
use crate::{Progress, Result, semantics};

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
    let query_planner = Arc::new(InlayQueryPlanner(state.query_planner().clone()));
    let mut builder = semantics::install(state, Arc::new(TakeOverWrites));
    if let Some(optimizer) = builder.optimizer() {
        optimizer.rules.insert(0, Arc::new(RefusePrepare));
    }
    if let Some(config) = builder.config() {
        config.set_extension(Arc::new(Progress::default()));
        config
            .options_mut()
            .extensions
            .insert(Distribution::default());
    }
    builder.with_query_planner(query_planner).build()
}
