//! `inlay test`: runs sqllogictest files.
//!
//! [`discovery`] finds the files, [`TestFile`] checks or completes one, and [`connection`] is Inlay as
//! the `sqllogictest` crate sees it.

mod connection;
mod discovery;
mod file;

use std::time::Instant;

use self::file::TestFile;
use crate::args::TestOptions;
use crate::failure::Failure;
use crate::status;

/// A file stops at its first failure; the other files still run.
pub(crate) async fn run(options: TestOptions) -> Result<(), Failure> {
    let paths = discovery::test_files(&options.paths)?;
    let success = if options.complete {
        "completed"
    } else {
        "passed"
    };
    let mut failed = 0;
    for path in &paths {
        let started = Instant::now();
        let result = match TestFile::open(path, &options).await {
            Ok(file) if options.complete => file.complete().await,
            Ok(file) => file.check().await,
            Err(failure) => Err(failure),
        };
        match result {
            Ok(()) => status::done(
                &format!("{success} {}", path.display()),
                &[],
                started.elapsed(),
            ),
            Err(failure) => {
                failed += 1;
                status::line(format_args!("FAILED {}\n{failure}", path.display()));
            }
        }
    }
    let summary = format!("{} {success}, {failed} failed", paths.len() - failed);
    if failed > 0 {
        return Err(Failure::new(summary));
    }
    status::line(summary);
    Ok(())
}
