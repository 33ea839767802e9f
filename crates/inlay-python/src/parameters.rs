//! Values of Python as the parameters of a statement.

use std::sync::Arc;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike, Utc};
use datafusion::arrow::array::StructArray;
use datafusion::arrow::datatypes::{DataType, Date32Type, Field};
use datafusion::logical_expr::type_coercion::binary::type_union_resolution;
use datafusion::scalar::ScalarValue;
use inlay_iceberg::types::UTC;
use pyo3::prelude::*;
use pyo3::types::{
    PyByteArray, PyBytes, PyDate, PyDateTime, PyDelta, PyDict, PyFloat, PyList, PyMemoryView,
    PyString, PyTime, PyTuple,
};

use crate::errors::{DataError, ProgrammingError, raise};

const MOST_DEPTH: usize = 32;

pub(crate) fn scalar(value: &Bound<'_, PyAny>) -> PyResult<ScalarValue> {
    nested(value, 0)
}

fn nested(value: &Bound<'_, PyAny>, depth: usize) -> PyResult<ScalarValue> {
    if depth > MOST_DEPTH {
        return Err(DataError::new_err("a parameter is nested too deeply"));
    }
    if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        let items = value.try_iter()?.map(|item| nested(&item?, depth + 1));
        return list(items.collect::<PyResult<_>>()?);
    }
    let Ok(fields) = value.cast::<PyDict>() else {
        return single(value);
    };
    let column = |(name, own): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
        let own = nested(&own, depth + 1)?;
        let field = Field::new(name.extract::<String>()?, own.data_type(), true);
        Ok((Arc::new(field), own.to_array().map_err(raise)?))
    };
    match fields.iter().map(column).collect::<PyResult<Vec<_>>>()? {
        none if none.is_empty() => Err(DataError::new_err("a dict is a struct, and needs a field")),
        columns => Ok(ScalarValue::Struct(Arc::new(StructArray::from(columns)))),
    }
}

fn list(items: Vec<ScalarValue>) -> PyResult<ScalarValue> {
    let mut types = Vec::from_iter(items.iter().map(ScalarValue::data_type));
    types.retain(|of| !of.is_null());
    types.dedup();
    let is_mixed = types.iter().any(DataType::is_string) && !types.iter().all(DataType::is_string);
    let common = match &types[..] {
        [] => Some(DataType::Null),
        [only] => Some(only.clone()),
        several => type_union_resolution(several).filter(|_| !is_mixed),
    };
    let common =
        common.ok_or_else(|| DataError::new_err("a list has values of different types"))?;
    let items = items
        .iter()
        .map(|item| item.cast_to(&common).map_err(raise));
    let items = items.collect::<PyResult<Vec<_>>>()?;
    Ok(ScalarValue::List(ScalarValue::new_list_nullable(
        &items, &common,
    )))
}

fn single(value: &Bound<'_, PyAny>) -> PyResult<ScalarValue> {
    let py = value.py();
    let is = |module, class| value.is_instance(&py.import(module)?.getattr(class)?);
    let class = value.get_type().name()?;
    // The two others are how pandas says that a value is missing.
    Ok(
        if value.is_none() || class == "NaTType" || class == "NAType" {
            ScalarValue::Null
        } else if let Ok(flag) = value.extract::<bool>() {
            flag.into()
        } else if let Ok(text) = value.cast::<PyString>() {
            text.to_str()?.into()
        } else if value.is_instance_of::<PyFloat>() {
            value.extract::<f64>()?.into()
        } else if let Ok(number) = value.extract::<i64>() {
            number.into()
        } else if value.is_instance_of::<PyBytes>()
            || value.is_instance_of::<PyByteArray>()
            || value.is_instance_of::<PyMemoryView>()
        {
            let bytes = py.get_type::<PyBytes>().call1((value,))?;
            ScalarValue::Binary(Some(bytes.cast::<PyBytes>()?.as_bytes().to_vec()))
        } else if value.is_instance_of::<PyDateTime>() {
            timestamp(value)?
        } else if value.is_instance_of::<PyDate>() {
            ScalarValue::Date32(Some(Date32Type::from_naive_date(
                value.extract::<NaiveDate>()?,
            )))
        } else if value.is_instance_of::<PyTime>() && value.getattr("tzinfo")?.is_none() {
            let time = value.extract::<NaiveTime>()?;
            let seconds = i64::from(time.num_seconds_from_midnight());
            ScalarValue::Time64Microsecond(Some(
                seconds * 1_000_000 + i64::from(time.nanosecond() / 1000),
            ))
        } else if value.is_instance_of::<PyDelta>() {
            let span = value.extract::<TimeDelta>()?;
            let rest = (span - TimeDelta::days(span.num_days())).num_nanoseconds();
            ScalarValue::new_interval_mdn(0, span.num_days().try_into()?, rest.unwrap_or_default())
        } else if class == "timedelta64" {
            return Err(ProgrammingError::new_err(
                "a parameter cannot be this timedelta64",
            ));
        } else if is("numbers", "Integral")? {
            decimal(value.str()?.to_str()?)?
        } else if is("decimal", "Decimal")? {
            decimal(
                &value
                    .call_method1("__format__", ("f",))?
                    .extract::<String>()?,
            )?
        } else if is("uuid", "UUID")? {
            value.str()?.to_str()?.into()
        } else if is("numbers", "Real")? {
            value.extract::<f64>()?.into()
        } else {
            return Err(ProgrammingError::new_err(format!(
                "a parameter cannot be this {class}"
            )));
        },
    )
}

fn timestamp(value: &Bound<'_, PyAny>) -> PyResult<ScalarValue> {
    let (time, zone) = match value.call_method0("utcoffset")?.is_none() {
        true => (value.extract::<NaiveDateTime>()?.and_utc(), None),
        false => {
            let in_utc = value.call_method1("astimezone", (Utc,))?;
            (in_utc.extract::<DateTime<Utc>>()?, Some(UTC.into()))
        }
    };
    Ok(ScalarValue::TimestampMicrosecond(
        Some(time.timestamp_micros()),
        zone,
    ))
}

/// The text has digits, and perhaps a sign and a point.
fn decimal(text: &str) -> PyResult<ScalarValue> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = whole.trim_start_matches(['-', '0']).len() + fraction.len();
    match format!("{whole}{fraction}").parse() {
        Ok(number) if digits <= 38 => Ok(ScalarValue::Decimal128(
            Some(number),
            digits.max(1) as u8,
            fraction.len() as i8,
        )),
        _ => Err(DataError::new_err(format!(
            "{text} is no decimal of up to 38 digits"
        ))),
    }
}
