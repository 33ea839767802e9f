//! The threads and the memory that the command line grants.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use clap::{Args, value_parser};
use datafusion::execution::DiskManager;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::SessionConfig;
use inlay_datafusion::SoftMemoryPool;

use crate::failure::Failure;
use crate::machine;

pub(crate) const MOST_THREADS: u16 = 1024;

/// Below this, a few batches of rows would already be too many.
const LEAST_MEMORY: f64 = (32 << 20) as f64;

/// Below this limit, what the allocator keeps for itself would be a large part of the process.
#[cfg(target_os = "linux")]
const NARROW_MEMORY: usize = 1 << 30;

/// How long the allocator waits before it gives freed memory back.
#[cfg(target_os = "linux")]
const PURGE_DELAY: &str = "MIMALLOC_PURGE_DELAY";

#[derive(Args, Clone, Copy, Default)]
pub(crate) struct Resources {
    /// Threads that run statements [default: one per core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=i64::from(MOST_THREADS)))]
    pub(crate) threads: Option<u16>,

    /// The memory for the rows of a statement, such as 512MB or 2GB; the rest spills to disk [default: half of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub(crate) memory_limit: Option<usize>,
}

impl Resources {
    pub(crate) fn threads(&self) -> Option<usize> {
        self.threads.map(usize::from)
    }

    /// Under a narrow limit, starts the process anew with an allocator that gives memory back at once.
    ///
    /// Otherwise each thread keeps freed memory of its own, which can be several times the limit.
    /// Safe code can set the allocator's options only in the environment, which it reads before `main`.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub(crate) fn restart_if_narrow(&self, program: &Path, arguments: &[OsString]) {
        #[cfg(target_os = "linux")]
        if self.memory_limit.is_some_and(|limit| limit < NARROW_MEMORY)
            && std::env::var_os(PURGE_DELAY).is_none()
        {
            use std::os::unix::process::CommandExt;

            let mut again = std::process::Command::new(program);
            again.args(arguments);
            // If that fails, this process does the same work in more memory.
            drop(again.env(PURGE_DELAY, "0").exec());
        }
    }

    pub(crate) fn apply(
        &self,
        mut config: SessionConfig,
    ) -> Result<(SessionConfig, Arc<RuntimeEnv>), Failure> {
        if let Some(threads) = self.threads() {
            config = config.with_target_partitions(threads);
        }
        // DataFusion would stop at 100 GB, however large the disk is.
        let disk = DiskManager::builder().with_max_temp_directory_size(u64::MAX);
        let mut runtime = RuntimeEnvBuilder::new().with_disk_manager_builder(disk);
        if let Some(limit) = self.memory_limit {
            // Aggregates that run side by side each get their turn in this pool.
            runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(limit)));
            let for_merging = &mut config.options_mut().execution.sort_spill_reservation_bytes;
            *for_merging = (*for_merging).min(limit / 64);
        } else if let Some(limit) = default_limit() {
            runtime = runtime.with_memory_pool(Arc::new(SoftMemoryPool::new(limit)));
        }
        Ok((config, runtime.build_arc()?))
    }
}

/// Half of the machine's memory. There is none without a folder to spill to, since a statement may still fit.
fn default_limit() -> Option<usize> {
    let half = usize::try_from(machine::memory_bytes()? / 2).ok()?;
    tempfile::tempfile().ok()?;
    Some(half.max(LEAST_MEMORY as usize))
}

pub(crate) fn parse_size(text: &str) -> Result<usize, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let shift = match unit.trim().to_uppercase().as_str() {
        "M" | "MB" | "MIB" => Some(20),
        "G" | "GB" | "GIB" => Some(30),
        "T" | "TB" | "TIB" => Some(40),
        _ => None,
    };
    match shift.zip(number.trim().parse::<f64>().ok()) {
        Some((shift, number)) if number * 2f64.powi(shift) >= LEAST_MEMORY => {
            Ok((number * 2f64.powi(shift)) as usize)
        }
        _ => Err("expected a size of at least 32MB, such as 512MB or 1.5GB".to_owned()),
    }
}
