//! The functions that Inlay puts into plans, which no registry has.

use datafusion::arrow::datatypes::Field;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::ScalarUDF;

use crate::functions;
use crate::semantics::store::{column_of_converter, converter};
use crate::semantics::{own_functions, time};
use crate::write::lower::overwrite::require;

/// With its name and the field of its result, this is all that there is to such a function.
#[derive(Debug, Default)]
pub struct OwnFunction {
    /// The column that its errors name.
    pub column: Option<String>,
}

impl OwnFunction {
    /// Describes a function, if it is one of them.
    pub fn of(function: &ScalarUDF, result: &Field) -> Option<Self> {
        let own = Self {
            column: column_of_converter(function).flatten(),
        };
        own.open(function.name(), result)
            .filter(|again| again == function)?;
        Some(own)
    }

    /// The function again.
    pub fn open(&self, name: &str, result: &Field) -> Option<ScalarUDF> {
        let mut all = [converter(result, self.column.clone()), require()]
            .into_iter()
            .chain(own_functions())
            .chain(functions::kernels());
        all.find(|function| function.name() == name)
            .or_else(|| time::function_named(name, result.data_type()))
    }
}

/// Gives a worker's session the aggregates that Inlay computes itself.
pub fn add_aggregates(worker: &mut SessionStateBuilder) {
    let known = worker.aggregate_functions().get_or_insert_default();
    known.extend(functions::computed_aggregates());
}
