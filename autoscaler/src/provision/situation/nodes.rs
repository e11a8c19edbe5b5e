//! Every node that exists or is on its way, as it will be once it has started.

use std::collections::HashSet;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{condition as types, label, taint};
use keelson_planner::{AttachLimits, Effect, Node, Resources, Taint};
use kube::ResourceExt;

use super::taints;
use crate::catalogue::Market;
use crate::cluster::{CORDON, ClaimExt, Cluster, NodeExt, name_in_plans};
use crate::{claim, launch, steer};

/// Without their pods.
pub fn bare_nodes(cluster: &Cluster, market: &mut Market, now: Timestamp) -> Vec<Node> {
    all(cluster, market, now).into_iter().map(|(node, _)| node).collect()
}

/// Each comes with the name of its Node, if it has one. It has its claim's name throughout, so that
/// nominations outlast its registration.
pub fn all(cluster: &Cluster, market: &mut Market, now: Timestamp) -> Vec<(Node, Option<String>)> {
    let registered =
        cluster.nodes.iter().map(|node| (existing(cluster, market, node, now), Some(node.name_any())));
    let mut nodes: Vec<_> = registered.collect();
    let seen: HashSet<_> = nodes.iter().map(|(node, _)| node.name.clone()).collect();
    let is_coming = |claim: &NodeClaim| {
        !claim.is_deleting() && !claim.is(types::REGISTERED) && !seen.contains(&claim.target_name())
    };
    let coming = cluster.own_claims().filter(|claim| is_coming(claim));
    nodes.extend(coming.filter_map(|claim| Some((expected(cluster, market, claim)?, None))));
    nodes
}

fn existing(cluster: &Cluster, market: &mut Market, node: &core::Node, now: Timestamp) -> Node {
    let claim = cluster.claim_of(node);
    let mut seen = if steer::is_marked(node) {
        let mut released = node.clone();
        steer::release(&mut released);
        Node { in_flight: true, ..Node::from_k8s(&released) }
    } else {
        Node::from_k8s(node)
    };
    seen.taints.retain(|taint| !has_outlived_its_cause(taint, node));
    seen.attach_limits =
        cluster.around.attach_limits.get(&seen.name).map(|it| AttachLimits::clone(it)).unwrap_or_default();
    seen.name = name_in_plans(node, claim);
    seen.closed |= node.has_taint(taint::DISRUPTED) || claim.is_some_and(|claim| claim.is_deleting());
    let Some(claim) = claim.filter(|claim| claim::is_starting(claim, now)) else { return seen };
    if !claim.is(types::REGISTERED) {
        seen.labels.extend(claim.labels().clone());
        seen.taints = taints(&claim.spec.taints);
    }
    if seen.attach_limits.is_empty() {
        seen.attach_limits = expected_attach_limits(cluster, market, claim).unwrap_or_default();
    }
    seen.once_started(&taints(&claim.spec.startup_taints), &expected_room(claim).unwrap_or_default())
}

/// Kubernetes sets these taints by a node's state, a while after it, and is sure to lift this one.
fn has_outlived_its_cause(taint: &Taint, node: &core::Node) -> bool {
    match taint.key.as_str() {
        CORDON => taint.effect == Effect::NoSchedule && !node.is_cordoned(),
        "node.kubernetes.io/not-ready" | "node.kubernetes.io/unreachable" => node.is_ready(),
        _ => false,
    }
}

fn expected(cluster: &Cluster, market: &mut Market, claim: &NodeClaim) -> Option<Node> {
    let node = Node {
        name: claim.target_name(),
        labels: launch::labels_before_launch(claim),
        taints: taints(&claim.spec.taints),
        in_flight: true,
        ..Node::default()
    };
    let Some(allocatable) = expected_room(claim) else { return unlaunched(cluster, market, claim, node) };
    let attach_limits = expected_attach_limits(cluster, market, claim).unwrap_or_default();
    let capacity = Resources::from_k8s(&claim.status.as_ref()?.capacity).unwrap_or_default();
    Some(Node { capacity, allocatable, attach_limits, ..node })
}

/// Until the launch, the best offering stands for the node: every one that the claim allows holds the
/// pods that it was made for. Labels in which the others differ are unsettled.
fn unlaunched(cluster: &Cluster, market: &mut Market, claim: &NodeClaim, mut node: Node) -> Option<Node> {
    let offers =
        market.offers_in(cluster, claim.pool(), &cluster.class_for(&claim.spec.node_class_ref).ok()?);
    let choices = launch::allowed(claim, &offers);
    let best = choices.first()?;
    for (key, value) in best.instance_type.labels(best.offering) {
        if choices.iter().any(|other| other.instance_type.label_on(other.offering, &key) != Some(&value)) {
            node.unsettled.insert(key.clone());
        }
        node.labels.insert(key, value);
    }
    node.capacity = best.instance_type.capacity.clone();
    node.allocatable = launch::within_pod_cap(claim, &best.instance_type.allocatable);
    node.attach_limits = best.instance_type.attach_limits();
    Some(node)
}

fn expected_room(claim: &NodeClaim) -> Option<Resources> {
    Resources::from_k8s(&claim.status.as_ref()?.allocatable).ok().filter(|room| !room.is_empty())
}

fn expected_attach_limits(cluster: &Cluster, market: &mut Market, claim: &NodeClaim) -> Option<AttachLimits> {
    let name = claim.labels().get(label::INSTANCE_TYPE)?;
    let offers = market.offers(&cluster.class_for(&claim.spec.node_class_ref).ok()?);
    Some(offers.iter().find(|offer| *offer.name == **name)?.attach_limits())
}
