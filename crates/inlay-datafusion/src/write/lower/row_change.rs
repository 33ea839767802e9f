//! Lowers UPDATE, DELETE and MERGE to one stream of changes.
//!
//! The target is joined to the source, if there is one. Each row then gets the number of the first
//! clause that applies to it, and the values that this clause assigns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Column, DFSchema, JoinType, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Case, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, ident, lit,
};

use super::source::{self, FROM_SOURCE};
use super::{Kind, SourceJoin, Write};
use crate::Result;
use crate::scan::provider::IcebergTable;
use crate::scan::target::ROW;
use crate::semantics::correlation::has_subquery;
use crate::semantics::store::store;
use crate::syntax::ast::When;
use crate::syntax::operation::Operation;
use crate::write::changes::{CLAUSE, ChangeLayout, Effect, HEAD};
use crate::write::keys::Repeats;

/// An UPDATE, DELETE or MERGE, with its names resolved.
#[derive(Debug)]
pub(crate) struct RowChange {
    pub(crate) operation: Operation,
    pub(crate) target: Target,
    pub(crate) source: Option<LogicalPlan>,
    /// WHERE or ON.
    pub(crate) condition: Expr,
    pub(crate) clauses: Vec<Clause>,
}

/// A table, and a scan of it whose rows say where they are.
#[derive(Debug, Clone)]
pub(crate) struct Target {
    pub(crate) table: IcebergTable,
    pub(crate) scan: LogicalPlan,
}

/// One WHEN of a MERGE, or all that an UPDATE or a DELETE does.
#[derive(Debug)]
pub(crate) struct Clause {
    pub(crate) when: When,
    pub(crate) condition: Option<Expr>,
    pub(crate) action: Action,
}

/// What a clause does. Its values go by the index of their column, and an insert has one for each.
#[derive(Debug)]
pub(crate) enum Action {
    Delete,
    Update(BTreeMap<usize, Expr>),
    Insert(BTreeMap<usize, Expr>),
}

impl Target {
    /// Expressions refer to the table's columns through `name`.
    pub(crate) fn new(table: IcebergTable, name: TableReference) -> Result<Self> {
        let source = provider_as_source(Arc::new(table.clone().into_target()));
        Ok(Self {
            table,
            scan: LogicalPlanBuilder::scan(name, source, None)?.build()?,
        })
    }

    /// Refers to the column of the table that has this index.
    pub(crate) fn column(&self, index: usize) -> Expr {
        Expr::Column(Column::from(self.scan.schema().qualified_field(index)))
    }

    /// The write that deletes the rows which meet a condition.
    pub(crate) fn delete(self, operation: Operation, condition: Expr) -> Result<Write> {
        let clauses = vec![Clause {
            when: When::Matched,
            condition: None,
            action: Action::Delete,
        }];
        RowChange {
            operation,
            target: self,
            source: None,
            condition,
            clauses,
        }
        .lower()
    }
}

impl RowChange {
    pub(crate) fn lower(self) -> Result<Write> {
        let (rows, keys) = self.rows()?;
        let table = self.target.table.clone();
        let effects: Vec<_> = (self.clauses.iter())
            .map(|clause| match &clause.action {
                Action::Delete => Effect::Delete,
                Action::Update(values) => Effect::Update(values.keys().copied().collect()),
                Action::Insert(_) => Effect::Insert,
            })
            .collect();
        let columns: BTreeSet<_> = (effects.iter())
            .flat_map(|effect| match effect {
                Effect::Delete => Vec::new(),
                Effect::Update(columns) => columns.clone(),
                Effect::Insert => (0..table.columns.fields().len()).collect(),
            })
            .collect();

        let schema = rows.schema().clone();
        let all = schema.columns().into_iter().map(Expr::Column);
        let values = columns.iter().map(|&column| {
            self.value(column, table.columns.field(column), &schema)
                .alias(format!("__inlay_value_{column}"))
        });
        let input = LogicalPlanBuilder::from(rows)
            .project(all.chain([self.clause_number().alias(CLAUSE)]))?
            .filter(ident(CLAUSE).is_not_null())?
            .project(HEAD.map(ident).into_iter().chain(values))?
            .build()?;
        let layout = ChangeLayout {
            effects,
            columns: columns.into_iter().collect(),
            allows_repeats: self.operation.allows_repeated_matches(),
            key: match &keys[..] {
                [] => table.version.primary_key(),
                keys => keys.to_vec(),
            },
        };
        let repeats = match (self.operation, self.has(When::Matched)) {
            (Operation::Upsert, true) => Repeats::Refused,
            (Operation::Upsert, false) => Repeats::Skipped,
            _ => Repeats::Joined,
        };
        let kind = Kind::Change(
            layout,
            SourceJoin {
                keys,
                needs_whole_source: self.has(When::NotMatchedBySource),
                repeats,
            },
        );
        Ok(Write {
            operation: self.operation,
            target: table,
            input,
            kind,
        })
    }

    fn has(&self, when: When) -> bool {
        self.clauses.iter().any(|clause| clause.when == when)
    }

