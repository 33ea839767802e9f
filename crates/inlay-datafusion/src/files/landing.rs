//! Tells the new files of a landing folder from those that a table has had.
//!
//! A file is known by its path. Its size and time tell quickly that it is as it was, and where the time differs,
//! its digest decides.

use std::collections::HashMap;
use std::hash::Hasher;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use datafusion::common::{exec_err, plan_err};
use datafusion::execution::SessionState;
use futures::{StreamExt, TryStreamExt, stream};
use inlay_iceberg::{LoadedFile, LoadedFiles};
use inlay_text::{Target, unreadable};
use twox_hash::XxHash64;

use super::input::Input;
use super::locate::{Listing, from_home};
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
        let listing = Listing::of(state, &path, format).await?;
        listing.check_place_exists()?;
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

        let mut by_looks = HashMap::<_, Vec<_>>::new();
        for (address, old) in loaded.iter().filter(|_| !looks.is_empty()) {
            by_looks
                .entry((file_name(address), old))
                .or_default()
                .push(address);
        }
        let (mut files, mut renewed) = (Vec::new(), LoadedFiles::new());
        for (file, now) in looks {
            let twins = by_looks.get(&(file_name(&file.address), &now));
            let is_moved =
                is_local(&file) && twins.is_some_and(|old| is_one_of(&file.address, old));
            match loaded.get(&file.address) {
                Some(old) if old.digest != now.digest => changed.push(file),
                None if !is_moved => files.push((file, now)),
                Some(_) | None => drop(renewed.insert(file.address.clone(), now)),
            }
        }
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

fn is_ready(file: &Input, min_age: Option<Duration>) -> bool {
    let name = file.name.to_lowercase();
    let age = SystemTime::now().duration_since(file.meta.last_modified.into());
    file.meta.size > 0
        && !UNFINISHED.iter().any(|ending| name.ends_with(ending))
        && min_age.is_none_or(|least| age.unwrap_or_default() >= least)
}

fn is_local(file: &Input) -> bool {
    file.address.starts_with('/')
}

fn file_name(address: &str) -> &str {
    address.rsplit('/').next().unwrap_or(address)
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

/// Whether a local file is no copy of those that looked the same: they are gone, or a link leads from one of them to it.
fn is_one_of(address: &str, twins: &[&String]) -> bool {
    let real = |path: &str| Path::new(path).canonicalize().ok();
    let is_gone =
        |old: &&String| old.starts_with('/') && matches!(Path::new(old).try_exists(), Ok(false));
    twins.iter().all(is_gone)
        || real(address).is_some_and(|own| twins.iter().any(|old| real(old).as_ref() == Some(&own)))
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

fn hash(path: &str) -> io::Result<String> {
    let mut bytes = BufReader::with_capacity(256 << 10, std::fs::File::open(path)?);
    let mut hasher = XxHash64::with_seed(0);
    while let part @ [_, ..] = bytes.fill_buf()? {
        hasher.write(part);
        let length = part.len();
        bytes.consume(length);
    }
    Ok(format!("xxh64:{:016x}", hasher.finish()))
}
