//! What `inlay-distributed` needs to run plans on other machines. Depend on that crate: this module is not kept stable.
//!
//! A [`Cluster`] takes a plan that was made for it and cuts it into stages. [`pack`] and [`unpack`]
//! carry Inlay's own nodes, [`OwnFunction`] its functions, and [`split`] gives each task its share of a leaf.

mod choice;
mod functions;
mod nodes;
mod queries;
mod setting;

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::execution::SessionState;
use datafusion::physical_plan::ExecutionPlan;

pub(crate) use self::choice::{Work, Workers, deal, is_for_workers};
pub use self::functions::OwnFunction;
pub use self::nodes::{Packed, Stores, can_spread, is_own, pack, split, unpack};
pub(crate) use self::nodes::{from_bytes, to_bytes};
pub(crate) use self::setting::Distribution;
pub use crate::error::portable_error;
use crate::{Result, Session};

/// A physical plan.
pub type Plan = Arc<dyn ExecutionPlan>;

/// Machines that run plans.
#[async_trait]
pub trait Cluster: Debug + Send + Sync {
    /// The number of tasks that a stage is split into. It is at least 2.
    fn tasks(&self) -> usize;

    /// A plan with one partition that runs `plan` on the workers. It sends nothing until it is executed.
    async fn distribute(&self, plan: Plan, state: &SessionState) -> Result<Placement>;
}

/// Where a plan runs.
#[derive(Debug)]
pub enum Placement {
    /// On the workers, by this plan.
    Workers(Plan),
    /// On the coordinator, because of the part of it that this names.
    Here(String),
}

/// Gives a session its workers, in place of any that it had.
pub fn connect(session: &Session, cluster: Arc<dyn Cluster>) {
    let shared = session.context().state_ref();
    let mut state = shared.write();
    let options = state.config_mut().options_mut();
    if let Some(distribution) = options.extensions.get_mut::<Distribution>() {
        distribution.cluster = Some(cluster);
    }
}
