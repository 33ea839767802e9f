//! The functions that this folder puts into plans.

use std::any::{Any, TypeId};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{ScalarValue, exec_datafusion_err, internal_datafusion_err};
use datafusion::functions::datetime;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::sort_properties::{ExprProperties, SortProperties};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, lit,
};
use inlay_iceberg::types::UTC;

use super::zone::{Zone, cast};
use super::{calendar, format, parse, spans};
use crate::Result;

/// What a function computes. A zone, a unit and a field are constant texts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum TimeKernel {
    /// `(value, zone)`
    Cast,
    /// `(value, zone)`
    TryCast,
    /// `(timestamp, zone)`
    AtTimeZone,
    /// `(value, zone)`: the same value, whose instants are printed in the zone.
    Show,
    /// `(instant, interval, zone)`
    Add,
    /// `(unit, timestamp [, zone])`
    Truncate,
    /// `(stride, timestamp, origin or NULL [, zone])`
    Bin,
    /// `(text or seconds, zone, patterns...)`
    Parse,
    /// `(integer)`: an interval of that many days.
    Days,
    /// `(difference)`: an interval of days and a time.
    ToInterval,
    /// `(interval, difference or time of day)`: its nanoseconds.
    Length,
    /// `(interval)`: a number that sorts by length, and still holds the interval.
    Pack,
    /// `(number)`: undoes `Pack`.
    Unpack,
    /// `(field, interval or difference)`
    Field,
}

const NAMES: [(TimeKernel, &str); 14] = [
    (TimeKernel::Cast, "cast_in_zone"),
    (TimeKernel::TryCast, "try_cast_in_zone"),
    (TimeKernel::AtTimeZone, "at_time_zone"),
    (TimeKernel::Show, "show_in_zone"),
    (TimeKernel::Add, "add_in_zone"),
    (TimeKernel::Truncate, "date_trunc"),
    (TimeKernel::Bin, "date_bin"),
    (TimeKernel::Parse, "to_timestamp"),
    (TimeKernel::Days, "interval_of_days"),
    (TimeKernel::ToInterval, "to_interval"),
    (TimeKernel::Length, "interval_length"),
    (TimeKernel::Pack, "pack_interval"),
    (TimeKernel::Unpack, "unpack_interval"),
    (TimeKernel::Field, "interval_field"),
];

impl TimeKernel {
    pub(super) fn of(function: &ScalarUDF) -> Option<Self> {
        Some(function.inner().downcast_ref::<Function>()?.kernel)
    }

    /// A call whose type follows from its arguments.
    pub(super) fn call(self, args: Vec<Expr>) -> Expr {
        self.returning(&DataType::Null).call(args)
    }

    /// The function with a type for its result. Only the casts, `Parse` and `Field` need one.
    pub(super) fn returning(self, result: &DataType) -> ScalarUDF {
        let is_needed = matches!(self, Self::Cast | Self::TryCast | Self::Parse | Self::Field);
        let result = if is_needed { result } else { &DataType::Null };
        ScalarUDF::from(Function {
            kernel: self,
            result: result.clone(),
            signature: Signature::variadic_any(Volatility::Immutable),
        })
    }
}

/// One of this folder's functions, by its name and the type of its result.
pub(crate) fn function_named(name: &str, result: &DataType) -> Option<ScalarUDF> {
    match NAMES.iter().find(|(_, own)| *own == name) {
        Some((kernel, _)) => Some(kernel.returning(result)),
        None => (format::functions().into_iter()).find(|own| own.name() == name),
    }
}

/// `timestamp AT TIME ZONE zone`
pub(crate) fn at_zone(timestamp: Expr, zone: &Zone) -> Expr {
    TimeKernel::AtTimeZone.call(vec![timestamp, zone.literal()])
}

/// A text as a timestamp of the type `to`, by a pattern. The session's zone plays no part.
pub(crate) fn parsed_in_utc(text: Expr, pattern: Expr, to: &DataType) -> Expr {
    (TimeKernel::Parse.returning(to)).call(vec![text, lit(UTC), pattern])
}

/// Whether a function is a cast of its first argument, in the zone that is its second.
pub(crate) fn is_cast_in_zone(function: &ScalarUDF) -> bool {
    matches!(
        TimeKernel::of(function),
        Some(TimeKernel::Cast | TimeKernel::AtTimeZone)
    )
}

/// The name of a call of one of DataFusion's date functions, not of an embedder's namesake.
pub(super) fn built_in_name(call: &ScalarFunction) -> Option<&str> {
    is_built_in(&call.func).then(|| call.name())
}

pub(super) fn is_built_in(function: &ScalarUDF) -> bool {
    fn type_id(function: &ScalarUDF) -> TypeId {
        (&**function.inner() as &dyn Any).type_id()
    }
    static BUILT_IN: LazyLock<Vec<TypeId>> =
        LazyLock::new(|| datetime::functions().iter().map(|f| type_id(f)).collect());
    BUILT_IN.contains(&type_id(function))
}

/// The values that a function is called with.
pub(super) struct Arguments<'a> {
    pub(super) values: &'a [ColumnarValue],
    /// One, if all the values are constants.
    pub(super) rows: usize,
}