    /// The rows that a clause may apply to, and the target's columns that the source has keys for.
    fn rows(&self) -> Result<(LogicalPlan, Vec<usize>)> {
        let target = LogicalPlanBuilder::from(self.target.scan.clone());
        let Some(source) = &self.source else {
            return Ok((target.filter(self.condition.clone())?.build()?, Vec::new()));
        };
        let join_type = match (
            self.has(When::NotMatched),
            self.has(When::NotMatchedBySource),
        ) {
            (false, false) => JoinType::Inner,
            (true, false) => JoinType::Right,
            (false, true) => JoinType::Left,
            (true, true) => JoinType::Full,
        };
        let terms = split_conjunction(&self.condition);
        let mut source = LogicalPlanBuilder::from(source.clone());
        // The tables of an UPDATE's FROM may be joined only by its WHERE.
        let own_terms = terms.iter().filter(|term| {
            join_type == JoinType::Inner && is_plain_function_of(term, source.schema())
        });
        if let Some(filter) = conjunction(own_terms.map(|&term| term.clone())) {
            source = source.filter(filter)?;
        }
        // A row that no source row matches can only be skipped if no clause is about such rows.
        let keys = terms
            .iter()
            .filter(|_| !self.has(When::NotMatchedBySource))
            .filter_map(|term| self.key(term, source.schema()));
        let (columns, keys): (Vec<_>, Vec<_>) = keys.unzip();
        let source = source::mark(source.build()?, keys)?;
        let joined = match join_type {
            // Subqueries are planned in a filter, but not in every join.
            JoinType::Inner => target.cross_join(source)?.filter(self.condition.clone())?,
            _ => target.join_on(source, join_type, [self.condition.clone()])?,
        };
        Ok((joined.build()?, columns))
    }

    /// The two sides of a term that sets a column of the target equal to a value of the source.
    fn key(&self, term: &Expr, source: &DFSchema) -> Option<(usize, Expr)> {
        let Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Eq,
            right,
        }) = term
        else {
            return None;
        };
        [(left, right), (right, left)]
            .into_iter()
            .find_map(|(column, value)| {
                let column = self
                    .target
                    .scan
                    .schema()
                    .maybe_index_of_column(column.try_as_col()?)?;
                (column < self.target.table.columns.fields().len()
                    && is_plain_function_of(value, source))
                .then(|| (column, (**value).clone()))
            })
    }

    /// The number of the first clause that applies to a row, or NULL.
    fn clause_number(&self) -> Expr {
        let (in_target, in_source) = (ident(ROW).is_not_null(), ident(FROM_SOURCE).is_not_null());
        let tests = self.clauses.iter().map(|clause| {
            let side = match clause.when {
                When::Matched => {
                    let target = self.has(When::NotMatched).then(|| in_target.clone());
                    conjunction(
                        target.into_iter().chain(
                            self.has(When::NotMatchedBySource)
                                .then(|| in_source.clone()),
                        ),
                    )
                }
                When::NotMatched => Some(ident(ROW).is_null()),
                When::NotMatchedBySource => Some(ident(FROM_SOURCE).is_null()),
            };
            // Unlike AND, CASE keeps a condition from failing on a row that it is not about.
            match (side, clause.condition.clone()) {
                (Some(side), Some(condition)) => case(None, vec![(side, condition.is_true())]),
                (side, condition) => side.or(condition).unwrap_or(lit(true)),
            }
        });
        case(None, tests.zip((0..).map(lit::<i32>)).collect())
    }

    /// The new value of one column, by the clause that applies to the row.
    fn value(&self, column: usize, field: &Field, schema: &DFSchema) -> Expr {
        let assigned: Vec<_> = ((0..).map(lit::<i32>).zip(&self.clauses))
            .filter_map(|(number, clause)| match &clause.action {
                Action::Delete => None,
                Action::Update(values) | Action::Insert(values) => {
                    Some((number, values.get(&column)?))
                }
            })
            .collect();
        // One expression for all rows saves a copy, if it cannot fail on a row that does not need it.
        let is_harmless = |value: &Expr| {
            matches!(value, Expr::Column(_))
                && value
                    .get_type(schema)
                    .is_ok_and(|of_type| same_values(&of_type, field.data_type()))
        };
        match &assigned[..] {
            [(_, first), rest @ ..]
                if rest.iter().all(|(_, other)| other == first)
                    && (assigned.len() == self.clauses.len() || is_harmless(first)) =>
            {
                store((*first).clone(), field)
            }
            _ => case(
                Some(ident(CLAUSE)),
                assigned
                    .into_iter()
                    .map(|(number, value)| (number, store(value.clone(), field)))
                    .collect(),
            ),
        }
    }
}

fn same_values(a: &DataType, b: &DataType) -> bool {
    a == b || a.is_string() && b.is_string()
}

fn case(of: Option<Expr>, branches: Vec<(Expr, Expr)>) -> Expr {
    let branches = branches
        .into_iter()
        .map(|(when, then)| (Box::new(when), Box::new(then)));
    Expr::Case(Case::new(of.map(Box::new), branches.collect(), None))
}

/// Whether an expression uses these columns and no others, and gives the same result each time.
fn is_plain_function_of(expr: &Expr, schema: &DFSchema) -> bool {
    let columns = expr.column_refs();
    !columns.is_empty()
        && columns.iter().all(|column| schema.has_column(column))
        && !expr.is_volatile()
        && !has_subquery(expr)
}
