//! A local warehouse that was moved or copied.
//!
//! Iceberg's paths are absolute, so a copy still names the original's files, and its clean-up would
//! delete them. The warehouse notices that as the catalog opens, and is then read-only.
//! [`Warehouse::relocate`] has a [`mover`] write the new paths into all that holds one.

mod mover;

use self::mover::Mover;
use crate::catalog::{CatalogChange, Kind, Name, Pointer, Provenance, Swap};
use crate::{Error, Result, Warehouse};

/// What [`Warehouse::relocate`] gave new paths.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Relocated {
    /// Tables.
    pub tables: u64,
    /// Views.
    pub views: u64,
}

impl Warehouse {
    /// Makes a moved or copied warehouse name its own files, with all history, in one commit.
    ///
    /// It deletes nothing, and writes nothing to the old folder.
    pub async fn relocate(&self) -> Result<Relocated> {
        let mut relocated = Relocated::default();
        let Some(displacement) = self
            .displacement
            .as_ref()
            .filter(|_| self.io.check_writable().is_err())
        else {
            return Ok(relocated);
        };
        let (state, mut mover) = (
            self.catalog.state().await?,
            Mover::new(&self.io, displacement),
        );
        let mut change = CatalogChange {
            home: Some(displacement.home.clone()),
            ..CatalogChange::default()
        };
        for namespace in state.namespaces(true)? {
            let folder = state.location(&namespace).map(|folder| mover.path(&folder));
            change
                .locations
                .extend(folder.map(|folder| (namespace.clone(), folder)));
            for (name, kind) in state.names(&namespace)? {
                let name = Name::new(&namespace, name);
                let Some(from) = state.pointer(&name).await? else {
                    continue;
                };
                let failed = |cause: Error| {
                    Error::at(
                        &name.to_string(),
                        cause.why(),
                        format!("it cannot be relocated: {cause}"),
                    )
                };
                let spare = self.folder_for(&name, uuid::Uuid::now_v7(), None).ok();
                let moved = Box::pin(mover.metadata(&name, &from, spare)).await;
                let Some(file) = moved.map_err(failed)? else {
                    continue;
                };
                *match kind {
                    Kind::Table => &mut relocated.tables,
                    Kind::View => &mut relocated.views,
                } += 1;
                let swap = Swap {
                    from: Some(from),
                    to: Some(Pointer::new(kind, file)),
                    origin: Some(Provenance::Named(name.clone())),
                    edit: None,
                };
                change.swaps.insert(name, swap);
            }
        }
        // From here the files may be live. Those of a commit that fails are orphans.
        mover.ledger.hand_over();
        self.catalog.commit(&change).await?;
        self.io.refuse_changes(None);
        Ok(relocated)
    }
}
