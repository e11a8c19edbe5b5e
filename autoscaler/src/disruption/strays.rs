//! Undoes what no move in hand accounts for: that of a move which was called off, or cut short by a restart.

use std::cell::LazyCell;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use keelson_api::karpenter::names::{annotation, condition as types, label, taint};
use keelson_api::karpenter::{DisruptionReason, NodeClaim, NodePool};
use kube::{Resource, ResourceExt};

use super::budgets::Room;
use super::{AT_ONCE, guards, halts, report_failure, review, surge};
use crate::claim::EXCLUDED_FOR_DRAIN;
use crate::cluster::{ClaimExt, Cluster, NodeExt, Pod, pods_on_node_afresh};
use crate::fault::Fault;
use crate::node_pool;
use crate::shared::Shared;
use crate::time::after;

const ADOPTED_AFTER: Duration = Duration::from_secs(120);

#[derive(Debug, PartialEq)]
pub enum Stray {
    Surge(Arc<Pod>),
    Marks {
        claim: Arc<NodeClaim>,
        node: Option<String>,
    },
    /// It replaces nothing after all.
    Replacement(Arc<NodeClaim>),
    /// The same, and it has room in its pool's limits only in place of nodes that now stay. Pods do not keep it.
    Excess(Arc<NodeClaim>),
    /// It has taken over, and is an ordinary node from here on.
    Successor(Arc<NodeClaim>),
}

pub async fn sweep(shared: &Shared) {
    let strays = find_now(shared);
    let undoing = futures::stream::iter(strays);
    undoing
        .for_each_concurrent(AT_ONCE, |stray| async move { report_failure(undo(shared, stray).await) })
        .await;
}

/// For when the autoscaler is uninstalled, and nothing would ever sweep again.
pub async fn undo_all(shared: &Shared) {
    let (pods, nodes) = {
        let cluster = shared.cluster();
        // The claims may be gone already.
        let own = cluster.nodes.iter().filter(|node| node.labels().contains_key(label::NODE_CLASS));
        let marked = own.filter(|node| node.has_taint(taint::LEAVING) || node.has_taint(taint::DISRUPTED));
        (
            surged(&cluster).cloned().collect::<Vec<_>>(),
            marked.map(|node| node.name_any()).collect::<Vec<_>>(),
        )
    };
    for pod in pods {
        report_failure(surge::undo(shared, &pod).await.map_err(Fault::from));
    }
    let unmarking = |name: String| async move {
        report_failure(shared.edit_latest(&name, unmark).await.map_err(Fault::from))
    };
    futures::stream::iter(nodes).for_each_concurrent(AT_ONCE, unmarking).await;
}

/// Takes off all that a move or a drain puts on a node.
pub fn unmark(node: &mut Node) {
    [taint::LEAVING, taint::DISRUPTED].into_iter().for_each(|key| node.remove_taint(key));
    node.labels_mut()
        .retain(|key, value| key != label::EXCLUDE_FROM_LOAD_BALANCERS || value != EXCLUDED_FOR_DRAIN);
}

fn surged(cluster: &Cluster) -> impl Iterator<Item = &Arc<Pod>> {
    cluster.pods.iter().filter(|pod| pod.is_surged())
}

fn find_now(shared: &Shared) -> Vec<Stray> {
    let (cluster, now) = (shared.cluster(), Timestamp::now());
    let halt = halts::of_cluster(&cluster, &shared.catalogue.market(), &shared.context.namespace, now).err();
    find(&cluster, halt.as_ref(), now)
}

