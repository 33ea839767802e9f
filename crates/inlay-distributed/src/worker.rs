//! The server that runs tasks.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use datafusion::common::{config_err, exec_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion_distributed::{DistributedExt, WorkerQueryContext};
use http::HeaderValue;
use inlay_datafusion::Result;
use inlay_datafusion::remote::Stores;
use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, lookup_host};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Status};

use crate::channel::{Channels, PING_EVERY, PING_TIMEOUT, VERSION_HEADER, authorization};
use crate::codec::Seals;
use crate::{VERSION, settings};

/// A server that scans and writes files for any coordinator that has its token. It never commits.
#[derive(Debug)]
pub struct Worker {
    listener: TcpListener,
    address: SocketAddr,
    authorization: Option<HeaderValue>,
    runtime: Arc<RuntimeEnv>,
    tasks: Tasks,
}

/// How a [`Worker`] is set up. Its `Debug` form shows no secret.
#[derive(Clone, Default)]
#[must_use]
pub struct WorkerBuilder {
    token: Option<String>,
    properties: BTreeMap<String, String>,
    threads: Option<usize>,
    runtime: Arc<RuntimeEnv>,
}

/// What the session of each task is made of.
#[derive(Debug, Clone)]
struct Tasks {
    stores: Stores,
    channels: Channels,
    threads: Option<usize>,
}

impl WorkerBuilder {
    /// The secret that the coordinator and the other workers have too.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into());
        self
    }

    /// A setting of a store, such as `s3.endpoint`. A worker gets none from the coordinator.
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.insert(key.into(), value.into());
        self
    }

    /// The threads on which a task encodes, in place of one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Your own memory pool and folder for spilling.
    pub fn runtime(mut self, runtime: Arc<RuntimeEnv>) -> Self {
        self.runtime = runtime;
        self
    }

    /// Starts to listen on `HOST:PORT`, or on a `PORT` of loopback. Any other address than loopback needs a token.
    pub async fn bind(self, address: &str) -> Result<Worker> {
        let failed = |cause| exec_datafusion_err!("cannot listen on {address}: {cause}");
        let addresses: Vec<_> = match address.strip_prefix(':').unwrap_or(address).parse::<u16>() {
            Ok(port) => vec![SocketAddr::from(([127, 0, 0, 1], port))],
            Err(_) => lookup_host(address).await.map_err(failed)?.collect(),
        };
        if self.token.is_none() && addresses.iter().any(|address| !address.ip().is_loopback()) {
            return config_err!(
                "other machines can reach {address}, so a worker there needs a token"
            );
        }
        let tasks = Tasks {
            stores: Stores::new(self.properties)?,
            channels: Channels::new(self.token.as_deref())?,
            threads: self.threads,
        };
        let listener = TcpListener::bind(&addresses[..]).await.map_err(failed)?;
        Ok(Worker {
            address: listener.local_addr().map_err(failed)?,
            listener,
            authorization: self.token.as_deref().map(authorization).transpose()?,
            runtime: self.runtime,
            tasks,
        })
    }
}

impl Worker {
    /// Starts to describe a worker.
    pub fn builder() -> WorkerBuilder {
        WorkerBuilder::default()
    }

    /// Where it listens. This tells the port if it was bound to port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Runs tasks, and returns only if it can no longer listen.
    pub async fn serve(self) -> Result<()> {
        let address = self.address;
        let session = move |task| std::future::ready(self.tasks.session(task));
        let engine = datafusion_distributed::Worker::from_session_builder(session)
            .with_runtime_env(self.runtime)
            .with_version(VERSION);
        let admit = move |request| admit(request, self.authorization.as_ref());
        Server::builder()
            .http2_keepalive_interval(Some(PING_EVERY))
            .http2_keepalive_timeout(Some(PING_TIMEOUT))
            .add_service(InterceptedService::new(engine.into_worker_server(), admit))
            .serve_with_incoming(TcpIncoming::from(self.listener).with_nodelay(Some(true)))
            .await
            .map_err(|cause| exec_datafusion_err!("cannot listen on {address}: {cause}"))
    }
}

fn admit(request: Request<()>, expected: Option<&HeaderValue>) -> Result<Request<()>, Status> {
    match (expected, request.metadata().get("authorization")) {
        (None, _) => Ok(request),
        (Some(expected), Some(given)) if expected.as_bytes().ct_eq(given.as_bytes()).into() => {
            Ok(request)
        }
        (Some(_), Some(_)) => Err(Status::unauthenticated("has another token")),
        (Some(_), None) => Err(Status::unauthenticated("needs a token")),
    }
}

impl Tasks {
    fn session(&self, task: WorkerQueryContext) -> Result<SessionState> {
        let WorkerQueryContext {
            mut builder,
            headers,
        } = task;
        let theirs = headers
            .get(VERSION_HEADER)
            .and_then(|version| version.to_str().ok());
        if theirs != Some(VERSION) {
            let theirs = theirs.unwrap_or("another program");
            return config_err!("a worker of {VERSION} takes no task from {theirs}");
        }
        let options = builder.config().get_or_insert_default().options_mut();
        settings::read(&headers, options)?;
        let execution = &mut options.execution;
        execution.target_partitions = self.threads.unwrap_or(execution.target_partitions).max(1);
        inlay_datafusion::remote::add_aggregates(&mut builder);
        Ok(builder
            .with_distributed_user_codec(Seals(Some(self.stores.for_task())))
            .with_distributed_channel_resolver(self.channels.clone())
            .build())
    }
}

impl fmt::Debug for WorkerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkerBuilder")
            .field("properties", &self.properties.keys())
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}
