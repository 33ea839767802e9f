//! Creating, moving and dropping branches and tags.

use iceberg::TableUpdate;
use iceberg::spec::{SnapshotReference, SnapshotRetention, SortOrder, UnboundPartitionSpec};

use crate::error::invalid;
use crate::table::{LAST_ADDED, REDEFINED};
use crate::{MAIN, Result, Table, Transaction, append_only};

/// Whether a reference moves with writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RefKind {
    /// It takes writes.
    Branch,
    /// It stays at one snapshot.
    Tag,
}

/// How long a branch or a tag, and the history of a branch, outlast an expiry. `None` leaves a rule as it is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RefRetention {
    /// The age of its snapshot, in milliseconds, at which an expiry drops it.
    pub max_ref_age_ms: Option<i64>,
    /// The number of its latest snapshots that a branch always keeps.
    pub min_snapshots: Option<i32>,
    /// The age, in milliseconds, up to which a branch keeps further snapshots.
    pub max_snapshot_age_ms: Option<i64>,
}

/// A change to a branch or a tag.
#[derive(Debug, Clone)]
pub enum RefChange {
    /// Makes one.
    Create {
        /// Its name.
        name: String,
        /// Its kind.
        kind: RefKind,
        /// Its snapshot, if not the current one.
        snapshot_id: Option<i64>,
        /// Whether it may take the place of one of the same name and kind.
        replace: bool,
        /// Its own rules for an expiry.
        retention: RefRetention,
    },
    /// Drops one.
    Drop(String, RefKind),
    /// Moves the main branch back to one of its ancestors.
    RollBack(i64),
    /// Moves the main branch to any snapshot.
    SetCurrent(i64),
    /// Moves the first branch up to the second branch or tag, of which it must be an ancestor.
    FastForward(String, String),
}

impl RefChange {
    pub(super) async fn updates(
        self,
        table: &Table,
        transaction: &Transaction,
    ) -> Result<Vec<TableUpdate>> {
        let of = table.name();
        if !table.pending.is_empty() {
            return Err(invalid!(
                "the rows that this transaction changed in {of} are in no snapshot yet; commit before changing a branch or a tag"
            ));
        }
        let current = table.metadata().current_snapshot_id();
        let descends = |head, from| {
            table
                .ancestors(head)
                .any(|snapshot| snapshot.snapshot_id() == from)
        };
        let mut rules = RefRetention::default();
        let (name, kind, snapshot_id) = match self {
            Self::Create {
                name,
                kind,
                snapshot_id,
                replace,
                retention,
            } => {
                if name == MAIN && retention.max_ref_age_ms.is_some() {
                    return Err(invalid!(
                        "the main branch never expires, so it takes no RETAIN"
                    ));
                }
                if name.is_empty() || name == MAIN && kind == RefKind::Tag {
                    return Err(invalid!("a {kind} cannot be named '{name}'"));
                }
                if table.refs.contains_key(&name) && !replace {
                    return Err(invalid!("{of} already has a branch or tag '{name}'"));
                }
                rules = retention;
                match (snapshot_id.or(current), kind) {
                    (Some(id), _) => (name, kind, id),
                    (None, RefKind::Branch) => {
                        return empty_branch(table, name, rules, transaction).await;
                    }
                    (None, RefKind::Tag) => {
                        return Err(invalid!("{of} has no snapshot for a tag to point to"));
                    }
                }
            }
            Self::Drop(name, _) if name == MAIN => {
                return Err(invalid!("the main branch cannot be dropped"));
            }
            Self::Drop(ref_name, kind) => {
                check_kind(&ref_name, table.find_ref(&ref_name)?, kind)?;
                return Ok(vec![TableUpdate::RemoveSnapshotRef { ref_name }]);
            }
            Self::RollBack(id) if table.find_snapshot(id).map(|_| !descends(current, id))? => {
                return Err(invalid!(
                    "snapshot {id} is not an ancestor of the current one of {of}; set_current_snapshot goes to any snapshot"
                ));
            }
            Self::RollBack(id) | Self::SetCurrent(id) => (MAIN.to_owned(), RefKind::Branch, id),
            Self::FastForward(branch, to) => {
                let head = table.find_ref(&to)?.snapshot_id;
                if table
                    .refs
                    .get(&branch)
                    .is_some_and(|old| !descends(Some(head), old.snapshot_id))
                {
                    return Err(invalid!(
                        "cannot fast-forward '{branch}' of {of} to '{to}': '{branch}' has commits that '{to}' lacks"
                    ));
                }
                (branch, RefKind::Branch, head)
            }
        };
        table.find_snapshot(snapshot_id)?;
        let reference = reference_at(table, (&name, kind), snapshot_id, rules)?;
        if let Some(old) = table.refs.get(&name) {
            if *old == reference {
                return Ok(Vec::new());
            }
            if name == MAIN
                && table.settings()?.append_only
                && !only_appends(table, old.snapshot_id, snapshot_id)
            {
                return Err(append_only(of));
            }
        }
        let mut updates = if name == MAIN {
            definition_at(table, snapshot_id).await?
        } else {
            Vec::new()
        };
        if kind == RefKind::Branch && updates.is_empty() {
            super::key::check_fits(table, snapshot_id).await?;
        }
        if name == MAIN {
            updates.extend(table.keep_mark_of(Some(snapshot_id)));
            updates.extend(table.keep_part_list_of(Some(snapshot_id)));
            table.warn_of_unknown_loads(snapshot_id);
        }
        updates.push(TableUpdate::SetSnapshotRef {
            ref_name: name,
            reference,
        });
        Ok(updates)
    }
}

