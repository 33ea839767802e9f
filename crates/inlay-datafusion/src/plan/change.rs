//! UPDATE, DELETE, TRUNCATE and MERGE.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{DFSchema, plan_datafusion_err, plan_err};
use datafusion::functions::core::expr_fn::{get_field, named_struct};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, With};
use inlay_iceberg::{Alteration, ColumnChange};

use super::Planner;
use super::binder::Binder;
use super::create::{follow, places_of};
use super::insert::{by_name, is_default};
use super::mentions::Mentions;
use super::scope::{Relation, Scope, find, find_by, short_name};
use crate::Result;
use crate::error::Lift;
use crate::scan::provider::IcebergTable;
use crate::semantics::risk::only_if;
use crate::semantics::store::store;
use crate::syntax::ast::{Action, Change, Clause, Matching, Path, When};
use crate::syntax::operation::Operation;
use crate::write::lower::{self, RowChange, Target, Write};

/// What the expressions of one kind of clause can refer to.
struct Visible<'a> {
    scope: Scope<'a>,
    schema: DFSchema,
}

/// The two sides of a statement.
pub(super) struct Sides {
    pub(super) target: Target,
    pub(super) relation: Relation,
    /// The source's columns, without hidden ones.
    pub(super) source_columns: Vec<datafusion::common::Column>,
}

impl Planner {
    pub(super) async fn change(
        &self,
        mut with: Option<With>,
        name: &ObjectName,
        change: Change,
    ) -> Result<Write> {
        let mut table = self.target(name).await?;
        let mut binder = Binder::new(self, mentions(&change).of(&with)).await;
        let root = Scope::default();
        let outer = binder.with_before_write(&mut with, &root)?;
        let mut of_source = Visible {
            scope: Scope::within(&outer),
            schema: DFSchema::empty(),
        };
        let source = (!change.sources.is_empty())
            .then(|| binder.source(change.sources, &mut of_source.scope))
            .transpose()?;
        let mut source_columns = Vec::new();
        if let Some(source) = &source {
            of_source.schema = (**source.schema()).clone();
            let relations = &of_source.scope.relations;
            let is_hidden = |name: &String| relations.iter().any(|of| of.hidden.contains(name));
            source_columns = source.schema().columns();
            source_columns.retain(|column| !is_hidden(&column.name));
            let clauses = &change.clauses;
            if change.evolve_schema && self.evolve(&table, source, clauses, is_hidden).await? {
                table = self.target(name).await?;
            }
        }

        let (target, relation) = binder.target(self, table, change.alias)?;
        let same_name = |other: &&Relation| {
            other.name.last() == relation.name.last()
                && (other.qualifier.len() < 2 || other.name == relation.name)
        };
        if let Some(other) = of_source.scope.relations.iter().find(same_name) {
            return plan_err!(
                "the target and a source are both called {}; give one of them an alias",
                other.qualifier.join(".")
            );
        }
        let of_target = Visible {
            scope: Scope {
                relations: vec![relation.clone()],
                ..Scope::within(&outer)
            },
            schema: (**target.scan.schema()).clone(),
        };
        let mut of_both = Visible {
            scope: Scope {
                relations: [&of_target.scope.relations[..], &of_source.scope.relations].concat(),
                ..Scope::within(&outer)
            },
            schema: of_target.schema.join(&of_source.schema)?,
        };
        let on_key = Binder::on_shared_key(&change.shared_key, &mut of_both.scope.relations)?;
        let mut condition = change.condition.or(on_key);
        match change.operation {
            Operation::Merge => binder.rows_in_condition(&mut condition)?,
            _ => binder.rows_in_filter(&mut condition)?,
        }
        let condition = condition
            .map(|of| binder.value(of, &of_both.scope, &of_both.schema))
            .transpose()?;
        let sides = Sides {
            target,
            relation,
            source_columns,
        };
        let mut clauses = Vec::new();
        for mut clause in change.clauses {
            let visible = match clause.when {
                When::Matched => &of_both,
                When::NotMatched => &of_source,
                When::NotMatchedBySource => &of_target,
            };
            binder.rows_in_condition(&mut clause.condition)?;
            let mut value = |value| binder.value(value, &visible.scope, &visible.schema);
            let condition = clause.condition.map(&mut value).transpose()?;
            clauses.push(lower::Clause {
                when: clause.when,
                condition,
                action: sides.action(clause.action, &mut value)?,
            });
        }
        let returned = self.rows_to_return(&sides.target.table)?;
        let change = RowChange {
            operation: change.operation,
            target: sides.target,
            source,
            condition: condition.unwrap_or(lit(true)),
            clauses,
        };
        change
            .lower_returning(returned)?
            .map_plans(&|plan| self.bind_parameters(plan))
    }

