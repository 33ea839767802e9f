//! Temporary tables and views.
//!
//! They are ordinary ones, in a warehouse of the session's own in the system's temporary folder.
//! So every statement works on them. One that changes them is planned by a [`Planner`] whose
//! transaction is in that warehouse, and each table that it reads is looked for at [its home](Planner::home_of).

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::common::{internal_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{ObjectName, Query};
use datafusion::sql::sqlparser::tokenizer::Token;
use inlay_iceberg::{Address, Transaction, Warehouse};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::Planner;
use super::locals::Locals;
use super::mentions::Mentions;
use super::names::parts;
use crate::error::Lift;
use crate::warehouse::connect;
use crate::{Result, syntax};

/// The schema of temporary tables and views.
pub(crate) const TEMPORARY: &str = "temp";

/// No other engine reads them, so they can be in the newest format. Nobody cleans up after them.
const PROPERTIES: [(&str, &str); 3] = [
    ("format-version", "3"),
    ("inlay.expire-after-commit", "true"),
    ("history.expire.max-snapshot-age-ms", "600000"),
];

/// It is made for the first temporary table or view, and goes with the session.
#[derive(Debug, Default)]
pub(super) struct TemporaryWarehouse(OnceCell<(Warehouse, TempDir)>);

/// The part of a transaction that is in the [`TemporaryWarehouse`]. Dropping it rolls it back.
#[derive(Debug, Clone, Default)]
pub(crate) struct TemporaryWork(Arc<OnceCell<Transaction>>);

/// A transaction, and the schema in which a planner looks for a name that has none.
#[derive(Debug, Clone)]
pub(super) struct Home {
    transaction: Transaction,
    catalog: String,
    namespace: String,
}

impl TemporaryWarehouse {
    async fn open(&self, name: &str) -> Result<&Warehouse> {
        let opened = self.0.get_or_try_init(async || {
            let folder = tempfile::Builder::new()
                .prefix("inlay-temporary-")
                .tempdir()?;
            let address = Address {
                location: Some(folder.path().to_string_lossy().into_owned()),
                name: Some(name.to_owned()),
                ..Address::default()
            };
            let properties = PROPERTIES.map(|(key, value)| (key.to_owned(), value.to_owned()));
            let warehouse = connect(address).await?;
            let transaction = warehouse.begin().await.lift()?;
            transaction.create_namespace(TEMPORARY).lift()?;
            transaction.commit().await.lift()?;
            Result::<_>::Ok((warehouse.with_table_defaults(properties.into()), folder))
        });
        Ok(&opened.await?.0)
    }
}

impl TemporaryWork {
    /// Begins, unless it has, if the session has had temporary tables or `is_needed`.
    pub(crate) async fn begin(
        &self,
        state: &SessionState,
        beside: &Warehouse,
        is_needed: bool,
    ) -> Result<()> {
        let locals = state.config().get_extension::<Locals>();
        if let Some(locals) = locals.filter(|of| is_needed || of.temporary.0.initialized()) {
            let begin = async || {
                let warehouse = locals.temporary.open(beside.name()).await?.clone();
                let warehouse = warehouse.with_warnings(beside.warnings().clone());
                warehouse.begin().await.lift()
            };
            self.0.get_or_try_init(begin).await?;
        }
        Ok(())
    }

    pub(crate) async fn commit(&self) -> Result<()> {
        match self.0.get() {
            Some(transaction) => transaction.commit_with_upkeep().await.lift(),
            None => Ok(()),
        }
    }

    pub(crate) fn transaction(&self) -> Option<&Transaction> {
        self.0.get()
    }

    /// Whether a statement has a word that is the name of a temporary table or view.
    pub(crate) fn is_named_in(&self, sql: &str) -> bool {
        let names = self.0.get().and_then(|own| own.list(TEMPORARY).ok());
        names.is_some_and(|names| {
            let is_name = |word: &str| names.keys().any(|name| name.eq_ignore_ascii_case(word));
            (syntax::tokens(sql).iter())
                .any(|token| matches!(&token.token, Token::Word(word) if is_name(&word.value)))
        })
    }
}

impl Planner {
    /// Whether it changes a temporary table or view.
    pub(crate) fn is_temporary(&self) -> bool {
        self.lasting.is_some()
    }

    /// The planner of the warehouse in which a name is found. A temporary table hides a lasting one.
    pub(crate) fn home_of(&self, name: &ObjectName) -> Result<Cow<'_, Self>> {
        let lasting = self.lasting();
        let Some(own) = lasting.temporary() else {
            return Ok(lasting);
        };
        let written = parts(name)?;
        let is_temporary = match own.resolve(&written)? {
            // Within a temporary view, its own name means what it hides.
            Some((found, ..)) if self.views.contains(&found) => false,
            // A lasting schema may be called `temp` too.
            Some((.., None)) if written.len() > 1 => lasting.resolve(&written)?.is_none(),
            found => found.is_some(),
        };
        Ok(if is_temporary {
            Cow::Owned(own)
        } else {
            lasting
        })
    }

    /// Fails where a statement that knows only lasting tables would take one that the name does not mean.
    pub(crate) fn check_lasting(&self, name: &ObjectName) -> Result<()> {
        match !self.is_temporary() && self.home_of(name)?.is_temporary() {
            true => plan_err!(
                "{name} is temporary, and this takes only a lasting table; name that with its schema"
            ),
            false => Ok(()),
        }
    }

    /// The same for each table that a query names.
    pub(crate) fn check_all_lasting(&self, query: &Query) -> Result<()> {
        let tables = Mentions::default().of(query).tables.into_values();
        (tables.filter(|of| of.arguments.is_none())).try_for_each(|of| self.check_lasting(&of.name))
    }

    /// The planner for creating a temporary table or view.
    pub(crate) async fn creating_temporary(&self, name: &ObjectName) -> Result<Self> {
        let beside = self.transaction.warehouse();
        self.temporary.begin(&self.state, beside, true).await?;
        let own = self.temporary();
        let own =
            own.ok_or_else(|| internal_datafusion_err!("a session has no temporary schema"))?;
        match own.own_name(name)? {
            Some(name) if name.namespace == TEMPORARY => Ok(own),
            _ => {
                plan_err!("what is temporary is in the schema {TEMPORARY}, so it cannot be {name}")
            }
        }
    }

    /// The planner of the session's own warehouse.
    pub(crate) fn lasting(&self) -> Cow<'_, Self> {
        match self.lasting.clone() {
            Some(home) => Cow::Owned(self.at(home, None)),
            None => Cow::Borrowed(self),
        }
    }

    fn temporary(&self) -> Option<Self> {
        let temporary = Home {
            transaction: self.temporary.transaction()?.clone(),
            catalog: self.own_catalog().to_owned(),
            namespace: TEMPORARY.to_owned(),
        };
        let lasting = Home {
            transaction: self.transaction.clone(),
            catalog: self.catalog.clone(),
            namespace: self.namespace.clone(),
        };
        Some(self.at(temporary, Some(lasting)))
    }

    fn at(&self, home: Home, lasting: Option<Home>) -> Self {
        Self {
            transaction: home.transaction,
            catalog: home.catalog,
            namespace: home.namespace,
            lasting,
            ..self.clone()
        }
    }
}
