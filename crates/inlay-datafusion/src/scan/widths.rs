//! Tells how wide the rows of a scan are in memory.
//!
//! A manifest has only the compressed sizes, which can be a thousandth of that. So a few footers are
//! read while the statement is planned. The scan then finds them in the cache.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::physical_plan::{FileGroup, FileSource};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool};
use datafusion::physical_plan::ExecutionPlan;
use futures::future::{join_all, try_join_all};
use inlay_iceberg::LiveFile;
use itertools::Itertools;

use super::exec::IcebergScanExec;
use super::source::file_of;
use crate::Result;
use crate::memory::widths::{Widths, fixed_bytes};
use crate::node::Plan;

/// The footers that are read for one scan.
const SAMPLED_FILES: usize = 4;

/// The scans of a plan, with their widths.
#[derive(Default)]
pub(crate) struct ScanWidths(Vec<(Plan, Widths)>);

impl ScanWidths {
    /// Reads nothing if the pool has no limit.
    pub(crate) async fn measure(plan: &Plan, pool: &dyn MemoryPool) -> Result<Self> {
        if !matches!(pool.memory_limit(), MemoryLimit::Finite(_)) {
            return Ok(Self::default());
        }
        let mut scans = Vec::new();
        plan.apply(|node| {
            let scan = node.downcast_ref::<IcebergScanExec>();
            scans.extend(scan.map(|scan| measure(node.clone(), scan.clone())));
            Ok(TreeNodeRecursion::Continue)
        })?;
        try_join_all(scans).await.map(Self)
    }

    pub(crate) fn of(&self, node: &Plan) -> Option<Widths> {
        let found = self.0.iter().find(|(scan, _)| Arc::ptr_eq(scan, node));
        found.map(|(_, widths)| widths.clone())
    }
}

async fn measure(node: Plan, scan: IcebergScanExec) -> Result<(Plan, Widths)> {
    let (config, source) = scan.source()?;
    let (columns, fields) = (
        source.table_schema().table_schema(),
        scan.readers.schema.as_struct().fields(),
    );
    let Some(projection) = source.projection() else {
        return Ok((node, Widths::of_schema(&scan.schema(), |_| None)));
    };
    let varies = |place: usize| fixed_bytes(columns.field(place).data_type()).is_none();
    let ids: Vec<_> = (projection.column_indices().into_iter())
        .filter_map(|place| fields.get(place).filter(|_| varies(place)))
        .map(|field| field.id)
        .collect();
    let mut widest = HashMap::<i32, usize>::new();
    if !ids.is_empty() {
        let files = sample(&config.file_groups, &ids);
        let footers = files
            .iter()
            .map(|file| scan.readers.table.value_bytes(file));
        // A file that cannot be read is for the scan to report, if it gets that far.
        for (id, bytes) in join_all(footers).await.into_iter().flatten().flatten() {
            let known = widest.entry(id).or_default();
            *known = bytes.max(*known);
        }
    }
    let stored = Widths::of_schema(columns, |place| widest.get(&fields.get(place)?.id).copied());
    Ok((node, stored.project(projection.as_ref(), &scan.schema())))
}

/// The files in which a row takes the most bytes in these columns.
fn sample(groups: &[FileGroup], ids: &[i32]) -> Vec<Arc<LiveFile>> {
    let files = (groups.iter().flat_map(FileGroup::iter))
        .filter_map(|piece| file_of(piece).ok())
        .unique_by(|(_, number)| *number);
    let sized = files.map(|(file, _)| {
        // A manifest has no sizes for nested columns, but only for their leaves.
        let sizes = ids.iter().map(|id| file.data.column_sizes().get(id));
        let bytes = sizes.sum::<Option<u64>>().unwrap_or(file.size());
        (Reverse(bytes.saturating_mul(16) / file.rows().max(1)), file)
    });
    let widest = sized.k_smallest_by_key(SAMPLED_FILES, |(bytes, _)| *bytes);
    widest.map(|(_, file)| file.clone()).collect()
}
