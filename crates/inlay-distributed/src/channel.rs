//! The connections to workers, from the coordinator and from other workers.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::config_datafusion_err;
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest,
    GetWorkerInfoResponse, MaybeEncoded, SetPlanRequest, WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use inlay_datafusion::remote::failure;
use inlay_datafusion::{ErrorCause, Result};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};
use tower::ServiceExt;
use url::Url;

use crate::delivery::{Deliveries, remind};
use crate::{VERSION, codec, settings};

pub(crate) const VERSION_HEADER: &str = "inlay-version";

/// A machine that is gone closes no connection, so each end asks this often whether the other is there.
pub(crate) const PING_EVERY: Duration = Duration::from_secs(5);
pub(crate) const PING_TIMEOUT: Duration = Duration::from_secs(20);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Clones share the connections. Its `Debug` form shows no token.
#[derive(Debug, Clone, Default)]
pub(crate) struct Channels {
    authorization: Option<HeaderValue>,
    open: Arc<Mutex<HashMap<Url, Channel>>>,
    /// Only a coordinator has them.
    deliveries: Option<Deliveries>,
}

/// The engine's client, with sealed plans and errors that name the worker.
struct Client {
    inner: Box<dyn WorkerChannel>,
    channel: BoxCloneSyncChannel,
    url: Url,
    deliveries: Option<Deliveries>,
}

/// What a request must carry to show that its sender has the token.
pub(crate) fn authorization(token: &str) -> Result<HeaderValue> {
    let is_plain = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    let value = HeaderValue::try_from(format!("Bearer {token}"))
        .ok()
        .filter(|_| is_plain);
    let mut value = value.ok_or_else(|| {
        config_datafusion_err!("the workers' token must be ASCII without spaces, and not empty")
    })?;
    value.set_sensitive(true);
    Ok(value)
}

/// The host and the port.
pub(crate) fn name(url: &Url) -> &str {
    url.authority()
}

impl Channels {
    pub(crate) fn new(token: Option<&str>) -> Result<Self> {
        Ok(Self {
            authorization: token.map(authorization).transpose()?,
            ..Self::default()
        })
    }

    /// The same connections, for the coordinator of one statement.
    pub(crate) fn for_statement(&self) -> Self {
        Self {
            deliveries: Some(Deliveries::default()),
            ..self.clone()
        }
    }

    fn channel(&self, url: &Url) -> Result<Channel> {
        let mut open = self.open.lock();
        if let Some(channel) = open.get(url) {
            return Ok(channel.clone());
        }
        let channel = Endpoint::from_shared(url.to_string())
            .map_err(|cause| {
                config_datafusion_err!("{url} is not the address of a worker: {cause}")
            })?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PING_TIMEOUT)
            .connect_lazy();
        open.insert(url.clone(), channel.clone());
        Ok(channel)
    }

    /// Makes sure that a worker is there, takes the token, and is of this release.
    pub(crate) async fn greet(&self, url: &Url) -> Result<()> {
        let mut client = self.get_worker_client_for_url(url).await?;
        let reply = tokio::time::timeout(
            PING_TIMEOUT,
            client.get_worker_info(GetWorkerInfoRequest {}),
        );
        let fault = match reply.await {
            Ok(reply) => match reply?.version {
                version if version == VERSION => return Ok(()),
                version if version.is_empty() => "is not an Inlay worker".to_owned(),
                version => format!(
                    "runs {version}, but this is {VERSION}; all machines need the same release"
                ),
            },
            Err(_) => {
                let fault = format!("gave no answer in {} s", PING_TIMEOUT.as_secs());
                return Err(of_worker(url, ErrorCause::Outage, &fault));
            }
        };
        Err(of_worker(url, ErrorCause::Access, &fault))
    }
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let authorization = self.authorization.clone();
        let channel = self
            .channel(url)?
            .map_request(move |mut request: http::Request<_>| {
                let headers = request.headers_mut();
                headers.insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
                headers.extend(authorization.clone().map(|value| (AUTHORIZATION, value)));
                request
            });
        let channel = BoxCloneSyncChannel::new(channel);
        Ok(Box::new(Client {
            inner: create_worker_client(channel.clone()),
            channel,
            url: url.clone(),
            deliveries: self.deliveries.clone(),
        }))
    }
}

fn of_worker(url: &Url, why: ErrorCause, fault: &str) -> DataFusionError {
    failure(why, format!("the worker {} {fault}", name(url)))
}

/// Names the worker if the connection failed. The error of a statement stays as it is.
fn blame(url: &Url) -> impl Fn(DataFusionError) -> DataFusionError + Clone + use<> {
    let url = url.clone();
    move |error| {
        let causes = || std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let Some(status) = causes().find_map(|cause| cause.downcast_ref::<Status>()) else {
            return error;
        };
        let root = causes().last().filter(|cause| !cause.is::<Status>());
        let cause = root.map_or(status.message().to_owned(), ToString::to_string);
        match status.code() {
            Code::Unauthenticated => of_worker(&url, ErrorCause::Access, &cause),
            Code::Unimplemented => of_worker(&url, ErrorCause::Access, "is not an Inlay worker"),
            _ => of_worker(
                &url,
                ErrorCause::Outage,
                &format!("cannot be reached: {cause}"),
            ),
        }
    }
}

#[async_trait]
impl WorkerChannel for Client {
    async fn coordinator_channel(
        &mut self,
        mut headers: HeaderMap,
        mut request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        // Both tell, by being dropped, that the plan has arrived.
        let _delivery = self.deliveries.as_ref().map(Deliveries::start);
        let (_arrival, arrived) = oneshot::channel();
        let reminder = remind(
            create_worker_client(self.channel.clone()),
            &request,
            arrived,
            context.clone(),
        );
        let messages = messages.take_until(reminder).boxed();
        settings::write(context.session_config().options(), &mut headers)?;
        if let MaybeEncoded::Decoded(plan) = &mut request.plan {
            *plan = codec::seal(plan.clone(), request.task_key.task_number)?;
        }
        let replies = self
            .inner
            .coordinator_channel(headers, request, messages, metrics, context);
        Ok(replies
            .await
            .map_err(blame(&self.url))?
            .map_err(blame(&self.url))
            .boxed())
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        if let Some(deliveries) = &self.deliveries {
            deliveries.all_done().await;
        }
        let partitions = self.inner.execute_task(headers, request, metrics, context);
        let blame = blame(&self.url);
        let partitions = partitions.await.map_err(&blame)?.into_iter();
        Ok(partitions
            .map(|rows| rows.map_err(blame.clone()).boxed())
            .collect())
    }

    async fn get_worker_info(
        &mut self,
        request: GetWorkerInfoRequest,
    ) -> Result<GetWorkerInfoResponse> {
        self.inner
            .get_worker_info(request)
            .await
            .map_err(blame(&self.url))
    }
}
