//! Functions that stand for other expressions, as `year(d)` stands for `date_part('year', d)`.
//!
//! A call is replaced as soon as the types of its arguments are right, and before any other
//! correction. So what it stands for follows the same rules for time zones, overflow and floats
//! as if the user had written it, and is pruned by and sent to workers in the same way.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::{DFSchema, exec_err, internal_err, plan_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, DocSection, Documentation, Expr, ExprSchemable, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility, cast,
    ident, lit,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use itertools::Itertools;

use super::types::sql_type;
use super::uuids::BYTES;
use crate::Result;

/// How a function is called, and what it does.
#[derive(Debug)]
pub(crate) struct Usage {
    /// Separated by spaces.
    pub(crate) names: &'static str,
    /// As the manual writes them. Optional ones come last, each after a `[`, and `...` allows any number.
    /// A `|` separates two ways to call it.
    pub(crate) parameters: &'static str,
    pub(crate) description: &'static str,
}

impl Usage {
    fn syntax(&self, name: &str) -> String {
        let mut forms = (self.parameters.split(" | ")).map(|form| format!("{name}({form})"));
        forms.join(" or ")
    }

    /// Fails unless the function takes so many arguments.
    pub(crate) fn check_count(&self, name: &str, count: usize) -> Result<()> {
        let named = |list: &str| {
            let is_named = |item: &&str| item.contains(char::is_alphabetic);
            list.split(',').filter(is_named).count()
        };
        let fits = |form: &str| {
            let required = form.split('[').next().unwrap_or_default();
            count >= named(required) && (form.contains("...") || count <= named(form))
        };
        match self.parameters.split(" | ").any(fits) {
            true => Ok(()),
            false => plan_err!(
                "{name} is called as {}, not with {count} argument{}",
                self.syntax(name),
                if count == 1 { "" } else { "s" }
            ),
        }
    }

    pub(crate) fn documentation(&self, name: &str) -> Documentation {
        Documentation::builder(DocSection::default(), self.description, self.syntax(name)).build()
    }
}

/// A function, under one or more names, and the expression that it stands for.
#[derive(Debug)]
pub(crate) struct Definition {
    pub(crate) usage: Usage,
    expand: fn(&Call<'_>) -> Result<Expr>,
}

/// `expand` gets only calls with as many arguments as `parameters` allows.
pub(crate) const fn define(
    names: &'static str,
    parameters: &'static str,
    description: &'static str,
    expand: fn(&Call<'_>) -> Result<Expr>,
) -> Definition {
    let usage = Usage {
        names,
        parameters,
        description,
    };
    Definition { usage, expand }
}

impl Definition {
    /// One function for each name. DataFusion's aliases would double the cost of typing each level of nested calls.
    pub(crate) fn functions(&'static self) -> impl Iterator<Item = ScalarUDF> {
        self.usage.names.split(' ').map(move |name| {
            ScalarUDF::from(Expansion {
                name,
                definition: self,
                documentation: self.usage.documentation(name),
            })
        })
    }
}

/// The arguments of a call, which are counted from 0.
pub(crate) struct Call<'a> {
    pub(crate) name: &'static str,
    pub(crate) args: &'a [Expr],
    fields: Vec<FieldRef>,
}

impl Call<'_> {
    pub(crate) fn has(&self, place: usize) -> bool {
        place < self.args.len()
    }

    /// An argument of any type.
    pub(crate) fn any(&self, place: usize) -> Expr {
        self.args[place].clone()
    }

    /// An argument that the expansion evaluates more than once.
    pub(crate) fn repeated(&self, place: usize) -> Result<Expr> {
        match self.args[place].is_volatile() {
            true => self.refuse(place, "cannot be volatile; compute it in a subquery"),
            false => Ok(self.any(place)),
        }
    }

    pub(crate) fn type_of(&self, place: usize) -> &DataType {
        match self.fields[place].data_type() {
            DataType::Dictionary(_, values) => values,
            plain => plain,
        }
    }

    /// An argument whose type passes a test. A NULL without a type gets that of `null`.
    pub(crate) fn typed(
        &self,
        place: usize,
        wanted: &str,
        fits: impl Fn(&DataType) -> bool,
        null: DataType,
    ) -> Result<Expr> {
        match self.type_of(place) {
            DataType::Null => Ok(cast(self.any(place), null)),
            of if fits(of) => Ok(self.any(place)),
            _ => {
                let found = sql_type(&self.fields[place]);
                self.refuse(place, &format!("must be {wanted}, not {found}"))
            }
        }
    }

    pub(crate) fn text(&self, place: usize) -> Result<Expr> {
        self.typed(place, "a string", DataType::is_string, DataType::Utf8)
    }

