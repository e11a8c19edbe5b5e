//! Whether a move is still right. The cache may be behind, so what cannot be undone rests on fresh reads.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Node};
use keelson_api::karpenter::names::condition as types;
use keelson_api::karpenter::{ConsolidationPolicy, DisruptionReason, NodePool};
use keelson_planner::{Effort, PodKey, Snapshot};
use keelson_runtime::kubernetes;
use kube::ResourceExt;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use super::budgets::{Budgets, Room};
use super::guards::{self, PodBudgets};
use super::order::{Order, Source};
use super::{halts, review};
use crate::cluster::{ClaimExt, Cluster, Pod, pods_on_node_afresh};
use crate::fault::CLASS_TERMINATING;
use crate::fault::Fault;
use crate::shared::Shared;
use crate::{node_pool, provision};

const STALE_PATIENCE: Duration = Duration::from_secs(60);
/// A few pods of a large move land badly anyway. They get a node when the drain begins, and are evicted last.
const STRAGGLERS_ONE_IN: usize = 20;

/// A passing fault means that the cluster has moved on, and is not held against the nodes.
pub async fn afresh(shared: &Shared, order: &Order) -> Result<(), Fault> {
    let name = &shared.context.namespace;
    let namespace =
        kubernetes::call("read the controller's namespace", shared.api::<Namespace>().get_opt(name)).await?;
    if let Some(annotation) = namespace.as_ref().and_then(halts::pause_of_namespace) {
        return Err(moved_on(halts::paused_by(annotation, &format!("the namespace {name}"))));
    }
    for pool in order.sources.iter().map(|source| source.claim.pool()).collect::<BTreeSet<_>>() {
        shared.read_afresh::<NodePool>(pool).await?;
    }
    for source in &order.sources {
        let (pods, node) = tokio::try_join!(
            pods_on_node_afresh(shared, &source.node),
            shared.read_afresh::<Node>(&source.node)
        )?;
        if let Some(node) = node {
            source_holds(&shared.cluster(), order, source, &node, &pods, Timestamp::now())
                .map_err(moved_on)?;
        }
    }
    by_cache(shared, order)
}

/// A watch that hiccups need not waste a launch, since the deletion has a check of its own.
pub fn while_waiting(shared: &Shared, order: &Order) -> Result<(), Fault> {
    by_cache(shared, order).or_else(|fault| if fault.reason == halts::STALE { Ok(()) } else { Err(fault) })
}

fn by_cache(shared: &Shared, order: &Order) -> Result<(), Fault> {
    let (cluster, now) = (shared.cluster(), Timestamp::now());
    halts::of_cluster(&cluster, &shared.catalogue.market(), &shared.context.namespace, now)
        .map_err(moved_on)?;
    order
        .sources
        .iter()
        .try_for_each(|source| pool_allows(&cluster, order.reason, source, now))
        .map_err(moved_on)
}

/// As [`afresh`], but a watch that has just failed is given time to recover, so that a launch is not wasted.
pub async fn before_deleting(shared: &Shared, order: &Order) -> Result<(), Fault> {
    let end = Instant::now() + STALE_PATIENCE;
    while by_cache(shared, order).is_err_and(|fault| fault.reason == halts::STALE) && Instant::now() < end {
        sleep(Duration::from_secs(1)).await;
    }
    afresh(shared, order).await?;
    let replacements: Vec<_> = order.replacements.iter().map(ClaimExt::target_name).collect();
    let (mut places, mut pods) = (order.places.clone(), Vec::new());
    places.retain(|_, place| !replacements.contains(place));
    let snapshot = {
        let cluster = shared.cluster();
        // A surged pod has its successor already.
        let staying = order.sources.iter().flat_map(|source| cluster.pods.group(&source.node));
        let moving = staying.filter(|pod| pod.has_successor() && places.contains_key(pod.key()));
        pods.extend(moving.map(|pod| pod.planned.clone()));
        if pods.is_empty() {
            return Ok(());
        }
        provision::with_pods_seated(&cluster, &shared.catalogue, &shared.options, Timestamp::now())
    };
    let homeless = spawn_blocking(move || without_room(snapshot, pods)).await.map_err(|why| {
        Fault::new("PlanningFailed", format!("planning failed, which is a fault in keelson: {why}"))
    })?;
    match homeless.first().filter(|_| homeless.len() > order.places.len() / STRAGGLERS_ONE_IN) {
        Some(pod) => {
            Err(Fault::passing("RoomTaken", format!("the room for the pod {pod} has been taken meanwhile")))
        }
        None => Ok(()),
    }
}

