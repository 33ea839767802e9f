//! `--workers`, and `inlay worker`.

use clap::Args;
use datafusion::prelude::SessionConfig;
use inlay_datafusion::Session;
use inlay_distributed::{Worker, Workers};

use crate::failure::Failure;
use crate::parameters::properties;
use crate::resources::Resources;
use crate::status;

/// It comes from the environment, since anyone on the machine can read a command line.
const TOKEN: &str = "INLAY_WORKER_TOKEN";

#[derive(Args, Clone)]
pub(crate) struct WorkersOption {
    /// Workers that take on large statements; their token is in INLAY_WORKER_TOKEN
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',')]
    pub(crate) workers: Vec<String>,
}

#[derive(Args)]
pub(crate) struct WorkerOptions {
    /// Where to listen. Any other address than loopback needs a token in INLAY_WORKER_TOKEN
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7430")]
    listen: String,

    /// A setting of a store, such as s3.endpoint=URL; may be repeated
    #[arg(long = "property", value_name = "KEY=VALUE")]
    properties: Vec<String>,

    #[command(flatten)]
    pub(crate) resources: Resources,
}

fn token() -> Result<Option<String>, Failure> {
    match std::env::var(TOKEN) {
        Err(std::env::VarError::NotUnicode(_)) => {
            Err(Failure::usage(format!("{TOKEN} is not text")))
        }
        token => Ok(token.ok().filter(|token| !token.is_empty())),
    }
}

fn usage(error: datafusion::error::DataFusionError) -> Failure {
    Failure::usage(inlay_datafusion::error_message(&error))
}

impl WorkersOption {
    pub(crate) fn is_given(&self) -> bool {
        !self.workers.is_empty()
    }
}

pub(crate) fn attach(addresses: &[String], session: &Session) -> Result<(), Failure> {
    if !addresses.is_empty() {
        Workers::new(addresses, token()?.as_deref())
            .map_err(usage)?
            .attach(session);
    }
    Ok(())
}

/// A signal ends it at once. The coordinator takes that as it takes the loss of a machine.
pub(crate) async fn serve(options: WorkerOptions) -> Result<(), Failure> {
    let (config, runtime) = options.resources.apply(SessionConfig::new())?;
    let mut worker = Worker::builder()
        .threads(config.target_partitions())
        .runtime(runtime);
    for (key, value) in properties(&options.properties)? {
        worker = worker.property(key, value);
    }
    if let Some(token) = token()? {
        worker = worker.token(token);
    }
    let worker = worker
        .bind(&options.listen)
        .await
        .map_err(|error| match error {
            datafusion::error::DataFusionError::Configuration(cause) => {
                Failure::usage(format!("{cause}; it is taken from {TOKEN}"))
            }
            other => other.into(),
        })?;
    status::line(format_args!("Listening on {}", worker.address()));
    Ok(worker.serve().await?)
}
