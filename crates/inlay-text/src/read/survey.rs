//! The first pass over a column: what its values could be, and how they vote on what is ambiguous.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};
use indexmap::IndexMap;

use super::cell::{Cell, Kind};
use super::columns::Column;
use crate::values::{DateFormat, Moment, Number, Plain, Votes, Way, special_float, time_of_day};
use crate::{Options, place_of};

/// Past these, an object or an array is kept as its text.
const MOST_DEPTH: usize = 16;
const MOST_FIELDS: usize = 500;

/// With this many values that are only text, no more are looked at.
const ENOUGH_TEXT: u64 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Shape {
    Text,
    Code,
    Boolean,
    Number,
    /// NaN or infinity.
    Special,
    Date,
    Local,
    Zoned,
    Time,
    Object,
    Array,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Survey {
    /// By [`Shape`].
    counts: [u64; 11],
    /// By decimal mark.
    sizes: [Size; 2],
    pub(super) marks: Votes,
    pub(super) orders: Votes,
    has_comma: bool,
    /// Whether it has a [`Kind::Missing`], which among numbers is NaN.
    has_missing: bool,
    /// The first value that is only text, with its line.
    first_text: Option<(u64, String)>,
    pub(super) members: IndexMap<String, Survey>,
    pub(super) element: Option<Box<Survey>>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Size {
    whole_digits: usize,
    scale: usize,
    has_exponent: bool,
    exceeds_long: bool,
    exceeds_double: bool,
    /// Whether a whole number, such as an id, exceeds a DOUBLE.
    has_long_id: bool,
    /// Fewer than an IP address.
    has_few_digits: bool,
}

/// What holds for the columns whose own values do not tell.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Conventions {
    pub(super) marks: Votes,
    pub(super) orders: Votes,
    /// Such files come from where `1.234` is a whole number.
    pub(super) has_semicolons: bool,
}

impl Survey {
    /// Fails with the line of a value that is not valid, and the cause.
    pub(super) fn of_column(column: Column<'_>, options: &Options) -> Result<Self, (u64, String)> {
        let (mut survey, kind) = (Self::default(), column.number_kind());
        let may_be_dates = matches!(options.date_format, DateFormat::Pattern(_));
        for (row, value) in column.values().iter().enumerate() {
            match value.plain() {
                Some(number) if !may_be_dates && survey.takes_plain(number) => {
                    survey.see_plain(number, kind);
                }
                _ if let Some(cell) = column.cell(row) => {
                    (survey.see(&cell, options, 1)).map_err(|cause| (cell.line, cause))?;
                }
                _ => {}
            }
        }
        Ok(survey)
    }

    /// Whether a number can tell nothing but the counts of its digits.
    fn takes_plain(&self, number: Plain) -> bool {
        let is_known_id = || number.scale == 0 && self.sizes.iter().all(|size| size.has_long_id);
        (number.is_short() || is_known_id()) && self.count(Shape::Text) < ENOUGH_TEXT
    }

    /// Does what [`see`](Self::see) would do with its text.
    fn see_plain(&mut self, number: Plain, kind: Kind) {
        let size = |whole_digits: u8, scale: u8| Size {
            whole_digits: whole_digits.into(),
            scale: scale.into(),
            has_few_digits: whole_digits < 10,
            ..Size::default()
        };
        let ([with_point, with_comma], own) =
            (&mut self.sizes, size(number.whole_digits, number.scale));
        with_point.widen(own);
        if kind == Kind::Literal || number.scale == 0 {
            with_comma.widen(own);
        } else if number.is_ambiguous() {
            with_comma.widen(size(number.whole_digits + number.scale, 0));
        } else {
            self.marks.count(&[Some(()), None]);
        }
        self.counts[Shape::Number as usize] += 1;
    }

    pub(super) fn see(
        &mut self,
        cell: &Cell<'_>,
        options: &Options,
        depth: usize,
    ) -> Result<(), String> {
        let shape = match cell.kind {
            Kind::Object | Kind::Array
                if depth > MOST_DEPTH || depth > 0 && self.members.len() > MOST_FIELDS =>
            {
                Shape::Text
            }
            Kind::Object => {
                for (i, (key, value)) in cell.members()?.into_iter().enumerate() {
                    // Keys mostly come in one order, which spares the hash.
                    let is_next = self
                        .members
                        .get_index(i)
                        .is_some_and(|(known, _)| *known == key);
                    let known = if is_next {
                        Some(i)
                    } else {
                        self.members.get_index_of(&*key)
                    };
                    let place = known.unwrap_or_else(|| {
                        self.members
                            .insert_full(key.into_owned(), Self::default())
                            .0
                    });
                    value.map_or(Ok(()), |value| {
                        self.members[place].see(&value, options, depth + 1)
                    })?;
                }
                Shape::Object
            }
            Kind::Array => {
                let element = self.element.get_or_insert_default();
                cell.elements()?
                    .iter()
                    .flatten()
                    .try_for_each(|value| element.see(value, options, depth + 1))?;
                Shape::Array
            }
            Kind::Missing => {
                self.has_missing = true;
                return Ok(());
            }
            _ if cell.is_blank() || options.null.as_deref() == Some(&cell.text) => {
                return Ok(());
            }
            _ if self.count(Shape::Text) >= ENOUGH_TEXT => Shape::Text,
            _ => self.shape_of(cell, options),
        };
        if shape == Shape::Text && self.first_text.is_none() {
            self.first_text = Some((cell.line, cell.to_string()));
        }
        self.counts[shape as usize] += 1;
        Ok(())
    }

    fn shape_of(&mut self, cell: &Cell<'_>, options: &Options) -> Shape {
        let (text, is_string) = (cell.text.trim_ascii(), cell.kind == Kind::String);
        let numbers = match cell.kind {
            Kind::Literal => [Number::parse(text, Way::POINT); 2],
            _ => Number::readings(text),
        };
        let is_pattern = || matches!(options.date_format, DateFormat::Pattern(_));
        let moments = || Moment::readings(text, &options.date_format);
        if let Some(number) = numbers[0]
            .or(numbers[1])
            .filter(|_| !is_pattern() || moments()[0].is_none())
        {
            self.marks.count(&numbers);
            self.has_comma |= text.contains(',');
            self.sizes
                .iter_mut()
                .zip(numbers)
                .for_each(|(size, number)| {
                    number
                        .iter()
                        .for_each(|number| size.widen(Size::of(number)))
                });
            return if number.is_code && cell.kind != Kind::Literal || is_string {
                Shape::Code
            } else {
                Shape::Number
            };
        }
        let moments = moments();
        if let Some(moment) = moments[0].or(moments[1]) {
            self.orders.count(&moments);
            return match (moment.time, moment.offset) {
                (None, _) => Shape::Date,
                (_, None) => Shape::Local,
                _ => Shape::Zoned,
            };
        }
        match text {
            // Without seconds it could be a score, or a duration.
            _ if text.matches(':').count() == 2 && time_of_day(text).is_some() => Shape::Time,
            _ if special_float(text).is_some() => Shape::Special,
            _ if is_string => Shape::Text,
            _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => {
                Shape::Boolean
            }
            _ => Shape::Text,
        }
    }

    /// Adds what was seen of later rows.
    pub(super) fn merge(&mut self, later: &Self) {
        self.counts
            .iter_mut()
            .zip(later.counts)
            .for_each(|(count, more)| *count += more);
        self.sizes
            .iter_mut()
            .zip(later.sizes)
            .for_each(|(size, more)| size.widen(more));
        self.marks.add(later.marks);
        self.orders.add(later.orders);
        self.has_comma |= later.has_comma;
        self.has_missing |= later.has_missing;
        self.first_text = self.first_text.take().or_else(|| later.first_text.clone());
        for (key, member) in &later.members {
            self.members.entry(key.clone()).or_default().merge(member);
        }
        if let Some(element) = &later.element {
            self.element.get_or_insert_default().merge(element);
        }
    }

    fn count(&self, shape: Shape) -> u64 {
        self.counts[shape as usize]
    }

    /// Whether it has the first of these shapes, and none but them.
    fn is(&self, shapes: &[Shape]) -> bool {
        self.count(shapes[0]) > 0
            && shapes.iter().map(|&shape| self.count(shape)).sum::<u64>()
                == self.counts.iter().sum::<u64>()
    }

    pub(super) fn mark(&self, options: &Options, file: &Conventions) -> Option<Way> {
        // Where points are usual, a comma in another column does not make thousands of `1.250`.
        let of_file = match (
            file.has_semicolons || self.has_comma,
            file.marks.unanimous(),
        ) {
            (true, mark) => mark,
            (false, Some(Way::COMMA)) => None,
            (false, _) => Some(Way::POINT),
        };
        options.decimal.or(self.marks.majority()).or(of_file)
    }

    /// Whether anything but the habit of a point speaks for a decimal mark.
    pub(super) fn knows_mark(&self, options: &Options, file: &Conventions) -> bool {
        (options
            .decimal
            .or(self.marks.majority())
            .or(file.marks.unanimous()))
        .is_some()
    }

    /// Whether none of its values is more than text.
    pub(super) fn is_text(&self) -> bool {
        self.counts[Shape::Text as usize] == self.counts.iter().sum::<u64>()
    }

    pub(super) fn order(&self, options: &Options, file: &Conventions) -> Option<Way> {
        options
            .date_format
            .order()
            .or(self.orders.majority())
            .or(file.orders.unanimous())
    }

    /// The narrowest type that holds every value without loss.
    pub(super) fn data_type(&self, options: &Options, file: &Conventions) -> DataType {
        use Shape as S;
        let field = |name: &str, of: &Self| Field::new(name, of.data_type(options, file), true);
        let timestamp =
            |zone: Option<&str>| DataType::Timestamp(TimeUnit::Microsecond, zone.map(Into::into));
        let are_dates = self
            .order(options, file)
            .is_none_or(|order| self.orders.allow(order));
        match &self.element {
            _ if options.is_all_text => DataType::Utf8,
            Some(element) if self.is(&[S::Array]) => {
                DataType::List(Arc::new(field(Field::LIST_FIELD_DEFAULT_NAME, element)))
            }
            _ if self.is(&[S::Object]) && (1..=MOST_FIELDS).contains(&self.members.len()) => {
                DataType::Struct(
                    self.members
                        .iter()
                        .map(|(name, member)| field(name, member))
                        .collect(),
                )
            }
            _ if self.is(&[S::Boolean]) => DataType::Boolean,
            _ if self.is(&[S::Time]) => DataType::Time64(TimeUnit::Microsecond),
            _ if are_dates && self.is(&[S::Date]) => DataType::Date32,
            _ if are_dates && self.is(&[S::Local, S::Date]) => timestamp(None),
            _ if are_dates && self.is(&[S::Zoned]) => timestamp(Some("+00:00")),
            _ if self.is(&[S::Number, S::Special]) => {
                self.number_type(options, file).unwrap_or(DataType::Utf8)
            }
            _ => DataType::Utf8,
        }
    }

    /// Whether it has seen no value.
    pub(super) fn is_blank(&self) -> bool {
        self.counts.iter().all(|&count| count == 0) && !self.has_missing
    }

    fn number_type(&self, options: &Options, file: &Conventions) -> Option<DataType> {
        let has_special = self.count(Shape::Special) > 0 || self.has_missing;
        let Some(mark) = self.mark(options, file) else {
            // Reading an ambiguous value will fail, and ask for the option.
            let is_whole = self.sizes.iter().all(|size| size.scale == 0);
            return if is_whole {
                self.sizes[0].data_type(has_special)
            } else {
                Some(DataType::Float64)
            };
        };
        // `192.168.100.200` is no number, unless something else speaks for decimal commas.
        let is_address = self.marks.majority() == Some(Way::COMMA)
            && !self.has_comma
            && !(file.has_semicolons && self.sizes[Way::COMMA as usize].has_few_digits)
            && options.decimal.is_none();
        (self.marks.allow(mark) && !is_address)
            .then(|| self.sizes[mark as usize].data_type(has_special))?
    }

    /// Adds the votes of the values that are read as numbers or dates.
    pub(super) fn vote(&self, data_type: &DataType, file: &mut Conventions) {
        match (data_type, &self.element) {
            (DataType::List(field), Some(element)) => element.vote(field.data_type(), file),
            (DataType::Struct(fields), _) => {
                for (name, member) in &self.members {
                    place_of(name, fields)
                        .into_iter()
                        .for_each(|place| member.vote(fields[place].data_type(), file));
                }
            }
            (number, _) if number.is_numeric() => file.marks.add(self.marks),
            (moment, _) if moment.is_temporal() => file.orders.add(self.orders),
            _ => {}
        }
    }

    /// The first of the few values that keep a column of numbers or dates from being one.
    pub(super) fn spoiler(&self) -> Option<&(u64, String)> {
        let typed =
            [Shape::Number, Shape::Date, Shape::Local, Shape::Zoned].map(|shape| self.count(shape));
        let is_few =
            self.count(Shape::Text) < ENOUGH_TEXT && self.count(Shape::Text) <= typed.iter().sum();
        self.first_text.as_ref().filter(|_| is_few)
    }
}

impl Size {
    fn of(number: &Number<'_>) -> Self {
        let (whole_digits, exceeds_double) = (number.whole_digits(), !number.fits_double());
        Self {
            whole_digits,
            scale: number.scale(),
            has_exponent: number.has_exponent(),
            exceeds_long: whole_digits > 18
                && number
                    .scaled(0)
                    .is_none_or(|(value, _)| i64::try_from(value).is_err()),
            exceeds_double,
            has_long_id: exceeds_double && number.scale() == 0 && !number.has_exponent(),
            has_few_digits: whole_digits < 10,
        }
    }

    fn widen(&mut self, other: Self) {
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.scale = self.scale.max(other.scale);
        self.has_exponent |= other.has_exponent;
        self.exceeds_long |= other.exceeds_long;
        self.exceeds_double |= other.exceeds_double;
        self.has_long_id |= other.has_long_id;
        self.has_few_digits |= other.has_few_digits;
    }

    fn data_type(self, has_special: bool) -> Option<DataType> {
        match self {
            _ if self.has_exponent || has_special => {
                (!self.has_long_id).then_some(DataType::Float64)
            }
            Self {
                scale: 0,
                exceeds_long: false,
                ..
            } => Some(DataType::Int64),
            Self {
                scale: 1..,
                exceeds_double: false,
                ..
            } => Some(DataType::Float64),
            _ => (self.whole_digits + self.scale <= 38)
                .then_some(DataType::Decimal128(38, self.scale as i8)),
        }
    }
}
