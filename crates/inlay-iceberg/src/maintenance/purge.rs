//! Deletes the files of a dropped table.

use futures::FutureExt;
use futures::future::OptionFuture;

use super::orphans::role_of;
use super::reach::{IfLost, Reach};
use crate::catalog::Name;
use crate::storage::location;
use crate::{Result, Table, Warehouse};

impl Warehouse {
    pub(crate) async fn delete_files_of(&self, table: &Table) -> Result<()> {
        let (mut doomed, unexplained) = table.files_to_purge().await?;
        // Should the same metadata be in the catalog again, it is a neighbour like any other.
        let dropped = Table {
            loaded_from: None,
            ..table.clone()
        };
        doomed
            .spare_for_others(&self.begin().await?, &dropped, unexplained)
            .await?;
        doomed.delete(table).await?;
        if table.has_own_folder() {
            let folder = table.metadata.location().trim_end_matches('/');
            self.io.storage().remove_folders(folder).await;
        }
        Ok(())
    }
}

impl Table {
    /// The files that go with it unless others need them, and those in its folder that its metadata does not explain.
    pub(super) async fn files_to_purge(&self) -> Result<(Reach, Vec<String>)> {
        let (mut doomed, mut unexplained) = (Reach::default(), Vec::new());
        doomed.add_table(self, IfLost::Skip).await?;
        doomed.spare_borrowed(self);
        for (file, _) in self.files_in_folder().await? {
            if !doomed.files.contains_key(&location::normal(&file)) {
                // The orphans in a folder of its own go too.
                if self.has_own_folder() || crate::table::metadata::is_metadata(&file) {
                    doomed.add(role_of(&file), &file);
                }
                unexplained.push(file);
            }
        }
        Ok((doomed, unexplained))
    }
}

impl Warehouse {
    /// Purges a table that has no snapshot. That goes on whether or not it is awaited, and a failure is a warning.
    pub fn drop_if_never_written(&self, name: Name) -> impl Future<Output = ()> + use<> {
        let warehouse = self.clone();
        let dropping = self.commits.detach(async move {
            let drop = async {
                let transaction = warehouse.begin().await?;
                if transaction.table(&name).await?.metadata.snapshots().len() == 0 {
                    transaction.purge(&name).await?;
                }
                transaction.commit().await
            };
            if let Err(cause) = Box::pin(drop).await {
                (warehouse.warnings()).warn(format!("{name} stays as an empty table: {cause}"));
            }
        });
        OptionFuture::from(dropping.ok()).map(drop)
    }
}