impl Arguments<'_> {
    /// Runs a kernel, and gives a constant if all the values are constants.
    pub(super) fn apply(
        call: &ScalarFunctionArgs,
        kernel: impl FnOnce(Arguments<'_>) -> Result<ArrayRef>,
    ) -> Result<ColumnarValue> {
        let values = &call.args[..];
        let is_constant = |value: &ColumnarValue| matches!(value, ColumnarValue::Scalar(_));
        if values.iter().all(is_constant) {
            let one = kernel(Arguments { values, rows: 1 })?;
            return Ok(ScalarValue::try_from_array(&one, 0)?.into());
        }
        let rows = call.number_rows;
        Ok(kernel(Arguments { values, rows })?.into())
    }

    pub(super) fn array(&self, place: usize) -> Result<ArrayRef> {
        let value = self.values.get(place);
        let value = value.ok_or_else(|| internal_datafusion_err!("an argument is missing"))?;
        value.to_array(self.rows)
    }

    pub(super) fn text(&self, place: usize) -> Result<&str> {
        let text = match self.values.get(place) {
            Some(ColumnarValue::Scalar(value)) => value.try_as_str().flatten(),
            _ => None,
        };
        text.ok_or_else(|| exec_datafusion_err!("a unit of time must be a constant text"))
    }

    fn zone(&self, place: usize) -> Result<Zone> {
        Zone::named(self.text(place)?)
    }

    fn optional_zone(&self, place: usize) -> Result<Option<Zone>> {
        self.values.get(place).map(|_| self.zone(place)).transpose()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    kernel: TimeKernel,
    result: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        let found = NAMES.iter().find(|(kernel, _)| *kernel == self.kernel);
        found.map_or("", |(_, name)| name)
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, args: &[DataType]) -> Result<DataType> {
        Ok(match (self.kernel, args) {
            (TimeKernel::AtTimeZone, [DataType::Timestamp(unit, zone), _]) => {
                DataType::Timestamp(*unit, zone.is_none().then(|| UTC.into()))
            }
            (TimeKernel::Add | TimeKernel::Show, [value, ..])
            | (TimeKernel::Truncate | TimeKernel::Bin, [_, value, ..]) => value.clone(),
            (TimeKernel::Days | TimeKernel::ToInterval | TimeKernel::Unpack, _) => spans::INTERVAL,
            (TimeKernel::Length, _) => spans::LENGTH,
            (TimeKernel::Pack, _) => spans::PACKED,
            _ => self.result.clone(),
        })
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let fields = args.arg_fields;
        if let (TimeKernel::Show, [value, _], [_, Some(zone)]) =
            (self.kernel, fields, args.scalar_arguments)
        {
            let zone = Zone::named(zone.try_as_str().flatten().unwrap_or(UTC))?;
            let shown = zone.relabel(value.data_type());
            return Ok(Arc::new((**value).clone().with_data_type(shown)));
        }
        let types: Vec<_> = fields.iter().map(|of| of.data_type().clone()).collect();
        let is_nullable =
            self.kernel == TimeKernel::TryCast || fields.iter().any(|field| field.is_nullable());
        let result = self.return_type(&types)?;
        Ok(Arc::new(Field::new(self.name(), result, is_nullable)))
    }

    fn output_ordering(&self, args: &[ExprProperties]) -> Result<SortProperties> {
        let is_constant = |arg: &ExprProperties| arg.sort_properties == SortProperties::Singleton;
        // With a zone these keep no order, since its clocks may go back.
        Ok(match (self.kernel, args) {
            (TimeKernel::Truncate, [_, value]) => value.sort_properties,
            (TimeKernel::Bin, [stride, value, origin])
                if is_constant(stride) && is_constant(origin) =>
            {
                value.sort_properties
            }
            _ => SortProperties::Unordered,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let to = call.return_field.data_type();
        Arguments::apply(&call, |args| match self.kernel {
            TimeKernel::Cast | TimeKernel::AtTimeZone => {
                args.zone(1)?.cast(&args.array(0)?, to, false)
            }
            TimeKernel::TryCast => args.zone(1)?.cast(&args.array(0)?, to, true),
            TimeKernel::Show => cast(&args.array(0)?, to),
            TimeKernel::Add => calendar::add(&args.array(0)?, &args.array(1)?, &args.zone(2)?),
            TimeKernel::Truncate => {
                calendar::truncate(args.text(0)?, &args.array(1)?, args.optional_zone(2)?)
            }
            TimeKernel::Bin => {
                let (strides, values, origins) = (args.array(0)?, args.array(1)?, args.array(2)?);
                calendar::bin(&strides, &values, &origins, args.optional_zone(3)?)
            }
            TimeKernel::Parse => parse::timestamps(&args, &args.zone(1)?, to),
            TimeKernel::ToInterval => Ok(Arc::new(spans::intervals(&args.array(0)?)?)),
            TimeKernel::Days => spans::of_days(&args.array(0)?),
            TimeKernel::Length => spans::lengths(&args.array(0)?),
            TimeKernel::Pack => spans::pack(&args.array(0)?),
            TimeKernel::Unpack => spans::unpack(&args.array(0)?),
            TimeKernel::Field => spans::field(args.text(0)?, &args.array(1)?, to),
        })
    }
}