/// A branch or a tag at a snapshot, with the rules that it had unless `rules` has others.
fn reference_at(
    table: &Table,
    (name, kind): (&str, RefKind),
    snapshot_id: i64,
    rules: RefRetention,
) -> Result<SnapshotReference> {
    let old = table.refs.get(name);
    old.map_or(Ok(()), |old| check_kind(name, old, kind))?;
    let old = old.map(RefRetention::of).unwrap_or_default();
    let max_ref_age_ms = rules.max_ref_age_ms.or(old.max_ref_age_ms);
    let retention = match kind {
        RefKind::Tag => SnapshotRetention::Tag { max_ref_age_ms },
        RefKind::Branch => SnapshotRetention::Branch {
            min_snapshots_to_keep: rules.min_snapshots.or(old.min_snapshots),
            max_snapshot_age_ms: rules.max_snapshot_age_ms.or(old.max_snapshot_age_ms),
            max_ref_age_ms,
        },
    };
    Ok(SnapshotReference::new(snapshot_id, retention))
}

/// A branch must name a snapshot. In a table that has none it gets an empty one, as in Iceberg for Java.
async fn empty_branch(
    table: &Table,
    ref_name: String,
    rules: RefRetention,
    transaction: &Transaction,
) -> Result<Vec<TableUpdate>> {
    let snapshot = transaction.first_snapshot(table).await?;
    let branch = (&*ref_name, RefKind::Branch);
    let reference = reference_at(table, branch, snapshot.snapshot_id(), rules)?;
    Ok(vec![
        TableUpdate::AddSnapshot { snapshot },
        TableUpdate::SetSnapshotRef {
            ref_name,
            reference,
        },
    ])
}

/// Brings back the columns and the partitioning of a snapshot if the table was replaced between it
/// and the current one. Its files could otherwise have none of the table's columns.
async fn definition_at(table: &Table, snapshot_id: i64) -> Result<Vec<TableUpdate>> {
    let last_replacement = |head| {
        let mut ancestors = table.ancestors(head);
        ancestors
            .find(|snapshot| {
                snapshot
                    .summary()
                    .additional_properties
                    .contains_key(REDEFINED)
            })
            .map(|found| found.snapshot_id())
    };
    let (metadata, snapshot) = (table.metadata(), table.find_snapshot(snapshot_id)?);
    if last_replacement(Some(snapshot_id)) == last_replacement(metadata.current_snapshot_id()) {
        return Ok(Vec::new());
    }
    let (schema, manifests) = (
        snapshot.schema(metadata)?,
        table.manifests(Some(snapshot)).await?,
    );
    let mut updates = vec![
        TableUpdate::SetCurrentSchema {
            schema_id: schema.schema_id(),
        },
        TableUpdate::AddSortOrder {
            sort_order: SortOrder::unsorted_order(),
        },
        TableUpdate::SetDefaultSortOrder {
            sort_order_id: LAST_ADDED.into(),
        },
    ];
    let newest = manifests
        .iter()
        .filter(|manifest| manifest.has_added_files())
        .max_by_key(|manifest| manifest.sequence_number);
    let spec =
        newest.and_then(|manifest| metadata.partition_spec_by_id(manifest.partition_spec_id));
    match spec.filter(|spec| spec.partition_type(&schema).is_ok()) {
        Some(spec) => updates.push(TableUpdate::SetDefaultSpec {
            spec_id: spec.spec_id(),
        }),
        None => updates.extend([
            TableUpdate::AddSpec {
                spec: UnboundPartitionSpec::builder().build(),
            },
            TableUpdate::SetDefaultSpec {
                spec_id: LAST_ADDED,
            },
        ]),
    }
    Ok(updates)
}

/// Whether `to` is `from` and more rows.
fn only_appends(table: &Table, from: i64, to: i64) -> bool {
    use iceberg::spec::Operation::{Append, Replace};
    (table.ancestors(Some(to)))
        .find(|snapshot| {
            snapshot.snapshot_id() == from
                || !matches!(snapshot.summary().operation, Append | Replace)
        })
        .is_some_and(|snapshot| snapshot.snapshot_id() == from)
}

fn check_kind(name: &str, reference: &SnapshotReference, kind: RefKind) -> Result<()> {
    match RefKind::of(reference) {
        found if found == kind => Ok(()),
        found => Err(invalid!("'{name}' is a {found}, not a {kind}")),
    }
}

impl RefRetention {
    pub(crate) fn of(reference: &SnapshotReference) -> Self {
        match reference.retention {
            SnapshotRetention::Tag { max_ref_age_ms } => Self {
                max_ref_age_ms,
                ..Self::default()
            },
            SnapshotRetention::Branch {
                min_snapshots_to_keep,
                max_snapshot_age_ms,
                max_ref_age_ms,
            } => Self {
                max_ref_age_ms,
                min_snapshots: min_snapshots_to_keep,
                max_snapshot_age_ms,
            },
        }
    }
}

impl RefKind {
    pub(crate) fn of(reference: &SnapshotReference) -> Self {
        if reference.is_branch() {
            Self::Branch
        } else {
            Self::Tag
        }
    }
}

impl std::fmt::Display for RefKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Branch => "branch",
            Self::Tag => "tag",
        })
    }
}
