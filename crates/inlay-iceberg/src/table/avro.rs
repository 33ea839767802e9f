//! Parses manifest lists and manifests of every age.
//!
//! The `iceberg` crate holds each to the layout of one format version and to the entries of its
//! header, and so refuses many old ones. Here a field that is absent has its inherited value.

use std::collections::HashMap;
use std::sync::Arc;

use apache_avro::Reader;
use apache_avro::types::Value;
use iceberg::metadata_columns::RESERVED_FIELD_ID_DELETE_FILE_PATH;
use iceberg::spec::{
    DataFileBuilder, Datum, FieldSummary, Literal, ManifestContentType, ManifestFile,
    PrimitiveLiteral, PrimitiveType, Schema,
};

use super::LiveFile;
use super::files::Entry;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const DELETED: i32 = 2;

/// An Avro record, whose fields are taken out one by one.
struct Record(Vec<(String, Value)>);

pub(super) fn manifest_list(bytes: &[u8]) -> Result<Vec<ManifestFile>> {
    let manifest = |mut of: Record| {
        let mut count = |what: &str| {
            let (now, once) = (
                format!("{what}_files_count"),
                format!("{what}_data_files_count"),
            );
            (
                of.number(&now).or_else(|| of.number(&once)),
                of.number(&format!("{what}_rows_count")),
            )
        };
        let (added, existing, deleted) = (count("added"), count("existing"), count("deleted"));
        let summaries = of.list("partitions").map(|all| {
            let summary = |mut of: Record| FieldSummary {
                contains_null: of.take("contains_null") != Some(Value::Boolean(false)),
                contains_nan: of
                    .take("contains_nan")
                    .map(|flag| flag != Value::Boolean(false)),
                lower_bound: of.bytes("lower_bound").map(Into::into),
                upper_bound: of.bytes("upper_bound").map(Into::into),
            };
            all.map(Record::from).map(summary).collect()
        });
        Ok(ManifestFile {
            manifest_path: of.required("manifest_path", Record::text)?,
            manifest_length: of.required("manifest_length", Record::number)?,
            partition_spec_id: of.required("partition_spec_id", Record::number)?,
            content: of.number::<i32>("content").unwrap_or(0).try_into()?,
            sequence_number: of.number("sequence_number").unwrap_or(0),
            min_sequence_number: of.number("min_sequence_number").unwrap_or(0),
            added_snapshot_id: of.number("added_snapshot_id").unwrap_or(-1),
            added_files_count: added.0,
            existing_files_count: existing.0,
            deleted_files_count: deleted.0,
            added_rows_count: added.1,
            existing_rows_count: existing.1,
            deleted_rows_count: deleted.1,
            partitions: summaries,
            key_metadata: of.bytes("key_metadata"),
            first_row_id: of.number("first_row_id"),
        })
    };
    Reader::new(bytes)?
        .map(|value| manifest(value?.into()))
        .collect()
}

/// What a manifest list would say of a manifest that is in none.
pub(super) fn unlisted(location: String, bytes: &[u8], snapshot_id: i64) -> Result<ManifestFile> {
    let partition_spec_id = match Reader::new(bytes)?.user_metadata().get("partition-spec-id") {
        Some(id) => str::from_utf8(id)?.parse()?,
        None => 0,
    };
    Ok(ManifestFile {
        manifest_path: location,
        manifest_length: bytes.len() as i64,
        partition_spec_id,
        content: ManifestContentType::Data,
        sequence_number: 0,
        min_sequence_number: 0,
        added_snapshot_id: snapshot_id,
        added_files_count: None,
        existing_files_count: None,
        deleted_files_count: None,
        added_rows_count: None,
        existing_rows_count: None,
        deleted_rows_count: None,
        partitions: None,
        key_metadata: None,
        first_row_id: None,
    })
}

