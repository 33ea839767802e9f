//! The name mapping, which gives field ids to the columns of files that have none.

use iceberg::TableUpdate;
use iceberg::spec::{NestedFieldRef, Type};
use serde::{Deserialize, Serialize};

use super::Table;
use crate::error::invalid;
use crate::{Error, Result};

pub(crate) const PROPERTY: &str = "schema.name-mapping.default";

/// The fields of a table, or those inside one field.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mapping(Vec<Mapped>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Mapped {
    #[serde(skip_serializing_if = "Option::is_none")]
    field_id: Option<i32>,
    names: Vec<String>,
    #[serde(skip_serializing_if = "is_empty")]
    fields: Option<Mapping>,
}

fn is_empty(fields: &Option<Mapping>) -> bool {
    fields.as_ref().is_none_or(|fields| fields.0.is_empty())
}

impl Table {
    pub(crate) fn name_mapping(&self) -> Result<Option<Mapping>> {
        let text = self.property(PROPERTY);
        text.map(|text| Mapping::parse(text)).transpose()
    }
}

impl Mapping {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|cause| {
            invalid!("the table property {PROPERTY} is not a name mapping: {cause}")
        })
    }

    /// The id of the field that these names lead to.
    pub(crate) fn id_of(&self, path: &[&str]) -> Option<i32> {
        let (name, below) = path.split_first()?;
        let field = (self.0.iter()).find(|field| field.names.iter().any(|own| own == name))?;
        match below {
            [] => field.field_id,
            _ => field.fields.as_ref()?.id_of(below),
        }
    }

    /// Lets a name stand for a field, and returns the mapping of the fields inside that.
    ///
    /// Returns `None` if it stands for another one. It has to stay so, since old files mean that one.
    pub(crate) fn add(&mut self, name: &str, id: i32) -> Option<&mut Self> {
        if self.id_of(&[name]).is_some_and(|other| other != id) {
            return None;
        }
        for field in self.0.iter_mut().filter(|field| field.field_id.is_none()) {
            field.names.retain(|own| own != name);
        }
        if !self.0.iter().any(|field| field.field_id == Some(id)) {
            self.0.push(Mapped {
                field_id: Some(id),
                names: Vec::new(),
                fields: None,
            });
        }
        let field = self.0.iter_mut().find(|field| field.field_id == Some(id))?;
        if !field.names.iter().any(|own| own == name) {
            field.names.push(name.to_owned());
        }
        Some(field.fields.get_or_insert_default())
    }

    /// Adds the names that these fields have now, as far as they are free.
    pub(crate) fn add_all(&mut self, fields: &[NestedFieldRef]) {
        for field in fields {
            if let Some(inside) = self.add(&field.name, field.id) {
                inside.add_all(&children(&field.field_type));
            }
        }
    }

    /// The update that makes it the table's, unless it already is.
    pub(crate) fn update_of(&self, table: &Table) -> Result<Option<TableUpdate>> {
        let text = |mapping: &Self| serde_json::to_string(mapping).map_err(Error::internal);
        let (old, new) = (
            table.name_mapping()?.as_ref().map(text).transpose()?,
            text(self)?,
        );
        Ok(
            (old.as_ref() != Some(&new)).then(|| TableUpdate::SetProperties {
                updates: [(PROPERTY.to_owned(), new)].into(),
            }),
        )
    }
}

/// The fields of a struct, the element of a list, or the key and the value of a map.
pub(crate) fn children(of: &Type) -> Vec<NestedFieldRef> {
    match of {
        Type::Struct(fields) => fields.fields().to_vec(),
        Type::List(list) => vec![list.element_field.clone()],
        Type::Map(map) => vec![map.key_field.clone(), map.value_field.clone()],
        _ => Vec::new(),
    }
}
