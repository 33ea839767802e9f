//! Which schema, table or view a written name means.
//!
//! A name is first asked for as it is written. Only if there is none is a schema listed, to find it in
//! another letter case, since a list is slow in a REST catalog and takes a right of its own.

use std::sync::Arc;

use datafusion::catalog::SchemaProvider;
use datafusion::catalog::information_schema::INFORMATION_SCHEMA;
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{Ident, ObjectName, Spanned};
use inlay_iceberg::catalog::{Kind, Name};
use inlay_iceberg::{METADATA_TABLES, Table};
use inlay_text::spelling;

use super::Planner;
use super::scope::find;
use crate::Result;
use crate::error::Lift;
use crate::syntax::position;

/// The metadata tables that Inlay lacks.
pub(super) const ONLY_IN_SPARK: [&str; 3] = ["entries", "all_entries", "position_deletes"];

/// What follows the name of a table.
pub(super) enum Suffix {
    Metadata(&'static str),
    Ref(String),
}

pub(super) fn parts(name: &ObjectName) -> Result<Vec<Ident>> {
    let parts = name.0.iter().map(|part| part.as_ident().cloned());
    parts
        .collect::<Option<_>>()
        .ok_or_else(|| plan_datafusion_err!("{name} is not the name of a table"))
}

/// The spelling of an existing name, or else the written one.
pub(super) fn spell<'a>(
    written: &Ident,
    names: impl IntoIterator<Item = &'a String>,
) -> Result<String> {
    Ok(find(written, names.into_iter().map(String::as_str))?
        .unwrap_or(&written.value)
        .to_owned())
}

/// What a list gave, or nothing if the user may not list.
fn unless_forbidden<T>(listed: inlay_iceberg::Result<T>) -> Result<Option<T>> {
    match listed {
        Err(error) if error.is_forbidden() => Ok(None),
        listed => listed.map(Some).lift(),
    }
}

/// The spelling of a name among those of a list. Without a list, it is taken to be in lower case.
fn spell_or_fold<'a>(
    written: &Ident,
    names: Option<impl IntoIterator<Item = &'a String>>,
) -> Result<String> {
    match names {
        Some(names) => spell(written, names),
        None if written.quote_style.is_none() => Ok(written.value.to_lowercase()),
        None => Ok(written.value.clone()),
    }
}

/// Whether a name may be in another letter case than its table's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Case {
    AsWritten,
    Any,
}

impl Planner {
    /// The name of Inlay's catalog.
    pub(crate) fn own_catalog(&self) -> &str {
        self.transaction.warehouse().name()
    }

    pub(super) fn is_ours(&self, catalog: &str) -> bool {
        catalog == self.own_catalog()
    }

    /// A schema of one of the session's other catalogs.
    pub(super) fn foreign_schema(
        &self,
        catalog: &str,
        name: &str,
    ) -> Option<Arc<dyn SchemaProvider>> {
        self.state.catalog_list().catalog(catalog)?.schema(name)
    }

    /// The catalog and the schema that up to two parts stand for.
    pub(super) fn schema(&self, parts: &[Ident]) -> Result<(String, String)> {
        let catalogs = self.state.catalog_list();
        let (catalog, schema) = match parts {
            [] => return Ok((self.catalog.clone(), self.namespace.clone())),
            [schema] => (self.catalog.clone(), schema),
            [catalog, schema] => (spell(catalog, &catalogs.catalog_names())?, schema),
            _ => {
                return plan_err!(
                    "{} has too many parts for the name of a schema",
                    ObjectName::from(parts.to_vec())
                );
            }
        };
        if let Some(reserved) = find(schema, [INFORMATION_SCHEMA])? {
            return Ok((catalog, reserved.to_owned()));
        }
        let spelled = if !self.is_ours(&catalog) {
            let schemas = catalogs.catalog(&catalog).map(|found| found.schema_names());
            spell(schema, &schemas.unwrap_or_default())?
        } else if unless_forbidden(self.transaction.has_namespace(&schema.value))? == Some(true) {
            schema.value.clone()
        } else {
            let schemas = self.transaction.namespaces(schema.value.contains('.'));
            spell_or_fold(schema, unless_forbidden(schemas)?.as_ref())?
        };
        Ok((catalog, spelled))
    }

    /// The catalog and the schema that a name stands for, which must exist.
    pub(crate) fn existing_schema(&self, name: &ObjectName) -> Result<(String, String)> {
        let (catalog, schema) = self.schema(&parts(name)?)?;
        let exists = match self.is_ours(&catalog) {
            true => self.transaction.has_namespace(&schema).lift()?,
            false => self.foreign_schema(&catalog, &schema).is_some(),
        };
        if exists {
            return Ok((catalog, schema));
        }
        let error =
            plan_datafusion_err!("there is no schema {name}{}", self.nearest_schema(&schema));
        Err(position::at(error, name.span()))
    }

    /// The question "; did you mean NAME?" if a schema is spelled almost like this, else nothing.
    fn nearest_schema(&self, written: &str) -> String {
        let known = self.transaction.namespaces(false).unwrap_or_default();
        spelling::nearest_or_nothing(written, known.iter().map(String::as_str))
    }

    /// The schema that a name stands for, unless it is in another catalog. It need not exist.
    pub(crate) fn own_schema(&self, name: &ObjectName) -> Result<Option<String>> {
        let (catalog, schema) = self.schema(&parts(name)?)?;
        Ok(self.is_ours(&catalog).then_some(schema))
    }

    /// The table or view that a name stands for, unless it is in another catalog. It need not exist.
    pub(crate) fn own_name(&self, name: &ObjectName) -> Result<Option<Name>> {
        self.name_of(&parts(name)?)
    }

