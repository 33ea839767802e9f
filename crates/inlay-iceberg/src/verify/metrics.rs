//! Checks what scans prune by: the entry of a file, and the summary of a manifest.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Scalar};
use arrow::compute::cast;
use arrow::compute::kernels::cmp::{distinct, gt, lt};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use futures::TryStreamExt;
use iceberg::spec::{DataFile, Datum, ManifestFile, PrimitiveLiteral, PrimitiveType, Transform};

use crate::partition::{Derived, path_to, value_of};
use crate::types::{Form, arrow_schema, is_unreadable};
use crate::{Error, LiveFile, Result, Table, values};

impl Table {
    pub(super) async fn verify_metrics(&self, file: &Arc<LiveFile>) -> Result<()> {
        let (data, schema) = (&file.data, self.metadata.current_schema());
        let fault = |id, what: &str| {
            let name = schema.name_by_field_id(id).unwrap_or_default();
            Err(Error::damaged(
                file.location(),
                format!("column {name} {what}"),
            ))
        };
        let columns = arrow_schema(schema, Form::Stored)?.fields().clone();
        let mut leaves = Vec::new();
        for (&id, field) in schema.field_id_to_fields() {
            if field.field_type.is_primitive() {
                leaves
                    .extend(Derived::new(schema, id, Transform::Identity)?.map(|leaf| (id, leaf)));
            }
        }
        leaves.retain(|(_, leaf)| !is_unreadable(&columns[leaf.column()]));
        let mut partition = Vec::new();
        for (i, by) in self.spec(file.spec_id)?.0.fields().iter().enumerate() {
            if by.transform != Transform::Unknown
                && let Some(derived) = Derived::new(schema, by.source_id, by.transform)?
            {
                let value = one(derived.result_type(), value_of(data.partition(), i))?;
                partition.push((by.source_id, derived, value));
            }
        }

        let (mut counts, mut rows) = (HashMap::<i32, [u64; 2]>::new(), 0);
        // A field without an id matches none of the file's, and so reads as NULL.
        let readable = |column: &FieldRef| match is_unreadable(column) {
            true => Arc::new(Field::new(column.name(), DataType::Null, true)),
            false => column.clone(),
        };
        let columns = columns.iter().map(readable).collect();
        let mut batches = self
            .read_columns(file.clone(), schema, columns, None)
            .await?;
        while let Some(columns) = batches.try_next().await? {
            rows += columns[0].len() as u64;
            for (id, leaf) in &leaves {
                let values = leaf.evaluate(&columns[leaf.column()])?;
                let ends = [data.lower_bounds(), data.upper_bounds()].map(|ends| ends.get(id));
                if !are_within(&values, leaf.result_type(), ends)? {
                    return fault(*id, "has a value outside the bounds in the manifest");
                }
                let [nulls, nans] = counts.entry(*id).or_default();
                *nulls += values.null_count() as u64;
                *nans += count_nans(&values)?;
            }
            for (id, derived, value) in &partition {
                let found = derived.evaluate(&columns[derived.column()])?;
                if distinct(&found, &Scalar::new(cast(value, found.data_type())?))?.true_count() > 0
                {
                    return fault(*id, "has a value of another partition than the file's");
                }
            }
        }
        if rows != data.record_count() {
            return Err(Error::damaged(
                file.location(),
                "it does not hold the rows that its manifest says",
            ));
        }
        for (id, [nulls, nans]) in counts {
            let differs = |of: fn(&DataFile) -> &HashMap<i32, u64>, found| {
                of(data).get(&id).is_some_and(|&n| n != found)
            };
            // Writers disagree on how the nulls of a struct count for its fields.
            let is_column = path_to(schema, id).is_some_and(|path| path.len() == 1);
            if is_column && nulls > 0 && schema.field_by_id(id).is_some_and(|field| field.required)
            {
                return fault(id, "is required, but has NULL");
            }
            if is_column && differs(DataFile::null_value_counts, nulls)
                || differs(DataFile::nan_value_counts, nans)
            {
                return fault(
                    id,
                    "does not have as many nulls or NaNs as the manifest says",
                );
            }
        }
        Ok(())
    }

    pub(super) fn verify_summaries(
        &self,
        manifest: &ManifestFile,
        files: &[Arc<LiveFile>],
    ) -> Result<()> {
        let partition_type = self.partition_type(manifest.partition_spec_id)?;
        let fields = partition_type
            .fields()
            .iter()
            .zip(manifest.partitions.iter().flatten());
        for (i, (field, summary)) in fields.enumerate() {
            let Some(of_type) = field.field_type.as_primitive_type() else {
                continue;
            };
            let found = values::to_array(
                of_type,
                files.iter().map(|file| value_of(file.data.partition(), i)),
            )?;
            let ends = [&summary.lower_bound, &summary.upper_bound]
                .map(|bytes| Datum::try_from_bytes(bytes.as_ref()?, of_type.clone()).ok());
            if !are_within(&found, of_type, ends.each_ref().map(Option::as_ref))?
                || found.null_count() > 0 && !summary.contains_null
            {
                let cause = format!(
                    "a value of {} is outside the summary in its list",
                    field.name
                );
                return Err(Error::damaged(&manifest.manifest_path, cause));
            }
        }
        Ok(())
    }
}

fn one(of_type: &PrimitiveType, value: Option<&PrimitiveLiteral>) -> Result<ArrayRef> {
    values::to_array(of_type, [value].into_iter())
}

/// Floats compare as numbers here, so NaN is within any bounds and both zeros are equal.
fn are_within(
    values: &ArrayRef,
    of_type: &PrimitiveType,
    ends: [Option<&Datum>; 2],
) -> Result<bool> {
    let [lower, upper] = ends.map(|end| one(of_type, end.map(Datum::literal)));
    if values.data_type().is_floating() {
        let floats = |values: &ArrayRef| {
            Result::<_>::Ok(
                cast(values, &DataType::Float64)?
                    .as_primitive::<Float64Type>()
                    .clone(),
            )
        };
        let [lower, upper] =
            [floats(&lower?)?, floats(&upper?)?].map(|end| end.iter().flatten().next());
        let is_outside = |value: f64| {
            lower.is_some_and(|end| value < end) || upper.is_some_and(|end| value > end)
        };
        return Ok(!floats(values)?.iter().flatten().any(is_outside));
    }
    let scalar = |end: ArrayRef| cast(&end, values.data_type()).map(Scalar::new);
    Ok(
        lt(values, &scalar(lower?)?)?.true_count() + gt(values, &scalar(upper?)?)?.true_count()
            == 0,
    )
}

fn count_nans(values: &ArrayRef) -> Result<u64> {
    if !values.data_type().is_floating() {
        return Ok(0);
    }
    let floats = cast(values, &DataType::Float64)?;
    let nans = floats
        .as_primitive::<Float64Type>()
        .iter()
        .flatten()
        .filter(|value| value.is_nan());
    Ok(nans.count() as u64)
}
