//! A real warehouse in a temporary folder, watched by a [`Probe`].

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::dataframe::DataFrame;
use datafusion::prelude::SessionConfig;
use inlay_datafusion::{Result, Session, Warehouse, error_message, split_statements};
use tempfile::TempDir;

use crate::probe::Probe;

pub(crate) struct Fixture {
    pub(crate) folder: Arc<TempDir>,
    pub(crate) warehouse: Warehouse,
    pub(crate) session: Session,
    pub(crate) probe: Arc<Probe>,
}

impl Fixture {
    pub(crate) async fn new(script: &str) -> Self {
        let fixture = Self::open(Arc::new(tempfile::tempdir().unwrap())).await;
        fixture.run(script).await;
        fixture
    }

    /// The same folder as another process would see it: with empty caches and a probe of its own.
    pub(crate) async fn other(&self) -> Self {
        Self::open(self.folder.clone()).await
    }

    async fn open(folder: Arc<TempDir>) -> Self {
        let probe = Arc::new(Probe::default());
        let warehouse = inlay_iceberg::Warehouse::open(folder.path().to_str().unwrap())
            .await
            .unwrap();
        let warehouse = Warehouse::from(probe.watch(warehouse));
        let session = Session::new(
            warehouse.clone(),
            SessionConfig::new().with_target_partitions(2),
        )
        .unwrap();
        Self {
            folder,
            warehouse,
            session,
            probe,
        }
    }

    pub(crate) async fn try_run(&self, script: &str) -> Result<()> {
        for statement in split_statements(script) {
            self.session.sql(statement.text).await?.collect().await?;
        }
        Ok(())
    }

    pub(crate) async fn run(&self, script: &str) {
        self.try_run(script)
            .await
            .unwrap_or_else(|error| panic!("{script}: {}", error_message(&error)));
    }

    pub(crate) async fn rows(&self, sql: &str) -> String {
        let rows = async { text(self.session.sql(sql).await?).await };
        rows.await
            .unwrap_or_else(|error| panic!("{sql}: {}", error_message(&error)))
    }

    /// Every file of every table.
    pub(crate) fn files(&self) -> BTreeSet<PathBuf> {
        fn below(path: &Path) -> Vec<PathBuf> {
            match std::fs::read_dir(path) {
                Ok(entries) => entries
                    .flat_map(|entry| below(&entry.unwrap().path()))
                    .collect(),
                Err(_) => vec![path.to_owned()],
            }
        }
        below(&self.folder.path().join("default"))
            .into_iter()
            .filter(|path| path.is_file())
            .collect()
    }
}

/// Rows with `;` between them, and values with a space.
pub(crate) async fn text(frame: DataFrame) -> Result<String> {
    let (options, mut rows) = (FormatOptions::new().with_null("NULL"), Vec::new());
    for batch in frame.collect().await? {
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|c| ArrayFormatter::try_new(c, &options).unwrap())
            .collect();
        for row in 0..batch.num_rows() {
            rows.push(
                columns
                    .iter()
                    .map(|column| column.value(row).to_string())
                    .collect::<Vec<_>>()
                    .join(" "),
            );
        }
    }
    Ok(rows.join("; "))
}
