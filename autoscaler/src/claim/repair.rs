//! Removes nodes that have been unhealthy for too long. That is not voluntary, so no budget holds it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeCondition};
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::annotation;
use kube::{Resource, ResourceExt};

use super::termination;
use crate::cluster::{ClaimExt, Cluster};
use crate::fault::{CONFLICT, Fault};
use crate::shared::Shared;
use crate::time::after;

const POLL: Duration = Duration::from_secs(10);
/// With more of a pool unhealthy, the cause is likely to be one that new nodes would meet too.
const MOST_UNHEALTHY_PERCENT: usize = 20;
/// A condition, its bad status, and for how many minutes that is put up with. EKS's node monitoring agent
/// reports all but `Ready`.
const TOLERATED: [(&str, &str, u64); 7] = [
    ("Ready", "False", 30),
    ("Ready", "Unknown", 30),
    ("AcceleratedHardwareReady", "False", 10),
    ("ContainerRuntimeReady", "False", 30),
    ("KernelReady", "False", 30),
    ("NetworkingReady", "False", 30),
    ("StorageReady", "False", 30),
];

struct Repair {
    claim: Arc<NodeClaim>,
    node: Arc<Node>,
    /// Why it has to wait.
    blocker: Option<String>,
}

/// Whether a Node's condition says that it is unhealthy.
pub fn is_unhealthy(condition: &NodeCondition) -> bool {
    toleration(condition).is_some()
}

fn toleration(condition: &NodeCondition) -> Option<u64> {
    let found =
        TOLERATED.iter().find(|(type_, status, _)| condition.type_ == *type_ && condition.status == *status);
    found.map(|(.., minutes)| *minutes)
}

fn conditions(node: &Node) -> impl Iterator<Item = &NodeCondition> {
    node.status.iter().flat_map(|status| status.conditions.iter().flatten())
}

/// Names a condition that has outlasted its toleration.
fn ailment(node: &Node, now: Timestamp) -> Option<String> {
    conditions(node).find_map(|condition| {
        let (minutes, since) = (toleration(condition)?, condition.last_transition_time.as_ref()?.0);
        let NodeCondition { type_, status, .. } = condition;
        let reason = condition.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        (after(since, Duration::from_mins(minutes)) <= now)
            .then(|| format!("the Node has had {type_}={status}{reason} for over {minutes} minutes"))
    })
}

fn due(cluster: &Cluster, now: Timestamp) -> Vec<Repair> {
    // Unhealthy nodes and all nodes, by pool. A claim without a pool goes by the whole cluster.
    let mut counts = HashMap::<&str, (usize, usize)>::new();
    for node in cluster.nodes.iter() {
        let pool = cluster.claim_of(node).map(|claim| claim.pool()).filter(|pool| !pool.is_empty());
        for group in pool.into_iter().chain([""]) {
            let (unhealthy, all) = counts.entry(group).or_default();
            *unhealthy += usize::from(conditions(node).any(is_unhealthy));
            *all += 1;
        }
    }
    let repair = |node: &Arc<Node>| {
        let (ailment, claim) = (ailment(node, now)?, cluster.claim_of(node)?);
        let is_forced = claim.is_deleting() && termination::deadline(claim).is_some_and(|end| end <= now);
        let (unhealthy, all) = *counts.get(claim.pool()).filter(|_| !is_forced)?;
        let blocker = (unhealthy > (all * MOST_UNHEALTHY_PERCENT).div_ceil(100)).then(|| {
            let group = match claim.pool() {
                "" => "the cluster".to_owned(),
                pool => format!("the NodePool {pool}"),
            };
            format!(
                "{ailment}, and is not repaired while more than {MOST_UNHEALTHY_PERCENT}% of the nodes of {group} \
                 are unhealthy: {unhealthy} of {all}"
            )
        });
        Some(Repair { claim: claim.clone(), node: node.clone(), blocker })
    };
    cluster.nodes.iter().filter_map(repair).collect()
}

