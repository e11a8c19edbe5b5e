//! The cluster as the planner sees it.

mod nodes;
mod pools;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use keelson_api::karpenter::names::{annotation, condition as types};
use keelson_api::karpenter::{self, NodePool};
use keelson_planner::{Node, PodKey, Resources, Snapshot, Taint};
use kube::ResourceExt;

pub use self::nodes::bare_nodes;
use super::nominations::Started;
use crate::catalogue::Catalogue;
use crate::claim;
use crate::cluster::{ClaimExt, Cluster, Pod, name_in_plans};
use crate::options::Options;
use crate::time::after;

/// How long before its node must end a protected pod gets another.
const REPLACEMENT_LEAD: Duration = Duration::from_secs(300);
const VOLUME_PATIENCE: Duration = Duration::from_secs(300);
/// Long enough for most GPU drivers to install.
const START_PATIENCE: Duration = Duration::from_secs(300);

type Waiting = BTreeMap<PodKey, Arc<Pod>>;

#[derive(Default)]
pub struct Situation {
    pub snapshot: Snapshot,
    /// Pending pods, those of buffers, and those of draining nodes, whose successors will need room.
    pub waiting: Waiting,
    /// The pods of each buffer, by its `namespace/name`.
    pub buffers: Vec<(String, Arc<[Arc<Pod>]>)>,
    /// False while a buffer's pods are not known yet.
    pub is_whole: bool,
    /// The pods whose volume has long been awaited, each with its node.
    pub overdue_volumes: Vec<(PodKey, String)>,
    /// The pods whose new node is initialized and cannot take them yet, each with why.
    pub early: BTreeMap<PodKey, String>,
    pub pools: HashMap<String, Arc<NodePool>>,
    pub started: Started,
    /// The started nodes that take pods, and have never had one but those of DaemonSets.
    pub untouched: HashSet<String>,
    /// What each started node has for other pods than those of DaemonSets.
    pub room: HashMap<String, Resources>,
}

pub fn observe(cluster: &mut Cluster, catalogue: &Catalogue, options: &Options, now: Timestamp) -> Situation {
    let waiting = waiting_pods(cluster, now);
    cluster.nominations.keep_only(&waiting, now);
    let launching = cluster.own_claims().filter(|claim| claim.is_launching());
    let launching: HashSet<_> = launching.map(|claim| claim.target_name()).collect();
    cluster.nominations.hand_down(&waiting, &launching);
    let mut overdue_volumes = Vec::new();
    for pod in waiting.values() {
        if let Some(node) = node_of_volume(cluster, pod)
            && after(cluster.nominations.await_volume(pod, &node, now), VOLUME_PATIENCE) <= now
        {
            overdue_volumes.push((pod.key().clone(), node));
        }
    }
    let buffers =
        cluster.buffered.iter().map(|(key, buffered)| (key.clone(), buffered.pods.clone())).collect();
    let is_whole = cluster.buffers.keyed().all(|(key, _)| cluster.buffered.contains_key(key));
    let mut situation = Situation { waiting, buffers, is_whole, overdue_volumes, ..Situation::default() };
    if !situation.waiting.is_empty() {
        fill_in(&mut situation, cluster, catalogue, options, now);
    }
    situation
}

/// For planning nodes that no pod asks for.
pub fn without_pods(cluster: &Cluster, catalogue: &Catalogue, options: &Options, now: Timestamp) -> Snapshot {
    let mut situation = Situation::default();
    fill_in(&mut situation, cluster, catalogue, options, now);
    situation.snapshot
}

/// For a search for moves: each pod that waits is on the node that it is expected on.
pub fn with_pods_seated(
    cluster: &Cluster,
    catalogue: &Catalogue,
    options: &Options,
    now: Timestamp,
) -> Snapshot {
    let mut situation = Situation { waiting: waiting_pods(cluster, now), ..Situation::default() };
    fill_in(&mut situation, cluster, catalogue, options, now);
    let mut snapshot = situation.snapshot;
    for pod in std::mem::take(&mut snapshot.pending) {
        let place = |name| snapshot.nodes.binary_search_by(|node| node.name.as_str().cmp(name)).ok();
        if let Some(place) = cluster.nominations.node_of(&pod.key).and_then(place) {
            snapshot.nodes[place].pods.push(pod);
        }
    }
    Snapshot { storage: cluster.around.storage(), ..snapshot }
}

fn waiting_pods(cluster: &Cluster, now: Timestamp) -> Waiting {
    let draining = cluster.own_claims().filter(|claim| claim.is_deleting());
    let moving = draining.flat_map(|claim| {
        let end = claim.annotation(annotation::TERMINATION_TIMESTAMP).and_then(|time| time.parse().ok());
        let is_doomed = end.is_some_and(|end: Timestamp| end <= after(now, REPLACEMENT_LEAD));
        let will_move = move |pod: &&Arc<Pod>| {
            pod.has_successor() && (is_doomed || !pod.is_protected(now)) && !pod.stays_through_drain()
        };
        cluster
            .nodes_of(claim)
            .into_iter()
            .flat_map(move |node| cluster.pods.group(&node.name_any()).filter(will_move))
    });
    // From Kubernetes 1.35 the scheduler nominates a pod whose volume it waits for.
    let awaits_volume = |pod: &Pod| pod.headed_for.is_some() && node_of_volume(cluster, pod).is_some();
    let pending =
        cluster.pods.group("").filter(|pod| pod.needs_node() || (pod.is_workload() && awaits_volume(pod)));
    let buffered = cluster.buffered.values().flat_map(|buffered| buffered.pods.iter());
    pending.chain(moving).chain(buffered).map(|pod| (pod.key().clone(), pod.clone())).collect()
}

