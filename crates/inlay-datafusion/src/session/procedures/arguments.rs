//! The values that a procedure was called with, by the names of its parameters.

use std::collections::HashMap;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName};
use inlay_iceberg::Table;
use inlay_iceberg::catalog::{Kind, Name};

use super::Procedure;
use crate::plan::{Planner, millis};
use crate::semantics::time::Zone;
use crate::{Result, syntax};

/// Each getter returns `None` for an optional argument that was left out, or is NULL.
pub(super) struct Arguments<'a> {
    pub(super) planner: &'a Planner,
    usage: String,
    values: HashMap<&'static str, ScalarValue>,
}

impl<'a> Arguments<'a> {
    pub(super) async fn evaluate(
        planner: &'a Planner,
        procedure: &Procedure,
        given: Vec<(Option<Ident>, Expr)>,
    ) -> Result<Self> {
        let parameters = [procedure.required, procedure.optional].concat();
        let usage = format!("{}({})", procedure.name, parameters.join(", "));
        let mut values = HashMap::new();
        for (place, (name, value)) in given.into_iter().enumerate() {
            let parameter = match &name {
                None => parameters.get(place),
                Some(name) => parameters
                    .iter()
                    .find(|own| own.eq_ignore_ascii_case(&name.value)),
            };
            let Some(&parameter) = parameter.filter(|parameter| !values.contains_key(*parameter))
            else {
                let argument = name.map_or(value.to_string(), |name| name.value);
                return plan_err!("{usage} has no place for the argument {argument}");
            };
            let value = planner.constant(value).await?;
            // For most arguments NULL means the default, which here would be to delete.
            if parameter == "dry_run" && value.is_null() {
                return plan_err!("dry_run must be true or false, not NULL");
            }
            values.insert(parameter, value);
        }
        values.retain(|_, value| !value.is_null());
        let arguments = Self {
            planner,
            usage,
            values,
        };
        let mut required = procedure.required.iter();
        match required.find(|name| !arguments.values.contains_key(*name)) {
            Some(name) => Err(arguments.missing(name)),
            None => Ok(arguments),
        }
    }

    fn missing(&self, name: &str) -> DataFusionError {
        plan_datafusion_err!("{} needs a value for {name}", self.usage)
    }

    /// Gets an argument that must be there.
    pub(super) fn required<'s, T>(
        &'s self,
        name: &str,
        get: fn(&'s Self, &str) -> Result<Option<T>>,
    ) -> Result<T> {
        get(self, name)?.ok_or_else(|| self.missing(name))
    }

    fn get<'s, T>(
        &'s self,
        name: &str,
        kind: &str,
        read: impl Fn(&'s ScalarValue) -> Option<T>,
    ) -> Result<Option<T>> {
        let read = |value| {
            read(value).ok_or_else(|| plan_datafusion_err!("{name} must be {kind}, not {value}"))
        };
        self.values.get(name).map(read).transpose()
    }

    pub(super) fn text(&self, name: &str) -> Result<Option<&str>> {
        self.get(name, "a string", |value| value.try_as_str()?)
    }

    pub(super) fn flag(&self, name: &str) -> Result<Option<bool>> {
        // The shell's parameters are text.
        self.get(name, "true or false", |value| match value.try_as_str() {
            Some(text) => text?.to_lowercase().parse().ok(),
            None => value.clone().try_into().ok(),
        })
    }

    pub(super) fn number(&self, name: &str) -> Result<Option<i64>> {
        self.get(name, "a whole number", |value| {
            let is_whole = value.data_type().is_integer() || value.data_type().is_string();
            let number = value.cast_to(&DataType::Int64).ok().filter(|_| is_whole)?;
            number.try_into().ok()
        })
    }

    /// In milliseconds since 1970.
    pub(super) fn time(&self, name: &str) -> Result<Option<i64>> {
        let zone = Zone::of_session(self.planner.state.config_options())?;
        self.values
            .get(name)
            .map(|time| millis(time, zone.as_ref()))
            .transpose()
    }

    pub(super) fn map(&self, name: &str) -> Result<HashMap<String, String>> {
        let map = self.get(name, "a map, such as map('key', 'value')", |value| {
            let map = value.to_array().ok()?.as_map_opt()?.value(0);
            let [keys, values] = [0, 1].map(|i| cast(map.column(i), &DataType::Utf8).ok());
            let (keys, values) = (keys?, values?);
            let pairs = keys
                .as_string::<i32>()
                .iter()
                .zip(values.as_string::<i32>());
            pairs
                .map(|(key, value)| Some((key?.to_owned(), value?.to_owned())))
                .collect()
        });
        Ok(map?.unwrap_or_default())
    }

    fn written_name(&self) -> Result<ObjectName> {
        Ok(syntax::name_in(self.required("table", Self::text)?)?)
    }

    /// The name in the argument `table`, which must exist.
    pub(super) fn name(&self) -> Result<Name> {
        self.planner.known_name(&self.written_name()?, Kind::Table)
    }

    /// That of a table that need not exist.
    pub(super) fn new_name(&self) -> Result<Name> {
        self.planner.name(&self.written_name()?)
    }

    pub(super) async fn table(&self) -> Result<Table> {
        self.planner.known_table(&self.written_name()?).await
    }
}
