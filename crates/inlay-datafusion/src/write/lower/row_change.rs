//! Lowers UPDATE, DELETE and MERGE to one stream of changes.
//!
//! The target is joined to the source, if there is one. Each row then gets the number of the first
//! clause that applies to it, and the values that this clause assigns.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::{Column, DFSchema, JoinType, ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Case, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ident, lit,
};
use itertools::Itertools;

use super::join_keys::{Sides, is_plain_function_of, same_values};
use super::source::{self, FROM_SOURCE};
use super::{Copied, JoinKey, Kind, SourceJoin, Write};
use crate::Result;
use crate::scan::provider::IcebergTable;
use crate::scan::target::{FILE_ID, ROW};
use crate::semantics::correlation::has_subquery;
use crate::semantics::store::store;
use crate::syntax::ast::When;
use crate::syntax::operation::Operation;
use crate::write::changes::{CLAUSE, ChangeLayout, Effect, HEAD};
use crate::write::keys::Repeats;
use crate::write::returned::ReturnedRows;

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
    /// It only keeps later clauses from its rows.
    Nothing,
}

impl Action {
    fn values(&self) -> Option<&BTreeMap<usize, Expr>> {
        match self {
            Self::Delete | Self::Nothing => None,
            Self::Update(values) | Self::Insert(values) => Some(values),
        }
    }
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
        self.lower_returning(None)
    }

    /// The same for a write that may hand its rows to a RETURNING.
    pub(crate) fn lower_returning(mut self, returned: Option<Arc<ReturnedRows>>) -> Result<Write> {
        self.drop_idle_clauses();
        let old = returned
            .as_ref()
            .map_or(Vec::new(), |of| of.columns.clone());
        let mentioned = self.mentioned_columns(&old);
        let is_needed = |column: &Column| {
            (mentioned.as_ref()).is_none_or(|names| names.contains(column.name.as_str()))
        };
        let (rows, keys, mut copies) = self.rows(&is_needed)?;
        copies.retain(|_| returned.is_none());
        let table = self.target.table.clone();
        let effects: Vec<_> = (self.clauses.iter())
            .filter_map(|clause| match &clause.action {
                Action::Delete => Some(Effect::Delete),
                Action::Update(values) => Some(Effect::Update(values.keys().copied().collect())),
                Action::Insert(_) => Some(Effect::Insert),
                Action::Nothing => None,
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
        let needed = schema
            .columns()
            .into_iter()
            .filter(is_needed)
            .map(Expr::Column);
        let values = columns.iter().map(|&column| {
            self.value(column, table.columns.field(column), &schema)
                .alias(format!("__inlay_value_{column}"))
        });
        let old = old.iter().map(|&column| {
            self.target
                .column(column)
                .alias(format!("__inlay_old_{column}"))
        });
        let input = LogicalPlanBuilder::from(rows)
            .project(needed.chain([self.clause_number().alias(CLAUSE)]))?
            .filter(ident(CLAUSE).is_not_null())?
            .project(HEAD.map(ident).into_iter().chain(values).chain(old))?
            .build()?;
        let layout = ChangeLayout {
            effects,
            columns: columns.into_iter().collect(),
            allows_repeats: self.operation.allows_repeated_matches(),
            key: match &keys[..] {
                [] => table.version.primary_key(),
                keys => keys.iter().map(|key| key.column).collect(),
            },
            source: None,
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
                copies,
                needs_whole_source: self.has(When::NotMatchedBySource),
                repeats,
            },
        );
        Ok(Write {
            operation: self.operation,
            target: table,
            input,
            kind,
            returned,
        })
    }

    /// Takes out each DO NOTHING that no clause of its kind follows. Its rows then need not be in the join.
    fn drop_idle_clauses(&mut self) {
        for place in (0..self.clauses.len()).rev() {
            let (own, later) = (&self.clauses[place], &self.clauses[place + 1..]);
            if matches!(own.action, Action::Nothing)
                && later.iter().all(|next| next.when != own.when)
            {
                self.clauses.remove(place);
            }
        }
        if self.clauses.is_empty() {
            self.condition = lit(false);
            self.clauses.push(Clause {
                when: When::Matched,
                condition: None,
                action: Action::Delete,
            });
        }
    }

    /// The clauses that do something, each with its number.
    fn numbered(&self) -> impl Iterator<Item = (Expr, &Clause)> {
        let acting = (self.clauses.iter()).filter(|of| !matches!(of.action, Action::Nothing));
        (0..).map(lit::<i32>).zip(acting)
    }

    fn has(&self, when: When) -> bool {
        self.clauses.iter().any(|clause| clause.when == when)
    }

    /// The names of the columns that the plan refers to, or `None` if a subquery may refer to any.
    fn mentioned_columns(&self, returned: &[usize]) -> Option<HashSet<&str>> {
        let conditions = self.clauses.iter().flat_map(|clause| &clause.condition);
        let values = (self.clauses.iter()).flat_map(|clause| clause.action.values());
        let mut names = HashSet::from([FILE_ID, ROW, FROM_SOURCE]);
        let columns = &self.target.table.columns;
        names.extend(
            returned
                .iter()
                .map(|&column| columns.field(column).name().as_str()),
        );
        for expr in conditions
            .chain(values.flat_map(BTreeMap::values))
            .chain([&self.condition])
        {
            if has_subquery(expr) {
                return None;
            }
            names.extend(
                expr.column_refs()
                    .into_iter()
                    .map(|column| column.name.as_str()),
            );
        }
        Some(names)
    }

    /// The columns that every clause which assigns them takes from the same column of the source.
    fn copies(&self, source: &DFSchema, keys: &[(JoinKey, Expr)]) -> Vec<Copied> {
        let places: HashMap<_, _> = source.columns().into_iter().zip(0..).collect();
        let copied = |column: usize| {
            let mut values =
                (self.clauses.iter()).filter_map(|of| of.action.values()?.get(&column));
            let value = values.all_equal_value().ok()?;
            Some(Copied {
                column,
                from: *places.get(value.try_as_col()?)?,
                is_key: (keys.iter())
                    .any(|(key, of_source)| key.column == column && of_source == value),
            })
        };
        (0..self.target.table.columns.fields().len())
            .filter_map(copied)
            .collect()
    }

    /// The rows that a clause may apply to, and how the source is joined to the target in them.
    fn rows(
        &self,
        is_needed: &dyn Fn(&Column) -> bool,
    ) -> Result<(LogicalPlan, Vec<JoinKey>, Vec<Copied>)> {
        let target = LogicalPlanBuilder::from(self.target.scan.clone());
        let Some(source) = &self.source else {
            return Ok((
                target.filter(self.condition.clone())?.build()?,
                Vec::new(),
                Vec::new(),
            ));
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
        let sides = Sides {
            target: &self.target,
            source: source.schema(),
        };
        let (all_keys, condition) = sides.keys_and_condition(&self.condition);
        let terms = split_conjunction(&condition);
        let mut source = LogicalPlanBuilder::from(source.clone());
        // The tables of an UPDATE's FROM may be joined only by its WHERE.
        let own_terms = terms.iter().filter(|term| {
            join_type == JoinType::Inner && is_plain_function_of(term, source.schema())
        });
        if let Some(filter) = conjunction(own_terms.map(|&term| term.clone())) {
            source = source.filter(filter)?;
        }
        // A row that no source row matches can only be skipped if no clause is about such rows.
        let keys = all_keys
            .iter()
            .filter(|_| !self.has(When::NotMatchedBySource));
        let (keys, values): (Vec<_>, Vec<_>) = keys.cloned().unzip();
        let source = source::mark(source.build()?, is_needed, values)?;
        let copies = self.copies(source.schema(), &all_keys);
        let joined = match join_type {
            // Subqueries are planned in a filter, but not in every join.
            JoinType::Inner => target.cross_join(source)?.filter(condition)?,
            _ => target.join_on(source, join_type, [condition])?,
        };
        Ok((joined.build()?, keys, copies))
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
        let mut numbers = self.numbered().map(|(number, _)| number);
        let numbers = self.clauses.iter().map(|clause| match clause.action {
            Action::Nothing => None,
            _ => numbers.next(),
        });
        let numbers = numbers.map(|number| number.unwrap_or(lit(ScalarValue::Int32(None))));
        case(None, tests.zip(numbers).collect())
    }

    /// The new value of one column, by the clause that applies to the row.
    fn value(&self, column: usize, field: &Field, schema: &DFSchema) -> Expr {
        let assigned: Vec<_> = self
            .numbered()
            .filter_map(|(number, clause)| Some((number, clause.action.values()?.get(&column)?)))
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
                    && (assigned.len() == self.numbered().count() || is_harmless(first)) =>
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

fn case(of: Option<Expr>, branches: Vec<(Expr, Expr)>) -> Expr {
    let branches = branches
        .into_iter()
        .map(|(when, then)| (Box::new(when), Box::new(then)));
    Expr::Case(Case::new(of.map(Box::new), branches.collect(), None))
}
