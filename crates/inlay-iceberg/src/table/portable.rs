//! Tables and files in a form that another machine can work with, without the catalog.
//!
//! It is never stored, and both machines run the same release, so it has no version of its own.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::spec::{
    DataContentType, DataFileBuilder, DataFileFormat, Datum, Literal, PrimitiveLiteral,
    PrimitiveType,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::files::Entry;
use super::{LiveFile, Table, metadata};
use crate::catalog::Name;
use crate::partition::value_of;
use crate::storage::Io;
use crate::{Error, Result};

/// The parts of the metadata that grow with the history. Reading and writing files needs none.
const HISTORY: [&str; 7] = [
    "current-snapshot-id",
    "snapshots",
    "snapshot-log",
    "metadata-log",
    "refs",
    "statistics",
    "partition-statistics",
];

/// A [`Table`] without its snapshots.
#[derive(Debug, Serialize, Deserialize)]
pub struct PortableTable {
    namespace: String,
    name: String,
    metadata: String,
}

impl PortableTable {
    /// Describes a table.
    pub fn new(table: &Table) -> Result<Self> {
        let mut metadata = table.to_json()?;
        if let Some(all) = metadata.as_object_mut() {
            all.retain(|key, _| !HISTORY.contains(&key.as_str()));
        }
        let Name { namespace, name } = table.name.clone();
        Ok(Self {
            namespace,
            name,
            metadata: metadata.to_string(),
        })
    }

    /// The table, whose files are reached through `io`.
    pub fn open(self, io: &Io) -> Result<Table> {
        let parsed = metadata::parse(&self.name, self.metadata.as_bytes())?;
        Ok(parsed.into_table(Name::new(self.namespace, self.name), io))
    }
}

type Counts = HashMap<i32, u64>;
type Bounds = HashMap<i32, (PrimitiveType, Vec<u8>)>;

/// A [`LiveFile`]. Its values carry their types, so it needs no schema.
#[derive(Serialize, Deserialize)]
struct File {
    content: DataContentType,
    location: String,
    format: DataFileFormat,
    spec_id: i32,
    partition: Vec<Option<Value>>,
    rows: u64,
    bytes: u64,
    /// Of bytes, values, nulls and NaNs.
    counts: [Counts; 4],
    bounds: [Bounds; 2],
    key_metadata: Option<Vec<u8>>,
    split_offsets: Option<Vec<i64>>,
    equality_ids: Option<Vec<i32>>,
    sort_order_id: Option<i32>,
    referenced_data_file: Option<String>,
    blob: [Option<i64>; 2],

    first_row_id: Option<i64>,
    entry: Option<Entry>,
    deletes: Vec<File>,
}

/// Floats are their bits, since JSON has no NaN.
#[derive(Serialize, Deserialize)]
enum Value {
    Boolean(bool),
    Int(i32),
    Long(i64),
    Float(u32),
    Double(u64),
    String(String),
    Binary(Vec<u8>),
    Decimal(i128),
    Uuid(u128),
}

impl Value {
    fn new(literal: &PrimitiveLiteral) -> Result<Self> {
        Ok(match literal.clone() {
            PrimitiveLiteral::Boolean(value) => Self::Boolean(value),
            PrimitiveLiteral::Int(value) => Self::Int(value),
            PrimitiveLiteral::Long(value) => Self::Long(value),
            PrimitiveLiteral::Float(value) => Self::Float(value.to_bits()),
            PrimitiveLiteral::Double(value) => Self::Double(value.to_bits()),
            PrimitiveLiteral::String(value) => Self::String(value),
            PrimitiveLiteral::Binary(value) => Self::Binary(value),
            PrimitiveLiteral::Int128(value) => Self::Decimal(value),
            PrimitiveLiteral::UInt128(value) => Self::Uuid(value),
            other => {
                return Err(Error::Internal(
                    format!("a partition's value is {other:?}").into(),
                ));
            }
        })
    }

    fn into_literal(self) -> Literal {
        Literal::Primitive(match self {
            Self::Boolean(value) => PrimitiveLiteral::Boolean(value),
            Self::Int(value) => PrimitiveLiteral::Int(value),
            Self::Long(value) => PrimitiveLiteral::Long(value),
            Self::Float(bits) => PrimitiveLiteral::Float(f32::from_bits(bits).into()),
            Self::Double(bits) => PrimitiveLiteral::Double(f64::from_bits(bits).into()),
            Self::String(value) => PrimitiveLiteral::String(value),
            Self::Binary(value) => PrimitiveLiteral::Binary(value),
            Self::Decimal(value) => PrimitiveLiteral::Int128(value),
            Self::Uuid(value) => PrimitiveLiteral::UInt128(value),
        })
    }
}

