//! Values as JSON.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, StringViewArray};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::exec_err;
use inlay_text::{TextFormat, TextWriter};
use itertools::Itertools;

use crate::Result;
use crate::functions::{text_field, texts};
use crate::semantics::kernel::{Kernel, map_values, on_arrays};

/// `(value)`. NULL stays NULL.
pub(in crate::functions) const PRINT: Kernel = Kernel::of_call("to_json", text_field, |call| {
    map_values(&call.args[0], |values| print(values, &call.arg_fields[0]))
});

/// `(key, JSON, ...)`
pub(super) const OBJECT: Kernel =
    Kernel::of_call("json_object", text_field, |call| on_arrays(&call, objects));

/// `(JSON, ...)`
pub(super) const ARRAY: Kernel =
    Kernel::of_call("json_array", text_field, |call| on_arrays(&call, arrays));

/// Exports the values as rows with one unnamed column, and takes each out of its line.
fn print(values: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let column = (field.clone().with_name("").with_nullable(true))
        .with_data_type(values.data_type().clone());
    let rows = RecordBatch::try_new(Arc::new(Schema::new(vec![column])), vec![values.clone()])?;
    let (mut writer, mut lines) = (TextWriter::new(TextFormat::JsonLines), String::new());
    writer.begin(rows.schema_ref(), &mut lines);
    writer.rows(&rows, &mut lines)?;
    let printed = lines.lines().map(|line| {
        let value = line.strip_prefix("{\"\":")?.strip_suffix('}');
        value.filter(|value| *value != "null")
    });
    Ok(Arc::new(printed.collect::<StringViewArray>()))
}

fn value_at(values: &StringViewArray, row: usize) -> &str {
    if values.is_valid(row) {
        values.value(row)
    } else {
        "null"
    }
}

fn objects(args: &[ArrayRef]) -> Result<ArrayRef> {
    let columns: Vec<_> = args.iter().map(texts).try_collect()?;
    let (pairs, _) = columns.as_chunks::<2>();
    if pairs.iter().any(|[keys, _]| keys.null_count() > 0) {
        return exec_err!("a key of a JSON object cannot be NULL");
    }
    let rows = (0..args[0].len()).map(|row| {
        let members = pairs.iter().format_with(",", |[keys, values], write| {
            let key = serde_json::Value::from(keys.value(row));
            write(&format_args!("{key}:{}", value_at(values, row)))
        });
        format!("{{{members}}}")
    });
    Ok(Arc::new(StringViewArray::from_iter_values(rows)))
}

fn arrays(args: &[ArrayRef]) -> Result<ArrayRef> {
    let columns: Vec<_> = args.iter().map(texts).try_collect()?;
    let rows = (0..args[0].len()).map(|row| {
        let elements = columns.iter().map(|values| value_at(values, row));
        format!("[{}]", elements.format(","))
    });
    Ok(Arc::new(StringViewArray::from_iter_values(rows)))
}
