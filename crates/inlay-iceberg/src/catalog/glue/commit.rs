//! Turns a change into the one request that makes it, or refuses it. Two requests would not be atomic.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Glue, NOT_FOUND, entry, name_of};
use crate::catalog::http::malformed;
use crate::catalog::{CatalogChange, Kind, Name, Provenance, Swap};
use crate::error::invalid;
use crate::storage::Storage;
use crate::{Error, Result, json};

/// Glue's ways of saying that another writer was quicker.
const CONFLICTS: [&str; 4] = [
    "AlreadyExistsException",
    "ConcurrentModificationException",
    "VersionMismatchException",
    NOT_FOUND,
];

impl Glue {
    pub(super) async fn commit(self: &Arc<Self>, change: &CatalogChange) -> Result<()> {
        let (moves, reads): (Vec<_>, Vec<_>) =
            (change.swaps.iter()).partition(|(_, swap)| swap.from != swap.to);
        for (name, swap) in &moves {
            if matches!(&swap.origin, Some(Provenance::Named(old)) if old != *name) {
                return Err(Error::Unsupported("renaming a table in Glue".into()));
            }
            if swap.to.as_ref().is_some_and(|to| to.kind == Kind::View) {
                return Err(Error::Unsupported("a view in Glue".into()));
            }
        }
        let (created, dropped) = (&change.create_namespaces, &change.drop_namespaces);
        if moves.len() + created.len() + dropped.len() > 1 {
            let tables = moves.iter().map(|(name, _)| name.to_string());
            let all = Vec::from_iter(tables.chain(created.iter().chain(dropped).cloned()));
            let what = format!("in Glue, one commit that changes {}", all.join(" and "));
            return Err(Error::Unsupported(what));
        }
        for (name, swap) in reads {
            self.expected(name, swap).await?;
        }
        let (operation, body) = if let Some((name, swap)) = moves.first() {
            self.request_for(name, swap).await?
        } else if let Some(namespace) = created.first() {
            check_name(namespace)?;
            (
                "CreateDatabase",
                json!({"DatabaseInput": {"Name": namespace}}),
            )
        } else if let Some(namespace) = dropped.first() {
            // Glue would delete its tables with it, and those of other formats too.
            if let Some(table) = self.tables(namespace).await?.first() {
                let table = name_of(table)?;
                return Err(invalid!(
                    "the schema {namespace} still holds the table {table}"
                ));
            }
            ("DeleteDatabase", json!({"Name": namespace}))
        } else {
            return Ok(());
        };
        match self.send(operation, body).await? {
            Ok(_) => Ok(()),
            Err(refusal) if CONFLICTS.contains(&refusal.kind.as_str()) => {
                Err(Error::Conflict(refusal.to_string()))
            }
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// Glue's table, if its pointer is still that which the swap starts from.
    async fn expected(self: &Arc<Self>, name: &Name, swap: &Swap) -> Result<Option<Value>> {
        let table = self.table(name).await?;
        let from = swap.from.as_ref().map(|from| from.location.as_str());
        match table.as_ref().and_then(entry::metadata_file) == from {
            true => Ok(table),
            false => Err(Error::Conflict(format!("another writer changed {name}"))),
        }
    }

    async fn request_for(self: &Arc<Self>, name: &Name, swap: &Swap) -> Result<(&str, Value)> {
        let mut body = json!({"DatabaseName": name.namespace});
        let Some(to) = &swap.to else {
            self.expected(name, swap).await?;
            body["Name"] = json!(name.name);
            return Ok(("DeleteTable", body));
        };
        // This comes first, so that the version is as fresh as it can be.
        let (_, metadata) = json::parse(&to.location, &self.stores.read(&to.location).await?)?;
        let old = self.expected(name, swap).await?;
        check_is_iceberg(name, old.as_ref())?;
        body["TableInput"] = entry::input(&name.name, &to.location, &metadata, old.as_ref());
        let Some(old) = old else {
            return check_name(&name.name).map(|()| ("CreateTable", body));
        };
        // Without it, Glue would take the update whatever came between.
        let version = old["VersionId"].as_str();
        body["VersionId"] = json!(version.ok_or_else(|| malformed("VersionId"))?);
        body["SkipArchive"] = json!(self.skips_archive);
        Ok(("UpdateTable", body))
    }
}

/// Glue would put a name into lower case, and Iceberg's other clients take only these characters.
pub(super) fn check_name(name: &str) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    match name.len() <= 255 && name.chars().all(is_plain) {
        true => Ok(()),
        false => Err(invalid!(
            "{name} cannot be a name in Glue, which takes up to 255 lower-case letters, digits and underscores"
        )),
    }
}

pub(super) fn check_is_iceberg(name: &Name, table: Option<&Value>) -> Result<()> {
    match table.is_none_or(|table| entry::metadata_file(table).is_some()) {
        true => Ok(()),
        false => Err(invalid!("Glue has a table {name} that is no Iceberg table")),
    }
}
