//! Knows a local file again under another path, by its size, its time and its bytes.

use std::collections::HashMap;
use std::hash::Hasher;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use inlay_iceberg::LoadedFile;
use inlay_iceberg::hive::{self, Folder};
use twox_hash::XxHash64;

use super::input::Input;

/// The paths of the files that a table has had, by what they were like.
#[derive(Default)]
pub(super) struct Twins<'a>(HashMap<&'a LoadedFile, Vec<&'a str>>);

/// What a file is to those that were like it.
pub(super) enum Kinship {
    /// There are none, or it is a copy.
    None,
    /// It is a link, or one leads to it.
    Linked,
    /// It has their name, and they have all left their places.
    Moved,
}

impl<'a> Twins<'a> {
    pub(super) fn add(&mut self, address: &'a str, looks: &'a LoadedFile) {
        self.0.entry(looks).or_default().push(address);
    }

    pub(super) fn kinship(&self, file: &Input, looks: &LoadedFile) -> Kinship {
        // The same bytes are other rows in a folder that gives a column another value.
        let disagrees = |old: &Folder| {
            (file.folders.iter()).any(|now| now.column == old.column && now.value != old.value)
        };
        let twins = self
            .0
            .get(looks)
            .filter(|_| is_local(file))
            .into_iter()
            .flatten();
        let twins = Vec::from_iter(twins.filter(|old| !hive::folders(old).iter().any(disagrees)));
        let has_left = |old: &&str| match hash(old) {
            Ok(digest) => digest != looks.digest,
            Err(cause) => cause.kind() == io::ErrorKind::NotFound,
        };
        let real = |path: &str| Path::new(path).canonicalize().ok();
        let is_same =
            |old: &str| is_link(old) || real(old).is_some_and(|at| Some(at) == real(&file.address));
        let namesakes = twins
            .iter()
            .filter(|old| file_name(old) == file_name(&file.address));
        let mut namesakes = namesakes.copied().peekable();
        if twins
            .iter()
            .any(|old| is_link(&file.address) || is_same(old))
        {
            Kinship::Linked
        } else if namesakes.peek().is_some() && namesakes.all(has_left) {
            Kinship::Moved
        } else {
            Kinship::None
        }
    }
}

pub(super) fn is_local(file: &Input) -> bool {
    file.address.starts_with('/')
}

pub(super) fn file_name(address: &str) -> &str {
    address.rsplit('/').next().unwrap_or(address)
}

/// The number of symbolic links on the way to a file.
pub(super) fn links_in(file: &Input) -> usize {
    let way = Path::new(&file.address)
        .ancestors()
        .filter(|_| is_local(file));
    way.filter(|step| step.is_symlink()).count()
}

fn is_link(address: &str) -> bool {
    std::fs::symlink_metadata(address).is_ok_and(|own| {
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::nlink(&own) > 1 {
            return true;
        }
        own.is_symlink()
    })
}

pub(super) fn hash(path: &str) -> io::Result<String> {
    let mut bytes = BufReader::with_capacity(256 << 10, std::fs::File::open(path)?);
    let mut hasher = XxHash64::with_seed(0);
    while let part @ [_, ..] = bytes.fill_buf()? {
        hasher.write(part);
        let length = part.len();
        bytes.consume(length);
    }
    Ok(format!("xxh64:{:016x}", hasher.finish()))
}
