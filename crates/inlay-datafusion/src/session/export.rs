//! COPY TO.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{collect, execute_stream};
use datafusion::sql::parser::CopyToStatement;

use crate::files::export::Export;
use crate::files::folder::UsedFolder;
use crate::files::{self, Options};
use crate::plan::Planner;
use crate::syntax::ast::FileOptions;
use crate::{Result, WriteReport};

/// The plan of the rows with the writer that they go to, or DataFusion's plan that also writes them.
pub(super) async fn plan(
    planner: &Planner,
    copy: CopyToStatement,
    options: Option<FileOptions>,
) -> Result<(LogicalPlan, Option<Export>)> {
    files::connect(
        &planner.state,
        planner.transaction.warehouse(),
        &copy.target,
    )
    .await?;
    let export = options.map(|options| Export::new(&copy.target, Options::of_export(&options)?));
    Ok(match export.transpose()?.flatten() {
        Some(export) => (
            planner.query(Planner::copied(copy.source)?).await?,
            Some(export),
        ),
        None => (planner.copy(copy).await?, None),
    })
}

pub(super) async fn export(
    planner: &Planner,
    mut copy: CopyToStatement,
    options: Option<FileOptions>,
) -> Result<WriteReport> {
    let state = &planner.state;
    files::connect(state, planner.transaction.warehouse(), &copy.target).await?;
    let folder = match options {
        None => UsedFolder::of(state, &mut copy).await?,
        Some(_) => None,
    };
    let (plan, export) = plan(planner, copy, options).await?;
    let plan = state.create_physical_plan(&plan).await?;
    let (rows, files) = match export {
        Some(export) => (
            export
                .run(state, execute_stream(plan, state.task_ctx())?)
                .await?,
            1,
        ),
        None => {
            let counts = match folder {
                Some(folder) => {
                    folder
                        .take_in(collect(plan, state.task_ctx()).await)
                        .await?
                }
                None => collect(plan, state.task_ctx()).await?,
            };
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
