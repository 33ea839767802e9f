//! The record of the files that were loaded into a table. It changes in the commit that adds their rows.
//!
//! A load writes one more [part](crate::table::loads), which takes in the newest parts while they are no larger.
//! So a record of `n` files has about `log n` parts, and a small load seldom writes much.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::future::try_join_all;
use iceberg::TableUpdate;
use serde::{Deserialize, Serialize};

use super::attempt::Attempt;
use super::{StagedTable, Transaction};
use crate::table::loads::{LOADED_FILES, Part, PartList};
use crate::{Error, FileChanges, Isolation, MAIN, Result, Table, Version, json};

const VERSION: u32 = 1;

/// What a file was like when it was loaded.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct LoadedFile {
    /// In bytes.
    pub size: u64,
    /// When it was last written to, in microseconds since 1970.
    pub modified_us: i64,
    /// A hash of its bytes, or the tag that its store gave them.
    pub digest: String,
}

/// By path or URL.
pub type LoadedFiles = BTreeMap<String, LoadedFile>;

/// One part. It is stored as gzipped JSON.
#[derive(Debug, Serialize, Deserialize)]
struct Contents {
    version: u32,
    #[serde(default)]
    files: LoadedFiles,
}

impl Table {
    /// What these parts list. A later part has the last word on a file.
    pub(crate) async fn files_in(&self, list: &PartList) -> Result<LoadedFiles> {
        let load = async |file: String| {
            let parse = async {
                let (size, part) = json::parse(&file, &self.io.storage().read(&file).await?)?;
                Ok((2 * size, part))
            };
            match self.io.cached::<Contents>(&file, parse).await? {
                part if part.version == VERSION => Ok(part),
                _ => Err(Error::damaged(&file, "a later version of Inlay wrote it")),
            }
        };
        let loads = Vec::from_iter(list.locations(self.metadata.location()).map(load));
        let parts: Vec<Arc<Contents>> = try_join_all(loads).await?;
        Ok(parts.iter().flat_map(|part| part.files.clone()).collect())
    }
}

impl Transaction {
    /// The files that were loaded into a branch, with those that this transaction has loaded.
    pub async fn loaded_files(&self, target: &Version) -> Result<LoadedFiles> {
        let staged = self.staged_table(target.table().name()).await?;
        let Some(list) = staged.part_list_on(target.branch()?)? else {
            return Ok(LoadedFiles::new());
        };
        match staged.table.files_in(&list).await {
            // If an expiry explains it, the statement starts again.
            Err(error) if error.is_lost() && !self.is_outdated().await? => Err(staged
                .table
                .unknown_loads(format_args!("a part of its record is lost ({error})"))),
            files => files,
        }
    }

    /// Notes that files are loaded into a branch. Another writer's load into it is then a conflict.
    pub async fn record_loaded(&self, target: &Version, mut files: LoadedFiles) -> Result<()> {
        let staged = self.staged_table(target.table().name()).await?;
        let table = &staged.table;
        table.check_writable()?;
        let mut list = match staged.part_list_on(target.branch()?)? {
            Some(list) => list,
            None => {
                let list = PartList::new(table);
                (self.update_table(&table.name, vec![list.as_property()], false)).await?;
                list
            }
        };
        let (mut merged, mut count) = (list.emptied(), files.len());
        while let Some(part) = list.parts.pop_if(|part| part.files <= count) {
            count += part.files;
            merged.parts.insert(0, part);
        }
        let mut all = table.files_in(&merged).await?;
        all.append(&mut files);

        let location = table.new_own_location("json.gz");
        let folder = table.metadata.location().trim_end_matches('/');
        list.parts.push(Part {
            path: location[folder.len() + 1..].to_owned(),
            files: all.len(),
        });
        let contents = Contents {
            version: VERSION,
            files: all,
        };
        self.0.ledger.add(&location);
        (table
            .io
            .write(&location, json::zipped(&json::to_text(&contents)?)?))
        .await?;
        self.set_part_list(target, list).await
    }

    /// Has a branch forget the files that were loaded into it, if there were any.
    pub async fn forget_loads(&self, target: &Version) -> Result<()> {
        let staged = self.staged_table(target.table().name()).await?;
        let Ok(Some(kept)) = staged.table.kept_part_list() else {
            return Ok(());
        };
        if matches!(staged.part_list_on(target.branch()?), Ok(Some(list)) if list.parts.is_empty())
        {
            return Ok(());
        }
        self.warehouse().warnings().warn(format!(
            "{} forgets which files were loaded into it, so new_files_only loads them again",
            staged.table.name
        ));
        self.set_part_list(target, kept.emptied()).await
    }

    async fn set_part_list(&self, target: &Version, list: PartList) -> Result<()> {
        let mut changes = FileChanges::default();
        changes.loads = Some(list);
        (self.change_files(target, changes, Isolation::Snapshot)).await
    }
}

impl StagedTable {
    /// The list of a branch, with what the transaction has staged.
    fn part_list_on(&self, branch: &str) -> Result<Option<PartList>> {
        match self.changes.get(branch).and_then(|of| of.loads.clone()) {
            None => self.table.part_list_on(branch),
            staged => Ok(staged),
        }
    }

    /// Puts the list of a branch's next snapshot among its `notes`, and returns any update of the property.
    ///
    /// `current` is the table as it is now, and `altered` the same with the staged updates.
    pub(super) fn next_part_list(
        &self,
        attempt: &mut Attempt,
        [current, altered]: [&Table; 2],
        branch: &str,
        notes: &mut HashMap<String, String>,
    ) -> Result<Option<TableUpdate>> {
        let list_of = |table: &Table| table.part_list_on(branch).ok().flatten();
        let staged = self.changes.get(branch).and_then(|of| of.loads.clone());
        if staged.is_some() && list_of(current) != list_of(&self.base) {
            return Err(Error::Conflict(format!(
                "this transaction changed which files were loaded into {}, but another writer did too",
                self.table.name
            )));
        }
        let Some(list) = staged.or_else(|| list_of(altered)) else {
            return Ok(None);
        };
        (attempt.needs).extend(list.locations(altered.metadata.location()));
        notes.insert(LOADED_FILES.into(), list.text());
        let kept = altered.kept_part_list().ok().flatten();
        Ok((branch == MAIN && kept.as_ref() != Some(&list)).then(|| list.as_property()))
    }
}
