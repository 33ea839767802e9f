//! Tells the new files of a landing folder from those that a table has had.
//!
//! A file is known by its path. Its size and time tell quickly that it is as it was, and where the time differs,
//! its digest decides.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use datafusion::common::{exec_err, plan_err};
use datafusion::execution::SessionState;
use futures::{StreamExt, TryStreamExt, stream};
use inlay_iceberg::{LoadedFile, LoadedFiles};
use inlay_text::{Target, unreadable};

use super::input::Input;
use super::locate::{Listing, from_home};
use super::twins::{Kinship, Twins, file_name, hash, is_local, links_in};
use super::{Format, standard_input};
use crate::Result;
use crate::task::{blocking, warnings_of};

/// What uploaders call a file until it is complete.
const UNFINISHED: [&str; 8] = [
    ".tmp",
    ".temp",
    ".part",
    ".partial",
    ".filepart",
    ".crdownload",
    ".inprogress",
    "._copying_",
];

/// The files of a folder that are to be loaded now.
pub(crate) struct NewFiles {
    path: String,
    format: Option<Format>,
    /// Each with what it was like before it was read.
    files: Vec<(Arc<Input>, LoadedFile)>,
    /// Those that were loaded, and have another time or place by now.
    renewed: LoadedFiles,
    /// The number of files that are left out because they were loaded.
    pub(crate) skipped: u64,
}

impl NewFiles {
    /// Leaves out the files that were written to within `min_age`, too.
    pub(crate) async fn find(
        state: &SessionState,
        (path, format): (&str, Option<Format>),
        target: &Target,
        loaded: &LoadedFiles,
        min_age: Option<Duration>,
    ) -> Result<Self> {
        if path == standard_input::PATH {
            return plan_err!("new_files_only needs files, and standard input is none");
        }
        let (path, warnings) = (from_home(path), warnings_of(state.config()));
        let mut listing = Listing::of(state, &path, format).await?;
        listing.check_place_exists()?;
        listing.leave_out_hidden_folders();
        let is_forgotten = |name: &&String| !file_name(name).starts_with('_') && is_finished(name);
        if let Some(other) = listing.unknown.iter().find(is_forgotten) {
            warnings.warn(format!(
                "{path}: {other} is not loaded, since its ending is that of no known format; name such files with a glob"
            ));
        }
        if let Some(other) = listing.passed_over.first().filter(|_| format.is_none()) {
            warnings.warn(format!(
                "{path}: only its Parquet files are loaded, and not {other}; name those with a glob, or by the option format"
            ));
        }
        let (mut unknown, mut changed, mut skipped) = (Vec::new(), Vec::new(), 0);
        for file in listing.into_inputs(state, Some(target)) {
            let is_same = |old: &LoadedFile| {
                (old.size, old.modified_us) == (file.meta.size, modified_us(&file))
                    && (is_local(&file) || old.digest == tag_of(&file))
            };
            match loaded.get(&file.address) {
                Some(old) if is_same(old) => skipped += 1,
                Some(old) if old.size != file.meta.size => changed.push(file),
                Some(_) => unknown.push(file),
                None => unknown.extend(Some(file).filter(|file| is_ready(file, min_age))),
            }
        }
        let looks = Vec::from_iter(unknown.into_iter().map(described));
        let looks = stream::iter(looks).buffered(state.config().target_partitions());
        let looks: Vec<_> = looks.try_collect().await?;

        let (mut files, mut renewed) = (Vec::new(), LoadedFiles::new());
        let mut twins = Twins::default();
        if !looks.is_empty() {
            loaded
                .iter()
                .for_each(|(address, old)| twins.add(address, old));
        }
        // Of the paths that lead to one file, that with the fewest links is loaded.
        let mut in_order = Vec::from_iter(&looks);
        in_order.sort_by_cached_key(|(file, _)| links_in(file));
        for (file, now) in in_order {
            match (loaded.get(&file.address), twins.kinship(file, now)) {
                (Some(old), _) if old.digest != now.digest => changed.push(file.clone()),
                (Some(_), _) | (None, Kinship::Moved) => {
                    renewed.insert(file.address.clone(), now.clone());
                }
                // A link is not remembered, since it may come to lead to another file.
                (None, Kinship::Linked) => skipped += 1,
                (None, Kinship::None) => {
                    twins.add(&file.address, now);
                    files.push((file.clone(), now.clone()));
                }
            }
        }
        files.sort_by(|(a, _), (b, _)| a.meta.location.cmp(&b.meta.location));
        if let [first, others @ ..] = &changed[..] {
            let others = match others.len() {
                0 => String::new(),
                count => format!(", and so have {count} more"),
            };
            warnings.warn(format!(
                "{} has changed since it was loaded{others}. What is new in a changed file is not loaded; \
                 put those rows in a file with a new name",
                first.name
            ));
        }
        Ok(Self {
            skipped: skipped + (renewed.len() + changed.len()) as u64,
            path,
            format,
            files,
            renewed,
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub(super) fn inputs(&self) -> Vec<Arc<Input>> {
        self.files.iter().map(|(file, _)| file.clone()).collect()
    }

    /// A file with nothing but a header may yet get its rows, so it stays new.
    pub(crate) fn keep_those_with_rows(&mut self, have_rows: &[bool]) {
        let mut have_rows = have_rows.iter();
        self.files.retain(|_| have_rows.next() != Some(&false));
    }

    /// What the table is to remember, once the files are read, and how many of them were. Fails if one was written to meanwhile.
    pub(crate) async fn into_record(self, state: &SessionState) -> Result<(LoadedFiles, u64)> {
        let listing = Listing::of(state, &self.path, self.format).await?;
        let now: HashMap<_, _> = listing
            .found
            .iter()
            .map(|file| (&file.location, file))
            .collect();
        let (mut record, count) = (self.renewed, self.files.len() as u64);
        for (file, before) in self.files {
            let own = &file.meta;
            if now.get(&own.location).is_some_and(|now| {
                (now.size, now.last_modified, &now.e_tag)
                    != (own.size, own.last_modified, &own.e_tag)
            }) {
                return exec_err!(
                    "{} changed while it was read, so nothing was loaded. Have its writer use a name that ends \
                     in .tmp until it is complete, or leave young files for later with an option such as min_age_seconds 60",
                    file.name
                );
            }
            record.insert(file.address.clone(), before);
        }
        Ok((record, count))
    }
}

fn is_finished(name: &str) -> bool {
    let name = name.to_lowercase();
    !UNFINISHED.iter().any(|ending| name.ends_with(ending))
}

fn is_ready(file: &Input, min_age: Option<Duration>) -> bool {
    let age = SystemTime::now().duration_since(file.meta.last_modified.into());
    file.meta.size > 0
        && is_finished(&file.name)
        && min_age.is_none_or(|least| age.unwrap_or_default() >= least)
}

fn modified_us(file: &Input) -> i64 {
    file.meta.last_modified.timestamp_micros()
}

/// A store without tags leaves only the time.
fn tag_of(file: &Input) -> String {
    match &file.meta.e_tag {
        Some(tag) => tag.trim_matches('"').to_owned(),
        None => modified_us(file).to_string(),
    }
}

async fn described(file: Arc<Input>) -> Result<(Arc<Input>, LoadedFile)> {
    let own = file.clone();
    let digest = match is_local(&file) {
        true => {
            blocking(move || hash(&own.address).map_err(|cause| own.failed_read(unreadable(cause))))
                .await?
        }
        false => tag_of(&file),
    };
    let now = LoadedFile {
        size: file.meta.size,
        modified_us: modified_us(&file),
        digest,
    };
    Ok((file, now))
}
