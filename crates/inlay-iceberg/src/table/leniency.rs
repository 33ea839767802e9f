//! Makes metadata that the `iceberg` crate refuses into some that it holds.
//!
//! What a writer left out is filled in, as Iceberg for Java does. What the crate has no words for gets
//! a stand-in, and [`StandIns`] remembers what it stands for.

use std::borrow::Cow;
use std::collections::BTreeMap;

use iceberg::spec::{PrimitiveType, Schema, Transform};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{Error, Result};

type Object = Map<String, Value>;

/// Format 1 numbers the fields of each partition spec from here.
const FIRST_PARTITION_ID: i64 = 1000;

/// A type that Arrow has none for, so that no query can read it.
const UNREADABLE: &str = "fixed[0]";

/// What a metadata file says and the table in memory does not.
#[derive(Debug, Default)]
pub(crate) struct StandIns {
    /// By field id. The crate refuses them before format 3, and PyIceberg writes them.
    initial_defaults: BTreeMap<i64, Value>,
    /// The names of unknown types, by field id.
    types: BTreeMap<i64, String>,
    /// The name of any transform that is not known.
    transform: Option<String>,
}

impl StandIns {
    /// Mends the JSON of a table's metadata.
    pub(super) fn put_into(metadata: &mut Value) -> Self {
        fill_in(metadata);
        let (mut found, has_defaults) = (Self::default(), metadata["format-version"] == 3);
        for schema in schemas(metadata) {
            each_field(schema, &mut |id, key, field| {
                if !has_defaults && let Some(default) = field.remove("initial-default") {
                    (found.initial_defaults).extend((!default.is_null()).then_some((id, default)));
                }
                found.replace_type(id, key, field);
            });
        }
        for field in transformed_fields(metadata) {
            found.replace_transform(field);
        }
        found
    }

    fn replace_type(&mut self, id: i64, key: &str, field: &mut Object) {
        let stand_in = match field.get(key).and_then(Value::as_str) {
            None | Some("variant") => return,
            Some(name) if serde_json::from_value::<PrimitiveType>(json!(name)).is_ok() => return,
            // No file has such a column, so it reads as NULL.
            Some("unknown") => "string",
            Some(_) => UNREADABLE,
        };
        if let Some(Value::String(name)) = field.insert(key.into(), json!(stand_in)) {
            self.types.insert(id, name);
        }
        field.retain(|key, _| !key.ends_with("-default"));
    }

    fn replace_transform(&mut self, field: &mut Object) {
        let sources = field.remove("source-ids").unwrap_or_default();
        if !sources[0].is_null() {
            field.entry("source-id").or_insert(sources[0].clone());
        }
        let name = field
            .get("transform")
            .and_then(Value::as_str)
            .unwrap_or_default();
        if !sources[1].is_null() || matches!(name.parse(), Err(_) | Ok(Transform::Unknown)) {
            self.transform = Some(name.to_owned());
            field.insert("transform".into(), json!(Transform::Unknown));
        }
    }

    /// Why the metadata could not be written again as it was, if so.
    pub(super) fn obstacle(&self) -> Option<String> {
        // A write copies a geometry as it is, but would store a value where only NULL may be.
        let is_spatial =
            |name: &&String| name.starts_with("geometry") || name.starts_with("geography");
        let of_type = (self.types.values().find(|name| !is_spatial(name)))
            .map(|name| format!("has a column of type {name}"));
        of_type.or(self
            .transform
            .as_ref()
            .map(|name| format!("uses the transform {name}")))
    }

    pub(super) fn type_of(&self, field_id: i32) -> Option<&str> {
        self.types.get(&field_id.into()).map(String::as_str)
    }

    /// Puts the initial defaults and the unknown types back into the JSON of metadata.
    pub(super) fn restore(&self, json: &mut Value) {
        schemas(json).for_each(|schema| self.restore_schema(schema));
    }

    /// The same for the JSON of one schema.
    pub(crate) fn restore_schema(&self, schema: &mut Value) {
        self.restore_defaults(schema);
        each_field(schema, &mut |id, key, field| {
            if let Some(name) = self.types.get(&id) {
                field.insert(key.into(), json!(name));
            }
        });
    }

    fn restore_defaults(&self, schema: &mut Value) {
        each_field(schema, &mut |id, _, field| {
            if let Some(default) = self.initial_defaults.get(&id) {
                field.insert("initial-default".into(), default.clone());
            }
        });
    }

    /// Whether [`Self::restore`] has nothing to put back.
    pub(crate) fn is_empty(&self) -> bool {
        self.initial_defaults.is_empty() && !self.has_types()
    }

    pub(super) fn has_types(&self) -> bool {
        !self.types.is_empty()
    }

