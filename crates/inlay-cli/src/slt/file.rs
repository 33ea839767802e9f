//! One test file, with the warehouse that it runs in.

use std::collections::HashMap;
use std::fs;
use std::mem;
use std::path::Path;

use sqllogictest::{
    Injected, Record, Runner, default_normalizer, default_validator, parse_file,
    update_record_with_output,
};

use super::connection::{Connection, Connector, ExpectsRows, TypeLetter};
use crate::args::TestOptions;
use crate::failure::Failure;
use crate::interrupt;
use crate::scratch::ScratchFolder;

pub(super) struct TestFile<'a> {
    path: &'a Path,
    records: Vec<Record<TypeLetter>>,
    runner: Runner<Connection, Connector>,
    expects_rows: ExpectsRows,
    // Declared last, so that the sessions close before their folder goes.
    _folder: Option<ScratchFolder>,
}

impl<'a> TestFile<'a> {
    pub(super) async fn open(path: &'a Path, options: &TestOptions) -> Result<Self, Failure> {
        let records = parse(path)?;
        let settings = options.catalog.settings(options.warehouse.clone())?;
        let (warehouse, folder) = settings.open().await?;
        let properties: HashMap<_, _> = options.table_properties.iter().cloned().collect();
        let expects_rows = ExpectsRows::default();
        let mut runner = Runner::new(Connector {
            warehouse: warehouse.with_table_defaults(properties.clone()),
            expects_rows: expects_rows.clone(),
            #[cfg(feature = "distributed")]
            workers: options.workers.clone(),
        });
        runner.add_label("inlay");
        if settings.is_rest() {
            runner.add_label("rest");
        }
        #[cfg(feature = "distributed")]
        if options.workers.is_given() {
            runner.add_label("workers");
        }
        for (key, value) in properties {
            runner.add_label(&format!("{key}={value}"));
        }
        Ok(Self {
            path,
            records,
            runner,
            expects_rows,
            _folder: folder,
        })
    }

    pub(super) async fn check(mut self) -> Result<(), Failure> {
        for record in mem::take(&mut self.records) {
            if matches!(record, Record::Halt { .. }) {
                break;
            }
            self.check_record(record).await?;
        }
        Ok(())
    }

    /// Rewrites the file with the results that its records give.
    ///
    /// Included files may serve other tests too, so they are checked and not rewritten.
    pub(super) async fn complete(mut self) -> Result<(), Failure> {
        let mut text = String::new();
        let mut include_depth = 0_usize;
        let mut halted = false;
        for record in mem::take(&mut self.records) {
            halted |= matches!(record, Record::Halt { .. });
            match record {
                Record::Injected(Injected::BeginInclude(_)) => include_depth += 1,
                Record::Injected(Injected::EndInclude(_)) => include_depth -= 1,
                _ if include_depth > 0 && halted => {}
                _ if include_depth > 0 => self.check_record(record).await?,
                _ if halted => text += &format!("{record}\n"),
                _ => text += &format!("{}\n", self.complete_record(record).await),
            }
        }
        fs::write(self.path, format!("{}\n", text.trim_end()))
            .map_err(|error| Failure::new(format!("cannot write {}: {error}", self.path.display())))
    }

    async fn check_record(&mut self, record: Record<TypeLetter>) -> Result<(), Failure> {
        self.prepare_for(&record).await;
        match self.runner.run_async(record).await {
            Ok(_) => Ok(()),
            Err(error) => Err(Failure::new(error.display(false).to_string())),
        }
    }

    async fn complete_record(&mut self, record: Record<TypeLetter>) -> Record<TypeLetter> {
        self.prepare_for(&record).await;
        let output = self.runner.apply_record(record.clone()).await;
        update_record_with_output(
            &record,
            &output,
            " ",
            default_validator,
            default_normalizer,
            // Type letters are not checked, so the author's stay unless their number is wrong.
            |actual, written| actual.len() == written.len(),
        )
        .unwrap_or(record)
    }

    async fn prepare_for(&mut self, record: &Record<TypeLetter>) {
        self.expects_rows
            .set(matches!(record, Record::Query { .. } | Record::Let { .. }));
        interrupt::checkpoint().await;
    }
}

fn parse(path: &Path) -> Result<Vec<Record<TypeLetter>>, Failure> {
    // `parse_file` panics on a file that it cannot read, and on a name that is not UTF-8.
    fs::read_to_string(path)
        .map_err(|error| Failure::new(format!("cannot read {}: {error}", path.display())))?;
    let name = path
        .to_str()
        .ok_or_else(|| Failure::new(format!("the name {} is not UTF-8", path.display())))?;
    parse_file(name).map_err(|error| Failure::new(error.to_string()))
}
