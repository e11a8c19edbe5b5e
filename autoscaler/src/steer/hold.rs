//! The cordon that keeps a new node for its own pods, and when to lift it.
//!
//! DaemonSets tolerate a cordon, so network and device plugins start meanwhile.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, Node};
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{annotation, condition as types};
use keelson_planner::Taint;
use kube::ResourceExt;

use crate::cluster::{CORDON, ClaimExt, Cluster, NodeExt, Pod};
use crate::time::after;

/// Long enough for most GPU drivers to install.
const LONGEST_HOLD: Duration = Duration::from_secs(300);
/// A pod that tolerates a starting node may be the one that finishes starting it, as a CNI's operator is.
const STARTUP_PATIENCE: Duration = Duration::from_secs(30);
/// Until a DaemonSet's pod is bound, others could take its room.
const DAEMON_PATIENCE: Duration = Duration::from_secs(5);

/// Leaves alone a node that someone else has cordoned.
///
/// The taint comes in the same write. Left to Kubernetes, it could land after the release.
pub fn hold(node: &mut Node, now: Timestamp) {
    if !node.is_cordoned() {
        node.spec.get_or_insert_default().unschedulable = Some(true);
        node.add_taint(core::Taint { key: CORDON.into(), effect: "NoSchedule".into(), ..Default::default() });
        node.annotations_mut()
            .insert(annotation::HELD_UNTIL.to_owned(), after(now, LONGEST_HOLD).to_string());
    }
}

/// The taint goes in the same write. Left to Kubernetes it would outlast the cordon, and an attempt
/// that failed on it would cost a pod its nomination.
pub fn release(node: &mut Node) {
    if node.annotations_mut().remove(annotation::HELD_UNTIL).is_some() {
        node.spec.get_or_insert_default().unschedulable = None;
        node.remove_taint(CORDON);
    }
}

pub fn is_marked(node: &Node) -> bool {
    node.annotations().contains_key(annotation::HELD_UNTIL)
}

/// Whether a marked node is to be released now. `pods` are those that were planned for it.
pub fn is_over(cluster: &Cluster, node: &Node, claim: &NodeClaim, pods: &[Arc<Pod>], now: Timestamp) -> bool {
    let deadline =
        node.annotations().get(annotation::HELD_UNTIL).and_then(|text| text.parse::<Timestamp>().ok());
    let is_ahead = |deadline: Timestamp| now < deadline && deadline <= after(now, 2 * LONGEST_HOLD);
    if !node.is_cordoned() || !deadline.is_some_and(is_ahead) {
        return true;
    }
    if !cluster.nominations.is_complete {
        return false;
    }
    let has_lasted =
        |since: Option<Timestamp>, period| since.is_some_and(|since| after(since, period) <= now);
    let mut seen = keelson_planner::Node::from_k8s(node);
    seen.taints.retain(|taint| *taint != Taint::new(CORDON, "", "NoSchedule"));
    if claim.is(types::INITIALIZED) {
        let name = claim.target_name();
        // The replacement of a move that was called off is about to be deleted, and would attract every pod.
        let is_stray = claim.annotation(annotation::REPLACES).is_some()
            && pods.is_empty()
            && !cluster.moves.destinations().contains(name.as_str());
        return !cluster.moves.keeps_closed(&name)
            && !is_stray
            && (has_lasted(claim.since(types::INITIALIZED), DAEMON_PATIENCE)
                || has_its_daemons(cluster, &seen));
    }
    let could_start = |pod: &Arc<Pod>| {
        let shape = &pod.planned.shape;
        shape.repelled_by(&seen.taints).is_none() && shape.requests.fits_in(&seen.allocatable)
    };
    has_lasted(claim.since(types::REGISTERED), STARTUP_PATIENCE) && pods.iter().any(could_start)
}

fn has_its_daemons(cluster: &Cluster, node: &keelson_planner::Node) -> bool {
    let daemon_sets = cluster.around.daemon_sets.iter();
    daemon_sets
        .filter(|daemon_set| daemon_set.shape.may_run_on(|key| node.label(key), &node.taints))
        .all(|daemon_set| cluster.pods.group(&node.name).any(|pod| daemon_set.owns(&pod.planned)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixture::{self, at, put};

    const STARTING: [&str; 2] = [types::LAUNCHED, types::REGISTERED];

    fn held(fields: Value) -> Node {
        let mut node = fixture::node("a", fields);
        hold(&mut node, at(0));
        node
    }

    fn cluster() -> Cluster {
        let mut cluster = fixture::cluster();
        cluster.nominations.is_complete = true;
        cluster
    }

    fn released_at(cluster: &Cluster, node: &Node, steps: &[&str], pod_spec: Value) -> Option<i64> {
        let claim = fixture::claim("a", steps, json!({}));
        let pods = [Arc::new(fixture::pod("pod", json!({"spec": pod_spec})))];
        (0..1000).find(|second| is_over(cluster, node, &claim, &pods, at(*second)))
    }

    #[test]
    fn only_our_own_cordon_is_lifted() {
        let mut ours = held(json!({}));
        assert!(ours.is_cordoned() && ours.has_taint(CORDON));
        release(&mut ours);
        assert!(!ours.is_cordoned() && !is_marked(&ours) && ours.taints().is_empty());

        let mut theirs = held(json!({"spec": {"unschedulable": true}}));
        release(&mut theirs);
        assert!(theirs.is_cordoned());
    }

    #[test]
    fn a_started_node_waits_a_moment_for_its_daemons() {
        let (mut cluster, node) = (cluster(), held(json!({})));
        assert_eq!(released_at(&cluster, &node, &fixture::RUNNING, json!({})), Some(0));
        put(&mut cluster, fixture::daemon_set("x", json!({})));
        assert_eq!(released_at(&cluster, &node, &fixture::RUNNING, json!({})), Some(5));
        let bound = fixture::merged(fixture::owned_by("DaemonSet"), json!({"spec": {"nodeName": "a"}}));
        put(&mut cluster, fixture::k8s_pod("x-1", bound));
        assert_eq!(released_at(&cluster, &node, &fixture::RUNNING, json!({})), Some(0));
    }

    #[test]
    fn a_node_that_does_not_start_is_released_at_its_deadline_or_sooner_for_a_pod_that_could_start_it() {
        let node = held(json!({"spec": {"taints": [{"key": "cni", "effect": "NoSchedule"}]}}));
        assert_eq!(released_at(&cluster(), &node, &STARTING, json!({})), Some(300));
        let tolerant = json!({"tolerations": [{"key": "cni", "operator": "Exists"}]});
        assert_eq!(released_at(&cluster(), &node, &STARTING, tolerant), Some(30));
    }

    #[test]
    fn the_replacement_of_a_move_that_was_called_off_stays_closed() {
        let stray = json!({"metadata": {"annotations": {annotation::REPLACES: "old"}}});
        let claim = fixture::claim("a", &fixture::RUNNING, stray);
        assert!(!is_over(&cluster(), &held(json!({})), &claim, &[], at(10)));
    }

    #[test]
    fn a_deadline_that_was_tampered_with_holds_nothing() {
        for deadline in ["soon", "9000-01-01T00:00:00Z"] {
            let mut node = held(json!({}));
            node.annotations_mut().insert(annotation::HELD_UNTIL.into(), deadline.into());
            assert_eq!(released_at(&cluster(), &node, &STARTING, json!({})), Some(0));
        }
    }
}
