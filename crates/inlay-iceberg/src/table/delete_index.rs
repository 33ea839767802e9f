//! Which delete files apply to which data files, by the rules of Iceberg's scan planning.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::metadata_columns::RESERVED_FIELD_ID_DELETE_FILE_PATH;
use iceberg::spec::{DataContentType, DataFile, Datum, PrimitiveLiteral};

use crate::partition::value_of;
use crate::{LiveFile, Table};

type Files = Vec<Arc<LiveFile>>;

/// A spec, and values in their widest types, so that a promotion changes nothing.
type WidestPartition = (i32, Vec<Option<PrimitiveLiteral>>);

#[derive(Debug, Default)]
pub(crate) struct DeleteIndex {
    by_file: HashMap<String, Files>,
    by_partition: HashMap<WidestPartition, Files>,
    everywhere: Files,
}

impl DeleteIndex {
    /// Any data files among these are passed over.
    pub(crate) fn new<'a>(
        table: &Table,
        files: impl IntoIterator<Item = &'a Arc<LiveFile>>,
    ) -> Self {
        let mut index = Self::default();
        for file in files.into_iter().filter(|file| !file.is_data()) {
            let spec = table.metadata.partition_spec_by_id(file.spec_id);
            let home = match (file.data.content_type(), only_file(&file.data)) {
                (DataContentType::PositionDeletes, Some(path)) => {
                    index.by_file.entry(path).or_default()
                }
                (DataContentType::EqualityDeletes, _)
                    if spec.is_some_and(|s| s.is_unpartitioned()) =>
                {
                    &mut index.everywhere
                }
                _ => index.by_partition.entry(partition(file)).or_default(),
            };
            home.push(file.clone());
        }
        index
    }

    /// The delete files that may remove rows of a data file. An uncommitted file is newer than all.
    pub(crate) fn of(&self, file: &LiveFile) -> Files {
        let of_partition =
            (!self.by_partition.is_empty()).then(|| self.by_partition.get(&partition(file)));
        let near = [
            self.by_file.get(file.location()),
            of_partition.flatten(),
            Some(&self.everywhere),
        ];
        let applies = |deletes: &&Arc<LiveFile>| match deletes.data.content_type() {
            DataContentType::EqualityDeletes => {
                file.sequence_number() < deletes.sequence_number()
                    && may_meet(&file.data, &deletes.data)
            }
            _ => file.sequence_number() <= deletes.sequence_number(),
        };
        let mut found: Files = near
            .into_iter()
            .flatten()
            .flatten()
            .filter(applies)
            .cloned()
            .collect();
        // A deletion vector holds all that position delete files said before it.
        if found.iter().any(|file| file.is_vector()) {
            found.retain(|file| {
                file.is_vector() || file.data.content_type() == DataContentType::EqualityDeletes
            });
        }
        found
    }
}

fn partition(file: &LiveFile) -> WidestPartition {
    use PrimitiveLiteral as L;
    let values = file.data.partition();
    let widest = |i| match value_of(values, i)? {
        &L::Int(value) => Some(L::Long(value.into())),
        L::Float(value) => Some(L::Double(f64::from(value.0).into())),
        other => Some(other.clone()),
    };
    (
        file.spec_id,
        (0..values.fields().len()).map(widest).collect(),
    )
}

/// The data file that all rows of a position delete file are about, if its entry tells.
pub(crate) fn only_file(deletes: &DataFile) -> Option<String> {
    let ends = [deletes.lower_bounds(), deletes.upper_bounds()];
    match ends.map(|ends| {
        ends.get(&RESERVED_FIELD_ID_DELETE_FILE_PATH)
            .map(Datum::literal)
    }) {
        _ if deletes.referenced_data_file().is_some() => deletes.referenced_data_file(),
        [
            Some(PrimitiveLiteral::String(low)),
            Some(PrimitiveLiteral::String(high)),
        ] if low == high => Some(low.clone()),
        _ => None,
    }
}

/// False if metrics show that no row has the values of any equality delete.
fn may_meet(data: &DataFile, deletes: &DataFile) -> bool {
    let is_apart = |id: &i32| {
        let is_below = |low: &DataFile, high: &DataFile| {
            use PrimitiveLiteral as L;
            let ends = (low.upper_bounds().get(id), high.lower_bounds().get(id));
            // Bounds leave NaN out, and writers disagree on the order of UUIDs.
            match (ends.0.map(Datum::literal), ends.1.map(Datum::literal)) {
                (Some(L::Int(a)), Some(L::Int(b))) => a < b,
                (Some(L::Long(a)), Some(L::Long(b))) => a < b,
                (Some(L::Int128(a)), Some(L::Int128(b))) => a < b,
                (Some(L::String(a)), Some(L::String(b))) => a < b,
                _ => false,
            }
        };
        let has_no_null = |file: &DataFile| file.null_value_counts().get(id) == Some(&0);
        (has_no_null(data) || has_no_null(deletes))
            && (is_below(data, deletes) || is_below(deletes, data))
    };
    !deletes.equality_ids().iter().flatten().any(is_apart)
}
