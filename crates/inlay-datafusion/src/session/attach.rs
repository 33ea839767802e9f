//! Adds Inlay to a DataFusion context.

use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::config::OptimizerOptions;
use datafusion::execution::SessionState;
use datafusion::prelude::{SessionConfig, SessionContext};
use inlay_iceberg::Warehouse;

use super::query_planner::InlayQueryPlanner;
use crate::placement::setting::Distribution;
use crate::plan::catalog::InlayCatalog;
use crate::write::lower::dml::{RefusePrepare, TakeOverWrites};
use crate::{Progress, Result, functions, semantics};

/// Up to so many rows and bytes, divided by the threads, one thread builds a join's hash table for all.
const SHARED_JOIN_ROWS: usize = 8 << 20;
const SHARED_JOIN_BYTES: usize = 256 << 20;

/// Raises the size up to which a join shares one hash table, unless the caller has chosen one.
///
/// Above it both sides are copied into partitions. That costs more than a few threads lose by waiting for one.
pub(super) fn with_shared_joins(mut config: SessionConfig) -> SessionConfig {
    let (threads, usual) = (
        config.target_partitions().max(1),
        OptimizerOptions::default(),
    );
    let own = &mut config.options_mut().optimizer;
    let (bytes, rows) = (
        &mut own.hash_join_single_partition_threshold,
        &mut own.hash_join_single_partition_threshold_rows,
    );
    if (*bytes, *rows)
        == (
            usual.hash_join_single_partition_threshold,
            usual.hash_join_single_partition_threshold_rows,
        )
    {
        *bytes = (SHARED_JOIN_BYTES / threads).max(*bytes);
        *rows = (SHARED_JOIN_ROWS / threads).max(*rows);
    }
    config
}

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
    functions::install(&mut builder);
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
