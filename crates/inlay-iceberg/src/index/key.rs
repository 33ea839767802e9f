//! Turns the columns of a key into one number.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Fields, Int64Type};
use iceberg::spec::{PrimitiveType, Schema};
use twox_hash::XxHash64;

use crate::Result;
use crate::error::invalid;
use crate::table::INDEX_PREFIX;
use crate::types::{Form, arrow_schema};

/// Among a billion keys, one search in a thousand then also finds the row of another key.
const HASH_BITS: u32 = 40;

#[derive(Debug, Clone)]
pub(crate) struct Key {
    pub(super) field_ids: Vec<i32>,
    /// In their stored form.
    pub(super) columns: Fields,
    /// Each column's id, and what stays of its type when it is widened.
    signature: String,
}

impl Key {
    pub(crate) fn new(field_ids: &[i32], schema: &Schema) -> Result<Self> {
        let (all, stored) = (
            schema.as_struct().fields(),
            arrow_schema(schema, Form::Stored)?,
        );
        let (mut columns, mut parts) = (Vec::new(), Vec::new());
        for id in field_ids {
            let at = all
                .iter()
                .position(|field| field.id == *id)
                .ok_or_else(|| invalid!("the key of an index takes only top-level columns"))?;
            let (name, of_type) = (&all[at].name, &all[at].field_type);
            let kind = match of_type.as_primitive_type() {
                None | Some(PrimitiveType::Float | PrimitiveType::Double) => {
                    return Err(invalid!(
                        "{name} cannot be in an index, which takes no floating-point or nested type"
                    ));
                }
                Some(PrimitiveType::Int | PrimitiveType::Long) => "integer".to_owned(),
                Some(PrimitiveType::Decimal { scale, .. }) => format!("decimal{scale}"),
                Some(PrimitiveType::Fixed(_)) => "fixed".to_owned(),
                Some(other) => other.to_string(),
            };
            parts.push(format!("{id}-{kind}"));
            columns.push(stored.fields()[at].clone());
        }
        if columns.is_empty() {
            return Err(invalid!("an index needs a column"));
        }
        Ok(Self {
            field_ids: field_ids.to_vec(),
            columns: columns.into(),
            signature: parts.join("."),
        })
    }

    /// The entry of a summary that names the state. Indexes of equal keys can share their states.
    pub(crate) fn state_name(&self) -> String {
        format!("{INDEX_PREFIX}{}", self.signature)
    }
}

/// The hash of each row's key. A key with a NULL equals nothing, and has none.
pub(super) fn hashes(columns: &[ArrayRef]) -> Result<impl Iterator<Item = Option<u64>> + use<>> {
    let mut hashes = vec![0; columns.first().map_or(0, |column| column.len())];
    let mut nulls = None;
    for column in columns {
        nulls = NullBuffer::union(nulls.as_ref(), column.nulls());
        macro_rules! mix {
            (|$row:ident| $bytes:expr) => {
                for ($row, hash) in hashes.iter_mut().enumerate() {
                    *hash = XxHash64::oneshot(*hash, $bytes.as_ref());
                }
            };
        }
        match column.data_type() {
            DataType::Utf8 => mix!(|row| column.as_string::<i32>().value(row)),
            DataType::Utf8View => mix!(|row| column.as_string_view().value(row)),
            DataType::Binary => mix!(|row| column.as_binary::<i32>().value(row)),
            DataType::FixedSizeBinary(_) => mix!(|row| column.as_fixed_size_binary().value(row)),
            DataType::Decimal128(..) => {
                let numbers = column.as_primitive::<Decimal128Type>();
                mix!(|row| numbers.value(row).to_le_bytes())
            }
            _ => {
                let numbers = cast(column, &DataType::Int64)?;
                let numbers = numbers.as_primitive::<Int64Type>();
                mix!(|row| numbers.value(row).to_le_bytes())
            }
        }
    }
    Ok(hashes.into_iter().enumerate().map(move |(row, hash)| {
        let is_whole = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        is_whole.then_some(hash >> (64 - HASH_BITS))
    }))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int32Array, Int64Array, StringArray, StringViewArray};

    use super::*;

    fn all(columns: &[ArrayRef]) -> Vec<Option<u64>> {
        hashes(columns).unwrap().collect()
    }

    /// Stored indexes depend on this number: the top of XXH64 of `abc`.
    #[test]
    fn the_hash_is_the_documented_one() {
        let hash = all(&[Arc::new(StringArray::from(vec!["abc"]))]);
        assert_eq!(hash, [Some(0x44BC_2CF5_AD77_0999 >> 24)]);
    }

    #[test]
    fn a_key_hashes_alike_in_each_of_its_forms() {
        let narrow = all(&[
            Arc::new(Int32Array::from(vec![Some(-1), Some(2), None])),
            Arc::new(StringArray::from(vec!["a"; 3])),
        ]);
        let wide = all(&[
            Arc::new(Int64Array::from(vec![Some(-1), Some(2), None])),
            Arc::new(StringViewArray::from(vec!["a"; 3])),
        ]);
        assert_eq!(narrow, wide);
        assert_ne!(narrow[0], narrow[1]);
        assert_eq!(narrow[2], None);
    }
}
