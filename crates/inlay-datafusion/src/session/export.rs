//! COPY TO.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::common::exec_err;
use datafusion::logical_expr::{
    ColumnarValue, LogicalPlan, LogicalPlanBuilder, Volatility, col, create_udf,
};
use datafusion::physical_plan::{collect, execute_stream};
use datafusion::sql::parser::CopyToStatement;

use crate::error::Lift;
use crate::files::export::Export;
use crate::files::folder::UsedFolder;
use crate::files::{self, Options};
use crate::plan::Planner;
use crate::syntax::copy::FileClause;
use crate::{Result, WriteReport};

/// Who writes the rows.
pub(super) enum Writer {
    Own(Export),
    /// Its plan writes them. The folder is there if it has files already.
    DataFusion(Option<UsedFolder>),
}

/// With `is_run` false, the plan is only to be shown.
pub(super) async fn plan(
    planner: &Planner,
    mut copy: CopyToStatement,
    file: &FileClause,
    is_run: bool,
) -> Result<(LogicalPlan, Writer)> {
    let (state, warehouse, options) = (
        &planner.state,
        planner.transaction.warehouse(),
        planner.options_of(file).await?,
    );
    let options = Some(options).filter(|_| file.options.is_some());
    copy.target = planner.path_of(file).await?;
    if is_run {
        warehouse
            .check_export_to(&files::from_home(&copy.target))
            .lift()?;
    }
    files::connect(state, warehouse, &copy.target).await?;
    let export = options.map(|options| Export::new(&copy.target, Options::of_export(&options)?));
    if let Some(export) = export.transpose()?.flatten() {
        let rows = planner.query(Planner::copied(copy.source)?).await?;
        return Ok((rows, Writer::Own(export)));
    }
    let folder = match is_run {
        true => UsedFolder::of(state, &mut copy).await?,
        false => None,
    };
    let plan = without_null_keys(planner.copy(copy).await?)?;
    Ok((plan, Writer::DataFusion(folder)))
}

/// DataFusion would put a row whose key is NULL into the folder of zero, or of the empty string.
fn without_null_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Copy(mut copy) = plan else {
        return Ok(plan);
    };
    let columns = copy.input.schema().iter().map(|(relation, field)| {
        let (value, name) = (col((relation, field)), field.name().clone());
        if !copy.partition_by.contains(&name) {
            return value;
        }
        let check = move |arguments: &[ColumnarValue]| match ColumnarValue::values_to_arrays(arguments)?[0].logical_null_count() {
            0 => Ok(arguments[0].clone()),
            _ => exec_err!("the partition key {name} has a NULL, which no folder can stand for; replace it, as with coalesce"),
        };
        let of_type = field.data_type().clone();
        let checked = create_udf("partition_key", vec![of_type.clone()], of_type, Volatility::Volatile, Arc::new(check));
        checked.call(vec![value]).alias(field.name())
    });
    let columns = Vec::from_iter(columns);
    copy.input = LogicalPlanBuilder::from(copy.input)
        .project(columns)?
        .build()?
        .into();
    Ok(LogicalPlan::Copy(copy))
}

pub(super) async fn export(
    planner: &Planner,
    copy: CopyToStatement,
    file: &FileClause,
) -> Result<WriteReport> {
    let ((plan, writer), state) = (plan(planner, copy, file, true).await?, &planner.state);
    let plan = state.create_physical_plan(&plan).await?;
    let (rows, files) = match writer {
        Writer::Own(export) => {
            let rows = execute_stream(plan, state.task_ctx())?;
            (export.run(state, rows).await?, 1)
        }
        Writer::DataFusion(folder) => {
            let counts = UsedFolder::take_in(folder, collect(plan, state.task_ctx()).await).await?;
            let counts = counts
                .iter()
                .map(|batch| batch.column(0).as_primitive::<UInt64Type>());
            (counts.flat_map(|counts| counts.values()).sum(), 0)
        }
    };
    Ok(WriteReport {
        verb: "COPY",
        rows,
        files,
        ..WriteReport::default()
    })
}
