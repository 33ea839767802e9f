//! An expression that DataFusion sees only as a call of a function, with the columns that it reads.
//!
//! No rule can copy or walk what is within. It is simplified once, as it is sealed. The argument
//! of [`TRY`] is sealed too, so that one function sees each error that it gives.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::iter::zip;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef, DataFusionError};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    ColumnarValue, EmptyRelation, Expr, ExprSchemable, LogicalPlan, Projection, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, ident, lit,
};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use super::Rewritten;
use crate::Result;
use crate::error::unsupported;
use crate::semantics::kernel::{FIRST, Kernel, nullable};
use crate::semantics::risk::Risk;
use crate::semantics::trees::{any_expression, any_part};
use crate::semantics::{floats, map_named};

/// Its argument, or NULL in the rows for which that fails. It is sealed before it can run.
pub(crate) const TRY: Kernel = Kernel::of_call(
    "try",
    |arguments| nullable(arguments[0].data_type().clone()),
    |_| unsupported("try in this place"),
);

/// Seals the expressions of one node.
pub(super) struct Sealer<'a> {
    /// The columns that they see.
    pub(super) schema: &'a DFSchema,
    pub(super) simplify: &'a dyn Fn(LogicalPlan) -> Rewritten,
}

impl Sealer<'_> {
    /// Whether an expression can be sealed.
    pub(super) fn takes(expr: &Expr) -> bool {
        !any_part(expr, |part| {
            matches!(
                part,
                Expr::Placeholder(_) | Expr::Lambda(_) | Expr::LambdaVariable(_)
            )
        })
    }

    pub(super) fn whole(&self, expr: Expr) -> Result<Expr> {
        self.seal(expr, false, false)
    }

    /// Seals each call of [`TRY`] in a node.
    pub(super) fn attempts(&self, node: LogicalPlan) -> Rewritten {
        if !any_expression(&node, |part| TRY.arguments_in(part).is_some()) {
            return Ok(Transformed::no(node));
        }
        map_named(node, |expr| {
            expr.transform_up(|part| match TRY.arguments_in(&part) {
                Some(_) if !Self::takes(&part) => unsupported("try together with a lambda"),
                Some(_) => self.seal(part, false, true).map(Transformed::yes),
                None => Ok(Transformed::no(part)),
            })
        })
    }

    /// Leaves the first operand outside, where it is worked out once, and for every row.
    pub(super) fn after_first_operand(&self, expr: Expr) -> Result<Expr> {
        self.seal(expr, true, false)
    }

    fn seal(&self, expr: Expr, mut is_outside: bool, is_lenient: bool) -> Result<Expr> {
        // Asking a deep CASE would take as long as sealing is meant to save.
        let is_required = matches!(expr, Expr::ScalarFunction(_)) && !expr.nullable(self.schema)?;
        let (mut arguments, mut nullable): (Vec<Expr>, _) = (Vec::new(), Vec::new());
        let body = expr.map_children(|operand| {
            operand.transform_down(|part| {
                if !std::mem::take(&mut is_outside) && !comes_from_plan(&part) {
                    return Ok(Transformed::no(part));
                }
                let known = (part.try_as_col())
                    .and_then(|_| arguments.iter().position(|known| *known == part));
                let place = known.unwrap_or(arguments.len());
                arguments.extend(known.is_none().then_some(part));
                let column = ident(parameter(place));
                Ok(Transformed::new(column, true, TreeNodeRecursion::Jump))
            })
        });
        let mut body = body?.data;
        if let Some([attempt]) = TRY.arguments_in(&body) {
            body = without_constant_casts(attempt.clone(), &ident(parameter(arguments.len())))?;
            arguments.push(lit(true));
        }
        let fields = arguments.iter().enumerate().map(|(place, argument)| {
            let own = Field::clone(&argument.to_field(self.schema)?.1);
            nullable.push(own.is_nullable());
            Ok(own.with_name(parameter(place)).with_nullable(true))
        });
        let parameters = Schema::new(fields.collect::<Result<Vec<_>>>()?);
        let parameters = Arc::new(DFSchema::try_from(parameters)?);
        let body = self.simplified(body, &parameters)?;
        let function = Sealed {
            required_while: is_required.then_some(nullable),
            ..Sealed::new(body, parameters, is_lenient)?
        };
        Ok(ScalarUDF::from(function).call(arguments))
    }

    fn simplified(&self, body: Expr, parameters: &DFSchemaRef) -> Result<Expr> {
        let rows = LogicalPlan::EmptyRelation(EmptyRelation {
            produce_one_row: false,
            schema: parameters.clone(),
        });
        let node = Projection::try_new(vec![body.alias("body")], Arc::new(rows))?;
        let node = (self.simplify)(LogicalPlan::Projection(node))?.data;
        let body = node.expressions().swap_remove(0).unalias();
        Ok(floats::in_lists(body, parameters)?.data)
    }
}

