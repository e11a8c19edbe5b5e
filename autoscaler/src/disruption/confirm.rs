//! Whether a move is still right. The cache may be behind, so what cannot be undone rests on fresh reads.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Node};
use keelson_api::karpenter::names::{condition as types, taint};
use keelson_api::karpenter::{ConsolidationPolicy, DisruptionReason, NodePool};
use keelson_runtime::kubernetes;
use kube::ResourceExt;

use super::budgets::{Budgets, Room};
use super::guards::{self, PodBudgets};
use super::order::{Order, Source};
use super::{halts, review};
use crate::cluster::{ClaimExt, Cluster, NodeExt, Pod, pods_on_node_afresh};
use crate::fault::Fault;
use crate::node_pool;
use crate::shared::Shared;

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
        .map_err(moved_on)?;
    let replacements: Vec<_> = order.replacements.iter().map(ClaimExt::target_name).collect();
    let mut existing = order
        .places
        .values()
        .filter(|name| !replacements.contains(name))
        .collect::<BTreeSet<_>>()
        .into_iter();
    match existing.find(|name| !is_open(&cluster, name)) {
        Some(name) => Err(Fault::passing(
            "DestinationLost",
            format!("{name}, which pods were to move to, takes none any more"),
        )),
        None => Ok(()),
    }
}

fn moved_on(fault: Fault) -> Fault {
    Fault { passing: true, ..fault }
}

fn is_open(cluster: &Cluster, name: &str) -> bool {
    let node = cluster.node_named_in_plans(name).and_then(|name| cluster.nodes.get(&name));
    node.is_some_and(|node| node.is_ready() && !node.has_taint(taint::DISRUPTED))
        && cluster.claim_named_in_plans(name).is_none_or(|claim| !claim.is_deleting())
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
            if !fault.passing
                && (fault.reason != halts::CLASS_TERMINATING || reason != DisruptionReason::Empty) =>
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
