//! Takes in what others wrote, without a copy: whole tables here, and the Parquet [`files`] of a
//! [`source`] that [`fit`] a table, with the partition values in their [`hive`] folders. A [`record`]
//! keeps a file from being added twice.

mod files;
mod fit;
pub mod hive;
mod record;
mod source;

pub(crate) use self::record::AddedFiles;
pub use self::source::Adoption;
use crate::catalog::{Kind, Name, Pointer};
use crate::error::invalid;
use crate::storage::{is_same_file, local_path, location};
use crate::table::metadata;
use crate::{Result, Table, Transaction, Warehouse};

impl Warehouse {
    /// Opens a table without the catalog, by its metadata file or by its folder.
    ///
    /// In a folder, the metadata file with the highest number counts as the current one.
    pub async fn table_at(&self, place: &str) -> Result<Table> {
        let file = metadata::find(&self.io, &location::absolute(place)?).await?;
        let folder = location::split(&file).0.trim_end_matches("/metadata");
        let name = Name::new("iceberg_scan", location::split(folder).1);
        self.io.forget(&file).await;
        Table::load(&self.io, name, &Pointer::new(Kind::Table, file)).await
    }
}

impl Transaction {
    /// Gives a name to the table that [`Warehouse::table_at`] finds.
    pub async fn register_table(&self, name: &Name, place: &str) -> Result<Table> {
        let table = Table {
            name: name.clone(),
            ..self.warehouse().table_at(place).await?
        };
        // This fails for a table that was moved, since its metadata still names the old place.
        table.manifests(table.metadata.current_snapshot()).await?;
        let folder = |file: &str| location::normal(location::split(file).0);
        // A copy of a table's folder still writes to the original's.
        let next = table.new_location("metadata", "next");
        let own: Vec<_> = table
            .loaded_from
            .iter()
            .chain([&next])
            .map(|file| folder(file))
            .collect();
        for (other, pointer) in self.tables_near(name).await? {
            if pointer.is_ok_and(|at| own.contains(&folder(&at.location))) && other != *name {
                return Err(invalid!(
                    "that table is already in the catalog as {other}, and under two names each would clean up files that the other needs"
                ));
            }
        }
        table.check_is_no_copy().await?;
        self.add_table(table)
    }
}

impl Table {
    /// Fails if it was loaded from a copy of its folder, and the original is still there.
    async fn check_is_no_copy(&self) -> Result<()> {
        let (folder, name) = location::split(self.loaded_from.as_deref().unwrap_or_default());
        let original = self.new_location("metadata", name);
        let theirs = location::split(&original).0;
        let is_alias = matches!((local_path(folder), local_path(theirs)), (Ok(a), Ok(b)) if is_same_file(a.as_ref(), b.as_ref()));
        if !folder.ends_with("/metadata")
            || is_alias
            || location::normal(folder) == location::normal(theirs)
            || self.io.storage().read(&original).await.is_err()
        {
            return Ok(());
        }
        Err(invalid!(
            "this is a copy of the table in {}, whose files it still names and would delete; \
             register that folder, or copy the rows out of iceberg_scan",
            self.metadata.location()
        ))
    }
}
