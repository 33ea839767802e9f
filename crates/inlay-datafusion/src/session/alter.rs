//! One change of an ALTER TABLE, with its names turned into field ids.

use datafusion::common::{ScalarValue, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{Ident, ObjectName, Spanned};
use iceberg::spec::{NestedFieldRef, Schema, Transform, Type};
use inlay_iceberg::catalog::Name;
use inlay_iceberg::types::{Form, arrow_schema};
use inlay_iceberg::{Alteration, ColumnChange, PartitionBy, PartitionChange, Position, Table};
use inlay_text::spelling;

use super::refs;
use crate::Result;
use crate::error::Lift;
use crate::plan::Planner;
use crate::plan::create::{follow, partition_by, sort_order};
use crate::plan::scope::find_by;
use crate::semantics::types::{column_type, field};
use crate::syntax::ast::{Alter, Place, Term};
use crate::syntax::position;

pub(super) async fn alter(planner: &Planner, name: &Name, change: Alter) -> Result<()> {
    let transaction = &planner.transaction;
    match change {
        Alter::RenameTo(to) => transaction
            .rename(name, &new_name(planner, name, &to)?)
            .await
            .lift(),
        Alter::SwapWith(other)
            if planner.home_of(&other)?.is_temporary() != planner.is_temporary() =>
        {
            plan_err!("a temporary table and a lasting one cannot swap their names")
        }
        Alter::SwapWith(other) => transaction.swap(name, &planner.name(&other)?).await.lift(),
        Alter::Ref(clause) => refs::alter(planner, name, clause).await,
        change => {
            match alteration(planner, &transaction.table(name).await.lift()?, change).await? {
                Some(alteration) => transaction.alter(name, alteration).await.lift().map(drop),
                None => Ok(()),
            }
        }
    }
}

/// A name without a schema stays in the old one's. It may differ from the old name only in case.
fn new_name(planner: &Planner, old: &Name, to: &ObjectName) -> Result<Name> {
    let mut parts = to.0.clone();
    if parts.len() == 1 {
        let schema =
            [planner.own_catalog(), &old.namespace].map(|part| Ident::with_quote('"', part));
        parts.splice(..0, ObjectName::from(schema.to_vec()).0);
    }
    let name = planner.name(&ObjectName(parts))?;
    if planner.is_temporary() && name.namespace != old.namespace {
        return plan_err!(
            "{old} is temporary, and cannot become {to}; copy it with CREATE TABLE AS"
        );
    }
    let written = to.0.last().and_then(|last| last.as_ident());
    Ok(written
        .filter(|_| name == *old)
        .map_or(name, |written| Name::new(&old.namespace, &written.value)))
}

/// Returns `None` if an IF EXISTS or IF NOT EXISTS leaves nothing to do.
async fn alteration(planner: &Planner, table: &Table, change: Alter) -> Result<Option<Alteration>> {
    let schema = table.metadata().current_schema();
    let columns = arrow_schema(schema, Form::Queried).lift()?;
    let term = |term: &Term| partition_by(term, columns.fields());
    let id = |path: &[Ident]| {
        let missing = || {
            let written = ObjectName::from(path.to_vec());
            let known = columns.fields().iter().map(|field| field.name().as_str());
            let nearest = spelling::nearest_or_nothing(&written.to_string(), known);
            let error = plan_datafusion_err!("{} has no column {written}{nearest}", table.name());
            position::at(error, written.span())
        };
        Result::<_>::Ok(lookup(schema, path)?.ok_or_else(missing)?.id)
    };
    let position = |path: &[Ident], place| match place {
        Place::First => Result::<_>::Ok(Position::First),
        Place::After(sibling) => {
            id(&[&path[..path.len() - 1], &[sibling]].concat()).map(Position::After)
        }
    };
    Ok(Some(match change {
        Alter::AddColumn {
            column,
            place,
            if_not_exists,
        } => {
            if if_not_exists && lookup(schema, &column.path)?.is_some() {
                return Ok(None);
            }
            let parent = Some(&column.path[..column.path.len() - 1])
                .filter(|parent| !parent.is_empty())
                .map(id)
                .transpose()?;
            let position = place
                .map(|place| position(&column.path, place))
                .transpose()?;
            let field = field(&column)?;
            let default = match column.default {
                Some(value) => Some(planner.default_value(*value, &field).await?),
                None => None,
            };
            Alteration::Column(ColumnChange::Add {
                parent,
                field,
                default,
                position,
            })
        }
        Alter::DropColumn { path, if_exists } => {
            if if_exists && lookup(schema, &path)?.is_none() {
                return Ok(None);
            }
            Alteration::Column(ColumnChange::Drop(id(&path)?))
        }
        Alter::RenameColumn(path, to) => {
            Alteration::Column(ColumnChange::Rename(id(&path)?, to.value))
        }
        Alter::SetType(path, to) => {
            Alteration::Column(ColumnChange::Widen(id(&path)?, column_type(&to)?))
        }
        Alter::SetDefault(path, value) => {
            let (id, steps) = (id(&path)?, follow(&path, columns.fields())?);
            let value = match (value, steps.last()) {
                (Some(value), Some((_, field))) => planner.default_value(*value, field).await?,
                _ => ScalarValue::Null.to_array()?,
            };
            Alteration::Column(ColumnChange::SetDefault(id, value))
        }
        Alter::DropNotNull(path) => Alteration::Column(ColumnChange::MakeOptional(id(&path)?)),
        Alter::SetNotNull(path) => Alteration::NotNull(id(&path)?),
        Alter::Move(path, place) => {
            Alteration::Column(ColumnChange::Move(id(&path)?, position(&path, place)?))
        }
        Alter::Comment(path, text) => Alteration::Column(ColumnChange::Comment(id(&path)?, text)),
        Alter::AddKey(_) if schema.identifier_field_ids().len() > 0 => {
            return plan_err!(
                "{} already has a key; SET IDENTIFIER FIELDS replaces it",
                table.name()
            );
        }
        Alter::SetKey(key) | Alter::AddKey(key) => {
            let places = planner.declared_key(&key, columns.fields())?.into_iter();
            let fields = schema.as_struct().fields();
            Alteration::PrimaryKey(places.map(|place| fields[place].id).collect())
        }
        Alter::DropKey(dropped) => {
            let mut key = Vec::from_iter(schema.identifier_field_ids());
            if key.is_empty() {
                return plan_err!("{} has no primary key", table.name());
            }
            for column in &dropped {
                let id = id(std::slice::from_ref(column))?;
                if key.extract_if(.., |own| *own == id).count() == 0 {
                    return plan_err!("{column} is not in the primary key of {}", table.name());
                }
            }
            Alteration::PrimaryKey(if dropped.is_empty() { Vec::new() } else { key })
        }
        Alter::Partitioning { drop, add } => {
            // A bare name that is no column may be that of a partition field.
            let by_name = |old: &Term| PartitionBy {
                column: old.column[0].value.clone(),
                transform: Transform::Identity,
                name: None,
            };
            let drop = drop.map(|old| match term(&old) {
                Err(_) if old.transform == Transform::Identity => Ok(by_name(&old)),
                found => found,
            });
            Alteration::Partitioning(PartitionChange {
                drop: drop.transpose()?,
                add: add.as_ref().map(term).transpose()?,
            })
        }
        Alter::OrderBy(keys) => Alteration::SortOrder(sort_order(keys, columns.fields())?),
        Alter::SetProperties(properties) => Alteration::SetProperties(properties),
        Alter::UnsetProperties {
            mut keys,
            if_exists,
        } => {
            keys.retain(|key| !if_exists || table.metadata().properties().contains_key(key));
            Alteration::UnsetProperties(keys)
        }
        Alter::RenameTo(_) | Alter::SwapWith(_) | Alter::Ref(_) => {
            return plan_err!("this changes a name, not a table");
        }
    }))
}

/// The field at a dotted name. Within a list or a map, the steps are `element`, `key` and `value`.
pub(super) fn lookup(schema: &Schema, path: &[Ident]) -> Result<Option<NestedFieldRef>> {
    let (mut fields, mut found) = (schema.as_struct().fields().to_vec(), None);
    for part in path {
        let Some(field) = find_by(part, &fields, |field| &field.name)?.cloned() else {
            return Ok(None);
        };
        fields = match &*field.field_type {
            Type::Struct(children) => children.fields().to_vec(),
            Type::List(list) => vec![list.element_field.clone()],
            Type::Map(map) => vec![map.key_field.clone(), map.value_field.clone()],
            _ => Vec::new(),
        };
        found = Some(field);
    }
    Ok(found)
}
