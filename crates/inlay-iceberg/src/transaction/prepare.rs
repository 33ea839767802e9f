//! Checks a transaction against the catalog as it is now, and works out what an attempt writes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use iceberg::spec::{Operation, TableMetadata};
use iceberg::{TableRequirement, TableUpdate};
use uuid::Uuid;

use super::attempt::{Attempt, Drafts};
use super::by_row::READ_BEFORE_APPEND;
use super::conflicts::{Divergence, head};
use super::footing::Footing;
use super::snapshot::{Numbers, add_snapshot};
use super::{Assignment, Object, Staged, StagedTable, Transaction};
use crate::catalog::{CatalogChange, CatalogState, Edit, Kind, Name, Pointer, Provenance, Swap};
use crate::change::Purpose;
use crate::error::invalid;
use crate::index::Upkeep;
use crate::json::to_text;
use crate::table::{ADDED_FILES, LAST_ADDED, REDEFINED, Retention};
use crate::{Error, FileChange, Isolation, Result, Retry, Table, View};

impl Transaction {
    pub(super) async fn prepare(
        &self,
        attempt: &mut Attempt,
        staged: &Staged,
        now: &dyn CatalogState,
        upkeep: &mut Upkeep,
    ) -> Result<()> {
        (self.check_assignments(&mut attempt.drafts.footing, staged, now)).await?;
        let serializable = staged.isolation != Some(Isolation::Snapshot);
        let assigned = staged.assignments.iter().map(|assignment| &assignment.name);
        let used = (staged.names_used.keys().filter(|_| serializable)).chain(assigned);
        let mut moved = BTreeMap::new();
        for name in staged.objects.keys().chain(used).collect::<BTreeSet<_>>() {
            let pointer = now.pointer(name).await?;
            if let Some((base, now)) = self.check_identity(name, pointer.as_ref()).await? {
                let reads: Vec<_> = staged
                    .reads
                    .iter()
                    .filter(|read| read.name == *name)
                    .collect();
                if serializable && !reads.is_empty() {
                    let (base, now) = (&base, &now);
                    let passes_inserts = staged.passes_inserts && staged.objects.contains_key(name);
                    (attempt.drafts.footing)
                        .check_reads(Divergence { base, now }, &reads, passes_inserts)
                        .await?;
                }
                moved.insert(name.clone(), now);
            }
            let origin = Some(Provenance::Named(name.clone()));
            let unchanged = Swap {
                from: pointer.clone(),
                to: pointer,
                origin,
                edit: None,
            };
            attempt.change.swaps.insert(name.clone(), unchanged);
        }
        for (name, object) in &staged.objects {
            let (origin, next) = match object {
                None => (None, None),
                Some(Object::View(view, origin)) => {
                    (origin.clone(), Some(self.next_view(attempt, view)?))
                }
                Some(Object::Table(table)) => {
                    let moved = match &table.origin {
                        Some(Provenance::Named(pinned)) => moved.get(pinned),
                        _ => None,
                    };
                    let was_read = (staged.reads.iter()).any(|read| read.name == table.base.name);
                    let next = self.next_table(attempt, upkeep, table, moved, was_read);
                    (table.origin.clone(), Some(next.await?))
                }
            };
            let (location, edit) = next.unzip();
            let to = object
                .as_ref()
                .zip(location)
                .map(|(object, location)| Pointer::new(object.kind(), location));
            let (from, edit) = (now.pointer(name).await?, edit.flatten());
            attempt.change.swaps.insert(
                name.clone(),
                Swap {
                    from,
                    to,
                    origin,
                    edit,
                },
            );
        }
        let latest = |table: &Table| {
            moved
                .values()
                .find(|now| now.metadata.uuid() == table.metadata.uuid())
                .unwrap_or(table)
                .clone()
        };
        attempt.purged = staged.purged.iter().map(latest).collect();
        attempt
            .purged
            .iter()
            .try_for_each(|table| table.for_clean_up().map(drop))?;
        self.prepare_namespaces(staged, now, &mut attempt.change)
    }

