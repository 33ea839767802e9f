//! `config.toml`, with a table `[warehouses.NAME]` for each warehouse.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::{Table, Value};

use super::{Lookup, fault_in, folder_in, read};
use crate::connect::Settings;
use crate::failure::Failure;

const VERSION: u32 = 1;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// A file without one has version 1.
    version: Option<u32>,
    warehouses: BTreeMap<String, Table>,
}

pub(super) fn file() -> PathBuf {
    let home = || std::env::home_dir().unwrap_or_default().join(".config");
    let usual = || folder_in("XDG_CONFIG_HOME").unwrap_or_else(home);
    folder_in("INLAY_CONFIG").unwrap_or_else(|| usual().join("inlay").join("config.toml"))
}

pub(super) fn look_up(name: &str) -> Result<Lookup, Failure> {
    let file = file();
    let text = read(&file)?.unwrap_or_default();
    let mut config: Config = toml::from_str(&text).map_err(|cause: toml::de::Error| {
        let before = text.get(..cause.span().map_or(0, |span| span.start));
        let line = before.unwrap_or_default().matches('\n').count() + 1;
        fault_in(
            &file,
            format_args!("line {line}: {}", without_value(&cause)),
        )
    })?;
    if config.version.is_some_and(|own| own != VERSION) {
        return Err(fault_in(&file, "its version is of a later Inlay"));
    }
    let Some(mut own) = config.warehouses.remove(name) else {
        return Ok(Lookup::Others(config.warehouses.into_keys().collect()));
    };
    if let Some(Value::Table(properties)) = own.get_mut("properties") {
        *properties = flattened(std::mem::take(properties));
    }
    let fault = |cause: &str| fault_in(&file, format_args!("the warehouse {name}: {cause}"));
    let mut settings = Settings::deserialize(own).map_err(|cause| fault(&without_value(&cause)))?;
    if settings.location.is_none() && settings.catalog.is_none() {
        return Err(fault("it needs a location or a catalog"));
    }
    anchor(&mut settings, &file);
    Ok(Lookup::Found(settings.into()))
}

/// The library's own message shows the line, or a value of the wrong type. Either may be a secret.
fn without_value(error: &toml::de::Error) -> String {
    match error.message().rsplit_once(", expected ") {
        Some((found, expected)) if found.starts_with("invalid ") => {
            format!("a value is not {expected}")
        }
        _ => error.message().to_owned(),
    }
}

/// TOML reads the key `s3.region` as a table within a table, and `true` as no text.
fn flattened(table: Table) -> Table {
    let pairs = table.into_iter().flat_map(|(key, value)| match value {
        Value::Table(inner) => {
            let within = |(name, value)| (format!("{key}.{name}"), value);
            flattened(inner).into_iter().map(within).collect()
        }
        Value::Boolean(flag) => vec![(key, flag.to_string().into())],
        Value::Integer(number) => vec![(key, number.to_string().into())],
        Value::Float(number) => vec![(key, number.to_string().into())],
        other => vec![(key, other)],
    });
    pairs.collect()
}

/// Has relative paths start at the file's folder, so that a name means the same from anywhere.
fn anchor(settings: &mut Settings, file: &Path) {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.into());
    let anchored = |path: &str| match path.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest).display().to_string(),
        None => file
            .parent()
            .unwrap_or(&file)
            .join(path)
            .display()
            .to_string(),
    };
    // To a REST catalog, a bare word is the name of one of its warehouses.
    let is_rest = settings.is_rest();
    let is_path = |text: &&mut String| {
        !text.is_empty() && !text.contains(':') && (!is_rest || text.starts_with(['.', '~']))
    };
    if let Some(location) = settings.location.as_mut().filter(is_path) {
        *location = anchored(location);
    }
    if let Some(uri) = &mut settings.catalog
        && let Some(rest) = uri.strip_prefix("sqlite:")
    {
        let path = (rest.strip_prefix("///").or(rest.strip_prefix("//"))).unwrap_or(rest);
        *uri = format!("sqlite:///{}", anchored(path));
    }
}