pub async fn run(shared: &Shared) {
    if !shared.options.features.node_repair {
        return;
    }
    loop {
        let repairs = due(&shared.cluster(), Timestamp::now());
        for Repair { claim, node, blocker } in repairs {
            if let Some(blocker) = blocker {
                shared.warn(&node.object_ref(&()), "NodeRepairBlocked", &blocker);
                shared.warn(&claim.object_ref(&()), "NodeRepairBlocked", &blocker);
            } else if let Err(fault) = remove(shared, &claim, &node).await
                && fault.reason != CONFLICT
            {
                tracing::warn!(
                    claim = claim.name_any(),
                    reason = fault.reason,
                    "cannot repair a node: {fault}"
                );
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn remove(shared: &Shared, claim: &NodeClaim, node: &Node) -> Result<(), Fault> {
    // A cache that has stopped hearing of a node would never see it recover.
    let (fresh, now) = (shared.read_afresh::<Node>(&node.name_any()).await?, Timestamp::now());
    let Some(ailment) = fresh.filter(|it| it.uid() == node.uid()).and_then(|it| ailment(&it, now)) else {
        return Ok(());
    };
    // The deletion goes first: a deadline left on a node that recovers would cut short its next drain.
    if !claim.is_deleting() {
        shared.retire(claim).await?;
    }
    let message = format!("removing the NodeClaim without waiting for its pods: {ailment}");
    shared.warn(&claim.object_ref(&()), "NodeRepair", &message);
    tracing::info!(claim = claim.name_any(), reason = "NodeRepair", "{message}");
    let deleted = shared.cluster().claims.get(&claim.name_any()).filter(|it| it.is_deleting()).cloned();
    if let Some(deleted) = deleted {
        let deadline = (annotation::TERMINATION_TIMESTAMP.to_owned(), now.to_string());
        shared.edit(&deleted, |claim| claim.annotations_mut().extend([deadline])).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use keelson_api::karpenter::names::label;
    use serde_json::{Value, json};

    use super::*;
    use crate::fixture::{self, at, put};

    fn having(type_: &str, status: &str) -> Value {
        json!({"status": {"conditions": [{"type": type_, "status": status, "lastTransitionTime": at(0)}]}})
    }

    /// Whether each repair is blocked, where the first `unhealthy` nodes have this condition.
    fn blocked(nodes: usize, unhealthy: usize, condition: &Value, claim: &Value, second: i64) -> Vec<bool> {
        let mut cluster = fixture::cluster();
        for index in 0..nodes {
            let name = format!("n{index}");
            put(&mut cluster, fixture::claim(&name, &fixture::RUNNING, claim.clone()));
            put(
                &mut cluster,
                fixture::node(&name, if index < unhealthy { condition.clone() } else { json!({}) }),
            );
        }
        (0..10).for_each(|index| put(&mut cluster, fixture::node(&format!("other{index}"), json!({}))));
        due(&cluster, at(second)).iter().map(|repair| repair.blocker.is_some()).collect()
    }

    #[test]
    fn each_condition_has_its_toleration() {
        let is_due =
            |type_, status, second| !blocked(1, 1, &having(type_, status), &json!({}), second).is_empty();
        for (type_, status, seconds) in [
            ("Ready", "Unknown", 1800),
            ("KernelReady", "False", 1800),
            ("AcceleratedHardwareReady", "False", 600),
        ] {
            assert!(!is_due(type_, status, seconds - 1) && is_due(type_, status, seconds), "{type_}");
        }
        assert!(!is_due("KernelReady", "Unknown", 9999) && !is_due("DiskPressure", "True", 9999));
    }

    #[test]
    fn repair_holds_off_beyond_a_fifth_of_the_pool_or_cluster_and_leaves_the_nodes_of_others() {
        let blocked =
            |nodes, unhealthy, claim| blocked(nodes, unhealthy, &having("Ready", "False"), &claim, 1800);
        assert_eq!(blocked(5, 1, json!({})), [false]);
        assert_eq!(blocked(5, 2, json!({})), [true, true]);
        assert_eq!(blocked(6, 2, json!({})), [false, false]);
        let by_hand = json!({"metadata": {"labels": {label::NODE_POOL: ""}}});
        assert_eq!(blocked(3, 3, by_hand.clone()), [false; 3]);
        assert_eq!(blocked(4, 4, by_hand), [true; 4]);
        let foreign = json!({"spec": {"nodeClassRef": {"group": "eks.amazonaws.com", "kind": "NodeClass"}}});
        assert!(blocked(1, 1, foreign).is_empty());
    }

    #[test]
    fn a_drain_that_hangs_on_an_unhealthy_node_is_cut_short_once() {
        let deleted = |deadline| {
            let annotations = json!({annotation::TERMINATION_TIMESTAMP: at(deadline)});
            let claim = json!({"metadata": {"deletionTimestamp": at(0), "annotations": annotations}});
            blocked(1, 1, &having("Ready", "False"), &claim, 1800).len()
        };
        assert_eq!([deleted(1801), deleted(1800)], [1, 0]);
    }
}