    /// Nobody else has changed a row that the transaction assigned.
    pub(super) async fn check_assignments(
        &self,
        footing: &mut Footing,
        staged: &Staged,
        now: &dyn CatalogState,
    ) -> Result<()> {
        let mut by_branch = BTreeMap::<_, Vec<_>>::new();
        for assignment @ Assignment { name, branch, .. } in &staged.assignments {
            (by_branch.entry((name, branch)).or_default()).push(assignment);
        }
        for ((name, branch), assignments) in by_branch {
            let pointer = now.pointer(name).await?;
            if let Some((base, now)) = &self.check_identity(name, pointer.as_ref()).await? {
                (footing.check_assignments(Divergence { base, now }, branch, &assignments)).await?;
            }
        }
        Ok(())
    }

    /// Checks that a name stands for the same thing as before. If that is a table which has had
    /// commits since, returns it as it was and as it is.
    async fn check_identity(
        &self,
        name: &Name,
        now: Option<&Pointer>,
    ) -> Result<Option<(Table, Table)>> {
        let theirs = match (self.0.base.pointer(name).await?.as_ref(), now) {
            (was, is) if was == is => return Ok(None),
            (None, _) => "created it",
            (_, None) => "dropped or renamed it",
            (Some(was), Some(is)) if (was.kind, is.kind) == (Kind::Table, Kind::Table) => {
                let (was, is) = (self.load(name, was).await?, self.load(name, is).await?);
                if was.metadata.uuid() == is.metadata.uuid() {
                    return Ok(Some((was, is)));
                }
                "put another table in its place"
            }
            _ => "replaced it",
        };
        Err(Error::Conflict(format!(
            "this transaction used the name {name}, but another writer {theirs}"
        )))
    }

    fn prepare_namespaces(
        &self,
        staged: &Staged,
        now: &dyn CatalogState,
        change: &mut CatalogChange,
    ) -> Result<()> {
        let conflict = |namespace: &str, ours: &str, theirs: &str| {
            Err(Error::Conflict(format!(
                "this transaction {ours} the schema {namespace}, but another writer {theirs}"
            )))
        };
        for (namespace, &exists) in &staged.namespaces {
            let is_theirs = |name: &String| !change.swaps.contains_key(&Name::new(namespace, name));
            match (self.0.base.has_namespace(namespace)?, exists) {
                (false, true) if now.has_namespace(namespace)? => {
                    return conflict(namespace, "created", "did too");
                }
                (false, true) => change.create_namespaces.insert(namespace.clone()),
                (true, false) if now.names(namespace)?.keys().any(is_theirs) => {
                    return conflict(namespace, "dropped", "put a table or a view in it");
                }
                (true, false) if now.has_namespace(namespace)? => {
                    change.drop_namespaces.insert(namespace.clone())
                }
                _ => false,
            };
        }
        for (Name { namespace, .. }, swap) in &change.swaps {
            if swap.from.is_none()
                && swap.to.is_some()
                && !change.create_namespaces.contains(namespace)
                && !now.has_namespace(namespace)?
            {
                return conflict(namespace, "wrote to", "dropped it");
            }
        }
        Ok(())
    }

    /// Returns the metadata file that a view's name is to point to, and what is new in it.
    fn next_view(&self, attempt: &mut Attempt, view: &View) -> Result<(String, Option<Edit>)> {
        if let Some(unchanged) = view.loaded_from.clone() {
            return Ok((unchanged, None));
        }
        let (folder, version) = (view.metadata.location(), view.metadata.current_version_id());
        let location = format!(
            "{folder}/metadata/{version:05}-{}.metadata.json",
            Uuid::now_v7()
        );
        if !self.0.warehouse.abilities().is_service {
            attempt.write(&location, to_text(&*view.metadata)?.into());
        }
        Ok((location, Some(Edit::View(view.metadata.clone()))))
    }

