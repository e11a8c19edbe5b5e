//! Static pools, which keep `replicas` nodes whatever the pods need.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;
use keelson_api::karpenter::names::{annotation, condition as types};
use keelson_api::karpenter::{NodeClaim, NodePool};
use kube::ResourceExt;

use crate::cluster::{ClaimExt, Cluster};
use crate::{disruption, node_pool};

#[derive(Default)]
pub struct Balance {
    /// Each pool that has too few nodes, and how many it lacks.
    pub missing: Vec<(Arc<NodePool>, usize)>,
    pub surplus: Vec<Arc<NodeClaim>>,
}

pub fn balance(cluster: &Cluster, now: Timestamp) -> Balance {
    let mut balance = Balance::default();
    for pool in cluster
        .own_pools()
        .filter(|pool| pool.spec.replicas.is_some() && pool.metadata.deletion_timestamp.is_none())
    {
        let settings = node_pool::read(pool, cluster.features).ok();
        let Some(wanted) = settings.and_then(|settings| settings.replicas) else { continue };
        let (name, wanted) = (pool.name_any(), wanted as usize);
        let counts =
            |claim: &&Arc<NodeClaim>| !claim.is_deleting() && !cluster.moves.has_replaced(cluster, claim);
        let mut claims: Vec<_> = cluster.claims_of(&name).filter(counts).collect();
        if claims.len() < wanted {
            balance.missing.push((pool.clone(), wanted - claims.len()));
        } else if claims.len() > wanted {
            claims.sort_by_cached_key(|claim| Reverse(worth(cluster, claim, now)));
            balance.surplus.extend(claims.drain(wanted..).cloned());
        }
    }
    balance
}

/// What would be lost with the node. Of equals the oldest goes, since it would expire first.
fn worth(cluster: &Cluster, claim: &NodeClaim, now: Timestamp) -> impl Ord + use<> {
    let node = cluster.nodes_of(claim).pop();
    let pods: Vec<_> = node.iter().flat_map(|node| cluster.pods.group(&node.name_any())).cloned().collect();
    let is_protected = node.is_some_and(|node| disruption::is_protected(claim, &node, &pods, now));
    let workload = pods.iter().filter(|pod| pod.is_workload()).count();
    // The replacement of a move that was called off is what the pool has too many.
    let is_wanted = claim.annotation(annotation::REPLACES).is_none();
    (
        is_protected,
        is_wanted,
        workload,
        claim.is(types::INITIALIZED),
        claim.is(types::LAUNCHED),
        claim.created(),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::{self, at, put};

    #[test]
    fn scaling_down_takes_unlaunched_then_empty_then_busy_then_protected_nodes() {
        let mut cluster = fixture::cluster();
        put(&mut cluster, fixture::claim("unlaunched", &[], json!({})));
        let protected = json!({"metadata": {"annotations": {annotation::DO_NOT_DISRUPT: "true"}}});
        for (name, fields) in [("busy", json!({})), ("empty", json!({})), ("protected", protected)] {
            put(&mut cluster, fixture::claim(name, &fixture::RUNNING, json!({})));
            put(&mut cluster, fixture::node(name, fields));
        }
        put(&mut cluster, fixture::k8s_pod("work", json!({"spec": {"nodeName": "busy"}})));
        let mut with_replicas = |replicas: u32| {
            put(&mut cluster, fixture::pool_with(json!({"replicas": replicas})));
            let Balance { missing, surplus } = balance(&cluster, at(0));
            (
                missing.first().map(|(_, count)| *count),
                surplus.iter().map(|claim| claim.name_any()).collect::<Vec<_>>(),
            )
        };
        assert_eq!(with_replicas(6), (Some(2), Vec::new()));
        assert_eq!(with_replicas(3).1, ["unlaunched"]);
        assert_eq!(with_replicas(0).1, ["protected", "busy", "empty", "unlaunched"]);
    }
}
