//! SQLite and PostgreSQL behind one face: statements and rows of text.

use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, PgPool, Postgres, Row, Sqlite, SqlitePool};

use super::fork::{InUse, in_use};
use crate::error::invalid;
use crate::secrets::hide;
use crate::task::apart;
use crate::{Error, ErrorCause, Result};

const PATIENCE: Duration = Duration::from_secs(30);

/// A client that stalls in a commit must not hold up the others for good.
const POSTGRES_BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = '30s'; SET LOCAL idle_in_transaction_session_timeout = '20s'";

#[derive(Clone)]
pub(crate) enum Database {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

pub(super) enum Transaction {
    Sqlite(sqlx::Transaction<'static, Sqlite>, InUse),
    Postgres(sqlx::Transaction<'static, Postgres>),
}

pub(super) type Rows = Vec<Vec<Option<String>>>;

macro_rules! rows {
    ($executor:expr, $sql:expr, $values:expr) => {{
        let query = $values
            .iter()
            .fold(sqlx::query($sql), |query, value| query.bind(*value));
        let rows = query.fetch_all($executor).await?;
        let rows = rows
            .iter()
            .map(|row| (0..row.len()).map(|i| row.try_get(i)).collect());
        rows.collect::<sqlx::Result<Rows>>()
    }};
}

impl Database {
    /// The file is made on first use.
    pub(crate) fn sqlite(file: &Path) -> Self {
        let options = SqliteConnectOptions::new()
            .filename(file)
            .create_if_missing(true)
            .busy_timeout(PATIENCE)
            // Removing the journal is what commits, and only this level syncs that removal.
            .synchronous(SqliteSynchronous::Extra);
        let pool = SqlitePoolOptions::new()
            .max_connections(32)
            .test_before_acquire(false);
        Self::Sqlite(pool.connect_lazy_with(options))
    }

    /// What the URL leaves out comes from `PGPASSWORD` and its kin, or from `.pgpass`.
    pub(crate) async fn postgres(url: String) -> Result<Self> {
        let password = url::Url::parse(&url)
            .ok()
            .and_then(|url| url.password().map(str::to_owned));
        let failed = move |cause: sqlx::Error| {
            Error::Catalog(
                why(&cause),
                hide(
                    &format!("cannot connect to PostgreSQL: {cause}"),
                    &password.clone().unwrap_or_default(),
                )
                .into(),
            )
        };
        // The driver would only log an unknown one, with its value.
        const PARAMETERS: [&str; 18] = [
            "sslmode",
            "ssl-mode",
            "sslrootcert",
            "ssl-root-cert",
            "ssl-ca",
            "sslcert",
            "ssl-cert",
            "sslkey",
            "ssl-key",
            "statement-cache-capacity",
            "host",
            "hostaddr",
            "port",
            "dbname",
            "user",
            "password",
            "application_name",
            "options",
        ];
        let parameters =
            url::form_urlencoded::parse(url.split_once('?').unwrap_or_default().1.as_bytes());
        if parameters
            .into_iter()
            .any(|(key, _)| !PARAMETERS.contains(&&*key) && !key.starts_with("options["))
        {
            return Err(invalid!(
                "a postgres:// URI takes only the parameters {}",
                PARAMETERS.join(", ")
            ));
        }
        apart(async move {
            let options = PgConnectOptions::from_str(&url).map_err(&failed)?;
            // A pool would try until its time is up, and then not tell why.
            let first = tokio::time::timeout(PATIENCE, options.connect()).await;
            let first = first.unwrap_or_else(|late| Err(sqlx::Error::Io(late.into())));
            first.map_err(&failed)?.close().await.map_err(&failed)?;
            let pool = PgPoolOptions::new()
                .max_connections(8)
                .acquire_timeout(PATIENCE);
            Ok(Self::Postgres(pool.connect_lazy_with(options)))
        })
        .await
    }

    pub(super) async fn rows(&self, sql: &'static str, values: &[&str]) -> sqlx::Result<Rows> {
        match self {
            Self::Sqlite(pool) => {
                let _in_use = in_use().await;
                rows!(pool, sql, values)
            }
            Self::Postgres(pool) => rows!(pool, sql, values),
        }
    }

    /// Begins to write. In PostgreSQL, those who are not `alone` run side by side and lock their rows.
    pub(super) async fn begin(&self, alone: bool) -> sqlx::Result<Transaction> {
        let mut transaction = match self {
            Self::Sqlite(pool) => {
                let in_use = in_use().await;
                let transaction = pool.begin_with("BEGIN IMMEDIATE").await?;
                return Ok(Transaction::Sqlite(transaction, in_use));
            }
            Self::Postgres(pool) => pool.begin_with(POSTGRES_BEGIN).await?,
        };
        // A row that does not exist cannot be locked. The number spells `inlay`.
        let lock = match alone {
            true => "SELECT pg_advisory_xact_lock(452824162681)",
            false => "SELECT pg_advisory_xact_lock_shared(452824162681)",
        };
        sqlx::query(lock).execute(&mut *transaction).await?;
        Ok(Transaction::Postgres(transaction))
    }
}

impl Transaction {
    pub(super) async fn rows(&mut self, sql: &'static str, values: &[&str]) -> sqlx::Result<Rows> {
        match self {
            Self::Sqlite(transaction, _) => rows!(&mut **transaction, sql, values),
            Self::Postgres(transaction) => rows!(&mut **transaction, sql, values),
        }
    }

    /// Whether a statement gives any row.
    pub(super) async fn finds(&mut self, sql: &'static str, values: &[&str]) -> sqlx::Result<bool> {
        Ok(!self.rows(sql, values).await?.is_empty())
    }

    pub(super) async fn rollback(self) -> sqlx::Result<()> {
        match self {
            Self::Sqlite(transaction, _in_use) => transaction.rollback().await,
            Self::Postgres(transaction) => transaction.rollback().await,
        }
    }

    pub(super) async fn commit(self) -> Result<()> {
        let committed = match self {
            Self::Sqlite(transaction, _in_use) => transaction.commit().await,
            Self::Postgres(transaction) => transaction.commit().await,
        };
        committed.map_err(|cause| match code(&cause).as_deref() {
            Some(SQLITE_BUSY | SERIALIZATION_FAILURE | DEADLOCK) => cause.into(),
            _ => Error::Unknown(cause.to_string()),
        })
    }
}

const SQLITE_BUSY: &str = "5";
const SERIALIZATION_FAILURE: &str = "40001";
const DEADLOCK: &str = "40P01";

fn code(cause: &sqlx::Error) -> Option<String> {
    Some(cause.as_database_error()?.code()?.into_owned())
}

fn why(cause: &sqlx::Error) -> ErrorCause {
    match code(cause).as_deref() {
        // PostgreSQL: a wrong user, password or database, or a missing right. SQLite: no right to the file.
        Some("28000" | "28P01" | "3D000" | "42501" | "3" | "8" | "14") => ErrorCause::Access,
        // SQLite: the file is corrupt, or is no database.
        Some("11" | "26") => ErrorCause::Damage,
        _ => ErrorCause::Outage,
    }
}

impl From<sqlx::Error> for Error {
    fn from(cause: sqlx::Error) -> Self {
        match code(&cause).as_deref() {
            Some(SERIALIZATION_FAILURE | DEADLOCK) => {
                Self::Conflict("another writer had locked the same tables".into())
            }
            _ => Self::Catalog(why(&cause), cause.into()),
        }
    }
}

/// A pool would show its password.
impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Sqlite(_) => "SQLite",
            Self::Postgres(_) => "PostgreSQL",
        })
    }
}
