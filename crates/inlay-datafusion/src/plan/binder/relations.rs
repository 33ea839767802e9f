//! The names within a FROM clause.

use datafusion::common::{DataFusionError, TableReference, internal_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::sql::sqlparser::ast::{
    JoinOperator, ObjectName, ObjectNamePart, Spanned, TableAlias, TableFactor, TableVersion,
    TableWithJoins,
};

use super::{Binder, aliased, lateral, using};
use crate::Result;
use crate::plan::mentions::Mention;
use crate::plan::scope::{Relation, Scope, exact, exact_name, names_of};
use crate::scan::provider::IcebergTable;
use crate::semantics::ctes::Definition;
use crate::syntax::{self, position};

impl Binder<'_> {
    /// Binds the tables of a FROM clause, and adds them to the scope.
    pub(in crate::plan) fn from(
        &mut self,
        from: &mut Vec<TableWithJoins>,
        scope: &mut Scope<'_>,
    ) -> Result<()> {
        lateral::chain(from);
        // A shared key is spelled out with the names of its tables, so then each needs one.
        let needs_names = from.iter().any(using::shares_keys);
        for place in 0..from.len() {
            let (before, rest) = from.split_at_mut(place);
            self.joined(&mut rest[0], before, scope, needs_names)?;
        }
        Ok(())
    }

    fn joined(
        &mut self,
        tables: &mut TableWithJoins,
        before: &[TableWithJoins],
        scope: &mut Scope<'_>,
        needs_names: bool,
    ) -> Result<()> {
        let first = scope.relations.len();
        self.unnest(&mut tables.relation, || before.to_vec(), scope)?;
        self.factor(&mut tables.relation, scope, needs_names)?;
        for place in 0..tables.joins.len() {
            let (earlier, rest) = tables.joins.split_at_mut(place);
            let (join, split) = (&mut rest[0], scope.relations.len());
            let left = || {
                let (relation, joins) = (tables.relation.clone(), earlier.to_vec());
                [before, &[TableWithJoins { relation, joins }]].concat()
            };
            self.unnest(&mut join.relation, left, scope)?;
            self.factor(&mut join.relation, scope, needs_names)?;
            self.expressions(&mut join.join_operator, scope)?;
            // DataFusion plans these only with a side.
            match &join.join_operator {
                JoinOperator::Semi(on) => join.join_operator = JoinOperator::LeftSemi(on.clone()),
                JoinOperator::Anti(on) => join.join_operator = JoinOperator::LeftAnti(on.clone()),
                _ => {}
            }
            using::join(&mut join.join_operator, &mut scope.relations, first, split)?;
        }
        Ok(())
    }

    fn factor(
        &mut self,
        factor: &mut TableFactor,
        scope: &mut Scope<'_>,
        needs_name: bool,
    ) -> Result<()> {
        // Only a `*` makes one column of a shared key.
        if let TableFactor::NestedJoin {
            table_with_joins,
            alias: alias @ Some(_),
        } = factor
            && using::shares_keys(table_with_joins)
        {
            *factor = TableFactor::Derived {
                lateral: false,
                subquery: syntax::select(None, vec![(**table_with_joins).clone()])?,
                alias: alias.take(),
                sample: None,
            };
        }
        let mention = Mention::of(factor).filter(|mention| !mention.is_foreign(self.context.state));
        let (relation, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                version,
                with_hints,
                ..
            } if let Some(mention) = &mention => {
                *args = None;
                let relation = self.table(mention, name, alias, version, scope)?;
                with_hints.extend(relation.definition.map(Definition::into_hint));
                self.context.apart.note_read(name, with_hints);
                (relation, alias)
            }
            TableFactor::Derived {
                lateral,
                subquery,
                alias,
                ..
            } => {
                let outer = Scope {
                    parent: scope.parent,
                    ..Scope::default()
                };
                if *lateral {
                    self.context.apart.note_lateral();
                }
                let columns = self.query(subquery, if *lateral { scope } else { &outer })?;
                (Relation::unnamed(columns), alias)
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => {
                let before = scope.relations.len();
                self.joined(table_with_joins, &[], scope, needs_name)?;
                if alias.is_none() {
                    return Ok(());
                }
                let joined = scope.relations.drain(before..);
                let columns = joined.flat_map(|relation| relation.columns).collect();
                (Relation::unnamed(columns), alias)
            }
            other => {
                self.expressions(other, scope)?;
                // Only planning a function tells its columns. If that fails, it fails again later.
                let plan = self.context.probe(syntax::all_of(other.clone())?);
                let columns = plan.map_or(Vec::new(), |plan| names_of(plan.schema().fields()));
                let other_names = other_names_of(other);
                let (TableFactor::Table { alias, .. }
                | TableFactor::Function { alias, .. }
                | TableFactor::UNNEST { alias, .. }) = other
                else {
                    return Ok(());
                };
                let relation = Relation {
                    other_names,
                    ..Relation::unnamed(columns)
                };
                (relation, alias)
            }
        };
        if needs_name && relation.qualifier.is_empty() {
            alias.get_or_insert_with(|| alias_of(&format!("_{}", scope.relations.len() + 1)));
        }
        scope.relations.push(match alias {
            Some(alias) => {
                let is_renamed = !alias.columns.is_empty();
                let named = aliased(alias, relation.columns);
                // DataFusion wants a name for each hidden column too.
                let hidden = Vec::from_iter(
                    relation
                        .hidden
                        .iter()
                        .filter(|_| is_renamed)
                        .map(|name| exact(name)),
                );
                alias
                    .columns
                    .extend(syntax::build::alias(alias.name.clone(), &hidden).columns);
                Relation {
                    hidden: relation.hidden,
                    other_names: if is_renamed {
                        &[]
                    } else {
                        relation.other_names
                    },
                    ..named
                }
            }
            None => relation,
        });
        Ok(())
    }

    fn table(
        &mut self,
        mention: &Mention,
        name: &mut ObjectName,
        alias: &mut Option<TableAlias>,
        version: &mut Option<TableVersion>,
        scope: &Scope<'_>,
    ) -> Result<Relation> {
        if let [ObjectNamePart::Identifier(only)] = &mut name.0[..]
            && mention.arguments.is_none()
            && let Some(cte) = scope.cte(only).filter(|_| only.quote_style != Some('\''))
        {
            *only = exact(&cte.name[0]);
            return Ok(cte.clone());
        }
        let key = mention.key();
        let found = self
            .tables
            .get(&key)
            .ok_or_else(|| internal_datafusion_err!("the table {name} was not loaded"))?;
        let found = found
            .clone()
            .map_err(|error| position::at(DataFusionError::Shared(error), name.span()))?;
        let written = if found.is_plain {
            found.name[found.name.len() - name.0.len()..].to_vec()
        } else {
            vec![key.trim().to_owned()]
        };
        *name = exact_name(&written);
        let source = provider_as_source(found.provider.clone());
        self.context.tables.insert(reference(&written), source);
        if !found.is_plain {
            alias.get_or_insert(alias_of(found.name.last().map_or("", String::as_str)));
            *version = None;
        }
        let mut columns = names_of(found.provider.schema().fields());
        let table = found.provider.downcast_ref::<IcebergTable>();
        let named = usize::from(crate::files::has_name_column(&*found.provider));
        let own = table.map_or(columns.len() - named, |table| table.columns.fields().len());
        Ok(Relation {
            name: found.name,
            qualifier: written,
            hidden: columns.split_off(own),
            columns,
            ..Relation::default()
        })
    }
}

/// What DuckDB and Spark call the column of a table function, which DataFusion calls `value`.
fn other_names_of(factor: &TableFactor) -> &'static [&'static str] {
    match factor {
        TableFactor::Table { name, .. } => match name.to_string().to_lowercase().as_str() {
            "range" => &["range", "id"],
            "generate_series" => &["generate_series"],
            _ => &[],
        },
        _ => &[],
    }
}

fn alias_of(name: &str) -> TableAlias {
    syntax::build::alias(exact(name), &[])
}

fn reference(parts: &[String]) -> TableReference {
    match parts {
        [.., catalog, schema, table] => TableReference::full(&**catalog, &**schema, &**table),
        [schema, table] => TableReference::partial(&**schema, &**table),
        _ => TableReference::bare(parts.concat()),
    }
}
