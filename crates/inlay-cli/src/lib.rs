//! The `inlay` SQL shell. `docs/shell.md` is its manual.
//!
//! As a library it serves only the `inlay` command and the Python package, and is not kept stable.
//!
//! - [`args`] reads the command line, [`script`] the SQL that it names, [`parameters`] its `--param`, and [`period`] its `--every`.
//! - [`connect`] opens a session by its [`Settings`], which may be [`named`] in a file, and [`resources`] sizes it for the [`machine`].
//! - [`shell`] runs statements and dot commands, from scripts or from the prompt.
//! - [`output`] writes rows to standard output; [`status`] writes all else to standard error,
//!   [`warnings`] included. Both put the [`progress`] bar aside.
//! - [`json_log`] takes the place of that text under `--log json`. It leaves out [`secrets`], which it finds among the [`words`].
//! - [`slt`] is `inlay test`, and `workers` is `inlay worker` and `--workers`.
//! - [`interrupt`] handles signals, and [`failure`] decides the exit code.

mod args;
mod connect;
mod excerpt;
mod failure;
mod interrupt;
mod json_log;
mod machine;
mod named;
mod output;
mod parameters;
mod period;
mod progress;
mod resources;
mod scratch;
mod script;
mod secrets;
mod shell;
mod slt;
mod status;
mod style;
mod warnings;
mod words;
#[cfg(feature = "distributed")]
mod workers;

use std::ffi::OsString;
use std::path::Path;
use std::thread;
use std::time::Duration;

use crate::args::Invocation;
pub use crate::connect::{Connection, Settings};
pub use crate::failure::Failure;
pub use crate::interrupt::to_end_of_commit;
pub use crate::output::boxed;
pub use crate::scratch::ScratchFolder;
pub use crate::status::summary;

/// Parsing and planning recurse as deep as the SQL nests.
pub const STACK_SIZE: usize = 64 << 20;

/// How long the work of a cancelled statement may delay the exit.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

/// Runs a command line, whose first word is ignored, and returns the exit code. It may start `program` in place of this process.
pub fn main(program: Option<&Path>, words: Vec<OsString>) -> u8 {
    let invocation = Invocation::from_command_line(&words);
    if let Some((resources, program)) = invocation.resources().zip(program) {
        resources.restart_if_narrow(program, words.get(1..).unwrap_or_default());
    }
    if let Invocation::Shell(options) = &invocation {
        options.reporting.apply();
    }
    warnings::show();
    // Each thread of a join that spills keeps several files open. Where this is refused, the old limit stays.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    // Planning runs on the thread that calls `block_on`, and the main thread's stack is not ours
    // to size.
    let spawned = thread::Builder::new()
        .name("shell".into())
        .stack_size(STACK_SIZE)
        .spawn(move || run(invocation));
    let result = match spawned {
        Ok(shell) => shell
            .join()
            .unwrap_or_else(|_| Err(Failure::new("stopped by a bug in Inlay"))),
        Err(error) => Err(Failure::new(format!("cannot start a thread: {error}"))),
    };
    match result {
        Ok(()) => 0,
        Err(failure) => {
            status::failure(&failure);
            failure.code()
        }
    }
}

fn run(invocation: Invocation) -> Result<(), Failure> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.enable_all().thread_stack_size(STACK_SIZE);
    if let Some(threads) = invocation.resources().and_then(|own| own.threads()) {
        builder.worker_threads(threads);
    }
    let runtime = builder
        .build()
        .map_err(|error| Failure::new(format!("cannot start the worker threads: {error}")))?;
    let result = match invocation {
        Invocation::Shell(options) => runtime.block_on(shell::run(*options)),
        #[cfg(feature = "distributed")]
        Invocation::Worker(options) => runtime.block_on(workers::serve(options)),
        Invocation::Completions(script) => output::write(&script).map(drop),
        Invocation::Test(options) => runtime.block_on(interrupt::or_signal(slt::run(options))),
    };
    runtime.shutdown_timeout(SHUTDOWN_GRACE);
    result
}