/// The live files of a manifest. `schema` types its bounds if it has no schema of its own.
///
/// The field of a transform that is not known has no type.
pub(super) fn manifest(
    bytes: &[u8],
    manifest: &ManifestFile,
    partition_type: &[Option<PrimitiveType>],
    schema: &Schema,
) -> Result<Vec<Arc<LiveFile>>> {
    let reader = Reader::new(bytes)?;
    let own = reader.user_metadata().get("schema");
    let own: Option<Schema> = own.and_then(|text| serde_json::from_slice(text).ok());
    let (path, mut files) = (
        Arc::<str>::from(manifest.manifest_path.as_str()),
        Vec::new(),
    );
    let mut next_row_id = manifest
        .first_row_id
        .filter(|_| manifest.content == ManifestContentType::Data);
    for value in reader {
        let mut entry = Record::from(value?);
        match entry.required("status", Record::number::<i32>)? {
            DELETED => continue,
            0 | 1 => {}
            other => return Err(format!("an entry has the status {other}").into()),
        }
        let mut file = Record::from(entry.required("data_file", Record::take)?);
        let rows: u64 = file.required("record_count", Record::number)?;
        // The live files without a first row id share out the ids of their manifest.
        let first_row_id = file.number("first_row_id").or_else(|| {
            let first = next_row_id?;
            next_row_id = first.checked_add(rows);
            first.try_into().ok()
        });
        let mut data = data_file(file, partition_type, own.as_ref().unwrap_or(schema))?;
        data.record_count(rows).first_row_id(first_row_id);
        let mut sequence = |name| entry.number(name).unwrap_or(manifest.sequence_number);
        files.push(Arc::new(LiveFile {
            entry: Some(Entry {
                manifest: path.clone(),
                sequence_number: sequence("sequence_number"),
                file_sequence_number: sequence("file_sequence_number"),
                snapshot_id: entry
                    .number("snapshot_id")
                    .unwrap_or(manifest.added_snapshot_id),
            }),
            ..LiveFile::new(
                data.partition_spec_id(manifest.partition_spec_id).build()?,
                manifest.partition_spec_id,
            )
        }));
    }
    Ok(files)
}

fn data_file(
    mut of: Record,
    partition_type: &[Option<PrimitiveType>],
    schema: &Schema,
) -> Result<DataFileBuilder> {
    let values = Record::from(of.required("partition", Record::take)?).0;
    if values.len() != partition_type.len() {
        return Err("a partition does not have the fields of its spec".into());
    }
    let partition = (values.into_iter().zip(partition_type))
        .map(|((_, value), of_type)| literal(value, of_type.as_ref()));
    let count = |_, pair: &mut Record| pair.number("value");
    // A bound that cannot be read is one that is not known.
    let bound = |id, pair: &mut Record| {
        let of_type = match id {
            RESERVED_FIELD_ID_DELETE_FILE_PATH => &PrimitiveType::String,
            _ => schema.field_by_id(id)?.field_type.as_primitive_type()?,
        };
        Datum::try_from_bytes(&pair.bytes("value")?, of_type.clone()).ok()
    };
    let mut file = DataFileBuilder::default();
    file.content(of.number::<i32>("content").unwrap_or(0).try_into()?)
        .file_path(of.required("file_path", Record::text)?)
        .file_format(of.required("file_format", Record::text)?.parse()?)
        .partition(partition.collect::<Result<_>>()?)
        .file_size_in_bytes(of.required("file_size_in_bytes", Record::number)?)
        .column_sizes(of.by_id("column_sizes", count))
        .value_counts(of.by_id("value_counts", count))
        .null_value_counts(of.by_id("null_value_counts", count))
        .nan_value_counts(of.by_id("nan_value_counts", count))
        .lower_bounds(of.by_id("lower_bounds", bound))
        .upper_bounds(of.by_id("upper_bounds", bound))
        .key_metadata(of.bytes("key_metadata").filter(|key| !key.is_empty()))
        .split_offsets(
            of.list("split_offsets")
                .and_then(|all| all.map(number).collect()),
        )
        .equality_ids(
            of.list("equality_ids")
                .and_then(|all| all.map(number).collect()),
        )
        .referenced_data_file(of.text("referenced_data_file"))
        .content_offset(of.number("content_offset"))
        .content_size_in_bytes(of.number("content_size_in_bytes"));
    if let Some(id) = of.number("sort_order_id") {
        file.sort_order_id(id);
    }
    Ok(file)
}

