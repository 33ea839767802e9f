//! The names within a FROM clause.

use datafusion::common::{DataFusionError, TableReference, internal_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::sql::sqlparser::ast::{
    Ident, JoinConstraint, JoinOperator, ObjectName, ObjectNamePart, Spanned, TableAlias,
    TableFactor, TableVersion, TableWithJoins,
};

use super::{Binder, aliased};
use crate::error::unsupported;
use crate::plan::mentions::Mention;
use crate::plan::scope::{Relation, Scope, exact};
use crate::scan::provider::IcebergTable;
use crate::{Result, hint, syntax};

impl Binder<'_> {
    /// Binds the tables of a FROM clause, and adds them to the scope.
    pub(in crate::plan) fn from(
        &mut self,
        from: &mut [TableWithJoins],
        scope: &mut Scope<'_>,
    ) -> Result<()> {
        for table in from {
            self.factor(&mut table.relation, scope)?;
            for join in &mut table.joins {
                self.factor(&mut join.relation, scope)?;
                self.expressions(&mut join.join_operator, scope)?;
                match constraint(&mut join.join_operator) {
                    Some(JoinConstraint::Using(_) | JoinConstraint::Natural)
                        if self.hidden_columns =>
                    {
                        return unsupported(
                            "JOIN with USING or NATURAL in a statement that uses _file or _pos",
                        );
                    }
                    Some(JoinConstraint::Using(columns)) => {
                        for part in columns.iter_mut().flat_map(|name| &mut name.0) {
                            if let ObjectNamePart::Identifier(name) = part
                                && let Some(column) = scope.unqualified(name)?
                            {
                                *name = exact(column);
                            }
                        }
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn factor(&mut self, factor: &mut TableFactor, scope: &mut Scope<'_>) -> Result<()> {
        let mention = Mention::of(factor).filter(|mention| !mention.is_foreign(self.context.state));
        let (relation, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                version,
                ..
            } if let Some(mention) = &mention => {
                *args = None;
                (self.table(mention, name, alias, version, scope)?, alias)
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
                let columns = self.query(subquery, if *lateral { scope } else { &outer })?;
                (
                    Relation {
                        columns,
                        ..Relation::default()
                    },
                    alias,
                )
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => {
                let before = scope.relations.len();
                self.from(std::slice::from_mut(table_with_joins), scope)?;
                if alias.is_none() {
                    return Ok(());
                }
                let columns = scope
                    .relations
                    .drain(before..)
                    .flat_map(|relation| relation.columns)
                    .collect();
                (
                    Relation {
                        columns,
                        ..Relation::default()
                    },
                    alias,
                )
            }
            other => {
                self.expressions(other, scope)?;
                // Only planning a function tells its columns. If that fails, it fails again later.
                let plan = self.context.plan_query(syntax::all_of(other)?);
                let columns = plan
                    .iter()
                    .flat_map(|plan| plan.schema().fields())
                    .map(|field| field.name().clone())
                    .collect();
                let (TableFactor::Table { alias, .. }
                | TableFactor::Function { alias, .. }
                | TableFactor::UNNEST { alias, .. }) = other
                else {
                    return Ok(());
                };
                (
                    Relation {
                        columns,
                        ..Relation::default()
                    },
                    alias,
                )
            }
        };
        scope.relations.push(match alias {
            Some(alias) => Relation {
                hidden: relation.hidden,
                ..aliased(alias, relation.columns)
            },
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
            .map_err(|error| hint::at(DataFusionError::Shared(error), name.span()))?;
        let written = if found.is_plain {
            found.name[found.name.len() - name.0.len()..].to_vec()
        } else {
            vec![key.trim().to_owned()]
        };
        *name = ObjectName::from(
            written
                .iter()
                .map(|part| exact(part))
                .collect::<Vec<Ident>>(),
        );
        self.context.tables.insert(
            reference(&written),
            provider_as_source(found.provider.clone()),
        );
        if !found.is_plain {
            let name = exact(found.name.last().map_or("", String::as_str));
            alias.get_or_insert(TableAlias {
                explicit: true,
                name,
                columns: Vec::new(),
                at: None,
            });
            *version = None;
        }
        let mut columns: Vec<_> = found
            .provider
            .schema()
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect();
        let own = found
            .provider
            .downcast_ref::<IcebergTable>()
            .map_or(columns.len(), |table| table.columns.fields().len());
        Ok(Relation {
            name: found.name,
            qualifier: written,
            hidden: columns.split_off(own),
            columns,
        })
    }
}

fn reference(parts: &[String]) -> TableReference {
    match parts {
        [.., catalog, schema, table] => TableReference::full(&**catalog, &**schema, &**table),
        [schema, table] => TableReference::partial(&**schema, &**table),
        _ => TableReference::bare(parts.concat()),
    }
}

fn constraint(operator: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator as J;
    match operator {
        J::Join(on)
        | J::Inner(on)
        | J::Left(on)
        | J::LeftOuter(on)
        | J::Right(on)
        | J::RightOuter(on)
        | J::FullOuter(on) => Some(on),
        J::Semi(on)
        | J::LeftSemi(on)
        | J::RightSemi(on)
        | J::Anti(on)
        | J::LeftAnti(on)
        | J::RightAnti(on) => Some(on),
        _ => None,
    }
}
