//! Columns of Arrow as values of Python.

use chrono::TimeDelta;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::cast_with_options;
use datafusion::arrow::datatypes::{
    DataType, Date32Type, DurationMicrosecondType, Field, Float64Type, Int64Type,
    IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, Time64MicrosecondType, TimeUnit,
    UInt64Type,
};
use datafusion::arrow::temporal_conversions::{as_date, as_time, timestamp_us_to_datetime};
use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use inlay_iceberg::types::is_uuid;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyTuple};

use crate::errors::{DataError, raise};

type Values<'py> = Vec<Bound<'py, PyAny>>;

/// A tuple for each row.
pub(crate) fn tuples<'py>(
    py: Python<'py>,
    batch: &RecordBatch,
) -> PyResult<Vec<Bound<'py, PyTuple>>> {
    let named = |(field, values): (&std::sync::Arc<Field>, _)| {
        column(py, field, values).map_err(|cause| {
            let name = field.name();
            DataError::new_err(format!(
                "column {name}: {}; cast it to STRING",
                cause.value(py)
            ))
        })
    };
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let columns = columns.map(named).collect::<PyResult<Vec<_>>>()?;
    let row = |row: usize| PyTuple::new(py, columns.iter().map(|column: &Values<'_>| &column[row]));
    (0..batch.num_rows()).map(row).collect()
}

fn cast(values: &ArrayRef, to: DataType) -> PyResult<ArrayRef> {
    cast_with_options(values, &to, &DEFAULT_CAST_OPTIONS).map_err(raise)
}

fn each<'py, T, P: IntoPyObject<'py>>(
    py: Python<'py>,
    values: impl IntoIterator<Item = Option<T>>,
    convert: impl Fn(T) -> PyResult<P>,
) -> PyResult<Values<'py>> {
    let one = |value: Option<T>| value.map(&convert).transpose()?.into_bound_py_any(py);
    values.into_iter().map(one).collect()
}

fn in_range<T>(value: Option<T>) -> PyResult<T> {
    value.ok_or_else(|| DataError::new_err("a value is out of Python's range"))
}

