//! Says which rows an INSERT takes the place of.

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::exec_err;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlanBuilder, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, lit,
};

use super::{Target, Write};
use crate::Result;
use crate::write::lower::{Kind, Replace};

impl Write {
    /// Makes an insert replace the partitions that it writes to, or all of an unpartitioned table.
    pub(crate) fn overwriting(self) -> Result<Self> {
        let replace = match self
            .target
            .version
            .table()
            .metadata()
            .default_partition_spec()
            .is_unpartitioned()
        {
            true => Replace::Rows(Box::new(
                Target::new(self.target.clone(), "target".into())?
                    .delete(self.operation, lit(true))?,
            )),
            false => Replace::Partitions,
        };
        Ok(Self {
            kind: Kind::Insert(replace),
            ..self
        })
    }

    /// Makes an insert replace the rows that meet a condition, which its own rows must meet too.
    ///
    /// The condition refers to the columns of `target`.
    pub(crate) fn replacing(self, target: Target, condition: Expr) -> Result<Self> {
        let name = target
            .scan
            .schema()
            .qualified_field(0)
            .0
            .cloned()
            .unwrap_or("target".into());
        // A filter would be merged with the query's own, and then see the rows that those remove.
        let rows = LogicalPlanBuilder::from(self.input).alias(name)?;
        let mut check = Some(condition.clone());
        let columns = rows
            .schema()
            .columns()
            .into_iter()
            .map(|column| match check.take() {
                Some(check) => (require().call(vec![check, Expr::Column(column.clone())]))
                    .alias_qualified(column.relation, column.name),
                None => Expr::Column(column),
            });
        let input = rows.project(columns)?.build()?;
        let delete = target.delete(self.operation, condition)?;
        Ok(Self {
            input,
            kind: Kind::Insert(Replace::Rows(Box::new(delete))),
            ..self
        })
    }
}

pub(crate) fn require() -> ScalarUDF {
    Require(Signature::any(2, Volatility::Volatile)).into()
}

/// Its second argument if the first is true, or an error. It is volatile so that no optimiser moves it to rows that are not inserted.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Require(Signature);

impl ScalarUDFImpl for Require {
    fn name(&self) -> &str {
        "require"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[1].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        Ok(call.arg_fields[1].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let met = call.args[0].to_array(call.number_rows)?;
        if datafusion::common::cast::as_boolean_array(&met)?.true_count() < met.len() {
            return exec_err!(
                "a new row does not meet the condition for the rows that it replaces"
            );
        }
        Ok(call.args[1].clone())
    }
}
