//! `erase`: deletes rows, and then every trace that a table and its sequence table keep of them.
//!
//! This has the steps that need SQL, with the [`condition`]. `inlay_iceberg::Erasure` has the others.
//! The rows and their remembered keys go in one transaction, before any history does. So whatever a
//! second run needs after a crash is still there.

mod condition;

use std::collections::HashSet;
use std::time::Instant;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::plan_err;
use datafusion::logical_expr::lit;
use inlay_iceberg::catalog::Name;
use inlay_iceberg::{
    CompactionOptions, Erased, Erasure, ErasureOptions, Error, Retry, Sealed, Transaction,
    Warehouse,
};

use self::condition::Condition;
use super::{Arguments, amounts, joined, texts};
use crate::cdc::Memory;
use crate::compaction::rewrite_once;
use crate::error::{Lift, is_lost};
use crate::memory::Part;
use crate::placement::Workers;
use crate::plan::Planner;
use crate::scan::provider::IcebergTable;
use crate::syntax::operation::Operation;
use crate::write::lower::Target;
use crate::write::run::retry::autocommit;
use crate::write::run::run;
use crate::{ErrorKind, Result, error_cause, error_kind, error_message};

/// After so many starts, a file that is lost is taken to be one that the table needs.
const MOST_LOSSES: u32 = 8;

struct Request<'a> {
    planner: &'a Planner,
    table: Name,
    condition: &'a str,
    options: ErasureOptions,
    retry: Retry,
    started: Instant,
}

/// What was found before anything is changed.
struct Survey {
    target: Erasure,
    sequences: Option<Erasure>,
    /// The keys of all rows that ever met the condition, if keys are remembered.
    keys: Vec<RecordBatch>,
}

/// What has been done so far, over all starts.
#[derive(Default)]
struct Progress {
    has_begun: bool,
    /// The keys that earlier starts found, perhaps in snapshots that are gone now.
    keys: Vec<RecordBatch>,
    target: Erased,
    sequences: Erased,
}

pub(super) async fn erase(of: Arguments<'_>) -> Result<RecordBatch> {
    let table = of.table().await?;
    if table.is_sequence_table() {
        return plan_err!(
            "{} is a sequence table; erase the rows from the table that it belongs to",
            table.name()
        );
    }
    let request = Request {
        planner: of.planner,
        table: table.name().clone(),
        condition: of.required("where", Arguments::text)?,
        options: ErasureOptions {
            drop_refs: of.flag("drop_refs")? == Some(true),
            allow_recent: of.flag("allow_recent")? == Some(true),
        },
        retry: table.settings().lift()?.retry,
        started: Instant::now(),
    };
    let (dry_run, mut progress, mut failures) =
        (of.flag("dry_run")? == Some(true), Progress::default(), 0);
    let survey = loop {
        let error = match Box::pin(request.start(dry_run, &mut progress)).await {
            Ok(survey) => break survey,
            Err(error) => error,
        };
        failures += 1;
        // Another writer's expiry may have deleted a file that was about to be read.
        let is_overtaken =
            error_kind(&error) == ErrorKind::Conflict || is_lost(&error) && failures < MOST_LOSSES;
        match request.retry.wait(failures, request.started.elapsed()) {
            Some(wait) if is_overtaken => tokio::time::sleep(wait).await,
            _ if !progress.has_begun || error_kind(&error) == ErrorKind::Unknown => {
                return Err(error);
            }
            _ => {
                let cause = format!(
                    "the rows are deleted, but traces of them remain until erase is called again: {}",
                    error_message(&error)
                );
                return Err(Error::at(
                    &request.table.to_string(),
                    error_cause(&error),
                    cause,
                ))
                .lift();
            }
        }
    };

    let tables = Vec::from_iter(survey.all().zip([&progress.target, &progress.sequences]));
    for doubt in survey.all().flat_map(|erasure| &erasure.doubts) {
        request.warehouse().warnings().warn(doubt);
    }
    let counts = |of: fn(&Erased) -> u64| amounts(tables.iter().map(|(_, done)| of(done)));
    Ok(RecordBatch::try_from_iter([
        (
            "table_name",
            texts(tables.iter().map(|(of, _)| Some(of.name().to_string()))),
        ),
        ("deleted_rows_count", counts(|done| done.rows)),
        (
            "rewritten_data_files_count",
            counts(|done| done.rewritten_files),
        ),
        ("expired_snapshots_count", counts(|done| done.snapshots)),
        ("orphan_files_count", counts(|done| done.orphans)),
        (
            "dropped_refs",
            texts(tables.iter().map(|(_, done)| joined(&done.refs))),
        ),
    ])?)
}