/// `halt` is what stops disruption in the whole cluster.
pub fn find(cluster: &Cluster, halt: Option<&Fault>, now: Timestamp) -> Vec<Stray> {
    let (sources, destinations) = (cluster.moves.sources(), cluster.moves.destinations());
    let is_going = |claim: &NodeClaim| claim.is_deleting() || sources.contains(claim.target_name().as_str());
    let stays = |pod: &&Arc<Pod>| {
        let claim = pod.node.as_deref().and_then(|node| cluster.claim_of(cluster.nodes.get(node)?));
        claim.is_some_and(|claim| !is_going(claim))
    };
    let mut strays: Vec<_> = surged(cluster).filter(stays).cloned().map(Stray::Surge).collect();
    let (awaited, has_surges) = (cluster.awaited(now), !strays.is_empty());
    let mut excess = Vec::new();
    for claim in cluster.own_claims().filter(|claim| !is_going(claim)) {
        let (name, node) = (claim.target_name(), cluster.nodes_of(claim).pop());
        let is_tainted = node
            .as_ref()
            .is_some_and(|it| it.has_taint(taint::DISRUPTED) && it.metadata.deletion_timestamp.is_none());
        if is_tainted || claim.is(types::DISRUPTION_REASON) {
            strays
                .push(Stray::Marks { claim: claim.clone(), node: node.as_ref().map(|node| node.name_any()) });
        }
        let Some(replaced) =
            claim.annotation(annotation::REPLACES).filter(|_| !destinations.contains(name.as_str()))
        else {
            continue;
        };
        let pods: Vec<_> =
            node.iter().flat_map(|node| cluster.pods.group(&node.name_any())).cloned().collect();
        // One that other pods have settled on is theirs. The successor of a failed surge is about to go.
        let is_adopted = !has_surges
            && pods.iter().any(|pod| pod.is_workload() && pod.is_ready)
            && claim.since(types::INITIALIZED).is_some_and(|since| after(since, ADOPTED_AFTER) <= now);
        let is_used = awaited.contains_key(name.as_str()) || pods.iter().any(|pod| pod.is_workload());
        let is_protected = guards::is_protected(claim, &node.unwrap_or_default(), &pods, now);
        let may_go = !is_protected && cluster.nominations.is_complete;
        let is_gone = |name| match cluster.claims.get(name) {
            Some(source) => source.is_deleting(),
            None => cluster.claims.uid(name).is_none(),
        };
        if replaced.split(',').all(is_gone) {
            strays.push(Stray::Successor(claim.clone()));
        } else if node_pool::passes_limits(cluster, claim.pool(), |claim| !is_going(claim)) {
            let workload = pods.iter().filter(|pod| pod.is_workload()).count();
            excess.extend((may_go && !has_surges).then_some((workload, claim)));
        } else if is_adopted || replaced.split(',').any(is_gone) {
            strays.push(Stray::Successor(claim.clone()));
        } else if may_go && !is_used {
            strays.push(Stray::Replacement(claim.clone()));
        }
    }
    strays.extend(first_to_go(cluster, excess, halt, now));
    strays
}

/// One for each pool, with the fewest pods, since that may be enough. Evicting them is a disruption like any other.
fn first_to_go(
    cluster: &Cluster,
    mut excess: Vec<(usize, &Arc<NodeClaim>)>,
    halt: Option<&Fault>,
    now: Timestamp,
) -> Vec<Stray> {
    excess.sort_by_key(|(workload, claim)| (claim.pool(), *workload));
    excess.dedup_by_key(|(_, claim)| claim.pool());
    let rooms = LazyCell::new(|| review::review(cluster, halt, now).rooms);
    let has_room = |pool: &str| {
        rooms.get(pool).is_some_and(|room: &Room| room.quota(DisruptionReason::Underutilized).free > 0)
    };
    let stray = |(workload, claim): (usize, &Arc<NodeClaim>)| match workload {
        0 => Some(Stray::Replacement(claim.clone())),
        _ => has_room(claim.pool()).then(|| Stray::Excess(claim.clone())),
    };
    excess.into_iter().filter_map(stray).collect()
}

async fn undo(shared: &Shared, stray: Stray) -> Result<(), Fault> {
    match stray {
        Stray::Surge(pod) => surge::undo(shared, &pod).await?,
        Stray::Marks { claim, node } => {
            // Its deletion may have gone through without a reply.
            let latest = shared.read_afresh::<NodeClaim>(&claim.name_any()).await?;
            let Some(claim) = latest.filter(|claim| !claim.is_deleting()) else { return Ok(()) };
            if let Some(node) = node {
                shared.edit_latest(&node, |node: &mut Node| node.remove_taint(taint::DISRUPTED)).await?;
            }
            shared.edit(&claim, |claim| claim.remove_condition(types::DISRUPTION_REASON)).await?;
        }
        Stray::Replacement(claim) => {
            let node = shared.cluster().nodes_of(&claim).pop();
            if let Some(node) = node
                && pods_on_node_afresh(shared, &node.name_any()).await?.iter().any(|pod| pod.is_workload())
            {
                return Ok(());
            }
            dismiss(shared, &claim).await?;
        }
        Stray::Excess(claim) if is_excess_afresh(shared, &claim).await? => dismiss(shared, &claim).await?,
        Stray::Excess(_) => {}
        Stray::Successor(claim) => {
            drop(shared.edit(&claim, |it| drop(it.annotations_mut().remove(annotation::REPLACES))).await?)
        }
    }
    Ok(())
}

async fn is_excess_afresh(shared: &Shared, claim: &Arc<NodeClaim>) -> Result<bool, Fault> {
    shared.read_afresh::<NodePool>(claim.pool()).await?;
    // Their deletion may have gone through without a reply.
    for source in claim.annotation(annotation::REPLACES).unwrap_or_default().split(',') {
        shared.read_afresh::<NodeClaim>(source).await?;
    }
    let Some(node) = shared.cluster().nodes_of(claim).pop() else { return Ok(false) };
    let pods = pods_on_node_afresh(shared, &node.name_any()).await?;
    Ok(!guards::is_protected(claim, &node, &pods, Timestamp::now())
        && find_now(shared).contains(&Stray::Excess(claim.clone())))
}

async fn dismiss(shared: &Shared, claim: &NodeClaim) -> Result<(), Fault> {
    shared.retire(claim).await?;
    shared.note(
        &claim.object_ref(&()),
        "DisruptionTerminating",
        "the move that it was launched for is called off",
    );
    Ok(())
}
