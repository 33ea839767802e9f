//! The way from one snapshot to another: back to their common ancestor, and then on commit by commit.

use std::collections::HashMap;

use iceberg::spec::{Operation, SnapshotRef};

use crate::error::invalid;
use crate::{Result, Selector, Table};

/// Two states whose difference the feed gives as the work of one commit. `None` is the empty table.
#[derive(Debug, Clone)]
pub(super) struct Step {
    pub(super) before: Option<SnapshotRef>,
    pub(super) after: Option<SnapshotRef>,
    /// The snapshots that one of the two descends from, and the other does not.
    pub(super) between: Vec<SnapshotRef>,
    pub(super) commit: Commit,
}

/// What the feed says about the commit of a change.
#[derive(Debug, Clone, Copy)]
pub(super) struct Commit {
    pub(super) sequence_number: i64,
    pub(super) timestamp_ms: i64,
    pub(super) snapshot_id: i64,
}

impl Commit {
    fn of(snapshot: &SnapshotRef) -> Self {
        Self {
            sequence_number: snapshot.sequence_number(),
            timestamp_ms: snapshot.timestamp_ms(),
            snapshot_id: snapshot.snapshot_id(),
        }
    }
}

impl Step {
    /// Undoes the snapshots `behind` and does those `ahead`. Both are newest first, and descend from `base`.
    ///
    /// Compactions at either end are left out, since only reading their files would show that no row differs.
    fn new<'a>(
        mut base: Option<&'a SnapshotRef>,
        behind: &[&'a SnapshotRef],
        ahead: &[&'a SnapshotRef],
        commit: Commit,
    ) -> Option<Self> {
        let keeps_rows = |one: &SnapshotRef| {
            one.summary().operation == Operation::Replace && one.parent_snapshot_id().is_some()
        };
        let [behind, mut ahead] = [behind, ahead].map(|line| {
            let line = line.iter().copied();
            Vec::from_iter(line.skip_while(|one| keeps_rows(one)))
        });
        while behind.is_empty()
            && let Some(oldest) = ahead.pop_if(|oldest| keeps_rows(oldest))
        {
            base = Some(oldest);
        }
        let [before, after] = [&behind, &ahead].map(|line| line.first().copied().or(base).cloned());
        let between = Vec::from_iter(behind.into_iter().chain(ahead).cloned());
        (!between.is_empty()).then_some(Self {
            before,
            after,
            between,
            commit,
        })
    }
}

pub(super) fn steps(
    table: &Table,
    from: Option<&Selector>,
    to: Option<&SnapshotRef>,
    is_net: bool,
) -> Result<Vec<Step>> {
    let from = match from {
        Some(&Selector::Time(time)) if is_before_first_commit(table, time) => None,
        Some(from) => table.at(from)?.snapshot().cloned(),
        None => None,
    };
    let Some(last) = to.or(from.as_ref()).map(Commit::of) else {
        return Ok(Vec::new());
    };
    if is_net && from.is_none() {
        return Ok(vec![Step {
            before: None,
            after: to.cloned(),
            between: Vec::new(),
            commit: last,
        }]);
    }

    let line = |head: Option<&SnapshotRef>| {
        Vec::from_iter(table.ancestors(head.map(|head| head.snapshot_id())))
    };
    let (mut behind, mut ahead) = (line(from.as_ref()), line(to));
    let places: HashMap<_, _> = (ahead.iter().map(|one| one.snapshot_id()).zip(0..)).collect();
    let shared = (behind.iter().enumerate())
        .find_map(|(undone, one)| Some((undone, *places.get(&one.snapshot_id())?, *one)));
    let base = shared.map(|(undone, done, base)| {
        behind.truncate(undone);
        ahead.truncate(done);
        base
    });
    if base.is_none() {
        check_unrelated(table, &behind, &ahead)?;
    }
    if is_net {
        return Ok(Vec::from_iter(Step::new(base, &behind, &ahead, last)));
    }

    let mut parent = base.or_else(|| ahead.pop());
    let first = match (base, parent) {
        (Some(base), _) => Step::new(Some(base), &behind, &[], rollback(table, &behind, base)),
        (None, Some(root)) => Step::new(None, &behind, &[root], Commit::of(root)),
        (None, None) => Step::new(None, &behind, &[], last),
    };
    let later = (ahead.into_iter().rev())
        .filter_map(|one| Step::new(parent.replace(one), &[], &[one], Commit::of(one)));
    let mut steps = Vec::from_iter(first.into_iter().chain(later));
    // The commits of another branch may be older than those that they take the place of.
    if let Some(undone) = behind.first() {
        let mut last = undone.timestamp_ms();
        for Step { commit, .. } in &mut steps {
            commit.timestamp_ms = commit.timestamp_ms.max(last + 1);
            last = commit.timestamp_ms;
        }
    }
    Ok(steps)
}

/// Whether the table is known to have been empty then. It is not if its first snapshot has expired.
fn is_before_first_commit(table: &Table, time: i64) -> bool {
    let Some(first) = table.metadata.history().first() else {
        return table.metadata.current_snapshot().is_none();
    };
    let snapshot = table.metadata.snapshot_by_id(first.snapshot_id);
    time < first.timestamp_ms
        && snapshot.is_some_and(|one| is_root(one) && one.sequence_number() <= 1)
}

/// Whether a snapshot began at the empty table. Having no parent does not prove it, since PyIceberg's expiry clears that field.
fn is_root(snapshot: &SnapshotRef) -> bool {
    let count = |key: &str| {
        let value = snapshot.summary().additional_properties.get(key);
        value.map(String::as_str).filter(|count| *count != "0")
    };
    snapshot.parent_snapshot_id().is_none()
        && count("deleted-data-files").is_none()
        && count("total-data-files").is_none_or(|all| Some(all) == count("added-data-files"))
}

/// Two lines of snapshots that do not meet must not have been cut apart by an expiry.
///
/// They may be unrelated, since Iceberg for Java starts a new line when it replaces a table.
fn check_unrelated(table: &Table, behind: &[&SnapshotRef], ahead: &[&SnapshotRef]) -> Result<()> {
    let lost_parent = |line: &[&SnapshotRef]| {
        let oldest = line.last().filter(|oldest| !is_root(oldest))?;
        Some(match oldest.parent_snapshot_id() {
            Some(parent) => format!("its snapshot {parent}"),
            None => format!("the parent of its snapshot {}", oldest.snapshot_id()),
        })
    };
    let is_later_line = (behind.first().zip(ahead.last()))
        .is_some_and(|(from, root)| from.timestamp_ms() < root.timestamp_ms());
    match lost_parent(ahead).or(lost_parent(behind).filter(|_| !is_later_line)) {
        Some(lost) => Err(invalid!(
            "some of these changes of {} are gone, since {lost} has expired; \
             to start again with all rows, read them from NULL with net => true",
            table.name
        )),
        None => Ok(()),
    }
}

/// A rollback makes no snapshot. It counts as a commit of the one that it returns to, at its own time.
fn rollback(table: &Table, undone: &[&SnapshotRef], base: &SnapshotRef) -> Commit {
    let left = undone.first().map(|one| one.snapshot_id());
    let log = table.metadata.history().iter();
    let returned = (log.skip_while(|entry| Some(entry.snapshot_id) != left))
        .find(|entry| entry.snapshot_id == base.snapshot_id());
    Commit {
        timestamp_ms: returned.map_or(base.timestamp_ms(), |entry| entry.timestamp_ms),
        ..Commit::of(base)
    }
}