    /// The same for a table. `moved` is the table as it is now, if others have committed to it.
    async fn next_table(
        &self,
        attempt: &mut Attempt,
        upkeep: &mut Upkeep,
        staged: &StagedTable,
        moved: Option<&Table>,
        was_read: bool,
    ) -> Result<(String, Option<Edit>)> {
        if let Some(now) = moved {
            Divergence {
                base: &staged.base,
                now,
            }
            .check_write(staged, self.0.began_ms)
            .await?;
        }
        let current = moved.unwrap_or(&staged.base);
        let own = self.0.warehouse.snapshot_properties.all();
        let mut updates = with_snapshots(attempt, upkeep, staged, current, was_read, own).await?;
        if let Some(unchanged) = current.loaded_from.clone().filter(|_| updates.is_empty()) {
            return Ok((unchanged, None));
        }
        if current.metadata.uuid().is_nil() {
            updates.push(TableUpdate::AssignUuid {
                uuid: Uuid::now_v7(),
            });
        }
        let (next, updates) = current.succeeded(&updates, current.loaded_from.clone())?;
        if current.loaded_from.is_none() || !staged.updates.is_empty() {
            next.check_loads_again()?;
        }
        let status_check = next
            .settings()
            .map_or(Retry::STATUS_CHECK, |of| of.status_check);
        attempt.status_check.get_or_insert(status_check);
        attempt.tables.insert(next.name.clone(), next.clone());
        let record = next.property(ADDED_FILES);
        attempt.needs.extend(record.cloned());
        let updates = next.for_service(&current.metadata, updates)?;
        let edit = match &current.loaded_from {
            Some(_) => Edit::Table(requirements(current, &next), updates),
            None if current.must_stay_empty => Edit::EmptyTable(next.metadata.clone()),
            None => Edit::Table(
                vec![TableRequirement::NotExist],
                [creation(&current.metadata), updates].concat(),
            ),
        };
        if self.0.warehouse.abilities().is_service {
            check_partition_names(current, &next)?;
            return Ok((String::new(), Some(edit)));
        }
        let next = next
            .with_partition_fields_renamed()?
            .with_log_trimmed(current)?;
        let (location, bytes) = next.metadata_file(current.loaded_from.as_deref())?;
        attempt.write(&location, bytes);
        if Retention::parse(next.metadata.properties()).is_ok_and(|kept| kept.removes_old_metadata)
        {
            let old = current.metadata.metadata_log().iter();
            let old = old.filter(|entry| !next.metadata.metadata_log().contains(entry));
            attempt
                .old_metadata
                .extend(old.map(|entry| entry.metadata_file.clone()));
        }
        Ok((location, Some(edit)))
    }
}

/// The protocol has no way to rename the field of an earlier spec.
fn check_partition_names(current: &Table, next: &Table) -> Result<()> {
    let before = current.misnamed_partition_fields();
    match (next.misnamed_partition_fields().into_iter()).find(|by| !before.contains(by)) {
        Some(by) => Err(invalid!(
            "{} was once partitioned by another column named {}, and Iceberg for Java could not load it; \
             choose another name, or drop the table and create it anew",
            next.name,
            by.name
        )),
        None => Ok(()),
    }
}

