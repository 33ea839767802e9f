//! Deletes the files of a dropped table.

use super::orphans::role_of;
use super::reach::{IfLost, Reach};
use crate::storage::location;
use crate::{Result, Table, Warehouse};

impl Warehouse {
    pub(crate) async fn delete_files_of(&self, table: &Table) -> Result<()> {
        let (mut doomed, folder) = (
            Reach::default(),
            table.metadata.location().trim_end_matches('/'),
        );
        doomed.add_table(table, IfLost::Skip).await?;
        doomed.spare_borrowed(table);
        // The orphans in a folder of its own go too.
        let is_own = table.has_own_folder();
        let mut unexplained = Vec::new();
        for (file, _) in table.files_in_folder().await? {
            if !doomed.files.contains_key(&location::normal(&file)) {
                if is_own || crate::table::metadata::is_metadata(&file) {
                    doomed.add(role_of(&file), &file);
                }
                unexplained.push(file);
            }
        }
        // Should the same metadata be in the catalog again, it is a neighbour like any other.
        let dropped = Table {
            loaded_from: None,
            ..table.clone()
        };
        doomed
            .spare_for_others(&self.begin().await?, &dropped, unexplained)
            .await?;
        doomed.delete(table).await?;
        if is_own {
            self.io.storage().remove_folders(folder).await;
        }
        Ok(())
    }
}
