//! A catalog of `.pyiceberg.yaml`, and of PyIceberg's variables, which come first.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};

use super::{Lookup, fault_in, folder_in, read};
use crate::connect::Settings;
use crate::failure::Failure;

/// These choose among PyIceberg's own parts, and say nothing about the catalog.
const OF_THE_CLIENT: [&str; 8] = [
    "downcast-ns-timestamp-to-us-on-write",
    "echo",
    "glue.max-retries",
    "glue.retry-mode",
    "init_catalog_tables",
    "pool_pre_ping",
    "py-io-impl",
    "s3.connect-timeout",
];

type Entries = BTreeMap<String, String>;

pub(super) fn look_up(name: &str) -> Result<Lookup, Failure> {
    let (mut found, mut source) = (Catalogs::default(), PathBuf::from("PYICEBERG_CATALOG__*"));
    let folders = [
        folder_in("PYICEBERG_HOME"),
        std::env::home_dir(),
        Some(".".into()),
    ];
    for file in folders
        .iter()
        .flatten()
        .map(|folder| folder.join(".pyiceberg.yaml"))
    {
        if let Some(text) = read(&file)?.filter(|text| !text.trim().is_empty()) {
            parse(&text, name, &mut found)
                .map_err(|cause| fault_in(&file, cause.without_snippet()))?;
            source = file;
            break;
        }
    }
    found.entries.extend(variables_of(name));
    match found.entries.is_empty() {
        true => Ok(Lookup::Others(found.others)),
        false => Ok(Lookup::Found(
            settings_of(name, found.entries, &source)?.into(),
        )),
    }
}

/// `PYICEBERG_CATALOG__PROD__S3__ACCESS_KEY_ID` is `s3.access-key-id` of `prod`.
fn variables_of(name: &str) -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(move |(variable, value)| {
        let variable = variable.into_string().ok()?.to_lowercase();
        let (catalog, key) = variable
            .strip_prefix("pyiceberg_catalog__")?
            .split_once("__")?;
        let key = key.replace("__", ".").replace('_', "-");
        (catalog.replace('_', "-") == name.to_lowercase())
            .then_some((key, value.into_string().ok()?))
    })
}

fn settings_of(name: &str, mut entries: Entries, source: &Path) -> Result<Settings, Failure> {
    entries.retain(|key, _| !OF_THE_CLIENT.contains(&key.as_str()));
    let kind = entries.remove("type").map(|kind| kind.to_lowercase());
    let catalog = match (kind.as_deref(), entries.remove("uri")) {
        (Some("glue"), _) => "glue:".to_owned(),
        (None | Some("rest" | "sql"), Some(uri)) => uri,
        (None | Some("rest" | "sql"), None) => {
            return Err(fault_in(
                source,
                format_args!("the catalog {name} has no uri"),
            ));
        }
        (Some(other), _) => {
            let cause = format!(
                "the catalog {name} is of the type {other}; Inlay opens rest, sql and glue"
            );
            return Err(fault_in(source, cause));
        }
    };
    let mut settings = Settings {
        catalog: Some(catalog),
        // A SQL catalog keeps its tables under this name.
        catalog_name: Some(name.to_owned()),
        properties: entries,
        ..Settings::default()
    };
    if !settings.is_rest() {
        settings.location = settings.properties.remove("warehouse");
    }
    Ok(settings)
}

#[derive(Default)]
struct Catalogs {
    /// Those of the one that is looked for.
    entries: Entries,
    others: Vec<String>,
}

/// Reads the one catalog as text, so that an id such as `012345` stays as it is. Others may hold anything.
fn parse(text: &str, name: &str, found: &mut Catalogs) -> Result<(), serde_saphyr::Error> {
    let top = Level {
        is_top: true,
        name,
        found,
    };
    serde_saphyr::with_deserializer_from_str(text, |yaml| top.deserialize(yaml))
}

struct Level<'a> {
    is_top: bool,
    name: &'a str,
    found: &'a mut Catalogs,
}

impl<'de> DeserializeSeed<'de> for Level<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<(), D::Error> {
        yaml.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Level<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if self.is_top && key == "catalog" {
                map.next_value_seed(Level {
                    is_top: false,
                    name: self.name,
                    found: self.found,
                })?;
            } else if !self.is_top && key.eq_ignore_ascii_case(self.name) {
                self.found.entries = map.next_value()?;
            } else {
                map.next_value::<IgnoredAny>()?;
                self.found.others.extend((!self.is_top).then_some(key));
            }
        }
        Ok(())
    }
}
