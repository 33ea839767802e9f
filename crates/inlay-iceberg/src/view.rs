//! Iceberg views: SQL text with a schema, in a metadata file of its own.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::Fields;
use iceberg::NamespaceIdent;
use iceberg::spec::{
    FormatVersion, Schema, SchemaRef, SqlViewRepresentation, ViewFormatVersion, ViewMetadata,
    ViewMetadataBuilder, ViewRepresentation, ViewVersion,
};
use uuid::Uuid;

use crate::catalog::{Name, Pointer};
use crate::json::unzipped;
use crate::storage::Io;
use crate::table::metadata::check_depth;
use crate::types::FieldIds;
use crate::{Error, Result};

/// The dialect under which Inlay stores, and looks for, the text of a view.
const DIALECT: &str = "inlay";

/// A view's metadata.
#[derive(Debug, Clone)]
pub struct View {
    pub(crate) metadata: Arc<ViewMetadata>,
    /// The metadata file, unless this version is not committed yet.
    pub(crate) loaded_from: Option<String>,
}

/// What CREATE VIEW says about a view.
#[derive(Debug, Clone)]
pub struct ViewDefinition {
    /// The query.
    pub sql: String,
    /// The namespace of the tables that the query names without one.
    pub namespace: String,
    /// The columns, in Arrow's types.
    pub columns: Fields,
}

impl View {
    pub(crate) async fn load(io: &Io, pointer: &Pointer) -> Result<Self> {
        let (location, key) = (&pointer.location, pointer.key());
        let metadata = io.cached(&key, async {
            let bytes = pointer.read(io).await?;
            let failed = |cause: &dyn std::fmt::Display| {
                Error::damaged(location, format!("this is not view metadata: {cause}"))
            };
            let text = unzipped(&bytes).map_err(|cause| failed(&cause))?;
            let metadata = serde_json::from_slice(&text).map_err(|cause| failed(&cause))?;
            Ok((2 * text.len(), metadata))
        });
        Ok(Self {
            metadata: metadata.await?,
            loaded_from: Some(location.to_owned()),
        })
    }

    /// A new view, or the next version of `old`.
    pub(crate) fn define(
        name: &Name,
        view: ViewDefinition,
        old: Option<&Self>,
        is_for_service: bool,
        folder_for: impl FnOnce(Uuid) -> Result<String>,
    ) -> Result<Self> {
        let schema = Schema::builder()
            .with_fields(FieldIds::after(0, FormatVersion::V2).fields(&view.columns, &[])?)
            .build()?;
        let text = ViewRepresentation::Sql(SqlViewRepresentation {
            sql: view.sql,
            dialect: DIALECT.into(),
        });
        // The list of representations has no constructor, but it can be deserialised.
        let representations = serde_json::to_value([text]).and_then(serde_json::from_value);
        let version = ViewVersion::builder()
            .with_schema_id(schema.schema_id())
            .with_timestamp_ms(chrono::Utc::now().timestamp_millis())
            .with_representations(representations.map_err(Error::internal)?)
            .with_default_namespace(match is_for_service {
                true => NamespaceIdent::from_strs(view.namespace.split('.'))?,
                false => NamespaceIdent::new(view.namespace),
            })
            .build();
        let builder = match old {
            Some(old) => (*old.metadata)
                .clone()
                .into_builder()
                .set_current_version(version, schema)?,
            None => {
                let id = Uuid::now_v7();
                let folder = folder_for(id)?;
                ViewMetadataBuilder::new(
                    folder,
                    schema,
                    version,
                    ViewFormatVersion::V1,
                    HashMap::new(),
                )?
                .assign_uuid(id)
            }
        };
        let metadata = builder.build()?.metadata;
        check_depth(name, &serde_json::json!(metadata))?;
        Ok(Self {
            metadata: Arc::new(metadata),
            loaded_from: None,
        })
    }

    /// The query. Another engine's text may mean something else here, so it is refused.
    pub fn sql(&self) -> Result<&str> {
        let texts = || {
            self.metadata
                .current_version()
                .representations()
                .iter()
                .map(|ViewRepresentation::Sql(text)| text)
        };
        texts()
            .find(|text| text.dialect == DIALECT)
            .map(|text| text.sql.as_str())
            .ok_or_else(|| {
                let dialects: Vec<_> = texts().map(|text| text.dialect.as_str()).collect();
                Error::Unsupported(format!(
                    "a view in the SQL dialect of {}",
                    dialects.join(" or ")
                ))
            })
    }

    /// The namespace of the tables that the query names without one.
    pub fn namespace(&self) -> String {
        self.metadata
            .current_version()
            .default_namespace()
            .join(".")
    }

    /// Its properties, such as `comment`.
    pub fn properties(&self) -> &HashMap<String, String> {
        self.metadata.properties()
    }

    /// The same view with some properties set, and others removed.
    pub(crate) fn with_properties(
        &self,
        set: HashMap<String, String>,
        removed: &[String],
    ) -> Result<Self> {
        if set.contains_key("location") {
            return Err(Error::Unsupported("a location for a view".into()));
        }
        let builder = (*self.metadata).clone().into_builder();
        let builder = builder.set_properties(set)?.remove_properties(removed);
        Ok(Self {
            metadata: Arc::new(builder.build()?.metadata),
            loaded_from: None,
        })
    }

    /// The columns that the query had when the view was made.
    pub fn schema(&self) -> &SchemaRef {
        self.metadata.current_schema()
    }
}
