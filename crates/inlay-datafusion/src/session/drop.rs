//! What CASCADE and RESTRICT do in a DROP.

use datafusion::common::plan_err;
use inlay_iceberg::catalog::{Kind, Name};

use crate::Result;
use crate::error::Lift;
use crate::plan::Planner;
use crate::syntax::ast::Dependents;

/// With `cascade` its tables and views go too. Their files stay, as after a plain DROP TABLE.
pub(super) async fn schema(planner: &Planner, schema: &str, cascade: bool) -> Result<()> {
    let transaction = &planner.transaction;
    if cascade && transaction.has_namespace(schema).lift()? {
        for (name, kind) in transaction.list(schema).lift()? {
            let name = Name::new(schema, name);
            // A sequence table has gone with its table.
            if transaction.kind(&name).lift()?.is_some() {
                transaction.drop(&name, kind).await.lift()?;
            }
        }
    }
    transaction.drop_namespace(schema).lift()
}

/// Drops the views that read a table or a view, through other views too, or fails because of them.
pub(super) async fn views_on(
    planner: &Planner,
    dropped: &Name,
    dependents: Dependents,
) -> Result<()> {
    if dependents == Dependents::Leave {
        return Ok(());
    }
    let (transaction, mut views) = (&planner.transaction, Vec::new());
    for schema in transaction.namespaces(true).lift()? {
        for (name, kind) in transaction.list(&schema).lift()? {
            let name = Name::new(&schema, name);
            if kind == Kind::View && name != *dropped {
                views.push((planner.read_by_view(&name).await?, name));
            }
        }
    }
    let mut gone = vec![dropped.clone()];
    while let Some(read) = gone.pop() {
        for (_, view) in Vec::from_iter(views.extract_if(.., |(reads, _)| reads.contains(&read))) {
            if dependents == Dependents::Restrict {
                return plan_err!("the view {view} reads {dropped}; CASCADE would drop it too");
            }
            transaction.drop(&view, Kind::View).await.lift()?;
            gone.push(view);
        }
    }
    Ok(())
}
