//! Creates, replaces and drops tags and branches.

use datafusion::common::plan_err;
use inlay_iceberg::catalog::Name;
use inlay_iceberg::{Alteration, RefChange};

use crate::Result;
use crate::error::Lift;
use crate::plan::Planner;
use crate::syntax::ast::Existing;
use crate::syntax::refs::RefClause;

pub(super) async fn alter(planner: &Planner, table: &Name, clause: RefClause) -> Result<()> {
    let transaction = &planner.transaction;
    let loaded = transaction.table(table).await.lift()?;
    let change = match clause {
        RefClause::Create {
            kind,
            name,
            existing,
            must_exist,
            version,
            retention,
        } => {
            if must_exist && !loaded.refs().contains_key(&name) {
                return plan_err!("{table} has no {kind} '{name}' to replace");
            }
            if existing == Existing::Keep && loaded.refs().contains_key(&name) {
                return Ok(());
            }
            let mut snapshot_id = None;
            if let Some(version) = version {
                let version = planner.version(&loaded, *version).await?;
                let version = loaded.at(&version).lift()?;
                snapshot_id = version.snapshot().map(|snapshot| snapshot.snapshot_id());
            }
            RefChange::Create {
                name,
                kind,
                snapshot_id,
                replace: existing == Existing::Replace,
                retention,
            }
        }
        RefClause::Drop {
            name,
            if_exists: true,
            ..
        } if !loaded.refs().contains_key(&name) => return Ok(()),
        RefClause::Drop { kind, name, .. } => RefChange::Drop(name, kind),
    };
    (transaction.alter(table, Alteration::Ref(change)).await)
        .lift()
        .map(drop)
}
