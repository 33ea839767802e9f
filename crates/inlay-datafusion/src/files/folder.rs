//! An export by DataFusion's writers to a folder that has files already.
//!
//! Those writers name their files at random, so a second run would add its rows to the first's. Here
//! they write to a hidden folder, and the files move into place only if no partition is there twice.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::exec_err;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::SessionState;
use datafusion::object_store::path::Path;
use datafusion::object_store::{ObjectStore, ObjectStoreExt};
use datafusion::sql::parser::CopyToStatement;
use futures::TryStreamExt;

use super::url_of;
use crate::Result;

pub(crate) struct UsedFolder {
    name: String,
    store: Arc<dyn ObjectStore>,
    root: Path,
    staging: Path,
    /// The folders below the root that hold files.
    used: HashSet<String>,
}

impl UsedFolder {
    /// If a COPY goes to such a folder, this turns it to the hidden one.
    pub(crate) async fn of(
        state: &SessionState,
        copy: &mut CopyToStatement,
    ) -> Result<Option<Self>> {
        let url = ListingTableUrl::try_new(url_of(&copy.target)?, None)?;
        if copy.partitioned_by.is_empty() && !url.is_collection() && url.file_extension().is_some()
        {
            return Ok(None);
        }
        let (store, root) = (
            state.runtime_env().object_store(&url)?,
            url.prefix().clone(),
        );
        let files = files_below(&*store, &root).await?;
        let is_hidden = |file: &&String| {
            (file.split('/')).any(|part| part.starts_with(['.', '_']) && !part.contains('='))
        };
        let visible = files
            .iter()
            .filter(|file| !file.is_empty() && !is_hidden(file));
        let used: HashSet<_> = visible.map(|file| folder_of(file).to_owned()).collect();
        if used.is_empty() {
            return Ok(None);
        }
        let (name, hidden) = (
            copy.target.clone(),
            format!("_inlay-{}", uuid::Uuid::now_v7()),
        );
        copy.target = format!("{}/{hidden}/", name.trim_end_matches('/'));
        if copy.stored_as.is_none() {
            let ending = std::path::Path::new(&name).extension();
            copy.stored_as = ending.map(|ending| ending.to_string_lossy().to_uppercase());
        }
        let staging = Path::parse(format!("{root}/{hidden}"))?;
        Ok(Some(Self {
            name,
            store,
            root,
            staging,
            used,
        }))
    }

    /// Folders by other keys may hold the same rows too.
    fn check_free(&self, folder: &str) -> Result<()> {
        fn keys(folder: &str) -> impl Iterator<Item = &str> {
            folder
                .split('/')
                .filter_map(|part| Some(part.split_once('=')?.0))
        }
        let is_in_the_way = |used: &&String| {
            *used == folder
                || (used.is_empty() || used.contains('=')) && keys(used).ne(keys(folder))
        };
        match self.used.iter().find(is_in_the_way) {
            Some(used) => exec_err!(
                "{}/{used} already holds files, and these rows would be read beside theirs; remove them first",
                self.name.trim_end_matches('/')
            ),
            None => Ok(()),
        }
    }

    /// Moves the files of an export that has ended into place, or else removes them.
    pub(crate) async fn take_in<T>(folder: Option<Self>, outcome: Result<T>) -> Result<T> {
        match folder {
            Some(folder) => folder.settle(outcome).await,
            None => outcome,
        }
    }

    async fn settle<T>(self, outcome: Result<T>) -> Result<T> {
        let files = files_below(&*self.store, &self.staging).await?;
        let outcome = outcome.and_then(|done| {
            let folders: HashSet<_> = files.iter().map(|file| folder_of(file)).collect();
            folders
                .into_iter()
                .try_for_each(|folder| self.check_free(folder))?;
            Ok(done)
        });
        for file in files {
            let [from, to] =
                [&self.staging, &self.root].map(|folder| Path::parse(format!("{folder}/{file}")));
            match outcome {
                Ok(_) => self.store.rename(&from?, &to?).await?,
                Err(_) => self.store.delete(&from?).await?,
            }
        }
        // A disk keeps the empty folders.
        if url_of(&self.name)?.scheme() == "file" {
            drop(std::fs::remove_dir_all(format!("/{}", self.staging)));
        }
        outcome
    }
}

/// Their paths below the folder.
async fn files_below(store: &dyn ObjectStore, folder: &Path) -> Result<Vec<String>> {
    let files = store.list(Some(folder)).map_ok(|file| {
        file.location.as_ref()[folder.as_ref().len()..]
            .trim_start_matches('/')
            .to_owned()
    });
    Ok(files.try_collect().await?)
}

fn folder_of(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}