impl File {
    fn new(file: &LiveFile) -> Result<Self> {
        let data = &file.data;
        let bounds = |of: &HashMap<i32, Datum>| -> Result<Bounds> {
            let bound = |value: &Datum| {
                Ok::<_, Error>((value.data_type().clone(), value.to_bytes()?.into_vec()))
            };
            of.iter()
                .map(|(id, value)| Ok((*id, bound(value)?)))
                .collect()
        };
        let partition = (0..data.partition().fields().len()).map(|field| {
            value_of(data.partition(), field)
                .map(Value::new)
                .transpose()
        });
        Ok(Self {
            content: data.content_type(),
            location: data.file_path().to_owned(),
            format: data.file_format(),
            spec_id: file.spec_id,
            partition: partition.collect::<Result<_>>()?,
            rows: data.record_count(),
            bytes: data.file_size_in_bytes(),
            counts: [
                data.column_sizes(),
                data.value_counts(),
                data.null_value_counts(),
                data.nan_value_counts(),
            ]
            .map(Counts::clone),
            bounds: [bounds(data.lower_bounds())?, bounds(data.upper_bounds())?],
            key_metadata: data.key_metadata().map(<[u8]>::to_vec),
            split_offsets: data.split_offsets().map(<[i64]>::to_vec),
            equality_ids: data.equality_ids(),
            sort_order_id: data.sort_order_id(),
            referenced_data_file: data.referenced_data_file(),
            blob: [data.content_offset(), data.content_size_in_bytes()],

            first_row_id: data.first_row_id(),
            entry: file.entry.clone(),
            deletes: file
                .deletes
                .iter()
                .map(|one| Self::new(one))
                .collect::<Result<_>>()?,
        })
    }

    fn into_live(self) -> Result<LiveFile> {
        let bounds = |of: Bounds| -> Result<HashMap<i32, Datum>> {
            let bound = |(id, (of_type, bytes)): (i32, (_, Vec<u8>))| {
                Ok((id, Datum::try_from_bytes(&bytes, of_type)?))
            };
            of.into_iter().map(bound).collect()
        };
        let ([sizes, values, nulls, nans], [lower, upper]) = (self.counts, self.bounds);
        let partition = self
            .partition
            .into_iter()
            .map(|value| value.map(Value::into_literal));
        let mut data = DataFileBuilder::default();
        data.content(self.content)
            .file_path(self.location)
            .file_format(self.format)
            .partition_spec_id(self.spec_id)
            .partition(partition.collect())
            .record_count(self.rows)
            .file_size_in_bytes(self.bytes)
            .column_sizes(sizes)
            .value_counts(values)
            .null_value_counts(nulls)
            .nan_value_counts(nans)
            .lower_bounds(bounds(lower)?)
            .upper_bounds(bounds(upper)?)
            .key_metadata(self.key_metadata)
            .split_offsets(self.split_offsets)
            .equality_ids(self.equality_ids)
            .referenced_data_file(self.referenced_data_file)
            .first_row_id(self.first_row_id)
            .content_offset(self.blob[0])
            .content_size_in_bytes(self.blob[1]);
        if let Some(id) = self.sort_order_id {
            data.sort_order_id(id);
        }
        let deletes = self
            .deletes
            .into_iter()
            .map(|one| one.into_live().map(Arc::new));
        Ok(LiveFile {
            deletes: deletes.collect::<Result<_>>()?,
            entry: self.entry,
            ..LiveFile::new(data.build()?, self.spec_id)
        })
    }
}

impl LiveFile {
    /// The file with only what a scan needs of it, which is far less to send.
    pub fn for_scan(&self) -> Result<Self> {
        let mut data = self.without_metrics();
        data.nan_value_counts(self.data.nan_value_counts().clone());
        Ok(Self {
            entry: self.entry.clone(),
            ..Self::new(data.build()?, self.spec_id)
        })
    }

    /// The file with only what [`Table::deleted_rows`] needs of it.
    pub fn for_deletes(&self) -> Result<Self> {
        Ok(Self {
            deletes: self.deletes.clone(),
            ..self.for_scan()?
        })
    }
}

impl Serialize for LiveFile {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        File::new(self).map_err(ser::Error::custom)?.serialize(to)
    }
}

impl<'de> Deserialize<'de> for LiveFile {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        File::deserialize(from)?
            .into_live()
            .map_err(de::Error::custom)
    }
}
