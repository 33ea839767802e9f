//! What metadata says about the values of a column in a file, or in all files of a manifest.

use std::ops::RangeInclusive;

use iceberg::spec::{
    Datum, ManifestFile, PartitionField, PrimitiveLiteral, PrimitiveType, Transform,
};
use inlay_iceberg::partition::{source_range, value_of};
use inlay_iceberg::{LiveFile, Table};

/// Bounds and counts that hold for all rows of a file or a manifest. Anything that is absent is unknown.
#[derive(Debug, Default)]
pub(super) struct Facts {
    pub(super) min: Option<PrimitiveLiteral>,
    pub(super) max: Option<PrimitiveLiteral>,
    pub(super) nulls: Option<u64>,
    /// For each bucket transform of the column, the buckets that hold its values.
    pub(super) buckets: Vec<(Transform, RangeInclusive<i32>)>,
}

/// A primitive column, which may be the source of partition fields.
#[derive(Debug, Clone, Copy)]
pub(super) struct SourceColumn<'a> {
    pub(super) id: i32,
    pub(super) of_type: &'a PrimitiveType,
}

impl SourceColumn<'_> {
    fn is_float(&self) -> bool {
        matches!(self.of_type, PrimitiveType::Float | PrimitiveType::Double)
    }

    fn partition_fields<'t>(
        &self,
        table: &'t Table,
        spec_id: i32,
    ) -> impl Iterator<Item = (usize, &'t PartitionField)> {
        let fields = table
            .metadata()
            .partition_spec_by_id(spec_id)
            .map_or(&[][..], |spec| spec.fields());
        let is_telling = |transform| !matches!(transform, Transform::Void | Transform::Unknown);
        fields
            .iter()
            .enumerate()
            .filter(move |(_, field)| field.source_id == self.id && is_telling(field.transform))
    }

    pub(super) fn in_file(&self, table: &Table, file: &LiveFile) -> Facts {
        let data = &file.data;
        let mut facts = Facts {
            nulls: data.null_value_counts().get(&self.id).copied(),
            ..Facts::default()
        };
        // Bounds leave NaN out, and SQL puts it above every number.
        if !self.is_float() || data.nan_value_counts().get(&self.id) == Some(&0) {
            let bound =
                |bound: Option<&Datum>| bound.filter(|b| !b.is_nan()).map(|b| b.literal().clone());
            (facts.min, facts.max) = (
                bound(data.lower_bounds().get(&self.id)),
                bound(data.upper_bounds().get(&self.id)),
            );
        }
        for (i, field) in self.partition_fields(table, file.spec_id) {
            let value = value_of(data.partition(), i);
            facts.nulls = Some(if value.is_some() {
                0
            } else {
                data.record_count()
            });
            if let Some(value) = value {
                self.narrow(&mut facts, field.transform, value, value);
            }
        }
        facts
    }

    pub(super) fn in_manifest(&self, table: &Table, manifest: &ManifestFile) -> Facts {
        let mut facts = Facts::default();
        for (i, field) in self.partition_fields(table, manifest.partition_spec_id) {
            let Some(summary) = manifest.partitions.as_ref().and_then(|all| all.get(i)) else {
                continue;
            };
            facts.nulls = facts.nulls.or((!summary.contains_null).then_some(0));
            let bound = |bytes: Option<&[u8]>| {
                let of_type = field
                    .transform
                    .result_type(&self.of_type.clone().into())
                    .ok()?;
                Datum::try_from_bytes(bytes?, of_type.as_primitive_type()?.clone()).ok()
            };
            let [low, high] = [&summary.lower_bound, &summary.upper_bound]
                .map(|b| bound(b.as_ref().map(|b| &b[..])));
            if let (Some(low), Some(high)) = (low, high)
                && (!self.is_float() || summary.contains_nan == Some(false))
            {
                self.narrow(&mut facts, field.transform, low.literal(), high.literal());
            }
        }
        facts
    }

    /// Adds what follows from all partition values lying between `low` and `high`.
    fn narrow(
        &self,
        facts: &mut Facts,
        transform: Transform,
        low: &PrimitiveLiteral,
        high: &PrimitiveLiteral,
    ) {
        use PrimitiveLiteral::{Double, Float, Int};
        // NaN has no place in a range, and metadata does not tell the two zeros apart.
        let is_odd = |value: &PrimitiveLiteral| match value {
            Float(value) => value.is_nan() || value.0 == 0.0,
            Double(value) => value.is_nan() || value.0 == 0.0,
            _ => false,
        };
        match (transform, low, high) {
            (Transform::Bucket(_), &Int(low), &Int(high)) => {
                facts.buckets.push((transform, low..=high))
            }
            _ if is_odd(low) || is_odd(high) => {}
            _ => {
                let (min, _) = source_range(transform, self.of_type, low);
                let (known, max) = source_range(transform, self.of_type, high);
                if known.is_some() {
                    facts.min = tighter(facts.min.take(), min, |old, new| new > old);
                    facts.max = tighter(facts.max.take(), max, |old, new| new < old);
                }
            }
        }
    }
}

/// Either is a true bound, so the choice only matters for speed.
fn tighter(
    old: Option<PrimitiveLiteral>,
    new: Option<PrimitiveLiteral>,
    is_tighter: fn(&PrimitiveLiteral, &PrimitiveLiteral) -> bool,
) -> Option<PrimitiveLiteral> {
    match (old, new) {
        (Some(old), Some(new)) if is_tighter(&old, &new) => Some(new),
        (old, new) => old.or(new),
    }
}
