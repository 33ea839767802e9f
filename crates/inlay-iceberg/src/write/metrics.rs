//! The manifest entry of a written file.

use std::collections::HashMap;

use iceberg::spec::{
    DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, PrimitiveType, Schema,
    Struct,
};
use inlay_parquet::{ColumnSummary, FileSummary};
use parquet::basic::Type as Physical;

use crate::partition::{above_binary_prefix, above_prefix};
use crate::table::settings::Metrics;
use crate::{LiveFile, Result, Settings};

/// All that a manifest needs beyond the file's own summary.
pub(crate) struct Placement<'a> {
    pub(crate) location: String,
    pub(crate) spec_id: i32,
    pub(crate) partition: Struct,
    pub(crate) sort_order_id: Option<i32>,
    /// The file whose pages were copied.
    pub(crate) spliced_from: Option<&'a DataFile>,
}

pub(crate) fn describe(
    place: Placement<'_>,
    file: &FileSummary,
    schema: &Schema,
    settings: &Settings,
) -> Result<LiveFile> {
    let [mut sizes, mut values, mut nulls, mut nans] = [(); 4].map(|()| HashMap::new());
    let (mut lower_bounds, mut upper_bounds) = (HashMap::new(), HashMap::new());
    for column in file.columns.iter().filter(|column| column.field_id >= 0) {
        let id = column.field_id;
        let metrics = settings.metrics(id);
        let of_type = schema
            .field_by_id(id)
            .and_then(|field| field.field_type.as_primitive_type());
        sizes.insert(id, column.size);
        // Inside a list or a map, Parquet's counts mix up nulls with empty collections.
        let Some(of_type) = of_type.filter(|_| metrics != Metrics::None && !column.repeated) else {
            continue;
        };
        values.insert(id, column.values);
        nulls.extend(column.nulls.map(|count| (id, count)));
        let copied_no_nan = place
            .spliced_from
            .is_some_and(|old| old.nan_value_counts().get(&id) == Some(&0));
        if matches!(of_type, PrimitiveType::Float | PrimitiveType::Double)
            && (column.nans.complete || copied_no_nan)
        {
            nans.insert(id, column.nans.seen);
        }
        if let Metrics::Bounds(length) = metrics {
            let (lower, upper) = bounds(column, of_type, length);
            lower_bounds.extend(lower.map(|bound| (id, bound)));
            upper_bounds.extend(upper.map(|bound| (id, bound)));
        }
    }
    let mut data = DataFileBuilder::default();
    data.content(DataContentType::Data)
        .file_path(place.location)
        .file_format(DataFileFormat::Parquet)
        .partition_spec_id(place.spec_id)
        .partition(place.partition)
        .record_count(file.rows)
        .file_size_in_bytes(file.size)
        .column_sizes(sizes)
        .value_counts(values)
        .null_value_counts(nulls)
        .nan_value_counts(nans)
        .lower_bounds(lower_bounds)
        .upper_bounds(upper_bounds)
        .split_offsets(Some(
            file.row_group_offsets
                .iter()
                .map(|&offset| offset as i64)
                .collect(),
        ));
    if let Some(id) = place.sort_order_id {
        data.sort_order_id(id);
    }
    Ok(LiveFile::new(data.build()?, place.spec_id))
}

fn bounds(
    column: &ColumnSummary,
    of_type: &PrimitiveType,
    length: usize,
) -> (Option<Datum>, Option<Datum>) {
    let Some((min, max)) = &column.bounds else {
        return (None, None);
    };
    match of_type {
        PrimitiveType::String => {
            let cut = |bytes| {
                let text = str::from_utf8(bytes).ok()?;
                Some(
                    text.split_at(
                        text.char_indices()
                            .nth(length)
                            .map_or(text.len(), |(end, _)| end),
                    ),
                )
            };
            let upper = cut(max).and_then(|(kept, rest)| match rest {
                "" => Some(kept.to_owned()),
                _ => above_prefix(kept),
            });
            (
                cut(min).map(|(kept, _)| Datum::string(kept)),
                upper.map(Datum::string),
            )
        }
        PrimitiveType::Binary => {
            let upper = if max.len() > length {
                above_binary_prefix(&max[..length])
            } else {
                Some(max.clone())
            };
            (
                Some(Datum::binary(min.iter().copied().take(length))),
                upper.map(Datum::binary),
            )
        }
        _ => {
            // Iceberg's decimals are big-endian, whatever Parquet stores them in.
            let reverse = matches!(of_type, PrimitiveType::Decimal { .. })
                && matches!(column.physical_type, Physical::INT32 | Physical::INT64);
            let datum = |bytes: &Vec<u8>| {
                let bytes: Vec<_> = if reverse {
                    bytes.iter().rev().copied().collect()
                } else {
                    bytes.clone()
                };
                Datum::try_from_bytes(&bytes, of_type.clone()).ok()
            };
            (datum(min), datum(max))
        }
    }
}
