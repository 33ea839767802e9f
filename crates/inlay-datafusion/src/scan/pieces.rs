//! Cuts the parts of large files at their row groups.
//!
//! DataFusion cuts files by bytes, and a row group goes to the part that it starts in. So one thread
//! can get two thirds of a file. A thread that is done takes the next part, which evens that out if
//! the parts are small.

use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use itertools::Itertools;

use super::source::file_of;
use crate::node::Plan;

/// A thread with so many files or parts has enough of them to share.
const ENOUGH_PARTS: usize = 8;

/// The same source with smaller parts, if it has few.
pub(super) fn by_row_group(source: Plan) -> Plan {
    let found = source.downcast_ref::<DataSourceExec>();
    let Some((config, _)) =
        found.and_then(DataSourceExec::downcast_to_file_source::<ParquetSource>)
    else {
        return source;
    };
    let mut config = config.clone();
    for group in config
        .file_groups
        .iter_mut()
        .filter(|group| group.len() < ENOUGH_PARTS)
    {
        *group = FileGroup::new(group.iter().flat_map(cut).collect());
    }
    DataSourceExec::from_data_source(config)
}

/// The parts cover the same bytes, so wrong offsets in a manifest cost only speed.
fn cut(part: &PartitionedFile) -> Vec<PartitionedFile> {
    let (Some(range), Ok((file, _))) = (&part.range, file_of(part)) else {
        return vec![part.clone()];
    };
    let starts = file
        .data
        .split_offsets()
        .unwrap_or_default()
        .iter()
        .copied();
    let starts = starts
        .filter(|start| (range.start..range.end).contains(start))
        .sorted()
        .dedup()
        .collect_vec();
    let step = starts.len().div_ceil(ENOUGH_PARTS).max(1);
    let cuts = starts.into_iter().step_by(step).skip(1);
    let ends = [range.start].into_iter().chain(cuts).chain([range.end]);
    ends.tuple_windows()
        .map(|(start, end)| part.clone().with_range(start, end))
        .collect()
}
