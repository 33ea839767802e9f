//! Avro files as a header and blocks of records. Both Avro libraries would write the schema anew,
//! and lose parts of it that Iceberg needs.

use std::collections::{HashMap, HashSet};

use apache_avro::types::Value;
use apache_avro::{Codec, Reader, Schema, from_avro_datum, to_avro_datum};
use bytes::Bytes;
use serde_json::Value as Json;
use uuid::Uuid;

use super::leniency::StandIns;
use crate::{Error, Result};

type Cause = Box<dyn std::error::Error + Send + Sync>;

const MAGIC: &[u8] = b"Obj\x01";
const MARKER_BYTES: usize = 16;

struct Container {
    header: HashMap<String, Value>,
    count: i64,
    /// All records, not compressed.
    records: Vec<u8>,
}

/// An uncompressed file of the `iceberg` crate's, in a codec and with a valid schema.
///
/// The table's schema in the header of a manifest gets back what `stand_ins` stand for.
pub(crate) fn repacked(file: &[u8], codec: Codec, stand_ins: &StandIns) -> Result<Bytes> {
    let repack = || {
        let (mut header, mut rest) = header_of(file)?;
        if stand_ins.has_types()
            && let Some(Value::Bytes(text)) = header.get_mut("schema")
        {
            let mut schema = serde_json::from_slice(text)?;
            stand_ins.restore_schema(&mut schema);
            *text = serde_json::to_vec(&schema)?;
        }
        let (mut count, mut records) = (0, Vec::new());
        while !rest.is_empty() {
            count += long(&mut rest)?;
            let size = long(&mut rest)? as usize;
            records.extend(rest.split_off(..size).ok_or("a block is cut short")?);
            rest.split_off(..MARKER_BYTES)
                .ok_or("a block is cut short")?;
        }
        Container {
            header,
            count,
            records,
        }
        .into_bytes(codec)
    };
    repack().map_err(Error::Internal)
}

/// The records of any file.
pub(crate) fn records(location: &str, file: &[u8]) -> Result<Vec<Value>> {
    let all = Reader::new(file).and_then(Iterator::collect);
    all.map_err(|cause| Error::damaged(location, cause))
}

/// A file with the header of another, and these records.
pub(crate) fn with_records(location: &str, file: &[u8], records: Vec<Value>) -> Result<Bytes> {
    let write = || {
        let (schema, mut new) = (Reader::new(file)?.writer_schema().clone(), Vec::new());
        let count = records.len() as i64;
        for record in records {
            new.extend(to_avro_datum(&schema, record)?);
        }
        Container {
            header: header_of(file)?.0,
            count,
            records: new,
        }
        .into_bytes(Codec::Deflate(Default::default()))
    };
    write().map_err(|cause| Error::damaged(location, cause))
}

/// The value of a record's field, unless it is null.
pub(crate) fn field<'a>(record: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    let Value::Record(fields) = record else {
        return None;
    };
    match &mut fields.iter_mut().find(|(own, _)| own == name)?.1 {
        Value::Union(_, inner) => Some(&mut **inner).filter(|inner| **inner != Value::Null),
        value => Some(value),
    }
}

impl Container {
    fn into_bytes(mut self, codec: Codec) -> Result<Bytes, Cause> {
        if let Some(Value::Bytes(text)) = self.header.get_mut("avro.schema") {
            let mut schema = serde_json::from_slice(text)?;
            define_once(&mut schema, &mut HashSet::new());
            *text = serde_json::to_vec(&schema)?;
        }
        self.header.insert("avro.codec".into(), codec.into());
        let marker = Uuid::new_v4().into_bytes();
        let header = to_avro_datum(&Schema::map(Schema::Bytes), Value::Map(self.header))?;
        let mut file = [MAGIC, &header, &marker].concat();
        if self.count > 0 {
            codec.compress(&mut self.records)?;
            file.extend(to_avro_datum(&Schema::Long, self.count)?);
            file.extend(to_avro_datum(&Schema::Long, self.records.len() as i64)?);
            file.extend(self.records.iter().chain(&marker));
        }
        Ok(file.into())
    }
}

/// The header, and the blocks after it.
fn header_of(file: &[u8]) -> Result<(HashMap<String, Value>, &[u8]), Cause> {
    let mut rest = file.strip_prefix(MAGIC).ok_or("this is not Avro")?;
    match from_avro_datum(&Schema::map(Schema::Bytes), &mut rest, None)? {
        Value::Map(header) => Ok((header, rest.get(MARKER_BYTES..).unwrap_or_default())),
        _ => Err("this is not Avro".into()),
    }
}

fn long(bytes: &mut &[u8]) -> Result<i64, Cause> {
    match from_avro_datum(&Schema::Long, bytes, None)? {
        Value::Long(value) => Ok(value),
        _ => Err("a block has no length".into()),
    }
}

/// A name may be defined only once, and the crate defines `decimal_9_2` for each field of that type.
fn define_once(schema: &mut Json, seen: &mut HashSet<String>) {
    if schema["type"] == "fixed"
        && let Some(name) = schema["name"].as_str()
    {
        let names = (0..).map(|repeat| format!("{name}{}", "_".repeat(repeat)));
        schema["name"] = { names }.find(|name| seen.insert(name.clone())).into();
    }
    match schema {
        Json::Array(items) => items.iter_mut().for_each(|item| define_once(item, seen)),
        Json::Object(members) => members.values_mut().for_each(|one| define_once(one, seen)),
        _ => {}
    }
}