fn column<'py>(py: Python<'py>, field: &Field, values: &ArrayRef) -> PyResult<Values<'py>> {
    use DataType as T;
    let class = |module, name| py.import(module)?.getattr(name);
    let rows = || (0..values.len()).map(|row| values.is_valid(row).then_some(row));
    match values.data_type() {
        T::Null => Ok(vec![py.None().into_bound(py); values.len()]),
        T::Boolean => each(py, values.as_boolean(), Ok),
        T::UInt64 => each(py, values.as_primitive::<UInt64Type>(), Ok),
        of if of.is_integer() => each(py, cast(values, T::Int64)?.as_primitive::<Int64Type>(), Ok),
        of if of.is_floating() => each(
            py,
            cast(values, T::Float64)?.as_primitive::<Float64Type>(),
            Ok,
        ),
        of if of.is_decimal() => {
            let (texts, decimal) = (cast(values, T::Utf8)?, class("decimal", "Decimal")?);
            each(py, texts.as_string::<i32>(), |text| decimal.call1((text,)))
        }
        T::FixedSizeBinary(_) if is_uuid(field) => {
            let uuid = class("uuid", "UUID")?;
            each(py, values.as_fixed_size_binary(), |bytes| {
                uuid.call1((py.None(), PyBytes::new(py, bytes)))
            })
        }
        T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => {
            let all = cast(values, T::LargeBinary)?;
            each(py, all.as_binary::<i64>(), |bytes| {
                Ok(PyBytes::new(py, bytes))
            })
        }
        T::Date32 | T::Date64 => {
            let days = cast(values, T::Date32)?;
            each(py, days.as_primitive::<Date32Type>(), |day| {
                in_range(as_date::<Date32Type>(day.into()))
            })
        }
        T::Time32(_) | T::Time64(_) => {
            let times = cast(values, T::Time64(TimeUnit::Microsecond))?;
            each(py, times.as_primitive::<Time64MicrosecondType>(), |time| {
                in_range(as_time::<Time64MicrosecondType>(time))
            })
        }
        T::Timestamp(unit, zone) => timestamps(py, values, *unit, zone.as_deref()),
        T::Duration(_) => {
            let spans = cast(values, T::Duration(TimeUnit::Microsecond))?;
            each(
                py,
                spans.as_primitive::<DurationMicrosecondType>(),
                |micros| Ok(TimeDelta::microseconds(micros)),
            )
        }
        T::Interval(_) => {
            let spans = cast(values, T::Interval(IntervalUnit::MonthDayNano))?;
            each(py, spans.as_primitive::<IntervalMonthDayNanoType>(), span)
        }
        T::Struct(fields) => {
            let columns = fields.iter().zip(values.as_struct().flatten().1);
            let columns = columns.map(|(field, own)| Ok((field.name(), column(py, field, &own)?)));
            let columns = columns.collect::<PyResult<Vec<_>>>()?;
            each(py, rows(), |row| {
                dict(py, columns.iter().map(|(name, own)| (*name, &own[row])))
            })
        }
        T::Map(..) => each(py, rows(), |row| {
            let entries = values.as_map().value(row);
            let [keys, own] =
                [0, 1].map(|at| column(py, &entries.fields()[at], entries.column(at)));
            let (pairs, key) = (keys?.into_iter().zip(own?), entries.column(0).data_type());
            // A dict cannot have such keys.
            match key.is_nested() {
                true => PyList::new(py, pairs).map(Bound::into_any),
                false => dict(py, pairs).map(Bound::into_any),
            }
        }),
        T::List(item) | T::LargeList(item) | T::FixedSizeList(item, _) | T::ListView(item) => {
            let lists = cast(values, T::LargeList(item.clone()))?;
            each(py, lists.as_list::<i64>().iter(), |list| {
                PyList::new(py, column(py, item, &list)?)
            })
        }
        T::Dictionary(_, plain) => column(py, field, &cast(values, (**plain).clone())?),
        T::RunEndEncoded(_, plain) => column(py, field, &cast(values, plain.data_type().clone())?),
        _ => each(py, cast(values, T::Utf8View)?.as_string_view(), Ok),
    }
}

fn dict<'py>(
    py: Python<'py>,
    pairs: impl Iterator<Item = (impl IntoPyObject<'py>, impl IntoPyObject<'py>)>,
) -> PyResult<Bound<'py, PyDict>> {
    pyo3::types::IntoPyDict::into_py_dict(pairs, py)
}

fn span(of: IntervalMonthDayNano) -> PyResult<TimeDelta> {
    match of.months {
        0 => Ok(TimeDelta::days(of.days.into()) + TimeDelta::nanoseconds(of.nanoseconds)),
        _ => Err(DataError::new_err("a timedelta cannot have months")),
    }
}

/// A `datetime` has no nanoseconds, so those are cut off.
fn timestamps<'py>(
    py: Python<'py>,
    values: &ArrayRef,
    unit: TimeUnit,
    zone: Option<&str>,
) -> PyResult<Values<'py>> {
    let ticks = cast(values, DataType::Int64)?;
    let clock = |ticks: i64| {
        let micros = match unit {
            TimeUnit::Second => ticks.checked_mul(1_000_000),
            TimeUnit::Millisecond => ticks.checked_mul(1000),
            TimeUnit::Microsecond => Some(ticks),
            TimeUnit::Nanosecond => Some(ticks.div_euclid(1000)),
        };
        in_range(micros.and_then(timestamp_us_to_datetime))
    };
    let Some(zone) = zone else {
        return each(py, ticks.as_primitive::<Int64Type>(), clock);
    };
    let zone = py
        .import("inlaydb._zones")?
        .call_method1("named", (zone,))?;
    each(py, ticks.as_primitive::<Int64Type>(), |ticks| {
        (clock(ticks)?.and_utc().into_pyobject(py)?).call_method1("astimezone", (&zone,))
    })
}
