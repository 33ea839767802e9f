//! Removes the old rows of the partitions that an INSERT OVERWRITE has written to.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::BooleanArray;
use datafusion::arrow::datatypes::DataType;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use iceberg::spec::{ManifestFile, Struct, StructType};
use inlay_iceberg::partition::{Partitioner, promoted};
use inlay_iceberg::{FileChange, FileFilter, LiveFile};

use super::Attempt;
use crate::Result;
use crate::error::Lift;
use crate::scan::target::TargetFiles;
use crate::write::lower::{Target, Write};
use crate::write::run::job::Job;

/// Removes the old rows of the partitions that the attempt has added files to.
pub(super) async fn replace_partitions(
    write: &Write,
    state: &SessionState,
    attempt: &mut Attempt,
) -> Result<()> {
    let (version, metadata) = (
        &write.target.version,
        write.target.version.table().metadata(),
    );
    let written = Arc::new(Partitions {
        spec_id: metadata.default_partition_spec_id(),
        of_type: metadata.default_partition_type().clone(),
        values: attempt
            .changes
            .files()
            .iter()
            .filter_map(FileChange::added)
            .map(|file| file.data.partition().clone())
            .collect(),
    });
    if written.values.is_empty() {
        return Ok(());
    }
    write
        .target
        .transaction
        .record_read(version, Some(written.clone()));
    let listing = version.files(Some(&*written)).await.lift()?;
    listing.check_distinct().lift()?;
    let (inside, older): (Vec<_>, Vec<_>) = listing
        .files
        .into_iter()
        .partition(|file| file.spec_id == written.spec_id);
    for file in inside {
        attempt.changes.rows.deleted += version.table().live_rows(&file).await.lift()?;
        attempt.changes.push(FileChange::Dropped(file));
    }

    // A file of an older spec can hold rows of these partitions and of others.
    if !older.is_empty() {
        let target = Target::new(write.target.clone(), "target".into())?;
        let partitioner =
            Partitioner::new(metadata.default_partition_spec(), version.schema()).lift()?;
        let columns: Vec<_> = partitioner
            .fields()
            .iter()
            .map(|field| target.column(field.column()))
            .collect();
        let files = TargetFiles::without_spec(written.spec_id);
        let signature = Signature::any(columns.len(), Volatility::Immutable);
        let condition = ScalarUDF::new_from_impl(InPartitions {
            partitioner,
            written,
            signature,
        })
        .call(columns);
        let job = Job::new(&target.delete(write.operation, condition)?, state)?;
        job.with_files(files).run(attempt).await?;
    }
    Ok(())
}

/// Some partitions of one spec.
#[derive(Debug)]
struct Partitions {
    spec_id: i32,
    of_type: StructType,
    values: HashSet<Struct>,
}

impl FileFilter for Partitions {
    fn manifests(&self, manifests: &[ManifestFile]) -> Vec<bool> {
        vec![true; manifests.len()]
    }

    fn files(&self, files: &[Arc<LiveFile>]) -> Vec<bool> {
        let is_inside = |file: &LiveFile| {
            self.values
                .contains(&promoted(file.data.partition(), &self.of_type))
        };
        files
            .iter()
            .map(|file| file.spec_id != self.spec_id || is_inside(file))
            .collect()
    }
}

/// Whether a row is in one of some partitions, given the source column of each partition field.
#[derive(Debug)]
struct InPartitions {
    partitioner: Partitioner,
    written: Arc<Partitions>,
    signature: Signature,
}

impl ScalarUDFImpl for InPartitions {
    fn name(&self) -> &str {
        "in_written_partitions"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let sources = call
            .args
            .iter()
            .map(|source| source.to_array(call.number_rows))
            .collect::<Result<Vec<_>>>()?;
        let runs = self.partitioner.runs_of(&sources).lift()?.into_iter();
        let inside = runs.flat_map(|(partition, rows)| {
            std::iter::repeat_n(self.written.values.contains(&partition), rows.len())
        });
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(
            inside.collect::<Vec<_>>(),
        ))))
    }
}

impl PartialEq for InPartitions {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.written, &other.written)
    }
}

impl Eq for InPartitions {}

impl Hash for InPartitions {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.written).hash(state);
    }
}
