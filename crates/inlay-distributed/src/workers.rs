//! The coordinator's side: has the engine cut a plan into stages for the workers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use datafusion::arrow::ipc::CompressionType;
use datafusion::catalog::Session as PlanningSession;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{config_datafusion_err, config_err};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedExec, DistributedExt,
    DistributedLeafExec, RouteTasksEvent, RouteTasksEventResponse, ScaleUpLeafNodeEvent,
    ScaleUpLeafNodeEventResponse, SessionStateBuilderExt, WorkerResolver,
};
use inlay_datafusion::remote::{self, Cluster, Placement, Plan};
use inlay_datafusion::{Result, Session};
use url::Url;

use crate::channel::{Channels, name};
use crate::codec::{Seals, obstacle};
use crate::exec::WorkersExec;

/// The workers of a coordinator. Clones share the connections, and its `Debug` form shows no token.
#[derive(Debug, Clone)]
pub struct Workers {
    urls: Arc<[Url]>,
    channels: Channels,
    statements: Arc<AtomicUsize>,
}

impl Workers {
    /// Each address is `HOST:PORT` or `http://HOST:PORT`, and the workers must reach each other by it too.
    ///
    /// Nothing is sent until a statement needs them.
    pub fn new(
        addresses: impl IntoIterator<Item = impl AsRef<str>>,
        token: Option<&str>,
    ) -> Result<Self> {
        let mut urls = Vec::new();
        for address in addresses {
            let url = parse(address.as_ref().trim())?;
            if urls.contains(&url) {
                return config_err!("the worker {} is named twice", name(&url));
            }
            urls.push(url);
        }
        if urls.is_empty() {
            return config_err!("no worker is named");
        }
        Ok(Self {
            urls: urls.into(),
            channels: Channels::new(token)?,
            statements: Arc::default(),
        })
    }

    /// Lets a session, and its DataFusion context, use them. `SET inlay.distribute` says for which statements.
    pub fn attach(&self, session: &Session) {
        remote::connect(session, Arc::new(Coordinator(self.clone())));
    }
}

fn parse(address: &str) -> Result<Url> {
    if address.contains('@') {
        return config_err!("the address of a worker takes no user or password; give a token");
    }
    let rest = address.strip_prefix("http://").unwrap_or(address);
    let rest = rest.strip_suffix('/').unwrap_or(rest);
    let has_port = rest
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let url = Url::parse(&format!("http://{rest}")).ok();
    url.filter(|_| has_port && !rest.contains(['/', '?', '#']))
        .ok_or_else(|| {
            config_datafusion_err!(
                "the address of a worker is HOST:PORT or http://HOST:PORT, not '{address}'"
            )
        })
}

#[derive(Debug)]
struct Coordinator(Workers);

/// The worker of each task.
#[derive(Clone)]
struct Seats(Vec<Url>);

/// The engine distributes whatever the planner before it returns.
#[derive(Debug)]
struct Planned(Plan);

#[async_trait]
impl Cluster for Coordinator {
    /// The engine would keep a stage of one task on the coordinator.
    fn tasks(&self) -> usize {
        self.0.urls.len().max(2)
    }

    async fn distribute(&self, plan: Plan, state: &SessionState) -> Result<Placement> {
        if let Some(obstacle) = obstacle(&plan, state.config())? {
            return Ok(Placement::Here(obstacle));
        }
        let (urls, channels) = (&self.0.urls, &self.0.channels);
        let tasks = self.tasks();
        // Task n of each stage is on the same worker. The first does some work alone, so they take turns.
        let first = self.0.statements.fetch_add(1, Ordering::Relaxed) % urls.len();
        let seats: Vec<_> = urls
            .iter()
            .cycle()
            .skip(first)
            .take(tasks)
            .cloned()
            .collect();
        let own = seats.clone();
        let batch_rows = remote::batch_rows(&plan, state).await?;
        // Compression takes a seventh of the workers' time, and saves nothing within one machine.
        let is_networked = urls.iter().any(|url| url.host() != urls[0].host());
        let engine = SessionStateBuilder::new()
            .with_config(state.config().clone().with_batch_size(batch_rows))
            .with_runtime_env(state.runtime_env().clone())
            .with_query_planner(Arc::new(Planned(with_limits_apart(plan)?)))
            .with_distributed_planner()
            .with_distributed_worker_resolver(Seats(seats.clone()))
            .with_distributed_channel_resolver(channels.for_statement())
            .with_distributed_user_codec(Seals(None))
            .with_distributed_desired_task_count_handler(move |event: DesiredTaskCountEvent<'_>| {
                remote::can_spread(event.plan)
                    .then(|| Ok(DesiredTaskCountEventResponse::desired(tasks)))
            })
            .with_distributed_scale_up_leaf_node_handler(split)
            .with_distributed_route_tasks_handler(move |event: RouteTasksEvent<'_>| {
                let urls = own.iter().cycle().take(event.task_count).cloned();
                Some(Ok(RouteTasksEventResponse::new(urls.collect())))
            })
            .with_distributed_compression(is_networked.then_some(CompressionType::LZ4_FRAME))?
            .build();
        let stages = engine
            .query_planner()
            .create_physical_plan(&LogicalPlan::default(), &engine)
            .await?;
        Ok(match stages.is::<DistributedExec>() {
            true => Placement::Workers(Arc::new(WorkersExec::new(
                stages,
                engine.task_ctx(),
                seats,
                channels.clone(),
            ))),
            false => Placement::Here("a plan that cannot be split".into()),
        })
    }
}

/// The engine would move the limit of a coalescing node above a broadcast, where each task keeps other rows.
fn with_limits_apart(plan: Plan) -> Result<Plan> {
    let apart = plan.transform_up(|node| {
        let limit = node.fetch().filter(|_| node.is::<CoalescePartitionsExec>());
        Ok(match limit {
            Some(_) => Transformed::yes(Arc::new(GlobalLimitExec::new(node, 0, limit)) as _),
            None => Transformed::no(node),
        })
    });
    Ok(apart?.data)
}

fn split(event: ScaleUpLeafNodeEvent<'_>) -> Option<Result<ScaleUpLeafNodeEventResponse>> {
    let shares = remote::split(event.plan, event.task_count)?;
    let leaf = shares.and_then(|shares| DistributedLeafExec::try_new(event.plan.clone(), shares));
    Some(leaf.map(|leaf| ScaleUpLeafNodeEventResponse::new(Arc::new(leaf))))
}

impl WorkerResolver for Seats {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.0.clone())
    }
}

#[async_trait]
impl QueryPlanner for Planned {
    async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn PlanningSession) -> Result<Plan> {
        Ok(self.0.clone())
    }
}
