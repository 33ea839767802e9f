//! The settings of the coordinator's session that hold on the workers too, such as its time zone.

use std::collections::{BTreeMap, HashMap};

use datafusion::common::internal_datafusion_err;
use datafusion::config::ConfigOptions;
use http::{HeaderMap, HeaderValue};
use inlay_datafusion::Result;
use url::form_urlencoded;

const HEADER: &str = "inlay-settings";

/// These describe a machine, or only matter for planning.
const OWN: [&str; 6] = [
    "datafusion.catalog.",
    "datafusion.explain.",
    "datafusion.optimizer.",
    "datafusion.execution.target_partitions",
    "datafusion.execution.planning_concurrency",
    "datafusion.execution.sort_spill_reservation_bytes",
];

/// Those that are not at their defaults.
pub(crate) fn changed(options: &ConfigOptions) -> BTreeMap<String, String> {
    let usual: HashMap<_, _> = (ConfigOptions::new().entries().into_iter())
        .map(|entry| (entry.key, entry.value))
        .collect();
    let changed = options.entries().into_iter().filter(|entry| {
        usual
            .get(&entry.key)
            .is_some_and(|usual| *usual != entry.value)
            && !OWN.iter().any(|own| entry.key.starts_with(own))
    });
    changed
        .filter_map(|entry| Some((entry.key, entry.value?)))
        .collect()
}

pub(crate) fn write(options: &ConfigOptions, headers: &mut HeaderMap) -> Result<()> {
    let text = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(changed(options))
        .finish();
    let value = HeaderValue::try_from(text).map_err(|cause| internal_datafusion_err!("{cause}"))?;
    headers.insert(HEADER, value);
    Ok(())
}

pub(crate) fn read(headers: &HeaderMap, options: &mut ConfigOptions) -> Result<()> {
    let text = headers.get(HEADER).map_or(&[][..], HeaderValue::as_bytes);
    form_urlencoded::parse(text).try_for_each(|(key, value)| options.set(&key, &value))
}
