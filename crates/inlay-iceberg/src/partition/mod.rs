//! Hidden partitioning: from a row's columns to its partition, and back to ranges of columns.

mod range;
mod transform;

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::buffer::NullBuffer;
use iceberg::spec::{
    Literal, PartitionSpec, PrimitiveLiteral, PrimitiveType, Schema, Struct, StructType, Transform,
    Type,
};

use crate::error::invalid;
use crate::{Error, Result, values};

pub use self::range::source_range;
pub(crate) use self::range::{above_binary_prefix, above_prefix};
pub use self::transform::apply;

/// A transform of one column of a table's rows: a partition field, or a key of the sort order.
#[derive(Debug, Clone)]
pub struct Derived {
    /// The index of the top-level column, then those of the struct fields below it.
    path: Vec<usize>,
    transform: Transform,
    result: PrimitiveType,
}

impl Derived {
    /// The transform of the column with this id, if the schema has it.
    pub fn new(schema: &Schema, source_id: i32, transform: Transform) -> Result<Option<Self>> {
        let (Some(path), Some(source)) =
            (path_to(schema, source_id), schema.field_by_id(source_id))
        else {
            return Ok(None);
        };
        match transform.result_type(&source.field_type)? {
            Type::Primitive(result) => Ok(Some(Self {
                path,
                transform,
                result,
            })),
            other => Err(Error::Unsupported(format!(
                "a partition field of type {other}"
            ))),
        }
    }

    /// The index of the top-level column that it is derived from.
    pub fn column(&self) -> usize {
        self.path[0]
    }

    /// The type of its values.
    pub fn result_type(&self) -> &PrimitiveType {
        &self.result
    }

    /// Derives the values from that top-level column.
    pub fn evaluate(&self, column: &ArrayRef) -> Result<ArrayRef> {
        let mut values = column.clone();
        for &child in &self.path[1..] {
            let parent = values.as_struct();
            let nulls = NullBuffer::union(parent.nulls(), parent.column(child).nulls());
            values = make_array(
                parent
                    .column(child)
                    .to_data()
                    .into_builder()
                    .nulls(nulls)
                    .build()?,
            );
        }
        apply(self.transform, &values)
    }
}

/// Finds the partitions of rows.
#[derive(Debug, Clone)]
pub struct Partitioner {
    fields: Vec<Derived>,
}

impl Partitioner {
    /// A partitioner for rows of `schema`, which must have the spec's source columns.
    pub fn new(spec: &PartitionSpec, schema: &Schema) -> Result<Self> {
        let fields = spec.fields().iter().map(|field| {
            Derived::new(schema, field.source_id, field.transform)?
                .ok_or_else(|| invalid!("the column of the partition field {} is gone", field.name))
        });
        Ok(Self {
            fields: fields.collect::<Result<_>>()?,
        })
    }

    /// The partition fields.
    pub fn fields(&self) -> &[Derived] {
        &self.fields
    }

    /// Cuts rows, given as their columns, wherever the partition changes.
    pub fn runs(&self, columns: &[ArrayRef]) -> Result<Vec<(Struct, Range<usize>)>> {
        if self.fields.is_empty() {
            return Ok(vec![(
                Struct::empty(),
                0..columns.first().map_or(0, |column| column.len()),
            )]);
        }
        let sources: Vec<_> = self
            .fields
            .iter()
            .map(|field| columns[field.column()].clone())
            .collect();
        self.runs_of(&sources)
    }

    /// Like [`Partitioner::runs`], given only the top-level column of each partition field.
    pub fn runs_of(&self, sources: &[ArrayRef]) -> Result<Vec<(Struct, Range<usize>)>> {
        let keys = self
            .fields
            .iter()
            .zip(sources)
            .map(|(field, source)| field.evaluate(source));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        (arrow::compute::partition(&keys)?.ranges().into_iter())
            .map(|rows| {
                let values = self.fields.iter().zip(&keys).map(|(field, key)| {
                    Ok(values::from_array(&field.result, key, rows.start)?.map(Literal::Primitive))
                });
                Ok((values.collect::<Result<_>>()?, rows))
            })
            .collect()
    }
}

/// The value of one field of a partition.
pub fn value_of(partition: &Struct, field: usize) -> Option<&PrimitiveLiteral> {
    match partition.fields().get(field)? {
        Some(Literal::Primitive(value)) => Some(value),
        _ => None,
    }
}

/// A partition in the types that its fields have now, after any promotion of their sources.
pub fn promoted(partition: &Struct, to: &StructType) -> Struct {
    use PrimitiveLiteral as L;
    (to.fields().iter().enumerate())
        .map(|(i, field)| {
            let value = match (value_of(partition, i)?, &*field.field_type) {
                (&L::Int(value), Type::Primitive(PrimitiveType::Long)) => L::Long(value.into()),
                (L::Float(value), Type::Primitive(PrimitiveType::Double)) => {
                    L::Double(f64::from(value.0).into())
                }
                (value, _) => value.clone(),
            };
            Some(Literal::Primitive(value))
        })
        .collect()
}

/// The indices that lead to a field through structs alone.
pub(crate) fn path_to(schema: &Schema, field_id: i32) -> Option<Vec<usize>> {
    fn within(parent: &StructType, field_id: i32) -> Option<Vec<usize>> {
        parent
            .fields()
            .iter()
            .enumerate()
            .find_map(|(i, field)| match &*field.field_type {
                _ if field.id == field_id => Some(vec![i]),
                Type::Struct(children) => Some([vec![i], within(children, field_id)?].concat()),
                _ => None,
            })
    }
    within(schema.as_struct(), field_id)
}
