//! Sets what the session's commits add to the summaries of their snapshots.

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{CastKind, DataType, Expr};

use super::execute::Executed;
use crate::Result;
use crate::error::Lift;
use crate::plan::Planner;

/// Sets a property to a value as text, or without one removes it.
pub(super) async fn set(
    planner: &Planner,
    key: &str,
    value: Option<Box<Expr>>,
) -> Result<Executed> {
    let mut text = None;
    if let Some(expr) = value {
        let cast = Expr::Cast {
            kind: CastKind::Cast,
            expr,
            data_type: DataType::Text,
            array: false,
            format: None,
        };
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
