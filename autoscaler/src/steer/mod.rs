//! Makes plans come true. kube-scheduler does not know the plan, and would give the first nodes to
//! whichever pods it tries first. So a new node is cordoned until it has started, its pods get it as
//! their `status.nominatedNodeName`, and then it is released. The scheduler tries a pod's nominated
//! node first, and keeps the room from other pods.
//!
//! It is only a hint. A pod that ends up without its place is planned again like any other.

mod hold;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use keelson_runtime::kubernetes::KubernetesError;
use kube::ResourceExt;
use tokio::time::{Instant, sleep, timeout};

pub use self::hold::{hold, is_marked, release};
use crate::cluster::{ClaimExt, Cluster, Pod};
use crate::shared::Shared;

/// The scheduler clears a nomination whenever it tries the pod in vain, as it does until the release.
/// So few nodes are in hand at once, which keeps the time from nomination to release short.
const PODS_IN_HAND: usize = 64;
const WRITES_AT_ONCE: usize = 32;
/// How often nominations are written, counting those that replace cleared ones.
const ROUNDS: usize = 3;
const POLL: Duration = Duration::from_millis(500);
const SWEEP: Duration = Duration::from_secs(5);

/// A node to release, and the pods to nominate to it first.
struct Handover {
    node: String,
    pods: Vec<Arc<Pod>>,
}

/// The later a nomination is written, the less time the scheduler has to clear it.
#[derive(Clone, Copy, PartialEq)]
enum Turn {
    First,
    /// Its neighbours matter to it, so it cannot just swap places with the pod that takes its room.
    Last,
}

impl Turn {
    const IN_ORDER: [Self; 2] = [Self::First, Self::Last];

    fn of(pod: &Pod) -> Self {
        let shape = &pod.planned.shape;
        let keeps_apart = !shape.anti_affinity.is_empty() || !shape.host_ports.is_empty();
        if keeps_apart || pod.depends_on_others() { Self::Last } else { Self::First }
    }
}

pub async fn run(shared: &Shared) {
    let (mut swept, mut last_error) = (Instant::now(), None);
    loop {
        let (due, is_holding) = review(&shared.cluster(), shared.options.steer_pods, Timestamp::now());
        let mut outcome = Ok(());
        for group in groups(&due) {
            outcome = outcome.and(hand_over(shared, group).await);
        }
        if swept.elapsed() >= SWEEP {
            let stale = stale(&shared.cluster(), shared.options.steer_pods);
            outcome = outcome.and(all(stale.iter().map(|pod| shared.nominate(pod, None)).collect()).await);
            swept = Instant::now();
        }
        if let Err(error) = outcome {
            if !error.is_conflict() && last_error.replace(error.status) != Some(error.status) {
                tracing::warn!("{error}");
            }
            sleep(POLL).await;
        }
        let _ = timeout(if is_holding { POLL } else { SWEEP }, shared.wake.steer.notified()).await;
    }
}

/// A node that stayed cordoned when the autoscaler is uninstalled would stay so for ever.
pub async fn release_all(shared: &Shared) {
    let held: Vec<_> =
        shared.cluster().nodes.iter().filter(|node| is_marked(node)).map(|node| node.name_any()).collect();
    if let Err(error) = all(held.iter().map(|node| let_in(shared, node)).collect()).await {
        tracing::warn!("{error}");
    }
}

/// The nodes whose hold is over, and whether any is held at all.
fn review(cluster: &Cluster, is_steering: bool, now: Timestamp) -> (Vec<Handover>, bool) {
    let held: Vec<_> = cluster.nodes.iter().filter(|node| is_marked(node)).collect();
    if held.is_empty() {
        return (Vec::new(), false);
    }
    let planned = cluster.nominations.by_target();
    let handover = |node: &Arc<Node>| {
        let Some(claim) = cluster.claim_of(node).filter(|claim| is_steering && !claim.is_deleting()) else {
            return Some(Handover { node: node.name_any(), pods: Vec::new() });
        };
        let keys = planned.get(claim.target_name().as_str()).into_iter().flatten();
        let pods: Vec<_> =
            keys.filter_map(|key| cluster.pod(key)).filter(|pod| pod.needs_node()).cloned().collect();
        hold::is_over(cluster, node, claim, &pods, now).then(|| Handover { node: node.name_any(), pods })
    };
    (held.into_iter().filter_map(handover).collect(), true)
}

fn groups(mut due: &[Handover]) -> Vec<&[Handover]> {
    let mut groups = Vec::new();
    while !due.is_empty() {
        let mut pods = 0;
        let fitting = due.iter().take_while(|each| {
            pods += each.pods.len().max(1);
            pods <= PODS_IN_HAND
        });
        let (group, rest) = due.split_at(fitting.count().max(1));
        groups.push(group);
        due = rest;
    }
    groups
}

/// The nodes are released whatever becomes of the nominations.
async fn hand_over(shared: &Shared, group: &[Handover]) -> Result<(), KubernetesError> {
    let mut outcome = Ok(());
    for turn in Turn::IN_ORDER {
        for _ in 0..ROUNDS {
            let missing = unsteered(&shared.cluster(), group, turn);
            if missing.is_empty() || outcome.is_err() {
                break;
            }
            outcome = all(missing.iter().map(|(pod, node)| shared.nominate(pod, Some(node))).collect()).await;
        }
    }
    outcome.and(all(group.iter().map(|each| let_in(shared, &each.node)).collect()).await)
}

