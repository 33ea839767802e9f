//! The warehouse as a DataFusion catalog, for statements that DataFusion plans by itself.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use datafusion::common::{DataFusionError, exec_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;
use inlay_iceberg::catalog::{Kind, Name};
use inlay_iceberg::{Transaction, Warehouse};

use crate::Result;
use crate::error::Lift;
use crate::plan::Planner;
use crate::scan::provider::IcebergTable;

/// Gives the session's current state, for as long as the session lives. Views are planned in it.
pub(crate) type StateSource = Arc<dyn Fn() -> Option<SessionState> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct InlayCatalog {
    pub(crate) warehouse: Warehouse,
    /// The state that `information_schema` shows. Without one, each request sees the catalog as it is then.
    pub(crate) pinned: Option<Transaction>,
    pub(crate) state: StateSource,
}

#[derive(Debug)]
struct Namespace {
    catalog: InlayCatalog,
    transaction: Result<Transaction, Arc<DataFusionError>>,
    name: String,
}

impl InlayCatalog {
    /// DataFusion asks for names from code that cannot wait.
    fn begin(&self) -> Result<Transaction> {
        match &self.pinned {
            Some(pinned) => Ok(pinned.clone()),
            None => self.warehouse.begin_blocking().lift(),
        }
    }
}

impl CatalogProvider for InlayCatalog {
    fn schema_names(&self) -> Vec<String> {
        let names = self
            .begin()
            .and_then(|transaction| transaction.namespaces(true).lift());
        let names = names.inspect_err(|error| log::error!("cannot list the schemas: {error}"));
        names.into_iter().flatten().collect()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        // A failure is kept for the request of a table, which can report it.
        let transaction = self.begin().map_err(Arc::new);
        if let Ok(transaction) = &transaction
            && let Ok(false) = transaction.has_namespace(name)
        {
            return None;
        }
        Some(Arc::new(Namespace {
            catalog: self.clone(),
            transaction,
            name: name.to_owned(),
        }))
    }

    fn register_schema(
        &self,
        _: &str,
        _: Arc<dyn SchemaProvider>,
    ) -> Result<Option<Arc<dyn SchemaProvider>>> {
        refuse()
    }

    fn deregister_schema(&self, _: &str, _: bool) -> Result<Option<Arc<dyn SchemaProvider>>> {
        refuse()
    }
}

/// DataFusion replaces a table by dropping it and then creating one, which could lose it.
fn refuse<T>() -> Result<T> {
    let advice =
        "to create or drop something in an Inlay catalog, run the statement with Session::sql";
    // DataFusion does not pass on the refusal of a DROP.
    log::error!("{advice}");
    plan_err!("{advice}")
}

impl Namespace {
    fn transaction(&self) -> Result<&Transaction> {
        self.transaction.as_ref().map_err(DataFusionError::from)
    }

    async fn load(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let (transaction, full_name) = (self.transaction()?, Name::new(&self.name, name));
        Ok(match self.kind(name)? {
            None => None,
            Some(Kind::Table) => {
                let version = transaction.table(&full_name).await.lift()?.current();
                let mut table = IcebergTable::new(version, transaction.clone())?;
                table.is_unpinned = true;
                Some(Arc::new(table))
            }
            Some(Kind::View) => {
                let state = (self.catalog.state)()
                    .ok_or_else(|| exec_datafusion_err!("the session has ended"))?;
                let planner = Planner::new(state, transaction.clone()).unpinned();
                Some(planner.view(&full_name).await?)
            }
        })
    }

    fn kind(&self, name: &str) -> Result<Option<Kind>> {
        let name = Name::new(&self.name, name);
        self.transaction()?.kind(&name).lift()
    }
}

#[async_trait]
impl SchemaProvider for Namespace {
    fn table_names(&self) -> Vec<String> {
        let names = self
            .transaction()
            .and_then(|transaction| transaction.list(&self.name).lift());
        let names = names.inspect_err(|error| log::error!("cannot list the tables: {error}"));
        names
            .into_iter()
            .flat_map(|names| names.into_keys())
            .collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        match self.load(name).await {
            // One table or view must not keep `information_schema` from describing the others.
            Err(error) if self.catalog.pinned.is_some() => {
                self.catalog.warehouse.warnings().warn(format!(
                    "{}.{name} is left out: {}",
                    self.name,
                    crate::error_message(&error)
                ));
                Ok(None)
            }
            loaded => loaded,
        }
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        Ok(self.kind(name)?.map(|kind| match kind {
            Kind::View => TableType::View,
            Kind::Table => TableType::Base,
        }))
    }

    fn table_exist(&self, name: &str) -> bool {
        matches!(self.kind(name), Ok(Some(_)))
    }

    fn register_table(
        &self,
        _: String,
        _: Arc<dyn TableProvider>,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        refuse()
    }

    fn deregister_table(&self, _: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        refuse()
    }
}

impl std::fmt::Debug for InlayCatalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.warehouse.fmt(f)
    }
}
