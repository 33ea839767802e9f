//! COPY TO.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, UInt64Type};
use datafusion::execution::SessionState;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, lit};
use datafusion::physical_plan::{collect, execute_stream};
use datafusion::sql::parser::CopyToStatement;
use inlay_iceberg::hive;

use crate::files::export::Export;
use crate::files::folder::UsedFolder;
use crate::files::{self, Options};
use crate::plan::Planner;
use crate::syntax::ast::FileOptions;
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
    options: Option<FileOptions>,
    is_run: bool,
) -> Result<(LogicalPlan, Writer)> {
    let state = &planner.state;
    files::connect(state, planner.transaction.warehouse(), &copy.target).await?;
    let export = options.map(|options| Export::new(&copy.target, Options::of_export(&options)?));
    if let Some(export) = export.transpose()?.flatten() {
        let rows = planner.query(Planner::copied(copy.source)?).await?;
        return Ok((rows, Writer::Own(export)));
    }
    let folder = match is_run {
        true => UsedFolder::of(state, &mut copy).await?,
        false => None,
    };
    Ok((
        with_null_folders(planner.copy(copy).await?, state)?,
        Writer::DataFusion(folder),
    ))
}

/// DataFusion would put a row whose key is NULL into the folder of zero, or of the empty string.
fn with_null_folders(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let LogicalPlan::Copy(mut copy) = plan else {
        return Ok(plan);
    };
    // A key that is also written to the files must keep its type, and is right in there.
    let keeps_keys = match copy.options.get("execution.keep_partition_by_columns") {
        Some(own) => own.eq_ignore_ascii_case("true"),
        None => state.config_options().execution.keep_partition_by_columns,
    };
    if !keeps_keys && !copy.partition_by.is_empty() {
        let columns = copy.input.schema().columns().into_iter().map(|column| {
            let (name, value) = (column.name.clone(), Expr::Column(column));
            match copy.partition_by.contains(&name) {
                true => coalesce(vec![cast(value, DataType::Utf8), lit(hive::NULL)]).alias(name),
                false => value,
            }
        });
        copy.input = LogicalPlanBuilder::from(copy.input.clone())
            .project(Vec::from_iter(columns))?
            .build()?
            .into();
    }
    Ok(LogicalPlan::Copy(copy))
}

pub(super) async fn export(
    planner: &Planner,
    copy: CopyToStatement,
    options: Option<FileOptions>,
) -> Result<WriteReport> {
    let ((plan, writer), state) = (plan(planner, copy, options, true).await?, &planner.state);
    let plan = state.create_physical_plan(&plan).await?;
    let (rows, files) = match writer {
        Writer::Own(export) => (
            export
                .run(state, execute_stream(plan, state.task_ctx())?)
                .await?,
            1,
        ),
        Writer::DataFusion(folder) => {
            let counts = UsedFolder::take_in(folder, collect(plan, state.task_ctx()).await).await?;
            (
                counts
                    .iter()
                    .flat_map(|batch| batch.column(0).as_primitive::<UInt64Type>().values())
                    .sum(),
                0,
            )
        }
    };
    Ok(WriteReport {
        verb: "COPY",
        rows,
        files,
        ..WriteReport::default()
    })
}
