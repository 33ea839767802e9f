//! Which statements go to the workers, and how they are planned for them.
//!
//! A statement is planned for this machine first, since only its pruned scans tell its size.
//!
//! - [`Workers`] are those of a session, and decide by the [`Work`] of a plan whether to take it.
//! - [`Cluster`] is what `inlay-distributed` provides.
//! - [`setting`] is `SET inlay.distribute`, and [`reply`] is what a task sends back.

pub(crate) mod reply;
pub(crate) mod setting;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::config::OptimizerOptions;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionConfig;
use inlay_iceberg::{Warehouse, Warnings};

use self::setting::{Distribution, Mode};
use crate::node::Plan;
use crate::task::warnings_of;
use crate::{Progress, Result};

/// Below this many bytes of files, one machine is done before workers would have paid for their start.
const LEAST_BYTES: u64 = 256 << 20;

/// Some files that a statement has to work through.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Work {
    pub(super) files: usize,
    pub(crate) bytes: u64,
}

impl FromIterator<u64> for Work {
    fn from_iter<T: IntoIterator<Item = u64>>(sizes: T) -> Self {
        sizes.into_iter().fold(Self::default(), |sum, bytes| Self {
            files: sum.files + 1,
            bytes: sum.bytes + bytes,
        })
    }
}

/// The workers of a session that may use them.
#[derive(Debug, Clone)]
pub(crate) struct Workers {
    cluster: Arc<dyn Cluster>,
    mode: Mode,
    progress: Progress,
    warnings: Warnings,
}

impl Workers {
    pub(crate) fn of(config: &SessionConfig) -> Option<Self> {
        let Distribution { mode, cluster, .. } = config.options().extensions.get()?;
        let cluster = cluster.clone().filter(|_| *mode != Mode::Never)?;
        Some(Self {
            cluster,
            mode: *mode,
            progress: Progress::of(config),
            warnings: warnings_of(config),
        })
    }

    pub(crate) fn tasks(&self) -> usize {
        self.cluster.tasks()
    }

    pub(crate) fn are_worth(&self, work: Work) -> bool {
        self.mode == Mode::Always || work.files > 1 && work.bytes >= LEAST_BYTES
    }

    /// Keeps the queries that are planned in `state` on this machine.
    pub(crate) fn take_from(state: &mut SessionState) {
        change(state, |own| own.mode = Mode::Never);
    }

    /// Undoes [`Workers::take_from`].
    pub(crate) fn give_to(&self, state: &mut SessionState) {
        change(state, |own| own.mode = self.mode);
    }

    /// The state in which to make a plan for [`Workers::take`].
    pub(crate) fn state(&self, state: &SessionState) -> SessionState {
        let mut state = state.clone();
        change(&mut state, |own| {
            (own.mode, own.is_for_workers) = (Mode::Never, true)
        });
        state
            .config_mut()
            .set_extension(Arc::new(Progress::default()));
        let (options, usual) = (
            state.config_mut().options_mut(),
            OptimizerOptions::default(),
        );
        options.execution.target_partitions = options.execution.target_partitions.max(2);
        options.optimizer.enable_round_robin_repartition = false;
        // A shuffle keeps no order.
        options.optimizer.prefer_existing_sort = false;
        // A shared hash table is sent to every worker, so it must be small.
        let optimizer = &mut options.optimizer;
        optimizer.hash_join_single_partition_threshold = (optimizer
            .hash_join_single_partition_threshold)
            .min(usual.hash_join_single_partition_threshold);
        optimizer.hash_join_single_partition_threshold_rows = (optimizer
            .hash_join_single_partition_threshold_rows)
            .min(usual.hash_join_single_partition_threshold_rows);
        state
    }

    /// The plan that runs `plan` on the workers, if they can run it.
    pub(crate) async fn take(&self, plan: Plan, state: &SessionState) -> Result<Option<Plan>> {
        match self.cluster.distribute(plan, state).await? {
            Placement::Workers(plan) => {
                // Workers do not tell how far they are.
                self.progress.reset();
                Ok(Some(plan))
            }
            Placement::Here(obstacle) => {
                self.cannot_take(&obstacle);
                Ok(None)
            }
        }
    }

    /// Workers reach the store with settings of their own, and would leave out encryption or tags.
    pub(crate) fn may_write(&self, warehouse: &Warehouse) -> bool {
        let setting = warehouse.write_setting();
        (setting.inspect(|key| self.cannot_take(&format!("the property {key}")))).is_none()
    }

    /// Says why a statement that was worth it stays here.
    pub(crate) fn cannot_take(&self, obstacle: &str) {
        self.warnings.warn(format!(
            "this runs without the workers, which cannot take {obstacle}"
        ));
    }
}

fn change(state: &mut SessionState, change: impl FnOnce(&mut Distribution)) {
    if let Some(own) = state.config_mut().options_mut().extensions.get_mut() {
        change(own);
    }
}

pub(crate) fn is_for_workers(config: &SessionConfig) -> bool {
    let own = config.options().extensions.get::<Distribution>();
    own.is_some_and(|own| own.is_for_workers)
}

/// Gives each item in turn to the one of `hands` that has the fewest bytes.
///
/// Neighbours go to different hands, so a change to one stretch of a table keeps all of them busy.
pub(crate) fn deal(sizes: impl Iterator<Item = u64>, hands: usize) -> Vec<usize> {
    let mut loads: BinaryHeap<_> = (0..hands).map(|hand| Reverse((0, hand))).collect();
    let give = |size| {
        let Reverse((load, hand)) = loads.pop().unwrap_or_default();
        loads.push(Reverse((load + size, hand)));
        hand
    };
    sizes.map(give).collect()
}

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