/// Of the pods that were meant for existing nodes, those that fit none any more. Other pods come and go, so it
/// need not be the node that each was meant for.
pub fn without_room(mut snapshot: Snapshot, pods: Vec<keelson_planner::Pod>) -> Vec<PodKey> {
    let keys: BTreeSet<_> = pods.iter().map(|pod| pod.key.clone()).collect();
    for node in &mut snapshot.nodes {
        node.promised = node.pods.extract_if(.., |pod| keys.contains(&pod.key)).map(|pod| pod.key).collect();
    }
    (snapshot.pending, snapshot.pools, snapshot.options.effort) = (pods, Vec::new(), Effort::FirstFit);
    keelson_planner::plan(&snapshot).unschedulable.into_iter().map(|stuck| stuck.pod).collect()
}

fn moved_on(fault: Fault) -> Fault {
    Fault { passing: true, ..fault }
}

fn pool_allows(
    cluster: &Cluster,
    reason: DisruptionReason,
    source: &Source,
    now: Timestamp,
) -> Result<(), Fault> {
    let Some(claim) = cluster.claims.get(&source.claim.name_any()).filter(|claim| !claim.is_deleting())
    else {
        return Ok(());
    };
    let pool = cluster.pools.get(claim.pool()).ok_or_else(|| Fault::new("NoPool", "its pool is gone"))?;
    match halts::of_pool(cluster, pool) {
        // A class that is being looked up after an edit has not failed.
        Err(fault)
            if !fault.passing && (fault.reason != CLASS_TERMINATING || reason != DisruptionReason::Empty) =>
        {
            return Err(fault);
        }
        _ => {}
    }
    let (settings, disruption) =
        (node_pool::read(pool, cluster.features)?, pool.spec.disruption.clone().unwrap_or_default());
    let budgets = Budgets::read(&disruption.budgets).map_err(|why| Fault::new("Budget", why))?;
    let room = Room::new(
        &budgets,
        cluster.claims_of(claim.pool()).filter(|it| it.is(types::INITIALIZED)).count(),
        now,
    );
    let is_wanted = match reason {
        DisruptionReason::Drifted => review::outdated(claim, settings.rotate_before, now).is_some(),
        DisruptionReason::Empty => settings.consolidate_after.is_some(),
        DisruptionReason::Underutilized => {
            settings.consolidate_after.is_some()
                && disruption.consolidation_policy != ConsolidationPolicy::WhenEmpty
                && (!claim.is_inherited() || review::repacks_inherited(pool))
        }
    };
    match (is_wanted, room.allowed(reason)) {
        (false, _) => Err(Fault::new("NoLongerWanted", "after an edit, there is no cause for it any more")),
        (_, 0) => Err(room.why_not_yet(reason)),
        _ => Ok(()),
    }
}

fn source_holds(
    cluster: &Cluster,
    order: &Order,
    source: &Source,
    node: &Node,
    pods: &[Arc<Pod>],
    now: Timestamp,
) -> Result<(), Fault> {
    let claim = cluster.claims.get(&source.claim.name_any()).unwrap_or(&source.claim);
    let obstacle = PodBudgets::new(cluster).obstacle(pods, now);
    let obstacle = obstacle.filter(|fault| !fault.passing && !review::overrides_pods(claim, order.reason));
    if let Some(fault) = guards::annotation(claim, node).or(obstacle) {
        return Err(fault);
    }
    let was_planned = |pod: &&Arc<Pod>| order.places.contains_key(pod.key()) || !order.is_planned;
    match pods.iter().filter(|pod| pod.is_workload()).find(|pod| !was_planned(pod)) {
        Some(pod) => Err(Fault::new("PodArrived", format!("the pod {} has come to it meanwhile", pod.key()))),
        None => Ok(()),
    }
}
