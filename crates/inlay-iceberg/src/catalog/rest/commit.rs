//! Turns a change into the one request that makes it, or refuses it. Two requests would not be atomic.

use std::sync::Arc;

use bytes::Bytes;
use iceberg::spec::{TableMetadata, ViewMetadata};
use iceberg::{TableRequirement, TableUpdate};
use serde_json::{Value, json};

use super::routes::*;
use super::{Provider, Server, lacking};
use crate::catalog::http::malformed;
use crate::catalog::{CatalogChange, Edit, Kind, Name, Pointer, Provenance, Swap};
use crate::error::invalid;
use crate::{Error, Result};

struct Request {
    route: Route,
    name: Name,
    body: Option<Value>,
}

impl Server {
    pub(super) async fn stage(
        self: &Arc<Self>,
        name: &Name,
        table: &TableMetadata,
    ) -> Result<Bytes> {
        match (self.provider, table.location()) {
            (Provider::Glue, "") => {
                return Err(invalid!(
                    "Glue needs a place for {name}; give its database a location, or open the catalog with an s3:// URL as the warehouse"
                ));
            }
            (Provider::Glue, _) | (Provider::S3Tables, "") => {
                return Err(Error::Unsupported("staging a table".into()));
            }
            (Provider::S3Tables, _) => {
                return Err(invalid!(
                    "S3 Tables chooses the place for {name}, so the warehouse must be the table bucket and no URL"
                ));
            }
            (Provider::Other, _) => {}
        }
        let mut call = self.call(CREATE_TABLE, name)?;
        call.body = Some(creation(name, table, true));
        let staged = match self.send(call).await? {
            Err(refusal)
                if refusal.is_unsupported()
                    || refusal.status == 400
                        && refusal.to_string().to_lowercase().contains("stage") =>
            {
                return Err(Error::Unsupported(refusal.to_string()));
            }
            reply => reply?,
        };
        self.take_credentials(name, &staged);
        let metadata = staged
            .get("metadata")
            .ok_or_else(|| malformed("metadata"))?;
        Ok(metadata.to_string().into())
    }

    pub(super) async fn commit(self: &Arc<Self>, change: &CatalogChange) -> Result<()> {
        let Some(Request { route, name, body }) = as_one(requests(change)?)? else {
            return Ok(());
        };
        let mut call = self.call(route, &name)?;
        (call.body, call.is_commit) = (body, true);
        if route == DROP_TABLE {
            // Some servers delete the files unless they are told not to. A PURGE is Inlay's own work.
            let purges = self.provider == Provider::S3Tables;
            (call.url).set_query(Some(&format!("purgeRequested={purges}")));
        }
        call.token = self
            .table_tokens
            .lock()
            .get(&name)
            .cloned()
            .filter(|_| route == COMMIT_TABLE);
        match self.send(call).await? {
            Ok(_) => Ok(()),
            Err(refusal) if refusal.is_unsupported() => Err(lacking(route)),
            Err(refusal)
                if refusal.is_missing() || refusal.status == 409 && route != DROP_NAMESPACE =>
            {
                Err(Error::Conflict(refusal.to_string()))
            }
            Err(refusal) => Err(refusal.into()),
        }
    }
}

fn as_one(mut requests: Vec<Request>) -> Result<Option<Request>> {
    if requests.len() < 2 {
        return Ok(requests.pop());
    }
    let is_creation = |one: &Request| {
        one.body
            .as_ref()
            .is_some_and(|body| body["requirements"][0]["type"] == "assert-create")
    };
    if requests
        .iter()
        .all(|one| one.route == COMMIT_TABLE && !is_creation(one))
    {
        let changes: Vec<_> = requests.into_iter().map(|one| one.body).collect();
        return Ok(Some(Request {
            route: COMMIT_TABLES,
            name: Name::new("", ""),
            body: Some(json!({"table-changes": changes})),
        }));
    }
    let step = |one: &Request| {
        let what = if is_creation(one) {
            CREATE_TABLE.2
        } else {
            one.route.2
        };
        format!("{what} ({})", one.name.to_string().trim_end_matches('.'))
    };
    let steps: Vec<_> = requests.iter().map(step).collect();
    Err(Error::Unsupported(format!(
        "in a REST catalog, one commit for {}",
        steps.join(" and ")
    )))
}

