//! Sets what the session's commits add to the summaries of their snapshots.

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{DataType, Expr};

use super::execute::Executed;
use crate::Result;
use crate::error::Lift;
use crate::plan::Planner;
use crate::syntax::build;

/// Sets a property to a value as text, or without one removes it.
pub(super) async fn set(
    planner: &Planner,
    key: &str,
    value: Option<Box<Expr>>,
) -> Result<Executed> {
    let mut text = None;
    if let Some(expr) = value {
        let cast = build::cast(*expr, DataType::Text);
        text = match planner.constant(cast).await?.try_as_str().flatten() {
            Some(text) => Some(text.to_owned()),
            None => {
                return plan_err!("the snapshot property {key} cannot be NULL; RESET removes it");
            }
        };
    }
    let properties = &planner.transaction.warehouse().snapshot_properties;
    properties.set(key, text).lift()?;
    Ok(Executed::Done("OK"))
}
