//! How much of a pool's limits is taken.

use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::label;
use keelson_planner::Resources;
use keelson_planner::resources::{CPU, EPHEMERAL_STORAGE, MEMORY, NODES, PODS};
use kube::ResourceExt;

use crate::catalogue::Market;
use crate::cluster::{ClaimExt, Cluster};
use crate::launch;

/// Nodes that are being deleted do not count, or a full pool could never replace one.
pub fn usage(cluster: &Cluster, market: &mut Market, pool: &str) -> Resources {
    let claims = cluster.claims_of(pool).filter(|claim| !claim.is_deleting());
    total(cluster, pool, claims.map(|claim| capacity(cluster, claim, || nominal(cluster, market, claim))))
}

/// Whether the claims that `stays` picks are known to take more than the pool's limits.
pub fn passes_limits(cluster: &Cluster, pool: &str, stays: impl Fn(&NodeClaim) -> bool) -> bool {
    let limits = cluster.pools.get(pool).and_then(|pool| Resources::from_k8s(&pool.spec.limits).ok());
    let claims = cluster.claims_of(pool).filter(|claim| stays(claim));
    let usage = total(cluster, pool, claims.map(|claim| capacity(cluster, claim, Resources::default)));
    limits.is_some_and(|limits| limits.iter().any(|(name, most)| usage.get(name) > most))
}

fn total(cluster: &Cluster, pool: &str, of_claims: impl Iterator<Item = Resources>) -> Resources {
    let mut usage = Resources::from_iter([CPU, MEMORY, EPHEMERAL_STORAGE, PODS, NODES].map(|name| (name, 0)));
    let unreadable = cluster.nodes_of_unreadable_claims(pool).into_iter();
    for capacity in of_claims.chain(unreadable.map(|node| keelson_planner::Node::from_k8s(node).capacity)) {
        usage.add(&capacity);
        usage.set(NODES, usage.get(NODES) + 1);
    }
    usage
}

/// What the kubelet reports. Until it does, the most that it could.
fn capacity(cluster: &Cluster, claim: &NodeClaim, most: impl FnOnce() -> Resources) -> Resources {
    let expected = claim.status.as_ref().and_then(|status| Resources::from_k8s(&status.capacity).ok());
    let (mut capacity, mut reported) = (expected.unwrap_or_default(), Resources::default());
    for node in cluster.nodes_of(claim) {
        let amounts =
            node.status.as_ref().and_then(|status| Resources::from_k8s(status.capacity.as_ref()?).ok());
        reported.raise_to(&amounts.unwrap_or_default());
    }
    if reported.get(MEMORY) == 0 {
        capacity.raise_to(&most());
    }
    reported.iter().filter(|(_, amount)| *amount > 0).for_each(|(name, amount)| capacity.set(name, amount));
    capacity
}

/// A claim whose type is not settled counts as the largest that it may become.
fn nominal(cluster: &Cluster, market: &mut Market, claim: &NodeClaim) -> Resources {
    let mut most = Resources::default();
    let Ok(class) = cluster.class_for(&claim.spec.node_class_ref) else { return most };
    let offers = market.offers_in(cluster, claim.pool(), &class);
    let settled = claim.labels().get(label::INSTANCE_TYPE);
    if let Some(known) = settled.and_then(|name| offers.iter().find(|known| *known.name == **name)) {
        return known.nominal_capacity();
    }
    if claim.status.as_ref().is_none_or(|status| status.capacity.is_empty()) {
        let choices = launch::allowed(claim, &offers);
        choices.iter().for_each(|choice| most.raise_to(&choice.instance_type.nominal_capacity()));
    }
    most
}

#[cfg(test)]
mod tests {
    use keelson_planner::resources::MIB;
    use serde_json::json;

    use super::*;
    use crate::fixture::{self, RUNNING, put};

    #[test]
    fn a_claim_counts_as_all_the_memory_of_its_type_until_its_node_reports() {
        let (mut cluster, mut market) = (fixture::cluster(), fixture::market());
        let mut memory = |cluster: &Cluster| usage(cluster, &mut market, "default").get(MEMORY) / MIB;
        put(&mut cluster, fixture::claim_for(&["m5.large", "m5.xlarge"], &["on-demand"]));
        assert_eq!(memory(&cluster), 16_384);

        let labels = json!({label::INSTANCE_TYPE: "m5.large"});
        let launched = json!({"metadata": {"labels": labels}, "status": {"capacity": {"memory": "7577Mi"}}});
        put(&mut cluster, fixture::claim("a", &RUNNING, launched));
        assert_eq!(memory(&cluster), 8192);
        put(&mut cluster, fixture::node("a", json!({})));
        assert_eq!(memory(&cluster), 8192);
        put(&mut cluster, fixture::node("a", json!({"status": {"capacity": {"memory": "7800Mi"}}})));
        assert_eq!(memory(&cluster), 7800);
    }

    #[test]
    fn a_claim_that_cannot_be_read_still_counts_and_is_read_again_in_a_list() {
        let (mut cluster, claim) = (fixture::cluster(), fixture::claim("a", &RUNNING, json!({})));
        let fields = json!({"metadata": {"labels": {label::NODE_POOL: "default"}}, "status": {"capacity": {"cpu": "4"}}});
        put(&mut cluster, fixture::node("a", fields));
        let meta = kube::api::ObjectMeta { resource_version: Some("1".into()), ..claim.metadata };
        cluster.claims.put(&meta, Err("unknown variant".into()));
        let used = usage(&cluster, &mut fixture::market(), "default");
        assert_eq!([used.get(CPU), used.get(NODES)], [4000, 1]);
        cluster.claims.begin_list();
        assert!(!cluster.claims.keep_listed(&meta));
    }
}
