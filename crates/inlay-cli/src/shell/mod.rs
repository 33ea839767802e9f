//! Runs statements and reports each one's outcome.
//!
//! - [`commands`] are the lines that begin with a dot or a backslash.
//! - [`every`] runs scripts on each batch of standard input.
//! - [`prompt`] reads statements from a terminal.

mod commands;
mod every;
mod prompt;

use std::cell::Cell;
use std::io::{self, IsTerminal};
use std::time::Instant;

use datafusion::arrow::array::RecordBatch;
use inlay_datafusion::{Outcome, Response, Session, StandardInput, Warehouse};

use crate::args::ShellOptions;
use crate::connect::Connection;
use crate::failure::Failure;
use crate::interrupt::Termination;
use crate::output::{self, Format, Pager};
use crate::parameters::Parameters;
use crate::period::Period;
use crate::progress::Watch;
use crate::script::{Script, Source, Step, steps};
use crate::{interrupt, json_log, status};

const MOST_DEPTH: usize = 16;

pub(crate) async fn run(options: ShellOptions) -> Result<(), Failure> {
    let parameters = Parameters::parse(&options.parameters)?;
    json_log::hide(&parameters);
    let mut sources = options.sources;
    if sources.is_empty() && !io::stdin().is_terminal() {
        sources.push(Source::Stdin);
    }
    let period = Period::of_all(&options.every).map_err(Failure::usage)?;
    let has_sql_in_input =
        sources.is_empty() || sources.iter().any(|one| matches!(one, Source::Stdin));
    if has_sql_in_input && period.is_some() {
        return Err(Failure::usage(
            "with --every, standard input holds the rows, so the script must come from -c or from a file",
        ));
    }
    // All scripts are read first, so that a mistyped name stops the run before it changes a table.
    let scripts: Vec<Script> = sources
        .into_iter()
        .map(Source::read)
        .collect::<Result<_, _>>()?;

    let Connection {
        session,
        warehouse,
        scratch,
    } = options.settings?.connect().await?;
    if let Some(scratch) = &scratch {
        status::line(format_args!(
            "No warehouse given: using the temporary folder {}, which is removed on exit.",
            scratch.location()
        ));
    }
    session.set_standard_input(match has_sql_in_input {
        true => StandardInput::refused(
            "the shell takes its statements from standard input; pass them with -c or -f instead",
        ),
        false => StandardInput::from_reader(io::stdin()),
    });
    let shell = Shell {
        session,
        warehouse: warehouse.clone(),
        parameters,
        format: Cell::new(options.format),
        pager: Pager::new(scripts.is_empty(), !options.no_pager),
        state: Cell::new(State::Running),
        depth: Cell::new(0),
    };

    let result = match period {
        Some(period) => every::run(&shell, &scripts, period).await,
        None if scripts.is_empty() => prompt::run(&shell, &Termination::listen()?).await,
        None => shell.run_scripts(&scripts, &Termination::listen()?).await,
    };
    let unfinished = shell.session.in_transaction().await;
    // Dropping the session rolls its transaction back.
    drop(shell);
    warehouse.settle().await;
    match result {
        Ok(()) if unfinished => Err(Failure::new(
            "the input ended inside a transaction, which was rolled back; end it with COMMIT",
        )),
        other => other,
    }
}

pub(crate) struct Shell {
    session: Session,
    pub(crate) warehouse: Warehouse,
    parameters: Parameters,
    pub(crate) format: Cell<Format>,
    pager: Pager,
    state: Cell<State>,
    /// The scripts that are running, one within another.
    depth: Cell<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    Interrupted,
    Quit,
}

impl Shell {
    pub(crate) fn session(&self) -> &Session {
        &self.session
    }

    pub(crate) fn quit(&self) {
        self.state.set(State::Quit);
    }

    pub(crate) fn has_quit(&self) -> bool {
        self.state.get() == State::Quit
    }

    /// Stops at the first statement that fails, and at Ctrl-C or SIGTERM.
    async fn run_scripts(
        &self,
        scripts: &[Script],
        termination: &Termination,
    ) -> Result<(), Failure> {
        self.state.set(State::Running);
        self.depth.set(0);
        let _watch = status::is_talkative().then(|| Watch::start(self.session.progress()));
        let all = async {
            for script in scripts {
                self.run_script(script).await?;
            }
            Ok(())
        };
        let stop = || self.state.set(State::Interrupted);
        interrupt::or_signal_between_commits(&self.warehouse, termination, stop, all).await
    }

    pub(crate) async fn run_script(&self, script: &Script) -> Result<(), Failure> {
        if self.depth.replace(self.depth.get() + 1) > MOST_DEPTH {
            return Err(Failure::new("scripts read each other in a circle"));
        }
        for step in steps(&script.text) {
            interrupt::checkpoint().await;
            match self.state.get() {
                State::Running => {}
                State::Interrupted => return Err(Failure::interrupted()),
                State::Quit => break,
            }
            let result = match step.is_command {
                true => commands::run(self, step.text).await,
                false => self.run_statement(&step, script.name.as_deref()).await,
            };
            result.map_err(|failure| match &script.name {
                Some(name) => failure.at(name, step.line),
                None => failure,
            })?;
        }
        self.depth.set(self.depth.get() - 1);
        Ok(())
    }

    async fn run_statement(&self, step: &Step<'_>, script: Option<&str>) -> Result<(), Failure> {
        let started = Instant::now();
        json_log::begin(step.text, script, Some(step.line));
        let statement = self.parameters.bind(self.session.statement(step.text));
        let failed = |error| Failure::of_statement(error, step.text, step.line);
        let Response {
            outcome, commits, ..
        } = statement.run().await.map_err(failed)?;
        match outcome {
            Outcome::Rows(stream) => {
                let rows = output::print(stream, self.format.get(), &self.pager).await?;
                status::rows(rows, &commits, started.elapsed());
            }
            Outcome::Written(report) => status::written(&report, &commits, started.elapsed()),
            Outcome::Done(verb) => status::done(verb, &commits, started.elapsed()),
        }
        Ok(())
    }

    /// Runs a statement that the shell adds to a script. Only the JSON log tells of it.
    async fn run_own(&self, sql: &str) -> Result<(), Failure> {
        json_log::begin(sql, None, None);
        let response = self.session.statement(sql).run().await?;
        json_log::succeed(serde_json::Value::Null, &response.commits);
        Ok(())
    }

    /// Prints the result of a command.
    pub(crate) async fn print(&self, batches: Vec<RecordBatch>) -> Result<(), Failure> {
        let frame = self.session.context().read_batches(batches)?;
        let rows = frame.execute_stream().await?;
        output::print(rows, self.format.get(), &self.pager)
            .await
            .map(drop)
    }
}