fn unsteered<'a>(cluster: &Cluster, group: &'a [Handover], turn: Turn) -> Vec<(Arc<Pod>, &'a str)> {
    let pairs = group.iter().flat_map(|each| each.pods.iter().map(|pod| (pod, each.node.as_str())));
    let pairs = pairs.filter(|(pod, _)| Turn::of(pod) == turn);
    let latest = pairs.filter_map(|(pod, node)| Some((cluster.pod(pod.key())?.clone(), node)));
    latest.filter(|(pod, node)| pod.needs_node() && pod.steered_to.as_deref() != Some(node)).collect()
}

async fn let_in(shared: &Shared, name: &str) -> Result<(), KubernetesError> {
    shared.edit_latest(name, release).await
}

/// The pods whose nomination keeps room on a node that they are no longer planned for. A plan gives up
/// a place that a pod does not take, so every nomination expires.
fn stale(cluster: &Cluster, is_steering: bool) -> Vec<Arc<Pod>> {
    let is_stale = |pod: &&Arc<Pod>| {
        let Some(node) = pod.steered_to.as_deref() else { return false };
        let target =
            cluster.nodes.get(node).and_then(|node| cluster.claim_of(node)).map(|claim| claim.target_name());
        !is_steering || target.is_none() || target.as_deref() != cluster.nominations.node_of(pod.key())
    };
    cluster.pods.group("").filter(|_| cluster.nominations.is_complete).filter(is_stale).cloned().collect()
}

/// Runs every write, and returns the first error.
async fn all(writes: Vec<impl Future<Output = Result<(), KubernetesError>>>) -> Result<(), KubernetesError> {
    let outcomes: Vec<_> = futures::stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect().await;
    outcomes.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::{self, at, put};

    /// The held node `a` has started, and three pods were planned for it.
    fn cluster() -> Cluster {
        let (mut cluster, mut node) = (fixture::cluster(), fixture::node("a", json!({})));
        hold(&mut node, at(0));
        put(&mut cluster, node);
        put(&mut cluster, fixture::claim("a", &fixture::RUNNING, json!({})));
        let (preempting, steered) =
            (fixture::nominated_by("kube-scheduler", "b"), fixture::nominated_by("keelson", "a"));
        for (name, fields) in [("plain", json!({})), ("preempting", preempting), ("steered", steered)] {
            put(&mut cluster, fixture::k8s_pod(name, fixture::merged(fixture::unschedulable(), fields)));
            cluster.nominations.place(&fixture::pod(name, json!({})), "nodeclaim/a", &Arc::default(), at(0));
        }
        cluster.nominations.is_complete = true;
        cluster
    }

    fn names<'a>(pods: impl IntoIterator<Item = &'a Arc<Pod>>) -> Vec<&'a str> {
        pods.into_iter().map(|pod| &*pod.key().name).collect()
    }

    #[test]
    fn a_pod_that_is_preempting_is_left_alone_and_with_steering_off_a_held_node_is_only_released() {
        let cluster = cluster();
        let missing = |is_steering| {
            let (due, _) = review(&cluster, is_steering, at(1));
            assert_eq!(due.len(), 1);
            unsteered(&cluster, &due, Turn::First).into_iter().map(|(pod, _)| pod).collect::<Vec<_>>()
        };
        assert_eq!(names(&missing(true)), ["plain"]);
        assert!(missing(false).is_empty());
    }

    #[test]
    fn a_pod_that_keeps_apart_from_others_is_nominated_last() {
        let mut cluster = cluster();
        let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {}});
        let apart = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        let fields = fixture::merged(fixture::unschedulable(), json!({"spec": {"affinity": apart}}));
        put(&mut cluster, fixture::k8s_pod("apart", fields.clone()));
        cluster.nominations.place(&fixture::pod("apart", fields), "nodeclaim/a", &Arc::default(), at(0));
        let (due, _) = review(&cluster, true, at(1));
        let written = Vec::from_iter(Turn::IN_ORDER.into_iter().flat_map(|it| unsteered(&cluster, &due, it)));
        assert_eq!(names(written.iter().map(|(pod, _)| pod)), ["plain", "apart"]);
    }

    #[test]
    fn our_nomination_goes_with_the_place_in_the_plan() {
        let mut cluster = cluster();
        assert!(stale(&cluster, true).is_empty());
        assert_eq!(names(&stale(&cluster, false)), ["steered"]);
        cluster.nominations.withdraw(fixture::pod("steered", json!({})).key());
        assert_eq!(names(&stale(&cluster, true)), ["steered"]);
    }

    #[test]
    fn small_nodes_are_handed_over_together_and_a_large_one_alone() {
        let pod = Arc::new(fixture::pod("a", json!({})));
        let due =
            [30, 30, 30, 100, 0].map(|pods| Handover { node: String::new(), pods: vec![pod.clone(); pods] });
        assert_eq!(groups(&due).iter().map(|group| group.len()).collect::<Vec<_>>(), [2, 1, 1, 1]);
    }
}