    pub(crate) fn name(&self, name: &ObjectName) -> Result<Name> {
        self.own_name(name)?.ok_or_else(|| {
            plan_datafusion_err!("{name} is not in the catalog {}", self.own_catalog())
        })
    }

    /// Like [`Planner::name`], for something that must exist.
    pub(crate) fn known_name(&self, written: &ObjectName, kind: Kind) -> Result<Name> {
        self.check_lasting(written)?;
        let name = self.name(written)?;
        match self.transaction.kind(&name).lift()? {
            Some(_) => Ok(name),
            None => self.missing(&name, kind, written),
        }
    }

    /// The table that a name stands for, which must exist.
    pub(crate) async fn known_table(&self, written: &ObjectName) -> Result<Table> {
        let name = self.known_name(written, Kind::Table)?;
        self.transaction.table(&name).await.lift()
    }

    pub(super) fn missing<T>(&self, name: &Name, kind: Kind, written: &ObjectName) -> Result<T> {
        let (namespace, own) = (&name.namespace, &name.name);
        let error = if unless_forbidden(self.transaction.has_namespace(namespace))? != Some(false) {
            let known = self.transaction.list(namespace).unwrap_or_default();
            plan_datafusion_err!(
                "there is no {kind} {namespace}.{own}{}",
                spelling::nearest_or_nothing(own, known.keys().map(String::as_str))
            )
        } else if self
            .existing(&[Ident::new(namespace)], Case::Any)?
            .is_some()
        {
            plan_datafusion_err!(
                "{namespace} has no metadata table {own}{} There are {}",
                spelling::nearest(own, METADATA_TABLES),
                METADATA_TABLES.join(", ")
            )
        } else {
            let nearest = self.nearest_schema(namespace);
            plan_datafusion_err!(
                "there is no schema {namespace}, and so no {kind} {written}{nearest}"
            )
        };
        Err(position::at(error, written.span()))
    }

    fn name_of(&self, parts: &[Ident]) -> Result<Option<Name>> {
        let Some((last, before)) = parts.split_last().filter(|(_, before)| before.len() <= 2)
        else {
            return Ok(None);
        };
        if let Some((name, _)) = self.existing(parts, Case::AsWritten)? {
            return Ok(Some(name));
        }
        let (catalog, namespace) = self.schema(before)?;
        if !self.is_ours(&catalog) {
            return Ok(None);
        }
        let exact = Name::new(&namespace, &last.value);
        if namespace == INFORMATION_SCHEMA
            || unless_forbidden(self.transaction.kind(&exact))?
                .flatten()
                .is_some()
        {
            return Ok(Some(exact));
        }
        let names = unless_forbidden(self.transaction.list(&namespace))?;
        let name = spell_or_fold(last, names.as_ref().map(|names| names.keys()))?;
        Ok(Some(Name::new(namespace, name)))
    }

    fn existing(&self, parts: &[Ident], case: Case) -> Result<Option<(Name, Kind)>> {
        let as_written = |catalog: &str, schema: &str, name: &Ident| {
            self.is_ours(catalog)
                .then(|| Name::new(schema, &name.value))
        };
        let name = match (case, parts) {
            (Case::Any, _) => self.name_of(parts)?,
            (_, [name]) => as_written(&self.catalog, &self.namespace, name),
            (_, [schema, name]) => as_written(&self.catalog, &schema.value, name),
            (_, [catalog, schema, name]) => as_written(&catalog.value, &schema.value, name),
            _ => None,
        };
        let Some(name) = name.filter(|name| name.namespace != INFORMATION_SCHEMA) else {
            return Ok(None);
        };
        // A server may hide what does not exist behind a refusal, so only the last resort reports one.
        let kind = match (case, self.transaction.kind(&name)) {
            (Case::AsWritten, kind) => unless_forbidden(kind)?.flatten(),
            (Case::Any, kind) => kind.lift()?,
        };
        Ok(kind.map(|kind| (name, kind)))
    }

    /// The table or view that a name in a FROM clause stands for, and what follows a table's name.
    pub(super) fn resolve(&self, parts: &[Ident]) -> Result<Option<(Name, Kind, Option<Suffix>)>> {
        for case in [Case::AsWritten, Case::Any] {
            if let Some((name, kind)) = self.existing(parts, case)? {
                return Ok(Some((name, kind, None)));
            }
            if let Some((name, suffix)) = self.suffixed(parts, case)? {
                return Ok(Some((name, Kind::Table, Some(suffix))));
            }
        }
        Ok(None)
    }

    /// Reads a name as that of a table and a suffix: `t.snapshots`, `"t$snapshots"`, `t.branch_b`.
    fn suffixed(&self, parts: &[Ident], case: Case) -> Result<Option<(Name, Suffix)>> {
        let Some((last, before)) = parts.split_last() else {
            return Ok(None);
        };
        let (table, suffix) = match last.value.rsplit_once('$') {
            Some((table, suffix)) => ([before, &[Ident::new(table)]].concat(), suffix),
            None => (before.to_vec(), last.value.as_str()),
        };
        let after = |prefix: &str| {
            suffix
                .split_at_checked(prefix.len())
                .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
        };
        let mut known = METADATA_TABLES.into_iter().chain(ONLY_IN_SPARK);
        let metadata = known.find(|known| known.eq_ignore_ascii_case(suffix));
        let suffix = match (metadata, after("branch_").or(after("tag_"))) {
            (Some(metadata), _) => Suffix::Metadata(metadata),
            (_, Some((_, reference))) => Suffix::Ref(reference.to_owned()),
            _ => return Ok(None),
        };
        Ok(self
            .existing(&table, case)?
            .filter(|(_, kind)| *kind == Kind::Table)
            .map(|(name, _)| (name, suffix)))
    }
}