    /// A schema of the table with its initial defaults.
    pub(crate) fn with_defaults<'a>(&self, schema: &'a Schema) -> Result<Cow<'a, Schema>> {
        match !self.initial_defaults.is_empty() {
            true => edited(schema, |json| self.restore_defaults(json)).map(Cow::Owned),
            false => Ok(Cow::Borrowed(schema)),
        }
    }
}

/// A value after a change of its JSON, which reaches what the `iceberg` crate keeps private.
pub(crate) fn edited<T: Serialize + DeserializeOwned>(
    value: &T,
    change: impl FnOnce(&mut Value),
) -> Result<T> {
    let mut json = serde_json::to_value(value).map_err(Error::internal)?;
    change(&mut json);
    serde_json::from_value(json).map_err(|cause| Error::Invalid(cause.to_string()))
}

fn fill_in(metadata: &mut Value) {
    let mut last_id = FIRST_PARTITION_ID - 1;
    for spec in specs(metadata) {
        for (id, field) in (FIRST_PARTITION_ID..).zip(objects(Some(spec))) {
            let id = field.entry("field-id").or_insert(json!(id)).as_i64();
            last_id = last_id.max(id.unwrap_or_default());
        }
    }
    let (is_first_format, mut last_number) = (metadata["format-version"] == 1, 0);
    for snapshot in objects(metadata.get_mut("snapshots")) {
        let number = snapshot.entry("sequence-number").or_insert(json!(0));
        last_number = last_number.max(number.as_i64().unwrap_or_default());
        if !is_first_format {
            snapshot.entry("summary").or_insert(json!({}));
        }
        // Of all operations, this one promises the least.
        if let Some(summary) = snapshot.get_mut("summary").and_then(Value::as_object_mut) {
            summary.entry("operation").or_insert(json!("overwrite"));
        }
    }
    let unsorted = json!([{"order-id": 0, "fields": []}]);
    let defaults = [
        ("last-partition-id", json!(last_id)),
        ("last-sequence-number", json!(last_number)),
        ("next-row-id", json!(0)),
        ("sort-orders", unsorted),
        ("default-sort-order-id", json!(0)),
    ];
    if let Some(all) = metadata.as_object_mut() {
        for (key, default) in defaults {
            all.entry(key).or_insert(default);
        }
    }
}

/// The objects in an array, if there is one.
pub(crate) fn objects(array: Option<&mut Value>) -> impl Iterator<Item = &mut Object> {
    (array.and_then(Value::as_array_mut).into_iter().flatten()).filter_map(Value::as_object_mut)
}

/// The value of the key `one`, which format 1 has, and the items of the array `many`.
fn one_and_many<'a>(of: &'a mut Value, one: &str, many: &str) -> Vec<&'a mut Value> {
    let mut found = Vec::new();
    for (key, value) in of.as_object_mut().into_iter().flatten() {
        if key == one {
            found.push(value);
        } else if key == many {
            found.extend(value.as_array_mut().into_iter().flatten());
        }
    }
    found
}

fn schemas(of: &mut Value) -> impl Iterator<Item = &mut Value> {
    one_and_many(of, "schema", "schemas").into_iter()
}

/// The array of fields of each partition spec.
pub(super) fn specs(metadata: &mut Value) -> impl Iterator<Item = &mut Value> {
    let all = one_and_many(metadata, "partition-spec", "partition-specs").into_iter();
    all.filter_map(|spec| match spec.is_array() {
        true => Some(spec),
        false => spec.get_mut("fields"),
    })
}

/// The fields of all partition specs and sort orders.
fn transformed_fields(metadata: &mut Value) -> impl Iterator<Item = &mut Object> {
    let lists = (metadata.as_object_mut().into_iter().flatten()).flat_map(|(key, value)| match key
        .as_str()
    {
        "partition-spec" => vec![value],
        "partition-specs" | "sort-orders" => (objects(Some(value)))
            .filter_map(|one| one.get_mut("fields"))
            .collect(),
        _ => Vec::new(),
    });
    lists.flat_map(|fields| objects(Some(fields)))
}

/// Gives the id of each field within a type, the key of its type, and the object that has both.
fn each_field(of_type: &mut Value, visit: &mut dyn FnMut(i64, &str, &mut Object)) {
    let mut within = |holder: &mut Object, id: &str, key: &str| {
        if let Some(id) = holder.get(id).and_then(Value::as_i64) {
            visit(id, key, holder);
            (holder.get_mut(key).into_iter()).for_each(|inner| each_field(inner, visit));
        }
    };
    objects(of_type.get_mut("fields")).for_each(|field| within(field, "id", "type"));
    if let Some(collection) = of_type.as_object_mut() {
        within(collection, "element-id", "element");
        within(collection, "key-id", "key");
        within(collection, "value-id", "value");
    }
}
