//! An Iceberg table as Glue describes it. Only the parameters count; the rest is for people and crawlers.

use itertools::Itertools;
use serde_json::{Value, json};

/// What an update would clear if it were not sent again.
const KEPT: [&str; 6] = [
    "Description",
    "Owner",
    "Parameters",
    "PartitionKeys",
    "Retention",
    "StorageDescriptor",
];

/// `None` for a table of another format.
pub(super) fn metadata_file(table: &Value) -> Option<&str> {
    let parameter = |name| table["Parameters"][name].as_str();
    parameter("metadata_location")
        .filter(|_| parameter("table_type").is_some_and(|of| of.eq_ignore_ascii_case("iceberg")))
}

/// The `TableInput` that points to a metadata file. It keeps what others have added to the `old` table.
pub(super) fn input(name: &str, file: &str, metadata: &Value, old: Option<&Value>) -> Value {
    let old = old.unwrap_or(&Value::Null);
    let kept = KEPT.into_iter().filter_map(|key| {
        let is_whole = ["Parameters", "StorageDescriptor"].contains(&key);
        let value = old
            .get(key)
            .filter(|own| own.is_object() || !is_whole && !own.is_null());
        Some((key, value?.clone()))
    });
    let mut input = Value::from_iter(kept);
    input["Name"] = json!(name);
    input["TableType"] = json!("EXTERNAL_TABLE");
    if let Some(comment) = metadata["properties"]["comment"].as_str() {
        input["Description"] = json!(shortened(comment, 2048));
    }
    let parameters = &mut input["Parameters"];
    parameters["table_type"] = json!("ICEBERG");
    parameters["metadata_location"] = json!(file);
    if let Some(previous) = metadata_file(old) {
        parameters["previous_metadata_location"] = json!(previous);
    }
    let schema = items(&metadata["schemas"])
        .find(|schema| schema["schema-id"] == metadata["current-schema-id"])
        .unwrap_or(&metadata["schema"]);
    let known = &old["StorageDescriptor"]["Columns"];
    let storage = &mut input["StorageDescriptor"];
    storage["Location"] = metadata["location"].clone();
    storage["Columns"] = items(&schema["fields"])
        .map(|field| column(field, known))
        .collect();
    input
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Glue refuses a comment that is too long, or has more than one line.
fn shortened(text: &str, most: usize) -> String {
    let plain = |c: char| if c.is_control() { ' ' } else { c };
    text[..text.floor_char_boundary(most)]
        .chars()
        .map(plain)
        .collect()
}

fn column(field: &Value, known: &Value) -> Value {
    let name = text(&field["name"]);
    let mut column = json!({
        "Name": name,
        "Type": hive_type(&field["type"]),
        "Parameters": {
            "iceberg.field.id": field["id"].to_string(),
            "iceberg.field.optional": (field["required"] != true).to_string(),
            "iceberg.field.current": "true",
        },
    });
    let old = items(known).find(|old| text(&old["Name"]).eq_ignore_ascii_case(name));
    if let Some(comment) = (field["doc"].as_str()).or(old.and_then(|old| old["Comment"].as_str())) {
        column["Comment"] = json!(shortened(comment, 255));
    }
    column
}

fn hive_type(of: &Value) -> String {
    match (of.as_str(), text(&of["type"])) {
        (Some("long"), _) => "bigint".into(),
        (Some("time" | "uuid"), _) => "string".into(),
        (Some(name), _) if name.starts_with("timestamp") => "timestamp".into(),
        (Some(name), _) if name.starts_with("fixed") => "binary".into(),
        (Some(name), _) => name.replace(' ', ""),
        (None, "list") => format!("array<{}>", hive_type(&of["element"])),
        (None, "map") => format!("map<{},{}>", hive_type(&of["key"]), hive_type(&of["value"])),
        (None, _) => {
            let field = |own: &Value| format!("{}:{}", text(&own["name"]), hive_type(&own["type"]));
            format!("struct<{}>", items(&of["fields"]).map(field).join(","))
        }
    }
}