impl Survey {
    fn all(&self) -> impl Iterator<Item = &Erasure> {
        std::iter::once(&self.target).chain(&self.sequences)
    }
}

impl Request<'_> {
    fn warehouse(&self) -> &Warehouse {
        self.planner.transaction.warehouse()
    }

    /// The planner of the call in another transaction. Its queries stay on this machine.
    fn planner_in(&self, transaction: Transaction) -> Planner {
        let (mut planner, mut state) = (self.planner.clone(), (*self.planner.state).clone());
        Workers::take_from(&mut state);
        (planner.transaction, planner.state) = (transaction, state.into());
        planner
    }

    /// Takes all steps once.
    async fn start(&self, dry_run: bool, progress: &mut Progress) -> Result<Survey> {
        let warehouse = self.warehouse();
        let planner = self.planner_in(warehouse.begin().await.lift()?);
        let mut survey = Box::pin(self.survey(&planner)).await?;
        progress.keys.append(&mut survey.keys);
        survey.keys = progress.keys.clone();
        let obstacles = Vec::from_iter(survey.all().flat_map(|erasure| erasure.obstacles.clone()));
        if !obstacles.is_empty() {
            let outcome = if progress.has_begun {
                ""
            } else {
                ", so nothing was changed"
            };
            return plan_err!(
                "traces of the rows would remain{outcome}:\n- {}",
                obstacles.join("\n- ")
            );
        }
        if dry_run {
            progress.target = survey.target.forecast.clone();
            progress.sequences = (survey.sequences.as_ref())
                .map(|of| of.forecast.clone())
                .unwrap_or_default();
            [progress.target.rows, progress.sequences.rows] =
                Box::pin(self.count(&planner, &survey)).await?;
            return Ok(survey);
        }

        let delete = |transaction| Box::pin(self.delete(transaction, &survey));
        let [rows, keys] = autocommit(warehouse, false, delete).await?;
        progress.has_begun = true;
        progress.target.rows += rows;
        progress.sequences.rows += keys;
        // Each snapshot that the target keeps needs one of the sequence table. So that is sealed first, and swept last.
        let mut sealed_sequences = None;
        if let Some(sequences) = &survey.sequences {
            let empty = |transaction| Box::pin(self.empty_if_unused(transaction, &survey.target));
            progress.sequences.rows += autocommit(warehouse, false, empty).await?;
            sealed_sequences =
                Some(Box::pin(self.scrub(sequences, &mut progress.sequences)).await?);
        }
        let sealed = Box::pin(self.scrub(&survey.target, &mut progress.target)).await?;
        (Box::pin(
            survey
                .target
                .sweep(warehouse, sealed, None, &mut progress.target),
        )
        .await)
            .lift()?;
        if let Some((sequences, sealed)) = survey.sequences.as_ref().zip(sealed_sequences) {
            let owner = Some(&survey.target);
            (Box::pin(sequences.sweep(warehouse, sealed, owner, &mut progress.sequences)).await)
                .lift()?;
        }
        Ok(survey)
    }

    async fn survey(&self, planner: &Planner) -> Result<Survey> {
        let (transaction, condition) = (
            &planner.transaction,
            Condition::plan(planner, &self.table, self.condition).await?,
        );
        let table = transaction.table(&self.table).await.lift()?;
        let holdings = table.holdings().await.lift()?;
        let matching = condition.files(holdings.lasting_rows().lift()?).await?;
        let mut survey = Survey {
            target: holdings
                .plan(transaction, &matching, self.options)
                .await
                .lift()?,
            sequences: None,
            keys: Vec::new(),
        };
        if let Some((sequences, is_in_use)) = transaction.sequences_of(&table).await.lift()? {
            if is_in_use {
                let memory = Memory::new(transaction, &table, &sequences, &planner.state)?;
                survey.keys = condition
                    .values(holdings.all_rows().lift()?, &memory.key())
                    .await?;
                survey
                    .keys
                    .extend(condition.keys_among(memory.all_keys()?).await?);
                let undecided =
                    condition.undecided_among(memory.all_keys()?, holdings.all_rows().lift()?);
                if let count @ 1.. = undecided.await? {
                    survey.target.doubts.push(format!(
                        "{} keeps {count} of the keys that where names, since their rows are in no snapshot \
                         to meet the rest of it; erase them by a condition on the key alone",
                        sequences.name()
                    ));
                }
            }
            let holdings = sequences.holdings().await.lift()?;
            survey.sequences = Some(
                holdings
                    .plan(transaction, &HashSet::new(), self.options)
                    .await
                    .lift()?,
            );
        }
        Ok(survey)
    }

    /// The rows that [`Self::delete`] would take from the target, and about as many as it would from the sequence table.
    async fn count(&self, planner: &Planner, survey: &Survey) -> Result<[u64; 2]> {
        let (transaction, condition) = (
            &planner.transaction,
            Condition::plan(planner, &self.table, self.condition).await?,
        );
        let table = survey.target.table(transaction).await.lift()?;
        let rows = condition.count(table.current()).await?;
        match transaction.sequences_of(&table).await.lift()? {
            None => Ok([rows, 0]),
            Some((unused, false)) => {
                let files = unused.current().files(None).await.lift()?.files;
                Ok([rows, files.iter().map(|file| file.rows()).sum()])
            }
            Some((sequences, true)) => {
                let memory = Memory::new(transaction, &table, &sequences, &planner.state)?;
                let live = condition.values(table.current(), &memory.key()).await?;
                let ([versions, _], [_, keys]) = (
                    memory.count(&live).await?,
                    memory.count(&survey.keys).await?,
                );
                Ok([
                    if memory.has_versions() {
                        versions.max(rows)
                    } else {
                        rows
                    },
                    keys,
                ])
            }
        }
    }

    /// Stages the deletion of the rows and of their remembered keys, and returns the numbers of both.
    async fn delete(&self, transaction: Transaction, survey: &Survey) -> Result<[u64; 2]> {
        let planner = self.planner_in(transaction);
        let (transaction, condition) = (
            &planner.transaction,
            Condition::plan(&planner, &self.table, self.condition).await?,
        );
        let table = survey.target.table(transaction).await.lift()?;
        let Some((sequences, true)) = transaction.sequences_of(&table).await.lift()? else {
            return Ok([condition.delete(table.current()).await?, 0]);
        };
        let mut memory = Memory::new(transaction, &table, &sequences, &planner.state)?;
        let mut keys = condition.values(table.current(), &memory.key()).await?;
        // In type 2, the other versions of a key are the history of its row.
        let mut rows = match memory.has_versions() {
            true => memory.delete_versions(&keys).await?,
            false => 0,
        };
        rows += condition
            .delete(survey.target.table(transaction).await.lift()?.current())
            .await?;
        keys.extend(survey.keys.iter().cloned());
        Ok([rows, memory.forget(&keys).await?])
    }

    /// Empties a sequence table that the target no longer goes by, as after a TRUNCATE. Returns the number of its rows.
    async fn empty_if_unused(&self, transaction: Transaction, target: &Erasure) -> Result<u64> {
        let table = target.table(&transaction).await.lift()?;
        let Some((unused, false)) = transaction.sequences_of(&table).await.lift()? else {
            return Ok(0);
        };
        let unused = Target::new(
            IcebergTable::new(unused.current(), transaction)?,
            "unused".into(),
        )?;
        let write = unused.delete(Operation::Truncate, lit(true))?;
        Ok(run(&write, &self.planner.state).await?.0.rows)
    }

    /// Encodes the files of a table anew until all are clean.
    async fn scrub(&self, erasure: &Erasure, done: &mut Erased) -> Result<Sealed> {
        let (warehouse, state) = (self.warehouse(), &*self.planner.state);
        let table = erasure
            .table(&warehouse.begin().await.lift()?)
            .await
            .lift()?;
        let options = CompactionOptions::parse(&table, None, Default::default()).lift()?;
        // Carried rows return to their places first, so that the files keep their order.
        let threads = state.config().target_partitions();
        warehouse
            .fold(&table.current(), &options, None, threads)
            .await
            .lift()?;

        let (mut scrub, mut passes) = (erasure.scrub(warehouse).await.lift()?, 0);
        let (index_memory, mut waiting_since) = (Part::Index.share(&state.task_ctx()), None);
        loop {
            let pass = scrub.next_pass(&options).await.lift()?;
            done.rewritten_files += rewrite_once(&pass, &options, warehouse, state).await?;
            if let Some(sealed) = scrub.seal(index_memory).await.lift()? {
                return Ok(sealed);
            }
            scrub.ask_for_help().await.lift()?;
            passes += 1;
            // A pass may take hours, so only the passes after the first count as waiting.
            let first_ended = *waiting_since.get_or_insert_with(Instant::now);
            let Some(wait) = self.retry.wait(passes - 1, first_ended.elapsed()) else {
                let what = format!(
                    "other writers keep changing the files of {}",
                    erasure.name()
                );
                return Err(Error::Conflict(what)).lift();
            };
            tokio::time::sleep(wait).await;
        }
    }
}