    /// Adds the source's columns that the clauses assign and the table lacks. Returns whether there were any.
    async fn evolve(
        &self,
        table: &IcebergTable,
        source: &LogicalPlan,
        clauses: &[Clause],
        is_hidden: impl Fn(&String) -> bool,
    ) -> Result<bool> {
        let is_assigned = |name: &str| {
            let names_it = |path: &Path| {
                path.last()
                    .is_some_and(|last| matches!(find(last, [name]), Ok(Some(_))))
            };
            clauses.iter().any(|clause| match &clause.action {
                Action::UpdateAll | Action::InsertAll => true,
                Action::UpdateFrom(matching) | Action::InsertFrom(matching) => {
                    *matching == Matching::ByName
                }
                Action::Update(values) => values
                    .iter()
                    .any(|(path, _)| path.len() <= 2 && names_it(path)),
                Action::Insert(columns, _) => columns.iter().any(names_it),
                Action::Delete | Action::InsertDefaults | Action::Nothing => false,
            })
        };
        let offered = self.columns_of(&self.bind_parameters(source.clone())?)?;
        let offered: Fields = offered
            .iter()
            .filter(|field| !is_hidden(field.name()) && is_assigned(field.name()))
            .cloned()
            .collect();
        self.add_columns(table, &offered).await
    }

    /// Adds those of some columns, and of their fields, that a table lacks. Returns whether there were any.
    pub(super) async fn add_columns(&self, table: &IcebergTable, offered: &Fields) -> Result<bool> {
        let (schema, mut changes) = (table.version.schema(), Vec::new());
        new_fields(offered, schema.as_struct(), None, &mut changes)?;
        let evolved = !changes.is_empty();
        let name = table.version.table().name();
        for change in changes.into_iter().map(Alteration::Column) {
            self.transaction.alter(name, change).await.lift()?;
        }
        Ok(evolved)
    }
}

