//! Runs statements and reports each one's outcome.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Instant;

use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionConfig;
use inlay_datafusion::{Outcome, Session, split_statements};

use crate::args::ShellOptions;
use crate::failure::Failure;
use crate::output::{self, Format};
use crate::script::{Script, Source};
use crate::{interrupt, prompt, status};

pub(crate) async fn run(options: ShellOptions) -> Result<(), Failure> {
    let mut sources = options.sources;
    if sources.is_empty() && !io::stdin().is_terminal() {
        sources.push(Source::Stdin);
    }
    // All scripts are read first, so that a mistyped name stops the run before it changes a table.
    let scripts: Vec<Script> = sources
        .into_iter()
        .map(Source::read)
        .collect::<Result<_, _>>()?;

    let (warehouse, scratch) = options.catalog.open(options.warehouse.as_deref()).await?;
    if let Some(scratch) = &scratch {
        status::line(format_args!(
            "No warehouse given: using the temporary folder {}, which is removed on exit.",
            scratch.location()
        ));
    }
    let mut config = SessionConfig::new();
    if let Some(threads) = options.threads {
        config = config.with_target_partitions(threads);
    }
    let mut runtime = RuntimeEnvBuilder::new();
    if let Some(limit) = options.memory_limit {
        // Sorts that run side by side each get their turn in this pool.
        runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(limit)));
        let for_merging = &mut config.options_mut().execution.sort_spill_reservation_bytes;
        *for_merging = (*for_merging).min(limit / 64);
    }
    let shell = Shell {
        session: Session::with_runtime(warehouse.clone(), config, runtime.build_arc()?)?,
        format: options.format,
    };

    let result = if scripts.is_empty() {
        prompt::run(&shell).await
    } else {
        interrupt::or_ctrl_c(shell.run_scripts(&scripts)).await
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
    format: Format,
}

impl Shell {
    /// Stops at the first statement that fails.
    pub(crate) async fn run_scripts(&self, scripts: &[Script]) -> Result<(), Failure> {
        for script in scripts {
            for statement in split_statements(&script.text) {
                interrupt::checkpoint().await;
                let result = self.run_statement(statement.text).await;
                result.map_err(|failure| match &script.name {
                    Some(name) => failure.at(name, statement.line),
                    None => failure,
                })?;
            }
        }
        Ok(())
    }

    async fn run_statement(&self, sql: &str) -> Result<(), Failure> {
        let started = Instant::now();
        match self.session.run(sql).await? {
            Outcome::Rows(stream) => {
                if let Some(rows) = output::print(stream, self.format).await? {
                    status::rows(rows, started.elapsed());
                }
            }
            Outcome::Written(report) => status::written(&report, started.elapsed()),
            Outcome::Done(verb) => status::done(verb, started.elapsed()),
        }
        Ok(())
    }
}
