//! `--every`: runs the scripts on each batch of standard input.
//!
//! - [`intake`] reads the batches, at most one ahead of the one that is being applied.
//! - [`unapplied`] saves what was read, if the run fails.

mod intake;
mod unapplied;

use std::time::Duration;

use inlay_datafusion::{LineBatch, StandardInput};
use tokio::sync::oneshot;

use self::intake::Intake;
use super::{Shell, State};
use crate::failure::Failure;
use crate::interrupt::{self, Signals};
use crate::period::Period;
use crate::script::{Script, steps};
use crate::{json_log, status};

/// How often a batch is tried while its commit conflicts.
const MOST_ATTEMPTS: u32 = 10;

const NOT_APPLIED: &str = "not applied";

/// How the statements of one batch are committed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Commits {
    /// By themselves and all at once, as there is one statement or one transaction.
    Once,
    /// All at once, in a transaction that the shell puts around them.
    Wrapped,
    /// As the transactions in the scripts say.
    Several,
}

pub(super) async fn run(shell: &Shell, scripts: &[Script], period: Period) -> Result<(), Failure> {
    let unreadable = |cause| Failure::new(format!("cannot read standard input: {cause}"));
    let (signals, commits) = (Signals::listen()?, Commits::of(scripts));
    let mut intake = Intake::new(period, signals.clone()).map_err(unreadable)?;
    let (failure, failed) = loop {
        intake.wait().await;
        let batch = match intake.batcher.take() {
            Ok(Some(batch)) => batch,
            Ok(None) if intake.is_closed => break (intake.failure.take().map(unreadable), None),
            Ok(None) => continue,
            Err(cause) => break (Some(Failure::new(format!("standard input: {cause}"))), None),
        };
        let (stop, stopped) = oneshot::channel::<()>();
        let ahead = tokio::spawn(intake.read_ahead(stopped));
        let result = apply(shell, scripts, commits, &batch, &signals).await;
        drop(stop);
        intake = (ahead.await).map_err(|_| Failure::new("stopped by a bug in Inlay"))?;
        if let Err(failure) = result {
            break (Some(failure), Some(batch));
        }
    };
    intake.close().await;
    let rest = intake.batcher.rest();
    let failure = match failure {
        Some(failure) => failure,
        None if rest.is_some() => Failure::new("stopped in the middle of a row"),
        None => return Ok(()),
    };
    let fate = match &failed {
        Some(batch) if failure.may_have_committed() || commits == Commits::Several => {
            let last = batch.lines().into_inner().1;
            format!("not applied for certain; check the tables for those up to line {last}")
        }
        _ => NOT_APPLIED.to_owned(),
    };
    let batches = Vec::from_iter(failed.into_iter().chain(rest));
    Err(failure.with_note(unapplied::save(&batches, &fate)))
}

/// Runs the scripts on one batch. The first signal lets them finish, and the second cancels them.
async fn apply(
    shell: &Shell,
    scripts: &[Script],
    commits: Commits,
    batch: &LineBatch,
    signals: &Signals,
) -> Result<(), Failure> {
    let input = StandardInput::from_batch(batch.clone());
    shell.session.set_standard_input(input.clone());
    let attempts = async {
        let mut attempt = 1;
        loop {
            match run_once(shell, scripts, commits, &input).await {
                Err(failure)
                    if failure.is_conflict()
                        && commits != Commits::Several
                        && attempt < MOST_ATTEMPTS =>
                {
                    json_log::fail(&failure);
                    status::warning(format_args!("{failure}; the batch runs again"));
                }
                result => return result,
            }
            if shell.session.in_transaction().await {
                shell.run_own("ROLLBACK").await?;
            }
            tokio::time::sleep(Duration::from_millis(10 << attempt)).await;
            attempt += 1;
        }
    };
    shell.state.set(State::Running);
    let (stop, cancelled) = (|| shell.state.set(State::Interrupted), signals.wait_for(2));
    let mut is_applied = false;
    let attempts = async { attempts.await.inspect(|()| is_applied = true) };
    let result = interrupt::between_commits(&shell.warehouse, cancelled, stop, attempts).await;
    // The signal may have come too late to stop the commit.
    if is_applied { Ok(()) } else { result }
}

async fn run_once(
    shell: &Shell,
    scripts: &[Script],
    commits: Commits,
    input: &StandardInput,
) -> Result<(), Failure> {
    if commits == Commits::Wrapped {
        shell.run_own("BEGIN").await?;
    }
    for script in scripts {
        shell.depth.set(0);
        shell.run_script(script).await?;
    }
    if !input.is_used() {
        return Err(Failure::new(
            "with --every, the script must read each batch, as in FROM '-' or COPY t FROM '-'",
        ));
    }
    if commits == Commits::Wrapped {
        shell.run_own("COMMIT").await?;
    }
    match shell.session.in_transaction().await {
        true => Err(Failure::new(
            "the script ended inside a transaction; end it with COMMIT",
        )),
        false => Ok(()),
    }
}

impl Commits {
    fn of(scripts: &[Script]) -> Self {
        let mut words = Vec::new();
        for step in scripts.iter().flat_map(|script| steps(&script.text)) {
            let word = (step
                .text
                .split(|c: char| c.is_whitespace() || ";/-".contains(c)))
            .next();
            match (step.is_command, word.unwrap_or_default()) {
                // Another script may have any number of statements.
                (true, ".read" | "\\i") => words.extend([String::new(), String::new()]),
                (true, _) => {}
                (false, word) => words.push(word.to_uppercase()),
            }
        }
        let begins = |word: &String| ["BEGIN", "START"].contains(&word.as_str());
        let ends = |word: &String| ["COMMIT", "ROLLBACK"].contains(&word.as_str());
        match &words[..] {
            [] | [_] => Self::Once,
            [first, within @ .., last]
                if begins(first) && ends(last) && !within.iter().any(ends) =>
            {
                Self::Once
            }
            _ if words.iter().any(begins) => Self::Several,
            _ => Self::Wrapped,
        }
    }
}