/// The staged updates, and those that add a snapshot to each branch whose files change.
///
/// `own` is what the user wants in the summaries of those.
async fn with_snapshots(
    attempt: &mut Attempt,
    upkeep: &mut Upkeep,
    staged: &StagedTable,
    current: &Table,
    was_read: bool,
    own: HashMap<String, String>,
) -> Result<Vec<TableUpdate>> {
    let mut updates = staged.updates.clone();
    for update in &updates {
        if let TableUpdate::AddSnapshot { snapshot } = update {
            attempt.needs.insert(snapshot.manifest_list().to_owned());
        }
    }
    let altered = match updates.is_empty() || staged.changes.is_empty() {
        true => current,
        false => &current.updated(&updates)?,
    };
    let mut numbers = Numbers::next_of(altered);
    for (branch, changes) in &staged.changes {
        let Drafts {
            footing, ledger, ..
        } = &mut attempt.drafts;
        let changes = match &changes.purpose {
            Purpose::Rows => {
                let (base, now, work) = (&staged.base, current, (&*ledger, &mut *upkeep));
                (footing.changes(Divergence { base, now }, altered, (branch, changes), work))
                    .await?
            }
            Purpose::Compaction(rewrite) => {
                Arc::new(rewrite.on_top_of(altered, branch, ledger).await?)
            }
            Purpose::Fold | Purpose::Regrouping(_) => changes.clone(),
        };
        // An index of a table that has no snapshot needs none either.
        let is_needless =
            changes.mark.is_none() && changes.loads.is_none() && !current.refs.contains_key(branch);
        if changes.files().is_empty() && (changes.is_empty() || is_needless) {
            continue;
        }
        // Only the last head of a branch goes into the history, never one in between.
        updates.retain(|update| !matches!(update, TableUpdate::SetSnapshotRef { ref_name, .. } if ref_name == branch));
        let added = changes.files().iter().filter_map(FileChange::added);
        attempt
            .needs
            .extend(added.map(|file| file.location().to_owned()));
        let mut notes = own.clone();
        notes.extend(staged.exclusive.then(|| (REDEFINED.into(), "true".into())));
        notes.extend(changes.notes.clone());
        if was_read && changes.operation() == Operation::Append {
            notes.insert(READ_BEFORE_APPEND.into(), "true".into());
        }
        updates.extend(staged.next_mark([current, altered], branch, &mut notes)?);
        updates.extend(staged.next_part_list(attempt, [current, altered], branch, &mut notes)?);
        for state in upkeep.states(altered, branch, &changes).await? {
            attempt.write(&state.location, state.bytes);
            attempt.needs.extend(state.needs);
            notes.insert(state.name, state.location);
        }
        updates
            .extend(add_snapshot(attempt, altered, branch, &changes, &mut numbers, notes).await?);
    }
    Ok(updates)
}

/// As much of "nothing has changed" as a service can be asked to check.
fn requirements(current: &Table, next: &Table) -> Vec<TableRequirement> {
    use TableRequirement as R;
    let of = &current.metadata;
    let definition = [
        R::UuidMatch { uuid: of.uuid() },
        R::CurrentSchemaIdMatch {
            current_schema_id: of.current_schema_id(),
        },
        R::LastAssignedFieldIdMatch {
            last_assigned_field_id: of.last_column_id(),
        },
        R::DefaultSpecIdMatch {
            default_spec_id: of.default_partition_spec_id(),
        },
        R::LastAssignedPartitionIdMatch {
            last_assigned_partition_id: of.last_partition_id(),
        },
        R::DefaultSortOrderIdMatch {
            default_sort_order_id: of.default_sort_order_id(),
        },
    ];
    let refs: BTreeSet<_> = current.refs.keys().chain(next.refs.keys()).collect();
    let refs = refs.into_iter().map(|name| R::RefSnapshotIdMatch {
        r#ref: name.clone(),
        snapshot_id: head(current, name),
    });
    definition.into_iter().chain(refs).collect()
}

/// The updates that make a new table of nothing.
fn creation(table: &TableMetadata) -> Vec<TableUpdate> {
    use TableUpdate as U;
    vec![
        U::AssignUuid { uuid: table.uuid() },
        U::UpgradeFormatVersion {
            format_version: table.format_version(),
        },
        U::AddSchema {
            schema: (**table.current_schema()).clone(),
        },
        U::SetCurrentSchema {
            schema_id: LAST_ADDED,
        },
        U::AddSpec {
            spec: (**table.default_partition_spec()).clone().into_unbound(),
        },
        U::SetDefaultSpec {
            spec_id: LAST_ADDED,
        },
        U::AddSortOrder {
            sort_order: (**table.default_sort_order()).clone(),
        },
        U::SetDefaultSortOrder {
            sort_order_id: LAST_ADDED.into(),
        },
        U::SetLocation {
            location: table.location().to_owned(),
        },
        U::SetProperties {
            updates: table.properties().clone(),
        },
    ]
}
