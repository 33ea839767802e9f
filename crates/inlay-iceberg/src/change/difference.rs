//! The files in which two states of a branch differ.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use iceberg::spec::{ManifestFile, SnapshotRef};

use crate::table::FileDelta;
use crate::{LiveFile, Result, Table};

/// What leads from the head of a branch in `was` to its head in `is`, whichever engine did it.
///
/// It goes by manifests and not by the labels of snapshots, and reads only those that one side lacks.
pub(crate) async fn difference(was: &Table, is: &Table, branch: &str) -> Result<FileDelta> {
    let [before, after] = [was, is].map(|table| table.metadata.snapshot_for_ref(branch));
    difference_of((was, before), (is, after)).await
}

/// The same for any two snapshots, each with a table that can read it.
pub(crate) async fn difference_of(
    (was, before): (&Table, Option<&SnapshotRef>),
    (is, after): (&Table, Option<&SnapshotRef>),
) -> Result<FileDelta> {
    let (before, after) = (was.manifests(before).await?, is.manifests(after).await?);
    let path: Key<ManifestFile> = |manifest| manifest.manifest_path.as_str().into();
    let old = was.read_manifests(only_in(&before, &after, path)).await?;
    let new = is.read_manifests(only_in(&after, &before, path)).await?;
    let key: Key<Arc<LiveFile>> = |file| file.key();
    Ok(FileDelta::new(
        only_in(&new, &old, key),
        only_in(&old, &new, key),
    ))
}

type Key<T> = fn(&T) -> Cow<'_, str>;

fn only_in<T: Clone>(these: &[T], those: &[T], key: Key<T>) -> Vec<T> {
    let those: HashSet<_> = those.iter().map(key).collect();
    these
        .iter()
        .filter(|item| !those.contains(&key(item)))
        .cloned()
        .collect()
}