/// Finds the offered fields, in structs too, that have no namesake among those that are there.
fn new_fields(
    offered: &Fields,
    there: &iceberg::spec::StructType,
    parent: Option<i32>,
    changes: &mut Vec<ColumnChange>,
) -> Result<()> {
    for field in offered {
        let name = Ident::new(field.name());
        let namesake = find_by(&name, there.fields(), |known| &known.name)?;
        match (namesake, field.data_type()) {
            (None, _) => changes.push(ColumnChange::Add {
                parent,
                field: (**field).clone(),
                default: None,
                position: None,
            }),
            (Some(known), DataType::Struct(children)) => {
                if let iceberg::spec::Type::Struct(known_children) = &*known.field_type {
                    new_fields(children, known_children, Some(known.id), changes)?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn mentions(change: &Change) -> Mentions {
    let mut mentions = Mentions::default()
        .of(&change.sources)
        .of(&change.condition);
    for clause in &change.clauses {
        mentions = mentions.of(&clause.condition);
        match &clause.action {
            Action::Update(values) => mentions = mentions.of_assigned(values),
            Action::Insert(_, values) => mentions = mentions.of(values),
            _ => {}
        }
    }
    mentions
}

/// The new value of a column or a field: all of it, or some of its fields.
enum Assigned {
    Whole(Expr),
    Fields(BTreeMap<usize, Assigned>),
}

impl Sides {
    fn fields(&self) -> &Fields {
        self.target.table.columns.fields()
    }

    pub(super) fn action(
        &self,
        action: Action,
        value: &mut dyn FnMut(ast::Expr) -> Result<Expr>,
    ) -> Result<lower::Action> {
        Ok(match action {
            Action::Delete => lower::Action::Delete,
            Action::Nothing => lower::Action::Nothing,
            Action::UpdateFrom(matching) => lower::Action::Update(self.of_source(matching)?),
            Action::InsertFrom(matching) => self.inserting(self.of_source(matching)?)?,
            Action::InsertDefaults => self.inserting(BTreeMap::new())?,
            Action::UpdateAll => lower::Action::Update(self.all_by_name()?),
            Action::InsertAll => lower::Action::Insert(self.all_by_name()?),
            Action::Update(values) => lower::Action::Update(self.assign(values, value, true)?),
            Action::Insert(columns, values) => {
                let wanted = match columns.len() {
                    0 => self.fields().len(),
                    listed => listed,
                };
                if wanted != values.len() {
                    return plan_err!("INSERT has {wanted} columns, but {} values", values.len());
                }
                let given = match columns.is_empty() {
                    true => (values.into_iter().enumerate())
                        .map(|(i, given)| Ok((i, self.value_or_default(given, &[i], value)?)))
                        .collect::<Result<_>>()?,
                    false => {
                        self.assign(columns.into_iter().zip(values).collect(), value, false)?
                    }
                };
                self.inserting(given)?
            }
        })
    }

    /// The insert of these values, and of the defaults of all other columns.
    fn inserting(&self, mut values: BTreeMap<usize, Expr>) -> Result<lower::Action> {
        for column in 0..self.fields().len() {
            if let Entry::Vacant(place) = values.entry(column) {
                place.insert(self.target.table.default_of(&[column])?);
            }
        }
        Ok(lower::Action::Insert(values))
    }

    /// Each column of the source, by the column of the target that it goes to.
    fn of_source(&self, matching: Matching) -> Result<BTreeMap<usize, Expr>> {
        let (columns, wanted) = (&self.source_columns, self.fields().len());
        let names = Vec::from_iter(
            columns
                .iter()
                .map(|of| by_name(&of.name, &self.target.table)),
        );
        let places = match (matching, places_of(&names, self.fields())) {
            (Matching::ByName, places) => places?,
            _ if columns.len() != wanted => {
                return plan_err!(
                    "the target has {wanted} columns and the source {}, so they cannot go by position; add BY NAME",
                    columns.len()
                );
            }
            (_, Ok(places)) if !places.is_sorted() => {
                return plan_err!(
                    "the source has the target's columns in another order; add BY NAME, or put them in order"
                );
            }
            _ => Vec::from_iter(0..wanted),
        };
        Ok((places
            .into_iter()
            .zip(columns.iter().cloned().map(Expr::Column)))
        .collect())
    }

    fn value_or_default(
        &self,
        value: ast::Expr,
        path: &[usize],
        plan: &mut dyn FnMut(ast::Expr) -> Result<Expr>,
    ) -> Result<Expr> {
        let is_column = |field: &FieldRef| field.name().eq_ignore_ascii_case("default");
        match is_default(&value) && !self.fields().iter().any(is_column) {
            true => self.target.table.default_of(path),
            false => plan(value),
        }
    }

    /// `SET *` and `INSERT *`.
    fn all_by_name(&self) -> Result<BTreeMap<usize, Expr>> {
        let columns = self.fields().iter().enumerate().map(|(i, field)| {
            let name = Ident::new(field.name());
            let column = match find_by(&name, &self.source_columns, |column| &column.name)? {
                None => find_by(&name, &self.source_columns, |column| {
                    short_name(&column.name)
                })?,
                found => found,
            };
            let missing = || {
                plan_datafusion_err!(
                    "* needs each column of the target, but the source has no column {}",
                    field.name()
                )
            };
            Ok((i, Expr::Column(column.ok_or_else(missing)?.clone())))
        });
        columns.collect()
    }

    fn assign(
        &self,
        values: Vec<(Path, ast::Expr)>,
        plan: &mut dyn FnMut(ast::Expr) -> Result<Expr>,
        in_fields: bool,
    ) -> Result<BTreeMap<usize, Expr>> {
        let mut columns = BTreeMap::new();
        for (path, value) in values {
            // The name of the table may stand before that of the column.
            let qualified = (1..path.len().min(4))
                .rev()
                .filter(|&length| self.relation.answers_to(&path[..length]));
            let mut followed = qualified.map(|length| follow(&path[length..], self.fields()));
            let steps = match followed.find(Result::is_ok) {
                Some(steps) => steps?,
                None => follow(&path, self.fields())?,
            };
            let name = ObjectName::from(path.clone());
            if steps.len() > 1 && !in_fields {
                return plan_err!("INSERT takes whole columns, not the field {name}");
            }
            let steps: Vec<_> = steps.iter().map(|(index, _)| *index).collect();
            let value = self.value_or_default(value, &steps, plan)?;
            if !put(&mut columns, &steps, value) {
                return plan_err!("{name} is assigned twice");
            }
        }
        Ok(columns
            .into_iter()
            .map(|(i, new)| (i, new.into_expr(self.target.column(i), &self.fields()[i])))
            .collect())
    }
}

/// Returns false if the place already has a value, or lies within or around one that has.
fn put(fields: &mut BTreeMap<usize, Assigned>, steps: &[usize], value: Expr) -> bool {
    match steps {
        [last] => fields.insert(*last, Assigned::Whole(value)).is_none(),
        [first, rest @ ..] => match fields
            .entry(*first)
            .or_insert(Assigned::Fields(BTreeMap::new()))
        {
            Assigned::Fields(within) => put(within, rest, value),
            Assigned::Whole(_) => false,
        },
        [] => false,
    }
}

impl Assigned {
    /// A struct is built anew around its assigned fields. The splicer copies those that stay equal.
    fn into_expr(self, old: Expr, field: &Field) -> Expr {
        match (self, field.data_type()) {
            (Self::Fields(mut assigned), DataType::Struct(children)) => {
                let pairs = children.iter().enumerate().flat_map(|(i, child)| {
                    // A field of a NULL struct is NULL, whatever its array holds at that place.
                    let stored = get_field(old.clone(), child.name().as_str());
                    let kept = only_if(old.clone().is_not_null(), stored);
                    let value = assigned
                        .remove(&i)
                        .map_or(kept.clone(), |new| store(new.into_expr(kept, child), child));
                    [lit(child.name().as_str()), value]
                });
                named_struct(pairs.collect())
            }
            (Self::Whole(value), _) => value,
            (Self::Fields(_), _) => old,
        }
    }
}