/// A table that was only read gets none. Servers differ in whether they take a commit without updates.
fn requests(change: &CatalogChange) -> Result<Vec<Request>> {
    let mut requests = Vec::new();
    let mut add = |route, name: &Name, body| {
        requests.push(Request {
            route,
            name: name.clone(),
            body,
        })
    };
    for namespace in &change.create_namespaces {
        add(
            CREATE_NAMESPACE,
            &Name::new(namespace, ""),
            Some(json!({"namespace": levels(namespace), "properties": {}})),
        );
    }
    for (
        name,
        Swap {
            from,
            to,
            origin,
            edit,
        },
    ) in &change.swaps
    {
        let here = Some(Provenance::Named(name.clone()));
        if let Some(old) = from
            && !change.swaps.values().any(|swap| swap.origin == here)
        {
            add(
                if old.kind == Kind::View {
                    DROP_VIEW
                } else {
                    DROP_TABLE
                },
                name,
                None,
            );
        }
        let Some(to) = to else { continue };
        match origin {
            Some(Provenance::Named(old))
                if old != name
                    && change
                        .swaps
                        .get(old)
                        .is_some_and(|swap| swap.origin == here) =>
            {
                return Err(Error::Unsupported("SWAP WITH in a REST catalog".into()));
            }
            Some(Provenance::Named(old)) if old != name => {
                let route = if to.kind == Kind::View {
                    RENAME_VIEW
                } else {
                    RENAME_TABLE
                };
                add(
                    route,
                    old,
                    Some(json!({"source": identifier(old), "destination": identifier(name)})),
                );
            }
            Some(Provenance::File(file)) => add(
                REGISTER_TABLE,
                name,
                Some(json!({"name": name.name, "metadata-location": file})),
            ),
            _ => {}
        }
        match edit {
            Some(Edit::Table(requirements, updates)) => add(
                COMMIT_TABLE,
                name,
                Some(table_commit(name, requirements, updates)),
            ),
            Some(Edit::EmptyTable(table)) => {
                add(CREATE_TABLE, name, Some(creation(name, table, false)))
            }
            Some(Edit::View(view)) if origin.is_some() => add(
                REPLACE_VIEW,
                name,
                Some(view_commit(name, view, from.as_ref())),
            ),
            Some(Edit::View(view)) => {
                let body = json!({"name": name.name, "schema": view.current_schema(), "view-version": view.current_version(), "properties": view.properties()});
                add(CREATE_VIEW, name, Some(placed(body, view.location())));
            }
            None => {}
        }
    }
    for namespace in &change.drop_namespaces {
        add(DROP_NAMESPACE, &Name::new(namespace, ""), None);
    }
    Ok(requests)
}

fn levels(namespace: &str) -> Vec<&str> {
    namespace.split('.').collect()
}

fn identifier(name: &Name) -> Value {
    json!({"namespace": levels(&name.namespace), "name": name.name})
}

/// Without a location, the server chooses one.
fn placed(mut body: Value, location: &str) -> Value {
    if !location.is_empty() {
        body["location"] = json!(location);
    }
    body
}

fn creation(name: &Name, table: &TableMetadata, is_staged: bool) -> Value {
    let mut properties = table.properties().clone();
    properties.insert(
        "format-version".into(),
        (table.format_version() as u8).to_string(),
    );
    let body = json!({
        "name": name.name,
        "schema": table.current_schema(),
        "partition-spec": table.default_partition_spec(),
        "write-order": table.default_sort_order(),
        "stage-create": is_staged,
        "properties": properties,
    });
    placed(body, table.location())
}

fn table_commit(name: &Name, requirements: &[TableRequirement], updates: &[TableUpdate]) -> Value {
    let updates = updates.iter().flat_map(|update| match update {
        // Servers on Iceberg for Java before 1.9 take one snapshot at a time.
        TableUpdate::RemoveSnapshots { snapshot_ids } => {
            let one = |&id| {
                json!(TableUpdate::RemoveSnapshots {
                    snapshot_ids: vec![id]
                })
            };
            snapshot_ids.iter().map(one).collect()
        }
        other => vec![json!(other)],
    });
    json!({"identifier": identifier(name), "requirements": requirements, "updates": updates.collect::<Vec<_>>()})
}

/// A server numbers a new schema or version itself, and -1 stands for the one just added. One that
/// it already has does not count as added, and must be named by its id.
fn view_commit(name: &Name, view: &ViewMetadata, old: Option<&Pointer>) -> Value {
    let old = old.and_then(|old| serde_json::from_slice(&old.served.as_ref()?.1).ok());
    let (old, current): (Option<ViewMetadata>, _) = (old, view.current_version());
    let (mut updates, mut version, mut id) = (Vec::new(), json!(current), current.version_id());
    if old
        .iter()
        .all(|old| old.schema_by_id(current.schema_id()).is_none())
    {
        updates.push(json!({"action": "add-schema", "schema": view.current_schema()}));
        version["schema-id"] = json!(-1);
    }
    if old.iter().all(|old| old.version_by_id(id).is_none()) {
        updates.push(json!({"action": "add-view-version", "view-version": version}));
        id = -1;
    }
    updates.push(json!({"action": "set-current-view-version", "view-version-id": id}));
    if let Some(old) = old.filter(|old| old.properties() != view.properties()) {
        let mut removals = Vec::from_iter(old.properties().keys());
        removals.retain(|key| !view.properties().contains_key(*key));
        updates.push(json!({"action": "remove-properties", "removals": removals}));
        updates.push(json!({"action": "set-properties", "updates": view.properties()}));
    }
    json!({
        "identifier": identifier(name),
        "requirements": [{"type": "assert-view-uuid", "uuid": view.uuid()}],
        "updates": updates,
    })
}