/// Makes each cast of a constant seem to depend on a column. The simplifier would report its failure at once.
fn without_constant_casts(body: Expr, column: &Expr) -> Result<Expr> {
    let tied = body.transform_up(|part| match part {
        Expr::Cast(mut cast) if !cast.expr.any_column_refs() => {
            *cast.expr = FIRST.call([std::mem::take(&mut *cast.expr), column.clone()]);
            Ok(Transformed::yes(Expr::Cast(cast)))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(tied?.data)
}

fn parameter(place: usize) -> String {
    format!("p{place}")
}

/// Whether it takes a node of the plan to give this expression its value.
fn comes_from_plan(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::Column(_)
            | Expr::OuterReferenceColumn(..)
            | Expr::ScalarVariable(..)
            | Expr::ScalarSubquery(_)
            | Expr::Exists(_)
            | Expr::InSubquery(_)
            | Expr::SetComparison(_)
            | Expr::AggregateFunction(_)
            | Expr::WindowFunction(_)
            | Expr::Unnest(_)
    )
}

/// The function that a sealed expression is.
pub(in crate::semantics) struct Sealed {
    /// It has a digest of the body, since DataFusion tells some expressions apart by their names.
    name: String,
    body: Expr,
    /// Two timestamps with the same count are equal, also if only one of them has a zone.
    constants: Vec<DataType>,
    parameters: DFSchemaRef,
    result: DataType,
    /// Present if it is never NULL as long as only these of its arguments can be.
    required_while: Option<Vec<bool>>,
    /// Whether a row that fails gives NULL.
    is_lenient: bool,
    signature: Signature,
    pub(in crate::semantics) risk: Risk,
    compiled: OnceLock<Arc<dyn PhysicalExpr>>,
}

impl Sealed {
    fn new(body: Expr, parameters: DFSchemaRef, is_lenient: bool) -> Result<Self> {
        let mut constants = Vec::new();
        body.apply(|part| {
            constants.extend(part.as_literal().map(|value| value.data_type()));
            Ok(TreeNodeRecursion::Continue)
        })?;
        let mut digest = DefaultHasher::new();
        (&body, &constants, is_lenient).hash(&mut digest);
        let volatility = match body.is_volatile() {
            true => Volatility::Volatile,
            false => Volatility::Immutable,
        };
        Ok(Self {
            name: format!("sealed_{:016x}", digest.finish()),
            result: body.get_type(&parameters)?,
            signature: match parameters.fields().len() {
                0 => Signature::nullary(volatility),
                count => Signature::any(count, volatility),
            },
            risk: match is_lenient {
                true => Risk::None,
                false => Risk::of(&body, &parameters),
            },
            is_lenient,
            compiled: OnceLock::new(),
            required_while: None,
            body,
            constants,
            parameters,
        })
    }

    /// The function, if the expression calls one of these.
    pub(in crate::semantics) fn of(expr: &Expr) -> Option<&Self> {
        match expr {
            Expr::ScalarFunction(call) => call.func.inner().downcast_ref(),
            _ => None,
        }
    }

    /// Halves the rows until each part succeeds, or is one row.
    fn or_null(&self, body: &dyn PhysicalExpr, rows: &RecordBatch) -> Result<ArrayRef> {
        let count = rows.num_rows();
        match (body.evaluate(rows)).and_then(|values| values.into_array(count)) {
            Err(error) if is_about_value(&error) && count <= 1 => {
                Ok(new_null_array(&self.result, count))
            }
            Err(error) if is_about_value(&error) => {
                let first = self.or_null(body, &rows.slice(0, count / 2))?;
                let second = self.or_null(body, &rows.slice(count / 2, count - count / 2))?;
                Ok(concat(&[&first, &second])?)
            }
            other => other,
        }
    }
}

fn is_about_value(error: &DataFusionError) -> bool {
    matches!(
        error.find_root(),
        DataFusionError::Execution(_) | DataFusionError::ArrowError(..)
    )
}

impl ScalarUDFImpl for Sealed {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let is_required = self.required_while.as_ref().is_some_and(|nullable| {
            zip(call.arg_fields, nullable).all(|(field, may_be)| *may_be || !field.is_nullable())
        });
        Ok(Arc::new(Field::new(
            &self.name,
            self.result.clone(),
            !is_required,
        )))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let compiled = match self.compiled.get() {
            Some(compiled) => compiled,
            None => {
                let mut settings = ExecutionProps::new();
                settings.config_options = Some(call.config_options.clone());
                let context = PhysicalPlanningContext::default();
                let new = create_physical_expr(&self.body, &self.parameters, &settings, &context)?;
                self.compiled.get_or_init(|| new)
            }
        };
        let columns = zip(&call.args, self.parameters.fields()).map(|(value, field)| {
            (value.cast_to(field.data_type(), None)?).into_array(call.number_rows)
        });
        let rows = RecordBatch::try_new_with_options(
            self.parameters.inner().clone(),
            columns.collect::<Result<_>>()?,
            &RecordBatchOptions::new().with_row_count(Some(call.number_rows)),
        )?;
        match self.is_lenient {
            true => Ok(self.or_null(&**compiled, &rows)?.into()),
            false => compiled.evaluate(&rows),
        }
    }
}

impl fmt::Debug for Sealed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Sealed {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.constants, &self.parameters, &self.body)
            == (
                &other.name,
                &other.constants,
                &other.parameters,
                &other.body,
            )
    }
}

impl Eq for Sealed {}

impl Hash for Sealed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
