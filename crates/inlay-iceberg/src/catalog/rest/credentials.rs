//! What a server hands out with a table: credentials for its files, and a token for its commits.

use std::sync::Arc;

use futures::FutureExt;
use serde_json::Value;

use super::{Server, properties_in};
use crate::Properties;
use crate::catalog::{Kind, Name};
use crate::storage::{Grant, location};

impl Server {
    /// Takes them from the reply to the load of a table.
    pub(super) fn take_credentials(self: &Arc<Self>, name: &Name, loaded: &Value) {
        let mut config = properties_in(&loaded["config"]);
        match config.get("token") {
            Some(token) => self
                .table_tokens
                .lock()
                .insert(name.clone(), token.to_owned()),
            None => self.table_tokens.lock().remove(name),
        };
        config.0.retain(|key, _| {
            ["s3.", "gcs.", "adls.", "client."]
                .iter()
                .any(|store| key.starts_with(store))
        });
        let vended = loaded["storage-credentials"]
            .as_array()
            .into_iter()
            .flatten();
        let vended =
            vended.filter_map(|one| Some((one["prefix"].as_str()?, properties_in(&one["config"]))));
        let vended: Vec<(&str, Properties)> = vended.collect();

        // Two tables may each get credentials for a whole bucket that only open their own folders.
        let (metadata, prefixes) = (
            &loaded["metadata"],
            vended.iter().map(|(prefix, _)| *prefix),
        );
        let own = &metadata["properties"];
        let folders = [
            &metadata["location"],
            &own["write.data.path"],
            &own["write.metadata.path"],
        ];
        for prefix in folders
            .into_iter()
            .filter_map(Value::as_str)
            .chain(prefixes)
        {
            let covers = |(start, _): &&(&str, _)| {
                prefix.starts_with(start)
                    || location::is_within(&location::normal(prefix), &location::normal(start))
            };
            let best = vended
                .iter()
                .filter(covers)
                .max_by_key(|(start, _)| start.len());
            let properties = best.map_or(config.clone(), |(_, best)| config.under(best));
            if properties.0.is_empty() {
                continue;
            }
            let (server, name) = (Arc::downgrade(self), name.clone());
            let renew = Arc::new(move || {
                let (server, name) = (server.upgrade(), name.clone());
                let load = async move {
                    match server {
                        Some(server) => server.load(&name, Kind::Table).await.map(drop),
                        None => Ok(()),
                    }
                };
                load.boxed()
            });
            self.stores.grant(prefix, Grant { properties, renew });
        }
    }
}
