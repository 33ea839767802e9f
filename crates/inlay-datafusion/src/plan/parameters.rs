//! Puts the value of each `$name` into a plan, with its type known from the start.
//!
//! DataFusion plans a placeholder as if it were NULL, and so gives the wrong types to what is around it.
//! The binder therefore writes a call of a [`Parameter`] instead, which has the same name in a heading.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::metadata::{FieldMetadata, ScalarAndMetadata};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Subquery, Volatility,
};

use crate::Result;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Parameter {
    /// With its `$`.
    name: String,
    value: ScalarValue,
    metadata: Option<FieldMetadata>,
}

impl Parameter {
    pub(super) fn function(name: &str, value: ScalarAndMetadata) -> Arc<ScalarUDF> {
        let (name, (value, metadata)) = (name.to_owned(), value.into_inner());
        Arc::new(ScalarUDF::new_from_impl(Self {
            name,
            value,
            metadata,
        }))
    }
}

impl ScalarUDFImpl for Parameter {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema_name(&self, _: &[Expr]) -> Result<String> {
        Ok(self.name.clone())
    }

    fn signature(&self) -> &Signature {
        static NONE: LazyLock<Signature> =
            LazyLock::new(|| Signature::nullary(Volatility::Immutable));
        &NONE
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("{} has a field", self.name)
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let field = Field::new(&self.name, self.value.data_type(), self.value.is_null());
        Ok(Arc::new(match &self.metadata {
            Some(metadata) => metadata.add_to_field(field),
            None => field,
        }))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(self.value.clone().into())
    }
}

/// Makes a literal of each parameter, so that text is converted wherever a string in the SQL would be.
pub(super) fn as_literals(plan: LogicalPlan) -> Result<LogicalPlan> {
    let replaced = plan.transform_up(|node| {
        let names = NamePreserver::new(&node);
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(Transformed::yes(name.restore(as_literals_in(expr)?)))
        })
    });
    Ok(replaced?.data)
}

/// The same in an expression.
pub(super) fn as_literals_in(expr: Expr) -> Result<Expr> {
    let replaced = expr.transform_up(|mut part| {
        let subquery: Option<&mut Subquery> = match &mut part {
            Expr::ScalarFunction(call) => {
                return Ok(match call.func.inner().downcast_ref::<Parameter>() {
                    Some(own) => {
                        Transformed::yes(Expr::Literal(own.value.clone(), own.metadata.clone()))
                    }
                    None => Transformed::no(part),
                });
            }
            Expr::ScalarSubquery(subquery) => Some(subquery),
            Expr::Exists(exists) => Some(&mut exists.subquery),
            Expr::InSubquery(test) => Some(&mut test.subquery),
            Expr::SetComparison(test) => Some(&mut test.subquery),
            _ => None,
        };
        if let Some(Subquery { subquery, .. }) = subquery {
            *subquery = Arc::new(as_literals((**subquery).clone())?);
        }
        Ok(Transformed::yes(part))
    });
    Ok(replaced?.data)
}