/// A partition value. One from before a promotion of its type stays as narrow as it was written.
fn literal(value: Value, of_type: Option<&PrimitiveType>) -> Result<Option<Literal>> {
    use {PrimitiveLiteral as L, PrimitiveType as T, Value as V};
    let bytes = |bytes: &[u8], of_type: &T| {
        Datum::try_from_bytes(bytes, of_type.clone()).map(|datum| datum.literal().clone())
    };
    let value = match (value, of_type) {
        (V::Union(_, inner), _) => return literal(*inner, of_type),
        (V::Null, _) => return Ok(None),
        // Delete files still apply by whether such values are equal.
        (value, None) => L::String(serde_json::Value::try_from(value)?.to_string()),
        (V::Boolean(value), Some(T::Boolean)) => L::Boolean(value),
        (V::Int(value) | V::Date(value), Some(T::Int | T::Long | T::Date)) => L::Int(value),
        (
            V::Long(value)
            | V::TimeMicros(value)
            | V::TimestampMicros(value)
            | V::TimestampNanos(value)
            | V::LocalTimestampMicros(value)
            | V::LocalTimestampNanos(value),
            Some(
                T::Long
                | T::Time
                | T::Timestamp
                | T::Timestamptz
                | T::TimestampNs
                | T::TimestamptzNs,
            ),
        ) => L::Long(value),
        (V::Float(value), Some(T::Float | T::Double)) => L::Float(value.into()),
        (V::Double(value), Some(T::Double)) => L::Double(value.into()),
        (V::String(value), Some(T::String)) => L::String(value),
        (V::Decimal(value), Some(of @ T::Decimal { .. })) => bytes(&Vec::try_from(&value)?, of)?,
        (
            V::Bytes(value) | V::Fixed(_, value),
            Some(of @ (T::Binary | T::Fixed(_) | T::Uuid | T::Decimal { .. })),
        ) => bytes(&value, of)?,
        (value, _) => {
            return Err(format!("the partition value {value:?} is not of its field's type").into());
        }
    };
    Ok(Some(Literal::Primitive(value)))
}

fn number<T: TryFrom<i64>>(value: Value) -> Option<T> {
    match value {
        Value::Int(value) => i64::from(value).try_into().ok(),
        Value::Long(value) => value.try_into().ok(),
        _ => None,
    }
}

impl From<Value> for Record {
    fn from(value: Value) -> Self {
        match value {
            Value::Record(fields) => Self(fields),
            _ => Self(Vec::new()),
        }
    }
}

impl Record {
    fn take(&mut self, name: &str) -> Option<Value> {
        let (_, value) = self.0.iter_mut().find(|(own, _)| own == name)?;
        let value = match std::mem::replace(value, Value::Null) {
            Value::Union(_, inner) => *inner,
            value => value,
        };
        (!matches!(value, Value::Null)).then_some(value)
    }

    fn required<T>(&mut self, name: &str, get: fn(&mut Self, &str) -> Option<T>) -> Result<T> {
        get(self, name).ok_or_else(|| format!("an entry has no valid {name}").into())
    }

    fn number<T: TryFrom<i64>>(&mut self, name: &str) -> Option<T> {
        number(self.take(name)?)
    }

    fn text(&mut self, name: &str) -> Option<String> {
        match self.take(name)? {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    fn bytes(&mut self, name: &str) -> Option<Vec<u8>> {
        match self.take(name)? {
            Value::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    fn list(&mut self, name: &str) -> Option<std::vec::IntoIter<Value>> {
        match self.take(name)? {
            Value::Array(items) => Some(items.into_iter()),
            _ => None,
        }
    }

    fn by_id<T>(
        &mut self,
        name: &str,
        value: impl Fn(i32, &mut Self) -> Option<T>,
    ) -> HashMap<i32, T> {
        let pairs = self.list(name).unwrap_or_default();
        let mut map = HashMap::with_capacity(pairs.len());
        map.extend(pairs.map(Self::from).filter_map(|mut pair| {
            let id = pair.number("key")?;
            Some((id, value(id, &mut pair)?))
        }));
        map
    }
}