    /// A string is cast to one, since the shell's parameters are text. So is `row_number() - 1`, which is a decimal.
    pub(crate) fn integer(&self, place: usize) -> Result<Expr> {
        let of = self.type_of(place);
        match of.is_string() || matches!(of, DataType::Decimal128(_, 0)) {
            true => Ok(cast(self.any(place), DataType::Int64)),
            false => self.typed(place, "an integer", DataType::is_integer, DataType::Int64),
        }
    }

    pub(crate) fn integer_or(&self, place: usize, default: i64) -> Result<Expr> {
        match self.has(place) {
            true => self.integer(place),
            false => Ok(lit(default)),
        }
    }

    pub(crate) fn number(&self, place: usize) -> Result<Expr> {
        self.typed(place, "a number", DataType::is_numeric, DataType::Int64)
    }

    /// The text of an argument, if it is a string literal.
    pub(crate) fn literal(&self, place: usize) -> Option<&str> {
        self.args.get(place)?.as_literal()?.try_as_str()?
    }

    /// The text of an argument that must be a string literal.
    pub(crate) fn constant(&self, place: usize) -> Result<&str> {
        (self.literal(place)).map_or_else(|| self.refuse(place, "must be a constant string"), Ok)
    }

    /// An error about an argument. `fault` is the rest of the sentence.
    pub(crate) fn refuse<T>(&self, place: usize, fault: &str) -> Result<T> {
        plan_err!("argument {} of {} {fault}", place + 1, self.name)
    }
}

/// Whether a function is one of these, and not an embedder's namesake.
pub(crate) fn is_expansion(function: &ScalarUDF) -> bool {
    function.inner().is::<Expansion>()
}

/// What a call stands for, if its function is one of these.
pub(super) fn expanded(call: &ScalarFunction, schema: &DFSchema) -> Result<Option<Expr>> {
    let own = call.func.inner().downcast_ref::<Expansion>();
    own.map(|own| own.expand(&call.args, schema)).transpose()
}

#[derive(Debug)]
struct Expansion {
    name: &'static str,
    definition: &'static Definition,
    documentation: Documentation,
}

impl Expansion {
    fn expand(&self, args: &[Expr], schema: &DFSchema) -> Result<Expr> {
        let name = self.name;
        self.definition.usage.check_count(name, args.len())?;
        let fields = args.iter().map(|arg| Ok(arg.to_field(schema)?.1));
        let fields = fields.collect::<Result<_>>()?;
        (self.definition.expand)(&Call { name, args, fields })
    }

    /// The expansion, with the casts that make it fit to run.
    fn coerced(&self, args: &[Expr], schema: &DFSchema) -> Result<Expr> {
        let simplifier = ExprSimplifier::new(SimplifyContext::builder().build());
        simplifier.coerce(self.expand(args, schema)?, schema)
    }
}

impl ScalarUDFImpl for Expansion {
    fn name(&self) -> &str {
        self.name
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| {
            let counts = vec![TypeSignature::Nullary, TypeSignature::VariadicAny];
            Signature::one_of(counts, Volatility::Immutable)
        });
        &ANY
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("{} needs the fields of its arguments", self.name)
    }

    /// Expands a call whose arguments are columns, unless they are literals.
    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        (self.definition.usage).check_count(self.name, call.arg_fields.len())?;
        let (mut args, mut columns, mut has_parameter) = (Vec::new(), Vec::new(), false);
        for (place, field) in call.arg_fields.iter().enumerate() {
            let (name, value) = (format!("p{place}"), call.scalar_arguments.get(place));
            let value = value.copied().flatten();
            let is_parameter = field.data_type().is_null() || field.name().starts_with('$');
            has_parameter |= value.is_none() && is_parameter;
            args.push(value.map_or_else(|| ident(&name), |value| lit(value.clone())));
            columns.push(Field::clone(field).with_name(name));
        }
        let schema = DFSchema::try_from(Schema::new(columns))?;
        let result = match self.coerced(&args, &schema) {
            Ok(expansion) => expansion.to_field(&schema)?.1,
            // It may need the value of a parameter, which is bound later.
            Err(_) if has_parameter => Arc::new(Field::new("", DataType::Null, true)),
            // A later rule makes UUIDs of the strings that meet one.
            Err(error) => match self.expand(&args, &schema)?.to_field(&schema) {
                Ok((_, field)) if call.arg_fields.iter().any(|of| *of.data_type() == BYTES) => {
                    let of = Some(field.data_type()).filter(|of| !of.is_string());
                    Arc::new(Field::new("", of.unwrap_or(&BYTES).clone(), true))
                }
                _ => return Err(error),
            },
        };
        Ok(Arc::new(Field::clone(&result).with_nullable(true)))
    }

    /// Only an expression that is planned without the analyzer comes here.
    fn simplify(&self, args: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        (self.coerced(&args, context.schema())).map(ExprSimplifyResult::Simplified)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        exec_err!("{} runs only in a plan that has been analysed", self.name)
    }
}

impl PartialEq for Expansion {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Expansion {}

impl Hash for Expansion {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
