//! Finds and changes the rows of a table by their keys.
//!
//! Each step is lowered like a MERGE, so its keys prune the table and use its index.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, new_empty_array};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use inlay_iceberg::Selector;

use super::{Values, no_events};
use crate::error::Lift;
use crate::scan::provider::IcebergTable;
use crate::syntax::ast::When;
use crate::syntax::operation::Operation;
use crate::write::lower::{Action, Clause, RowChange, Target, Write};
use crate::write::run::{new_values, run};
use crate::{Result, WriteReport};

/// A table, as it is after the changes so far.
pub(super) struct Keyed<'a> {
    pub(super) table: IcebergTable,
    /// The places of the columns of its key.
    pub(super) key: Vec<usize>,
    state: &'a SessionState,
    /// The sum of those changes.
    pub(super) report: WriteReport,
}

/// Rows to join to a table, with an expression for each of their columns by its place in that table.
pub(super) struct Source {
    pub(super) plan: LogicalPlan,
    pub(super) columns: BTreeMap<usize, Expr>,
}

impl Source {
    /// `values` may have columns beyond those of the table.
    pub(super) fn new(table: &Schema, values: Values) -> Result<Self> {
        let fields = values.iter().map(|(&place, column)| {
            let marks = table.fields().get(place).map(|of| of.metadata().clone());
            Field::new(format!("c{place}"), column.data_type().clone(), true)
                .with_metadata(marks.unwrap_or_default())
        });
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let rows = RecordBatch::try_new(schema.clone(), values.values().cloned().collect())?;
        let rows = provider_as_source(Arc::new(MemTable::try_new(schema, vec![vec![rows]])?));
        let plan = LogicalPlanBuilder::scan("events", rows, None)?.build()?;
        let columns = plan.schema().columns().into_iter().map(Expr::Column);
        Ok(Self {
            columns: values.into_keys().zip(columns).collect(),
            plan,
        })
    }
}

pub(super) fn clause(when: When, condition: Option<Expr>, action: Action) -> Clause {
    Clause {
        when,
        condition,
        action,
    }
}

impl<'a> Keyed<'a> {
    pub(super) fn new(table: IcebergTable, key: Vec<usize>, state: &'a SessionState) -> Self {
        Self {
            table,
            key,
            state,
            report: no_events(),
        }
    }

    /// What expressions over the table's rows refer to.
    pub(super) fn target(&self) -> Result<Target> {
        Target::new(self.table.clone(), "target".into())
    }

    /// Some columns of the rows that have one of these distinct keys.
    pub(super) async fn find(&self, keys: Vec<ArrayRef>, columns: &[usize]) -> Result<Values> {
        if keys[0].is_empty() {
            return self.gather(columns, &[]);
        }
        let keys = self.key.iter().copied().zip(keys).collect();
        (self.read(
            Some(Source::new(&self.table.columns, keys)?),
            lit(true),
            columns,
        ))
        .await
    }

    /// Some columns of the rows that meet a condition, and have the key of a row of any source.
    pub(super) async fn read(
        &self,
        source: Option<Source>,
        condition: Expr,
        columns: &[usize],
    ) -> Result<Values> {
        // These are the values that an update of those columns to themselves would assign.
        let target = self.target()?;
        let same = columns.iter().map(|&place| (place, target.column(place)));
        let clauses = vec![clause(When::Matched, None, Action::Update(same.collect()))];
        let update = self.lower(source, condition, clauses)?;
        self.gather(columns, &Box::pin(new_values(&update, self.state)).await?)
    }

    fn gather(&self, columns: &[usize], batches: &[RecordBatch]) -> Result<Values> {
        let empty = |&place: &usize| {
            (
                place,
                new_empty_array(self.table.columns.field(place).data_type()),
            )
        };
        let mut values = Values::from_iter(columns.iter().map(empty));
        for (place, all) in values
            .values_mut()
            .enumerate()
            .filter(|_| !batches.is_empty())
        {
            *all = concat(&Vec::from_iter(
                batches
                    .iter()
                    .map(|of| of.column(place).as_ref() as &dyn Array),
            ))?;
        }
        Ok(values)
    }

    /// A MERGE on the key and a condition, or without a source an UPDATE or a DELETE.
    pub(super) async fn change(
        &mut self,
        source: Option<Source>,
        condition: Expr,
        clauses: Vec<Clause>,
    ) -> Result<()> {
        self.run(self.lower(source, condition, clauses)?).await
    }

    pub(super) async fn delete(&mut self, condition: Expr) -> Result<()> {
        let clauses = vec![clause(When::Matched, None, Action::Delete)];
        self.change(None, condition, clauses).await
    }

    pub(super) async fn insert(&mut self, values: Values) -> Result<()> {
        let Source { plan, columns } = Source::new(&self.table.columns, values)?;
        (self.run(Write::insert(
            Operation::Apply,
            self.table.clone(),
            plan,
            columns,
        )?))
        .await
    }

    /// These values, and the default of each other column.
    pub(super) fn with_defaults(
        &self,
        mut values: BTreeMap<usize, Expr>,
    ) -> Result<BTreeMap<usize, Expr>> {
        let all = (0..self.table.columns.fields().len()).map(|place| {
            let value = (values.remove(&place)).map_or_else(|| self.table.default_of(&[place]), Ok);
            Ok((place, value?))
        });
        all.collect()
    }

    fn lower(
        &self,
        source: Option<Source>,
        condition: Expr,
        clauses: Vec<Clause>,
    ) -> Result<Write> {
        let target = self.target()?;
        let equal = source.iter().flat_map(|source| {
            let key = self.key.iter();
            key.map(|place| target.column(*place).eq(source.columns[place].clone()))
        });
        let change = RowChange {
            operation: Operation::Apply,
            condition: conjunction(equal.chain([condition])).unwrap_or(lit(true)),
            source: source.map(|source| source.plan),
            target,
            clauses,
        };
        change.lower()
    }

    async fn run(&mut self, write: Write) -> Result<()> {
        let (done, sum) = (Box::pin(run(&write, self.state)).await?.0, &mut self.report);
        sum.rows += done.rows;
        sum.files += done.files;
        sum.pages_rewritten += done.pages_rewritten;
        sum.pages_copied += done.pages_copied;
        sum.carriers += done.carriers;
        sum.files_folded += done.files_folded;
        // These tell of a state, which the last write knows best.
        sum.files_deferred = done.files_deferred;
        sum.rows_hidden = done.rows_hidden;
        sum.rows_of_deferred_files = done.rows_of_deferred_files;
        self.reload().await
    }

    /// Takes in what the transaction has staged for the table since.
    pub(super) async fn reload(&mut self) -> Result<()> {
        let (version, transaction) = (&self.table.version, &self.table.transaction);
        let table = transaction.table(version.table().name()).await.lift()?;
        let branch = Selector::Ref(version.branch().lift()?.to_owned());
        self.table = IcebergTable::new(table.at(&branch).lift()?, transaction.clone())?;
        Ok(())
    }
}
