//! The first stage of a write: a statement becomes a [`Write`].
//!
//! - [`RowChange`] is an UPDATE, a DELETE or a MERGE, and lowers to a stream of changes.
//! - [`source`] marks the place of that statement's source in the plan.
//! - [`join_keys`] finds the keys in its condition.
//! - [`narrow`] takes the columns that are only copied out of its join.
//! - [`overwrite`] says which rows an INSERT takes the place of.
//! - [`dml`] makes a `Write` of a statement that DataFusion's own SQL planner has planned.
//! - [`node`] puts a `Write` into a logical plan.

pub(crate) mod dml;
mod join_keys;
pub(super) mod narrow;
pub(crate) mod node;
pub(crate) mod overwrite;
mod row_change;
pub(super) mod source;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

use super::changes::ChangeLayout;
use super::keys::Repeats;
use super::returned::ReturnedRows;
use crate::Result;
use crate::scan::provider::IcebergTable;
use crate::semantics::store::store;
use crate::syntax::operation::Operation;

pub(super) use self::join_keys::same_values;
pub(crate) use self::row_change::{Action, Clause, RowChange, Target};

/// One statement that writes rows.
///
/// Its plan is not optimised yet. Each run completes it anew, since the keys of the source prune the target.
#[derive(Debug, Clone)]
pub(crate) struct Write {
    pub(super) operation: Operation,
    pub(super) target: IcebergTable,
    /// The plan of the new rows, in the table's columns, or else of the stream of changes.
    pub(super) input: LogicalPlan,
    pub(super) kind: Kind,
    pub(super) returned: Option<Arc<ReturnedRows>>,
}

/// What the input of a write is.
#[derive(Debug, Clone)]
pub(super) enum Kind {
    Insert(Replace),
    Change(ChangeLayout, SourceJoin),
}

/// The rows that an insert takes the place of.
#[derive(Debug, Clone)]
pub(super) enum Replace {
    Nothing,
    /// Those of the partitions that it writes to.
    Partitions,
    /// Those that this DELETE finds.
    Rows(Box<Write>),
}

/// How the source of a row change, if it has one, is joined to the target.
#[derive(Debug, Clone)]
pub(super) struct SourceJoin {
    /// The target's columns that must equal the source's last columns.
    pub(super) keys: Vec<JoinKey>,
    /// The target's columns that each clause sets to one column of the source, if it sets them at all.
    pub(super) copies: Vec<Copied>,
    /// Whether a clause is about the rows that no source row matches.
    pub(super) needs_whole_source: bool,
    pub(super) repeats: Repeats,
}

/// A column of the target by which it is joined to the source.
#[derive(Debug, Clone, Copy)]
pub(super) struct JoinKey {
    pub(super) column: usize,
    /// Whether NULL matches NULL, as in IS NOT DISTINCT FROM.
    pub(super) matches_null: bool,
}

/// A column of the target that takes its values from one of the source.
#[derive(Debug, Clone, Copy)]
pub(super) struct Copied {
    pub(super) column: usize,
    /// The index of that one in the source.
    pub(super) from: usize,
    /// Whether the join sets the two equal.
    pub(super) is_key: bool,
}

impl Write {
    /// An insert of `rows`. `values` has expressions over them by the index of a column, and any other column gets its default.
    pub(crate) fn insert(
        operation: Operation,
        target: IcebergTable,
        rows: LogicalPlan,
        values: BTreeMap<usize, Expr>,
    ) -> Result<Self> {
        let input = whole_rows(&target, rows, values)?;
        Ok(Self {
            operation,
            target,
            input,
            kind: Kind::Insert(Replace::Nothing),
            returned: None,
        })
    }

    /// The same insert, which also hands its new rows to a RETURNING.
    pub(crate) fn returning(self, returned: Option<Arc<ReturnedRows>>) -> Self {
        Self { returned, ..self }
    }

    pub(crate) fn returned(&self) -> Option<&ReturnedRows> {
        self.returned.as_deref()
    }

    pub(crate) fn target(&self) -> &IcebergTable {
        &self.target
    }

    /// How to read its input, unless that is only new rows.
    pub(super) fn layout(&self) -> Option<&ChangeLayout> {
        match &self.kind {
            Kind::Change(layout, _) => Some(layout),
            Kind::Insert(_) => None,
        }
    }

    /// Rewrites each plan that the write holds.
    pub(crate) fn map_plans(
        self,
        map: &dyn Fn(LogicalPlan) -> Result<LogicalPlan>,
    ) -> Result<Self> {
        let kind = match self.kind {
            Kind::Insert(Replace::Rows(delete)) => {
                Kind::Insert(Replace::Rows(Box::new(delete.map_plans(map)?)))
            }
            other => other,
        };
        Ok(Self {
            input: map(self.input)?,
            kind,
            ..self
        })
    }
}

/// The rows that [`Write::insert`] would insert, in the table's columns.
pub(crate) fn whole_rows(
    target: &IcebergTable,
    rows: LogicalPlan,
    mut values: BTreeMap<usize, Expr>,
) -> Result<LogicalPlan> {
    let columns = target
        .columns
        .fields()
        .iter()
        .enumerate()
        .map(|(i, field)| {
            let value = values
                .remove(&i)
                .map_or_else(|| target.default_of(&[i]), Ok)?;
            Ok(store(value, field).alias(field.name()))
        });
    LogicalPlanBuilder::from(rows)
        .project(columns.collect::<Result<Vec<_>>>()?)?
        .build()
}

/// Its verb and its table, as in EXPLAIN.
impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = self.target.version.table();
        write!(f, "{} {}", self.operation.verb(), table.name())
    }
}