fn fill_in(
    situation: &mut Situation,
    cluster: &Cluster,
    catalogue: &Catalogue,
    options: &Options,
    now: Timestamp,
) {
    let market = &mut *catalogue.market();
    let (mut nodes, mut started) = (BTreeMap::new(), BTreeMap::new());
    for (mut node, registered) in nodes::all(cluster, market, now) {
        if let Some(name) = registered {
            let bound = || cluster.pods.group(&name);
            let staying = bound().filter(|pod| !situation.waiting.contains_key(pod.key()));
            node.pods = staying.map(|pod| pod.planned.clone()).collect();
            let last_event = cluster.last_pod_event.get(&name).copied();
            if !node.in_flight {
                started.insert(node.name.clone(), last_event);
                let mut room = node.allocatable.clone();
                let daemons = node.pods.iter().filter(|pod| pod.daemon_set.is_some());
                daemons.for_each(|pod| room.subtract(&pod.shape.requests));
                situation.room.insert(node.name.clone(), room);
                if !node.closed && last_event.is_none() && !bound().any(|pod| pod.is_workload()) {
                    situation.untouched.insert(node.name.clone());
                }
            }
        }
        nodes.insert(node.name.clone(), node);
    }
    let moved = cluster.moves.foresee(&mut nodes, &situation.waiting);
    let open = situation.waiting.values().filter(|pod| !cluster.nominations.is_abandoned(pod.key()));
    let open = open.filter(|pod| !moved.contains(pod.key()));
    let early =
        open.clone().filter_map(|pod| Some((pod.key().clone(), why_early(cluster, pod, &nodes, now)?)));
    situation.early = early.collect();
    let seat = |pod: &Arc<Pod>| seat(cluster, pod, &mut nodes, situation.early.contains_key(pod.key()));
    let pending: Vec<_> = open.filter_map(seat).collect();
    let (pools, overlays) = (pools::all(cluster, market, now), market.overlays(cluster));
    let nodes: Vec<_> = nodes.into_values().collect();
    let has_volumes = pending.iter().any(|pod| !pod.claims.is_empty());
    situation.snapshot = Snapshot {
        commitments: overlays.in_force.remaining(&nodes),
        daemon_sets: cluster.around.daemon_sets.clone(),
        namespaces: cluster.around.namespaces(),
        storage: if has_volumes { cluster.around.storage() } else { Default::default() },
        options: options.planning(),
        pending,
        nodes,
        pools,
    };
    situation.pools = cluster.own_pools().map(|pool| (pool.name_any(), pool.clone())).collect();
    situation.started = Arc::new(started);
}

/// Notes on the nodes what earlier plans meant for a pod, and returns it if it is to be planned.
///
/// While its node is on its way a pod is not planned again. So waves build on each other, and a tight
/// plan is not taken apart. A buffer's pod is, because it gives way to real ones.
fn seat(
    cluster: &Cluster,
    pod: &Pod,
    nodes: &mut BTreeMap<String, Node>,
    is_early: bool,
) -> Option<keelson_planner::Pod> {
    let key = pod.key();
    // After a restart, the pod's own status is all that is left of the plan.
    let steered = || Some(cluster.claim_of(cluster.nodes.get(pod.steered_to.as_deref()?)?)?.target_name());
    let planned = cluster.nominations.node_of(key);
    let target = planned.or(cluster.nominations.inherited_by(key)).map(str::to_owned).or_else(steered);
    match target.and_then(|name| nodes.get_mut(&name)) {
        Some(node)
            if planned.is_some()
                && !node.closed
                && !pod.planned.is_virtual
                && (node.in_flight || node_of_volume(cluster, pod).is_some() || is_early) =>
        {
            node.pods.push(pod.planned.clone());
            return None;
        }
        Some(node) => node.promised.push(key.clone()),
        None => {}
    }
    for name in cluster.nominations.refused_by(key) {
        nodes.get_mut(name).into_iter().for_each(|node| node.refused.push(key.clone()));
    }
    pod.headed_for.is_none().then(|| pod.planned.clone())
}

/// A pod's new node may be initialized before it can take the pod: it lacks a device that the claim's first
/// pods did not ask for, or a taint of its start has come back. Another would be no faster.
fn why_early(cluster: &Cluster, pod: &Pod, nodes: &BTreeMap<String, Node>, now: Timestamp) -> Option<String> {
    let name = cluster.nominations.new_node_of(pod.key()).filter(|_| !pod.planned.is_virtual)?;
    let (claim, seen) = (cluster.claim_named_in_plans(name)?, nodes.get(name).filter(|it| !it.closed)?);
    claim.since(types::INITIALIZED).filter(|since| now < after(*since, START_PATIENCE))?;
    let node = cluster.nodes_of(claim).pop()?;
    let why = claim::why_unfit(claim, &node, &pod.planned.shape.requests, &seen.allocatable)?;
    Some(format!("NodePool {}: the NodeClaim {} cannot take it yet: {why}", claim.pool(), claim.name_any()))
}

/// kube-scheduler has chosen this node, and waits for a volume to be made for it. That can take minutes, in
/// which the pod still looks unschedulable.
fn node_of_volume(cluster: &Cluster, pod: &Pod) -> Option<String> {
    let node = cluster.nodes.get(cluster.around.selected_node(&pod.planned).filter(|_| pod.is_pending())?)?;
    let claim = cluster.claim_of(node);
    claim.is_none_or(|claim| !claim.is_deleting()).then(|| name_in_plans(node, claim))
}

fn taints(taints: &[karpenter::Taint]) -> Vec<Taint> {
    taints.iter().map(|taint| Taint::from_k8s(&taint.into())).collect()
}

#[cfg(test)]
mod tests;
