//! The options of `read_debezium`.

use datafusion::arrow::datatypes::{Fields, TimeUnit};
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{ArrayElemTypeDef, DataType};
use inlay_text::{EventReader, GivenType, TextFormat};

use crate::files::Format;
use crate::files::options::by_name;
use crate::semantics::types::{field, optional, sql_type};
use crate::{Result, syntax};

const KNOWN: [&str; 6] = [
    "types",
    "table",
    "sequence",
    "snapshot_first",
    "decimals",
    "format",
];

/// Also returns the format, if that is given.
pub(super) fn reader(
    given: &[(String, String)],
    target: Option<&Fields>,
) -> Result<(EventReader, Option<Format>)> {
    let target = target.into_iter().flatten();
    let mut reader = EventReader {
        types: Vec::new(),
        target: target.map(|field| optional(field)).collect(),
        table: None,
        sequence: None,
        is_snapshot_first: false,
        has_text_decimals: false,
        type_name: sql_type,
    };
    let mut format = None;
    for (name, value) in by_name(given, &KNOWN)? {
        let needs = |what| plan_datafusion_err!("the option {name} must be {what}, not '{value}'");
        match (name, value.to_lowercase().as_str()) {
            ("types", _) => reader.types = types(value)?,
            ("table", _) => {
                let pattern = glob::Pattern::new(value).map_err(|_| needs("a name or a glob"))?;
                reader.table = Some(pattern);
            }
            ("sequence", _) => {
                let fields = value
                    .split(',')
                    .map(str::trim)
                    .filter(|own| !own.is_empty());
                reader.sequence = Some(fields.map(str::to_owned).collect());
            }
            ("snapshot_first", flag) => {
                reader.is_snapshot_first = flag.parse().map_err(|_| needs("true or false"))?;
            }
            ("decimals", mode @ ("precise" | "string" | "double")) => {
                reader.has_text_decimals = mode != "precise";
            }
            ("decimals", _) => return Err(needs("precise, string or double")),
            (_, written) => {
                let is_of_events =
                    |own: &Format| matches!(own, Format::Avro | Format::Text(TextFormat::Json));
                let named = Format::named(written).filter(is_of_events);
                format = Some(named.ok_or_else(|| needs("json or avro"))?);
            }
        }
    }
    Ok((reader, format))
}

fn types(text: &str) -> Result<Vec<GivenType>> {
    let mut all = Vec::<GivenType>::new();
    for mut column in syntax::columns_in(text)? {
        let unit = take_unit(&mut column.data_type);
        let field = optional(&field(&column)?);
        if all.iter().any(|own| own.field.name() == field.name()) {
            return plan_err!("the option types names {} twice", field.name());
        }
        all.push(GivenType { field, unit });
    }
    Ok(all)
}

/// Debezium counts in the coarsest unit that holds a column's precision. This leaves a precision that a table can have.
fn take_unit(sql: &mut DataType) -> Option<TimeUnit> {
    let unit = |digits| match digits {
        0..=3 => Some(TimeUnit::Millisecond),
        4..=6 => Some(TimeUnit::Microsecond),
        7..=9 => Some(TimeUnit::Nanosecond),
        _ => None,
    };
    match sql {
        DataType::Time(Some(digits), _) | DataType::Datetime(Some(digits)) => {
            unit(*digits).inspect(|_| *digits = 6)
        }
        DataType::Timestamp(Some(digits), _) | DataType::TimestampNtz(Some(digits)) => {
            unit(*digits).inspect(|_| *digits = if *digits > 6 { 9 } else { 6 })
        }
        DataType::Custom(name, _) => {
            (name.to_string().to_uppercase().ends_with("_NS")).then_some(TimeUnit::Nanosecond)
        }
        DataType::Array(
            ArrayElemTypeDef::AngleBracket(element) | ArrayElemTypeDef::SquareBracket(element, _),
        ) => take_unit(element),
        _ => None,
    }
}
