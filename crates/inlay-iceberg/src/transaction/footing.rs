//! How far a commit has caught up with other writers. After a lost race it looks only at what came since.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use roaring::RoaringTreemap;
use uuid::Uuid;

use super::conflicts::{Divergence, head};
use super::{Assignment, Read};
use crate::catalog::Name;
use crate::index::Upkeep;
use crate::storage::Ledger;
use crate::{FileChanges, LiveFile, Result, Table};

type Assigned = Vec<(Arc<LiveFile>, RoaringTreemap)>;

/// Each part has the state of its table that it was last found to hold in.
#[derive(Default)]
pub(super) struct Footing {
    /// By the name under which the table was pinned.
    reads: HashMap<Name, Table>,
    /// By that name and the branch.
    assigned: HashMap<(Name, String), (Table, Assigned)>,
    /// By table and branch.
    changes: HashMap<(Uuid, String), (Table, Arc<FileChanges>)>,
}

impl Footing {
    /// Nobody else has changed what these scans of one table wanted.
    pub(super) async fn check_reads(
        &mut self,
        of: Divergence<'_>,
        reads: &[&Read],
        passes_inserts: bool,
    ) -> Result<()> {
        let (name, now) = (&of.base.name, of.now);
        let base = self.reads.get(name).unwrap_or(of.base);
        (Divergence { base, now }.check_reads(reads, passes_inserts)).await?;
        self.reads.insert(name.clone(), now.clone());
        Ok(())
    }

    /// Nobody else has changed the rows of one branch that these assignments are about.
    pub(super) async fn check_assignments(
        &mut self,
        of: Divergence<'_>,
        branch: &str,
        assignments: &[&Assignment],
    ) -> Result<()> {
        let (key, now) = ((of.base.name.clone(), branch.to_owned()), of.now);
        let (base, assigned) = self.assigned.remove(&key).unwrap_or_else(|| {
            let mut by_file = BTreeMap::new();
            for Assignment { file, rows, .. } in assignments {
                let entry = by_file.entry(file.location());
                entry
                    .or_insert_with(|| (file.clone(), RoaringTreemap::new()))
                    .1 |= rows;
            }
            (of.base.clone(), by_file.into_values().collect())
        });
        let base = &base;
        let assigned = (Divergence { base, now }.check_assigned(branch, assigned)).await?;
        self.assigned.insert(key, (now.clone(), assigned));
        Ok(())
    }

    /// Changes of rows, in the form that fits the head of their branch now.
    ///
    /// `ours` is that table with the definition that the transaction gives it.
    pub(super) async fn changes(
        &mut self,
        of: Divergence<'_>,
        ours: &Table,
        (branch, staged): (&str, &Arc<FileChanges>),
        (ledger, upkeep): (&Arc<Ledger>, &mut Upkeep),
    ) -> Result<Arc<FileChanges>> {
        let (uuid, now) = (of.base.metadata.uuid(), of.now);
        let entry = self.changes.entry((uuid, branch.to_owned()));
        let (base, changes) = entry.or_insert_with(|| (of.base.clone(), staged.clone()));
        if head(base, branch) != head(now, branch) && !changes.edited().is_empty() {
            let of = Divergence { base, now };
            if let Some(rebased) = of.rebase(branch, changes, ours, ledger.clone()).await? {
                *changes = Arc::new(rebased);
                upkeep.forget_changes(uuid, branch);
            }
            *base = now.clone();
        }
        Ok(changes.clone())
    }
}
