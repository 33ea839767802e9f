//! What `inlay-distributed` needs to run plans on other machines. Depend on that crate: this module is not kept stable.
//!
//! A [`Cluster`] takes a plan that was made for it and cuts it into stages. [`pack`] and [`unpack`]
//! carry Inlay's own nodes, [`OwnFunction`] and [`add_aggregates`] its functions, and [`split`] gives each task its share of a leaf.
//! [`batch_rows`] and [`within_memory`] keep a task within its worker's memory limit.

mod functions;
mod memory;
mod nodes;

use std::sync::Arc;

use crate::Session;
use crate::placement::setting::Distribution;

pub use self::functions::{OwnFunction, add_aggregates};
pub use self::memory::{batch_rows, within_memory};
pub use self::nodes::{Packed, Stores, can_spread, is_own, pack, split, unpack};
pub use crate::error::{failure, portable_error};
pub use crate::node::Plan;
pub use crate::placement::{Cluster, Placement};

/// Gives a session its workers, in place of any that it had.
pub fn connect(session: &Session, cluster: Arc<dyn Cluster>) {
    let shared = session.context().state_ref();
    let mut state = shared.write();
    let options = state.config_mut().options_mut();
    if let Some(distribution) = options.extensions.get_mut::<Distribution>() {
        distribution.cluster = Some(cluster);
    }
}
